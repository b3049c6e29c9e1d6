"""Tells a faulty reward from one that is only large."""

import heapq
import math
from collections.abc import Iterable

import numpy as np

from parlkit.notices import warn

KEPT = 32  # the largest rewards that are compared. More than half of these are the task's own, however large
_GAP = 1_500  # n outliers are this times n^2 as large as every other reward
_ROOM = 20  # they are clipped to this times the largest other one, so they still stand out


class RewardLimit:
    """Clips the few rewards that dwarf all the others.

    It is applied to what is learned, and not to what is stored, so rewards that turn out to recur count in full.

    Args:
        rewards: Those seen so far, or another's `largest`.

    Attributes:
        largest: The largest magnitudes so far, in descending order.
        limit: The largest magnitude that `clip` leaves. It is infinite while there is no outlier.
    """

    def __init__(self, rewards: Iterable[float] | np.ndarray = ()) -> None:
        self.largest: list[float] = []
        self.limit, self._least, self._warned = math.inf, 0.0, False
        self.observe(np.array(rewards, float))

    def observe(self, rewards: np.ndarray) -> None:
        """Take note of new rewards. Each must be given once only."""
        new = [size for size in map(abs, rewards.ravel().tolist()) if size > self._least]
        if not new:
            return
        sizes = self.largest = heapq.nlargest(KEPT, self.largest + new)
        self._least = sizes[-1] if len(sizes) == KEPT else 0.0
        counts = [n for n in range(1, len(sizes) // 2 + 1) if sizes[n - 1] > _GAP * n**2 * sizes[n]]
        self.limit = _ROOM * sizes[counts[-1]] if counts else math.inf

    def clip(self, rewards: np.ndarray) -> np.ndarray:
        """The rewards, or their n-step sums, within the limit."""
        if self.limit == math.inf or np.abs(rewards).max() <= self.limit:
            return rewards
        if not self._warned:
            self._warned = True
            warn(
                f"A reward of size {self.largest[0]:.3g} dwarfs the others, which reach {self.limit / _ROOM:.3g}. "
                f"Unless such rewards recur, they are learned as if clipped to {self.limit:.3g}. Check their source."
            )
        return rewards.clip(-self.limit, self.limit)


def without_faults(rewards: np.ndarray, last: np.ndarray) -> np.ndarray:
    """A log's rewards. Those of the rows that are `last` in their episodes may be rare payouts, and count in full."""
    kept = rewards.copy()
    kept[~last] = RewardLimit(rewards[~last]).clip(rewards[~last])
    return kept
