"""`parl.utils.summary`: VisualDL curves in the logger's folder."""

import time
from functools import cache
from pathlib import Path
from typing import Any, SupportsInt

from parlkit.compat.utils import logger
from parlkit.engine.tensors import Array, as_array
from parlkit.errors import require
from parlkit.training.logs import records

__all__ = ["add_histogram", "add_scalar", "close", "flush"]


def add_scalar(
    tag: str,
    value: float | Array | None = None,
    step: SupportsInt = 0,
    *,
    scalar_value: float | Array | None = None,
    global_step: SupportsInt | None = None,
) -> None:
    """The last two are TensorBoard's names for the same."""
    number = as_array(scalar_value if value is None else value)
    require(number.size == 1 and number.dtype.kind in "biuf", f"The curve {tag} takes one number. Take their mean.")
    _append(records.scalar(_tag(tag), float(number.item()), int(step if global_step is None else global_step)))


def add_histogram(tag: str, values: Array, step: SupportsInt = 0, *, global_step: SupportsInt | None = None) -> None:
    _append(records.histogram(_tag(tag), as_array(values), int(step if global_step is None else global_step)))


def flush() -> None:
    """Each record is in the file by the time that its call returns, so there is never any to flush."""


close = flush


def _tag(tag: str) -> str:
    return tag.replace("%", "percent")  # VisualDL reserves the sign


def _append(record: Any) -> None:
    records.append(_file(logger.get_dir() or logger.auto_set_dir()), [record])


@cache
def _file(folder: str) -> Path:
    """A new one for each process. VisualDL shows a folder's newest."""
    return Path(folder, f"vdlrecords.{int(time.time())}.log").resolve()
