"""Weights for a goal env's steps, by how rare it is for the achieved goal to have moved as it has."""

import numpy as np

from parlkit.data import State

# These are fractions of the usual distance from an episode's start to its desired goal.
_LEVELS = 0.125, 0.4  # from which a displacement along an axis counts as small, and as large
_NEAR = 0.2  # within which a goal is as good as reached
_JITTER = 0.3  # the standard deviation of `jitter`, with the usual distance taken along each axis
_PRIOR_COUNT = 50  # added to each kind's count, so that a few odd steps are not replayed without end
_UNWANTED = np.iinfo(np.int64).min  # the kind of the steps beyond the range of the env's goals
_LAG = 200  # the weights are brought up to date when one step in this many is new


class GoalBalance:
    """A step's weight is (n + 50)^-exponent, where n steps in the memory are of its kind.

    The kind says for each axis how far the achieved goal is from where its episode started: not, a little or far, and
    which way. So rare ways of moving the goal are replayed often, with no knowledge of what any axis means. Steps that
    are further along some axis than any of the env's goals has been, such as a block on the floor, are all of one kind.
    """

    def __init__(self, exponent: float) -> None:
        self.exponent = exponent
        self._first, self._kinds = 0, np.zeros(0, np.int64)  # those of the memory's list of steps, from this place on
        self._waiting = np.zeros(0, np.int64)  # the kinds of the places after those
        self._count, self._squares = 0, np.zeros(())  # the sum, over episodes, of (goal - start)^2 along each axis
        self._least = self._most = np.zeros(())  # the range of goal - start along each axis, widened to include 0
        self._edges = np.zeros(0)

    def __len__(self) -> int:
        return len(self._kinds)

    def add(self, displacements: np.ndarray, to_goal: np.ndarray, oldest_place: int) -> None:
        """The list's next episode. `displacements` is (T, G), from its first achieved goal, and `to_goal` (G,)."""
        self._count += 1
        self._squares = self._squares + np.square(to_goal, dtype=float)
        levels = np.digitize(np.abs(displacements), np.multiply(_LEVELS, self._usual_distance), right=True)
        digits = np.where(displacements < 0, -levels, levels)
        kinds = digits @ (2 * len(_LEVELS) + 1) ** np.arange(digits.shape[1])
        self._least, self._most = np.minimum(self._least, to_goal), np.maximum(self._most, to_goal)
        wanted = self.is_near(displacements - displacements.clip(self._least, self._most))
        self._waiting = np.append(self._waiting, np.where(wanted, kinds, _UNWANTED))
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

    def jitter(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """(size, G) small shifts of a goal, along the axes on which the env's goals vary."""
        return rng.normal(0, _JITTER * np.sqrt(self._squares / self._count), (size, self._squares.size))

    def get_state(self) -> State:
        distance = [self._count, self._squares, self._least, self._most]
        return {"first": self._first, "kinds": self._kinds, "waiting": self._waiting, "distance": distance}

    def set_state(self, state: State) -> None:
        self._weigh(state["kinds"].copy())
        self._first, self._waiting = state["first"], state["waiting"].copy()
        self._count, self._squares, self._least, self._most = state["distance"]

    @property
    def _usual_distance(self) -> float:
        return float(self._squares.sum() / self._count) ** 0.5

    def _weigh(self, kinds: np.ndarray) -> None:
        _, which, counts = np.unique(kinds, return_inverse=True, return_counts=True)
        self._kinds, self._edges = kinds, np.cumsum(((counts + _PRIOR_COUNT) ** -float(self.exponent))[which])
