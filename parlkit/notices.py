"""One-line messages to the user, through the `parlkit` logger."""

import logging
import sys


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        label = "warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(f"parlkit: {label}{record.getMessage()}", file=sys.stderr)


_logger = logging.getLogger("parlkit")
_logger.addHandler(_AboveTheBar())
_logger.setLevel(logging.INFO)
_logger.propagate = False  # Paddle puts a handler on the root logger, which would repeat every line

inform = _logger.info
warn = _logger.warning
