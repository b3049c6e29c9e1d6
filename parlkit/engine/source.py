"""Tells the user's code from the libraries', so that a message can name the user's file and line."""

import inspect
import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import partial
from types import FrameType
from typing import Any

import numpy as np
import paddle

Location = tuple[str, int]  # a file and a line

_FRAME = re.compile(r'\s*File "(.*)", line (\d+)')
_PARLKIT = os.path.dirname(os.path.dirname(__file__)) + os.sep
_NEVER_NAMED = tuple(os.path.dirname(path) + os.sep for path in (__file__, paddle.__file__, np.__file__))
_ENGINES_HELPERS = ("parlkit.engine.tensors", "parlkit.engine.locking")  # for `inference`
_INSTALLED = (*(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib")), "<frozen", "<string>")


def is_trusted(module: str) -> bool:
    """Whether a module's code is taken to depend on nothing but its arguments."""
    return module.partition(".")[0] in ("paddle", "numpy", "decorator") or module in _ENGINES_HELPERS


def is_standard(module: str) -> bool:
    package = module.partition(".")[0]
    return package in sys.stdlib_module_names and package != "__main__"


def stack(frame: FrameType | None) -> Iterator[Location]:
    """From `frame` outwards, as far as the engine's call of the function."""
    while frame and frame.f_globals.get("__name__") not in (
        "parlkit.engine.guards.observer",
        "parlkit.engine.tracing.trace",
    ):
        yield frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back


def users_line(locations: Iterable[Location]) -> str | None:
    """The innermost line that the user wrote. Failing that, one in an installed package, or in parlkit."""
    candidates = [each for each in locations if not each[0].startswith(_NEVER_NAMED)]
    best = min(candidates, key=lambda each: _distance(each[0]), default=None)
    return best and f"{best[0]}:{best[1]}"


def line_of_operation(attributes: dict[str, Any]) -> str | None:
    """Paddle keeps the Python stack that made a traced operation among its attributes, as a traceback's lines."""
    found = [_FRAME.match(line) for line in reversed(attributes.get("op_callstack", []))]
    return users_line((frame[1], int(frame[2])) for frame in found if frame)


def definition(fn: Any) -> str | None:
    """Where a function, or a Layer's `forward`, begins."""
    while isinstance(fn, partial):
        fn = fn.func
    fn = inspect.unwrap(fn.forward if isinstance(fn, paddle.nn.Layer) else fn)
    code = getattr(fn, "__code__", None) or getattr(type(fn).__call__, "__code__", None)
    return code and users_line([(code.co_filename, code.co_firstlineno)])


def _distance(path: str) -> int:
    if path.startswith(_PARLKIT):
        return 2
    if not path.startswith(_INSTALLED):
        return 0
    return 1 if "-packages" in path else 3
