"""Reads the pickles that `paddle.save` writes for a state dict, and admits nothing but arrays.

No name that a file holds is ever imported or called. Each of the few that arrays need leads to a stand-in here,
which only notes its arguments, so NumPy sees bytes and a numeric dtype alone.
"""

import pickle
import re
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from parlkit.errors import DamagedFileError, UsageError

_NAMES_KEY = "StructuredToParameterName@@"  # Paddle's own names for the parameters


class _Dtype:
    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[biuf][1248]", code):
            raise _Refused(f"an array of {code!r}")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(">" if state[1] == ">" else "<")


class _Array:
    def __init__(self, *_: object) -> None:
        self.array: np.ndarray | None = None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, fortran, content = state
        self.array = np.frombuffer(content, dtype.dtype).reshape(shape, order="F" if fortran else "C")


def _from_buffer(content: bytes, dtype: _Dtype, shape: tuple[int, ...], order: str) -> _Array:
    array = _Array()
    array.__setstate__((1, shape, dtype, order == "F", content))
    return array


_STAND_INS: dict[str, Any] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": None,  # only ever an argument
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.numeric._frombuffer": _from_buffer,
    "_codecs.encode": lambda text, _: str.encode(text, "latin1"),  # how protocol 2 spells bytes
    "collections.OrderedDict": lambda: OrderedDict(),
    "builtins.tuple": lambda pair: (pair[0], pair[1]),  # a tensor, as its name and its array
}


class _Refused(Exception):
    pass


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        full = f"{module}.{name}".replace("numpy._core.", "numpy.core.").replace("__builtin__.", "builtins.")
        if full not in _STAND_INS:
            raise _Refused(repr(full[:80]))
        stand_in = _STAND_INS[full]
        return stand_in and (lambda *arguments: stand_in(*arguments))  # a new object, so a file can't alter ours


def is_pickle(path: Path) -> bool:
    """A safetensors file may begin with the same byte, but has its JSON header after the eighth."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(10)
    return start[:1] == pickle.PROTO and start[8:] != b'{"'


def read_weights(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file:
            saved = _ArraysOnly(file).load()
        if not isinstance(saved, dict):
            raise _Refused(f"a {type(saved).__name__.lstrip('_').lower()} in place of a state dict")
        return {name: _array(name, value) for name, value in saved.items() if name != _NAMES_KEY}
    except _Refused as refusal:
        raise UsageError(
            f"{path} holds {refusal}, and only arrays of numbers are read from a pickle. "
            "Give a file from PARL's Agent.save, or from paddle.save(model.state_dict(), path)."
        ) from None
    except Exception as error:  # a malformed pickle raises nearly any kind
        raise DamagedFileError(f"{path} is damaged: it is cut off or altered ({error!r}).") from error


def _array(name: object, value: object) -> np.ndarray:
    value = value[1] if isinstance(value, tuple) and len(value) == 2 else value
    if not isinstance(value, _Array) or value.array is None:
        raise _Refused(f"something other than an array under {name!r}")
    return value.array
