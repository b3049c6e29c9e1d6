"""Arrays whose rows are read when they are asked for, so that a large data set is never copied whole."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from parlkit import ram

_PIECE_BYTES = 32_000_000
_COPIED_BYTES = 64_000_000  # of images: beyond this, a selection of them is a view


class Lazy:
    """It has `shape` and `dtype`, and is indexed like an array. `np.asarray` reads all of it."""

    def __init__(self, shape: Sequence[int], dtype: DTypeLike, read: Callable[[np.ndarray], np.ndarray]) -> None:
        self.shape, self.dtype, self.ndim, self._read = tuple(shape), np.dtype(dtype), len(shape), read

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        first, *rest = index if isinstance(index, tuple) else (index,)
        rows = np.arange(*first.indices(len(self))) if isinstance(first, slice) else np.asarray(first)
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        if not rows.size:
            return np.zeros((0, *self.shape[1:]), self.dtype)[(slice(None), *rest)]
        if rows.min() < -len(self) or rows.max() >= len(self):
            raise IndexError(f"There are {len(self)} rows.")
        values = self._read(rows.reshape(-1) % len(self)).reshape(*rows.shape, *self.shape[1:])
        return values[(*[slice(None)] * rows.ndim, *rest)]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __repr__(self) -> str:
        return f"Lazy(shape={self.shape}, dtype={self.dtype})"


Rows = np.ndarray | Lazy


def nbytes(array: Rows) -> int:
    return math.prod(array.shape) * array.dtype.itemsize


def fits(count: int) -> bool:
    """Whether an array of this many bytes is read into RAM."""
    return count <= min(1_000_000_000, ram.memory_limit() // 16)


def pieces(array: Rows, row_bytes: int = 0) -> Iterator[slice]:
    """Slices that cover the array, each of a modest size."""
    size = max(1, _PIECE_BYTES // max(1, row_bytes, nbytes(array) // max(1, len(array))))
    return (slice(start, min(start + size, len(array))) for start in range(0, len(array), size))


def selected(array: Rows, rows: np.ndarray) -> Any:
    if _is_small(array):
        return array[rows]
    return Lazy((len(rows), *array.shape[1:]), array.dtype, lambda wanted: array[rows[wanted]])


def converted(array: Rows, convert: Callable[[np.ndarray], np.ndarray]) -> Rows:
    """`convert` maps any number of rows to as many."""
    if _is_small(array):
        return convert(np.asarray(array))
    sample = convert(array[:1])
    return Lazy((len(array), *sample.shape[1:]), sample.dtype, lambda rows: convert(array[rows]))


def joined(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    if all(map(_is_small, parts)) and fits(sum(map(nbytes, parts))):
        return np.concatenate(parts)
    starts = np.cumsum([0, *map(len, parts)])
    dtype = np.result_type(*{part.dtype for part in parts})

    def read(rows: np.ndarray) -> np.ndarray:
        values = np.empty((len(rows), *parts[0].shape[1:]), dtype)
        owners = starts.searchsorted(rows, "right") - 1
        for owner in np.unique(owners):
            values[owners == owner] = parts[owner][rows[owners == owner] - starts[owner]]
        return values

    return Lazy((starts[-1], *parts[0].shape[1:]), dtype, read)


def stacked(frames: Rows, numbers: np.ndarray) -> Lazy:
    """Row i is the frames `numbers[i]`."""
    return Lazy((*numbers.shape, *frames.shape[1:]), frames.dtype, lambda rows: frames[numbers[rows].reshape(-1)])


def _is_small(array: Rows) -> bool:
    return isinstance(array, np.ndarray) and (array.ndim <= 2 or array.nbytes <= _COPIED_BYTES)
