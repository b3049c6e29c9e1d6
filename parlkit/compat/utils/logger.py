"""`parl.utils.logger`: lines on the standard output, and in log.log once it has a folder. It deletes nothing."""

import logging
import os
import sys
import time
from logging import CRITICAL, DEBUG, ERROR, INFO, WARNING
from pathlib import Path

__all__ = ["CRITICAL", "DEBUG", "ERROR", "INFO", "WARNING", "auto_set_dir", "get_dir", "set_dir", "set_level"]
__all__ += ["critical", "debug", "error", "exception", "info", "setLevel", "warn", "warning"]

_FORMAT = logging.Formatter("[%(asctime)s @%(filename)s:%(lineno)d] %(levelname)s %(message)s", "%m-%d %H:%M:%S")
_logger = logging.getLogger("PARL")
_logger.setLevel(DEBUG)
_logger.propagate = False
_folder: str | None = None

debug, info, warning, error, critical = _logger.debug, _logger.info, _logger.warning, _logger.error, _logger.critical
warn, exception = warning, _logger.exception
set_level = setLevel = _logger.setLevel


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            print(_FORMAT.format(record), flush=True)  # to whatever the standard output is by now
        except Exception:
            self.handleError(record)


_logger.addHandler(_Console())


def get_dir() -> str | None:
    return _folder


def set_dir(dirname: str | os.PathLike[str]) -> None:
    """Keep the log and the curves there, after whatever it already holds."""
    global _folder
    Path(dirname).mkdir(parents=True, exist_ok=True)
    for handler in [handler for handler in _logger.handlers if isinstance(handler, logging.FileHandler)]:
        _logger.removeHandler(handler)
        handler.close()
    file = logging.FileHandler(Path(dirname, "log.log"), encoding="utf-8")
    file.setFormatter(_FORMAT)
    _logger.addHandler(file)
    _folder = os.fspath(dirname)


def auto_set_dir(action: str | None = None) -> str:
    """Use train_log/SCRIPT. If a run is there, go on in it for the action "k", and otherwise beside it."""
    folder = Path("train_log", Path(getattr(sys.modules["__main__"], "__file__", "notebook")).stem)
    if action != "k" and any(folder.glob("*")):
        folder = folder.with_name(f"{folder.name}-{time.strftime('%Y%m%d-%H%M%S')}")
    set_dir(folder)
    return str(folder)
