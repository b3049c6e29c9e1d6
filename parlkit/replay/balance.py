"""Weights for a goal env's steps, by how rare it is for the achieved goal to have moved as it has."""

import numpy as np

from parlkit.data import State

# These are fractions of the usual distance from an episode's start to its desired goal.
_LEVELS = 0.125, 0.4  # from which a displacement along an axis counts as small, and as large
_NEAR = 0.2  # within which a goal is as good as reached
_PRIOR_COUNT = 50  # added to each kind's count, so that a few odd steps are not replayed without end
_LAG = 200  # the weights are brought up to date when one step in this many is new


class GoalBalance:
    """A step's weight is (n + 50)^-exponent, where n steps in the memory are of its kind.

    The kind says for each axis how far the achieved goal is from where its episode started: not, a little or far, and
    which way. So rare ways of moving the goal are replayed often, with no knowledge of what any axis means.
    """

    def __init__(self, exponent: float) -> None:
        self.exponent = exponent
        self._first, self._kinds = 0, np.zeros(0, np.int64)  # those of the memory's list of steps, from this place on
        self._waiting = np.zeros(0, np.int64)  # the kinds of the places after those
        self._count, self._squared_distance = 0, 0.0  # the sum, over episodes, of that from the start to the goal
        self._edges = np.zeros(0)

    def __len__(self) -> int:
        return len(self._kinds)

    def add(self, displacements: np.ndarray, to_goal: np.ndarray, oldest_place: int) -> None:
        """The list's next episode. `displacements` is (T, G), from its first achieved goal, and `to_goal` (G,)."""
        self._count += 1
        self._squared_distance += float(np.square(to_goal, dtype=float).sum())
        levels = np.digitize(np.abs(displacements), np.multiply(_LEVELS, self._usual_distance), right=True)
        digits = np.where(displacements < 0, -levels, levels)
        self._waiting = np.append(self._waiting, digits @ (2 * len(_LEVELS) + 1) ** np.arange(digits.shape[1]))
        if len(self._waiting) * _LAG > len(self._kinds):
            gone = max(oldest_place - self._first, 0)
            self._weigh(np.append(self._kinds, self._waiting)[gone:])
            self._first, self._waiting = self._first + gone, self._waiting[:0]

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """(size,) places in the memory's list of steps."""
        return self._first + self._edges.searchsorted(rng.random(size) * self._edges[-1])

    def is_near(self, offsets: np.ndarray) -> np.ndarray:
        """(N,): whether goals at these (N, G) offsets from the achieved one are as good as reached."""
        return np.square(offsets).sum(axis=1) <= (_NEAR * self._usual_distance) ** 2

    def get_state(self) -> State:
        distance = [self._count, self._squared_distance]
        return {"first": self._first, "kinds": self._kinds, "waiting": self._waiting, "distance": distance}

    def set_state(self, state: State) -> None:
        self._weigh(state["kinds"].copy())
        self._first, self._waiting = state["first"], state["waiting"].copy()
        self._count, self._squared_distance = state["distance"]

    @property
    def _usual_distance(self) -> float:
        return (self._squared_distance / self._count) ** 0.5

    def _weigh(self, kinds: np.ndarray) -> None:
        _, which, counts = np.unique(kinds, return_inverse=True, return_counts=True)
        self._kinds, self._edges = kinds, np.cumsum(((counts + _PRIOR_COUNT) ** -float(self.exponent))[which])
