"""Proportional prioritised replay (Schaul et al., 2016)."""

import numpy as np

from parlkit.data import State
from parlkit.errors import require
from parlkit.schedules import Schedule, as_schedule

_FAN_OUT = 32  # a wide, shallow sum tree: each level costs the same few NumPy calls whatever its width
_MOST_ROOTS = 4_096  # its top level of sums is searched as one running sum
_EPSILON = 1e-6  # so that a transition with no error can still be drawn


class Priorities:
    """Proportional prioritised replay (Schaul et al., 2016), on a sum tree. Give each memory its own.

        P(i) = p_i / sum_j p_j,  p_i = (|td_error_i| + 1e-6)^alpha
        weight_i = (N * P(i))^-beta, divided by the largest weight in the batch

    New rows get the highest priority seen so far.

    Args:
        alpha: The priority exponent. 0 is uniform sampling.
        beta: The importance sampling exponent, from 0 to 1: a number, or a schedule over updates.
    """

    def __init__(self, alpha: float = 0.6, beta: float | Schedule = 0.4) -> None:
        self.alpha, self._beta = alpha, as_schedule(beta)
        require(alpha >= 0 and 0 <= self._beta(0) <= 1, "Priorities need alpha >= 0 and beta from 0 to 1.")
        self._levels: list[np.ndarray] = []  # leaves first
        self._changed: set[int] = set()  # groups of leaves, whose sums are brought up to date at the next draw
        self._highest, self._updates = 1.0, 0

    def allocate(self, capacity: int) -> None:
        """Build the sum tree. The memory calls this, once.

        Args:
            capacity: The number of rows in the memory.
        """
        while not self._levels or len(self._levels[-1]) > (_FAN_OUT if len(self._levels) == 1 else _MOST_ROOTS):
            capacity = -(-capacity // _FAN_OUT)
            self._levels.append(np.zeros(capacity * _FAN_OUT))

    def admit(self, row: int) -> None:
        """Give a new transition the highest priority seen so far.

        Args:
            row: Its index in the memory.
        """
        self._levels[0][row] = self._highest
        self._changed.add(row // _FAN_OUT)

    def update(self, rows: np.ndarray, td_errors: np.ndarray) -> None:
        """Set priorities from an update's TD errors, and advance the schedule of beta by one.

        Args:
            td_errors: (B,) their TD errors.
        """
        priorities = (np.abs(td_errors, dtype=float) + _EPSILON) ** self.alpha
        self._highest = max(self._highest, float(priorities.max()))
        self._updates += 1
        self._levels[0][rows] = priorities
        self._changed.update((rows // _FAN_OUT).ravel().tolist())

    def exclude(self, rows: np.ndarray) -> None:
        """Set priorities to 0, so that these rows are not drawn until they are overwritten."""
        self._levels[0][rows] = 0
        self._changed.update((rows // _FAN_OUT).ravel().tolist())

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Draw (B,) row indices with replacement, each with probability `P(i)`."""
        self._resum()
        roots = self._levels[-1].cumsum()
        nodes = roots.searchsorted(rng.random(size) * roots[-1], side="right")
        for level in self._levels[-2::-1]:
            sums = level.reshape(-1, _FAN_OUT).take(nodes, axis=0).cumsum(axis=1)
            # A fresh draw at each level, so that rounding can never lead into an empty branch.
            nodes = nodes * _FAN_OUT + (sums > rng.random((size, 1)) * sums[:, -1:]).argmax(axis=1)
        return nodes

    def weights(self, rows: np.ndarray) -> np.ndarray:
        """The (B,) importance weights of a batch. The largest is 1.

        Args:
            rows: (B,) row indices in the memory, or (T, B) for sequences, whose priority is the mean of their steps'.
        """
        priorities = self._levels[0].take(rows)
        priorities = priorities.mean(axis=0) if priorities.ndim > 1 else priorities
        return ((priorities.min() / priorities) ** self._beta(self._updates)).astype(np.float32)

    def get_state(self) -> State:
        """The priorities, the highest one seen, and the number of updates."""
        return {"leaves": self._levels[0], "highest": self._highest, "updates": self._updates}

    def set_state(self, state: State) -> None:
        """Restore a saved state, after `allocate`."""
        self._levels[0][:] = state["leaves"]
        self._highest, self._updates, self._changed = state["highest"], state["updates"], set()
        for level, above in zip(self._levels, self._levels[1:], strict=False):
            above[: len(level) // _FAN_OUT] = level.reshape(-1, _FAN_OUT).sum(axis=1)

    def _resum(self) -> None:
        nodes, self._changed = np.fromiter(self._changed, np.intp), set()
        for level, above in zip(self._levels, self._levels[1:], strict=False):
            above[nodes] = level.reshape(-1, _FAN_OUT).take(nodes, axis=0).sum(axis=1)
            nodes = nodes // _FAN_OUT
