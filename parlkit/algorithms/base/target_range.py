"""Keeps TD targets within the returns that are possible."""

import math

import numpy as np
import paddle
from paddle import Tensor

from parlkit.data import Batch
from parlkit.engine.tensors import Assigner

_NO_LIMIT = 1e30


class TargetRange:
    """A range of returns in the env's units.

    Args:
        given: The (low, high) range. None takes that of `r / (1 - discount)` over all transitions so far, which is a
            transition's return if it recurred for ever. No return that is made of those can lie outside it.
    """

    def __init__(self, given: tuple[float, ...] | None = None) -> None:
        self._is_given, self._limits = bool(given), paddle.zeros([2])
        self._limits_in_place = Assigner(self._limits)
        self._set(*given or (math.inf, -math.inf))

    def widen(self, batch: Batch) -> None:
        """Take note of a batch in the env's units."""
        if not self._is_given:
            with np.errstate(divide="ignore", invalid="ignore"):
                returns = batch.reward / (1 - batch.discount.astype(float))
            self._set(np.fmin.reduce(returns, initial=self.ends[0]), np.fmax.reduce(returns, initial=self.ends[1]))

    def clip(self, target: Tensor, moments: Tensor) -> Tensor:
        """Clip targets in the network's units, whose mean and scale are `moments`."""
        limits = (self._limits - moments[:1]) / moments[1:]
        return target.maximum(limits[:1]).minimum(limits[1:])

    def get_state(self) -> np.ndarray:
        return np.array(self.ends)

    def set_state(self, state: np.ndarray) -> None:
        if not self._is_given:
            self._set(*state)

    def _set(self, low: float, high: float) -> None:
        self.ends = float(low), float(high)
        self._limits_in_place([max(low, -_NO_LIMIT), min(high, _NO_LIMIT)] if low <= high else [-_NO_LIMIT, _NO_LIMIT])
