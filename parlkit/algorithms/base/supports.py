"""Keeps the bins of a categorical value network where its TD targets are."""

from collections.abc import Callable

import numpy as np
from paddle import nn

from parlkit.data import State
from parlkit.models.categorical import CategoricalHead

_EVERY = 100  # updates between two looks at the targets
_FORGETTING = 0.03  # of an extreme, at each of those; slow, so that a rare reward keeps its bins
_MARGIN = 0.2  # at each end of a new range, as a share of what is needed
_LEAST_USED = 0.5  # the bins close in once less than this share of their range is needed
_LEAST_WIDTH = 2.0  # in the network's units


def heads_of(*models: nn.Layer) -> list[CategoricalHead]:
    return [layer for model in models for layer in model.sublayers(True) if isinstance(layer, CategoricalHead)]


class Supports:
    """A target is a value plus its TD error. Values cost a forward pass, so only some batches are looked at.

    Those include any with a record TD error, which is how a rare reward shows.
    """

    def __init__(self) -> None:
        self._updates, self._record = 0, 0.0
        self._reach = np.full(2, 0.5)  # of the targets so far, where the lowest bin is 0 and the highest 1

    def follow(
        self, td_error: np.ndarray, values: Callable[[], np.ndarray], *models: nn.Layer, least_width: float = 0.0
    ) -> None:
        """Take note of an update's (B,) TD errors. `values` gives its (B, K) values, also in the network's units."""
        self._updates += 1
        error, due = float(np.abs(td_error).max()), self._updates % _EVERY == 0
        if not (due or error > self._record):
            return
        heads, targets = heads_of(*models), values() + td_error[:, None]
        first, last = heads[0].ends()
        now, forgotten = (np.array([targets.min(), targets.max()]) - first) / (last - first), _FORGETTING * due
        kept = self._reach + forgotten * (now - self._reach)
        self._reach = np.array([min(kept[0], now[0]), max(kept[1], now[1])])
        self._record = max(error, (1 - forgotten) * self._record)
        low, high = first + (last - first) * self._reach
        width = max(high - low, least_width, _LEAST_WIDTH)
        if low < first or high > last or (due and width < _LEAST_USED * (last - first)):
            middle, radius = (low + high) / 2, (0.5 + _MARGIN) * width
            self._reach = 0.5 + np.array([low - middle, high - middle]) / (2 * radius)
            for head in heads:
                head.move(middle - radius, middle + radius)

    def get_state(self) -> State:
        return {"updates": self._updates, "record": self._record, "reach": self._reach.copy()}

    def set_state(self, state: State) -> None:
        self._updates, self._record, self._reach = state["updates"], state["record"], state["reach"].copy()
