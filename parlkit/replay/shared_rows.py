"""Keeps a large team's state once for each step, where each of its agents' rows would otherwise hold a copy."""

import math
from typing import Any

import numpy as np

from parlkit.data import State
from parlkit.datasets.lazy import Lazy
from parlkit.envs import Spaces

_WORTH_SHARING = 32_000_000  # bytes of observations. Fewer are quicker to keep whole, and to encode once


def worth_sharing(spaces: Spaces, rows: int) -> bool:
    layout = spaces.observations
    return spaces.shared is not None and rows * math.prod(layout.shape) * layout.dtype.itemsize > _WORTH_SHARING


def bytes_for_each_row(spaces: Spaces) -> int:
    assert spaces.shared
    common = _common(spaces)
    return int((~common).sum() + common.sum() / spaces.shared[1]) * spaces.observations.dtype.itemsize + 8


class SharedRows:
    """Packed observations, read and written as an array is. A slice of them is lazy."""

    def __init__(self, spaces: Spaces, capacity: int) -> None:
        layout, self._common = spaces.observations, _common(spaces)
        self._shape, self._dtype = layout.shape, layout.dtype
        self._own = np.zeros((capacity, (~self._common).sum()), layout.dtype)
        self._index = np.zeros(capacity, np.int64)  # of each row's common part
        self._table: list[np.ndarray] = []

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, slice):
            numbers = np.arange(*rows.indices(len(self._index)))
            return Lazy((len(numbers), *self._shape), self._dtype, lambda wanted: self[numbers[wanted]])
        flat = np.ravel(rows)
        values = np.empty((len(flat), len(self._common)), self._dtype)
        values[:, ~self._common] = self._own[flat]
        for row, index in zip(values, self._index[flat].tolist(), strict=True):
            row[self._common] = self._table[index]
        return values.reshape(*np.shape(rows), *self._shape)

    def __setitem__(self, rows: int | slice, values: Any) -> None:
        numbers = range(*rows.indices(len(self._index))) if isinstance(rows, slice) else [rows]
        for row, value in zip(numbers, np.reshape(values, (-1, len(self._common))), strict=True):
            common = value[self._common]
            if not self._table or not np.array_equal(common, self._table[-1]):
                self._table.append(common)
            self._own[row], self._index[row] = value[~self._common], len(self._table) - 1

    def clear(self) -> None:
        self._table = []

    def get_state(self, size: int) -> State:
        return {"own": self._own[:size], "index": self._index[:size], "table": np.array(self._table, self._dtype)}

    def set_state(self, state: State) -> None:
        size = len(state["index"])
        self._own[:size], self._index[:size], self._table = state["own"], state["index"], list(state["table"])


def _common(spaces: Spaces) -> np.ndarray:
    """Marks the entries of a flat packed observation that come from the shared key."""
    assert spaces.shared
    layout, marks = spaces.observations, []
    for piece in layout.pieces:
        own = np.zeros(math.prod(piece.shape), bool)
        for leaf in piece.leaves:
            own[leaf.columns] = leaf.path[0] == spaces.shared[0]
        marks.append(own.repeat(piece.dtype.itemsize // layout.dtype.itemsize))
    return np.concatenate(marks)
