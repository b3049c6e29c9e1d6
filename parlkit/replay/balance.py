"""Sampling that balances a goal env's episodes by how their achieved goal moved."""

import zlib

import numpy as np

from parlkit.data import State

MOVED = 0.125  # a displacement counts from this fraction of the usual distance to the goal
_AT_REST = 0.01  # and under this fraction of it, the goal is where it was
_PRIOR_COUNT = 5  # added to each kind's count, so that a single odd episode is not replayed without end
_STILL, _STILL_WEIGHT = 0, 0.3  # the kind whose goal never moved
_LAG = 200  # the weights are brought up to date when one episode in this many is new


class EpisodeBalance:
    """A transition's weight is (n + 5)^-exponent, where n episodes in the memory are of its episode's kind.

    The kind is the sign of the achieved goal's largest displacement in each dimension, or 0 where that is small.
    So rare ways of moving the goal are replayed often, with no knowledge of what any dimension means.
    """

    def __init__(self, exponent: float) -> None:
        self.exponent = exponent
        self._episodes = np.zeros((0, 3), np.int64)  # for each: its first place in the memory's list, length and kind
        self._waiting: list[list[int]] = []
        self._count, self._squared_distance = 0, 0.0  # the sum, over episodes, of that from the start to the goal
        self._edges = np.zeros(0)

    def __len__(self) -> int:
        return len(self._episodes)

    def add(self, place: int, displacements: np.ndarray, to_goal: np.ndarray, oldest_place: int) -> None:
        """`displacements` is (T, G), from the first achieved goal, and `to_goal` that of the desired one."""
        self._count += 1
        self._squared_distance += float(np.square(to_goal, dtype=float).sum())
        largest = np.take_along_axis(displacements, np.abs(displacements).argmax(axis=0)[None], axis=0)[0]
        signs = np.sign(largest) * (np.abs(largest) > MOVED * self._usual_distance)
        kind = 1 + zlib.crc32(signs.astype(np.int8).tobytes()) if signs.any() else _STILL
        self._waiting.append([place, len(displacements), kind])
        if len(self._waiting) * _LAG > len(self._episodes):
            episodes = np.concatenate([self._episodes, self._waiting])
            self._weigh(episodes[episodes[:, 0] + episodes[:, 1] > oldest_place])
            self._waiting.clear()

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """(size,) places in the memory's list of transitions."""
        first, length, _ = self._episodes[self._edges.searchsorted(rng.random(size) * self._edges[-1])].T
        return first + (rng.random(size) * length).astype(np.int64)

    def at_rest(self, displacements: np.ndarray) -> np.ndarray:
        """(N,): whether each of these (N, G) displacements of the achieved goal is next to nothing."""
        return np.square(displacements).sum(axis=1) <= (_AT_REST * self._usual_distance) ** 2

    def get_state(self) -> State:
        waiting = [list(episode) for episode in self._waiting]
        return {"episodes": self._episodes, "waiting": waiting, "distance": [self._count, self._squared_distance]}

    def set_state(self, state: State) -> None:
        self._weigh(state["episodes"].copy())
        self._waiting = [list(episode) for episode in state["waiting"]]
        self._count, self._squared_distance = state["distance"]

    @property
    def _usual_distance(self) -> float:
        return (self._squared_distance / self._count) ** 0.5

    def _weigh(self, episodes: np.ndarray) -> None:
        _, lengths, kinds = episodes.T
        _, which, counts = np.unique(kinds, return_inverse=True, return_counts=True)
        weights = (counts[which] + _PRIOR_COUNT) ** -float(self.exponent) * np.where(kinds == _STILL, _STILL_WEIGHT, 1)
        self._episodes, self._edges = episodes, np.cumsum(weights * lengths)
