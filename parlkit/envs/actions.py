"""Converts between an env's actions and a network's: indices from 0, or numbers in [-1, 1]."""

import math
from functools import reduce
from typing import Any

import numpy as np
from gymnasium import spaces

from parlkit.errors import UsageError, require

MAX_ACTIONS = 10_000


class DiscreteActions:
    """Numbers every action of a Discrete, MultiDiscrete or MultiBinary space."""

    def __init__(self, space: spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary) -> None:
        self.space = space
        if isinstance(space, spaces.MultiBinary):
            counts, starts = np.full(space.shape, 2), np.zeros(space.shape, int)
        else:
            counts = np.asarray(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            starts = np.asarray(space.start)
        self._counts = counts.reshape(-1).tolist()
        self.size: int = math.prod(self._counts)
        require(
            self.size <= MAX_ACTIONS,
            f"{space} has {self.size:,} actions, and a Q network needs an output for each. The limit is "
            f"{MAX_ACTIONS:,}: offer fewer choices, or make them in separate steps.",
        )
        offsets = np.indices(self._counts).reshape(len(self._counts), -1).T.reshape(self.size, *counts.shape)
        self.table = (offsets + starts).astype(space.dtype)
        """The env's action for each index."""
        self._index = {tuple(row): index for index, row in enumerate(self.table.reshape(self.size, -1).tolist())}

    def to_env(self, indices: np.ndarray) -> np.ndarray:
        return self.table.take(indices, axis=0)

    def from_env(self, actions: np.ndarray) -> np.ndarray:
        rows = zip(actions.tolist()) if actions.ndim == 1 else map(tuple, actions.reshape(len(actions), -1).tolist())
        try:
            return np.array(list(map(self._index.__getitem__, rows)))
        except KeyError as error:
            raise UsageError(f"The action {list(error.args[0])} is not in {self.space}. Pass env actions.") from None

    def mask(self, mask: Any) -> np.ndarray:
        """One env's mask as (size,) bools. For MultiDiscrete it may be a mask for each dimension."""
        if len(self._counts) > 1 and isinstance(mask, tuple | list) and list(map(np.size, mask)) == self._counts:
            mask = reduce(np.logical_and.outer, mask)
        flat = np.array(mask, bool).reshape(-1)
        require(
            flat.size == self.size,
            f"The action mask has {flat.size} entries, and {self.space} has {self.size} actions. Give one for each.",
        )
        return flat


class BoxActions:
    """Maps each dimension of a Box to [-1, 1] by its own bounds."""

    def __init__(self, space: spaces.Box) -> None:
        require(
            space.is_bounded() and np.abs([space.low, space.high]).max() < 1e30,
            f"The action space {space} has infinite bounds, so there is no range to explore. Declare finite ones.",
        )
        require(
            np.issubdtype(space.dtype, np.floating),
            f"The action space {space} holds integers. Declare it as Discrete or MultiDiscrete.",
        )
        self.space = space
        self.size: int = math.prod(space.shape)
        low, high = space.low.astype(float), space.high.astype(float)
        self.centre, self.radius = (high + low) / 2, (high - low) / 2
        self._inverse = np.divide(1, self.radius, out=np.zeros_like(self.radius), where=self.radius > 0)

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        scaled = (actions.reshape(-1, *self.space.shape) * self.radius + self.centre).astype(self.space.dtype)
        return np.minimum(np.maximum(scaled, self.space.low), self.space.high)

    def from_env(self, actions: np.ndarray) -> np.ndarray:
        unit = (actions.reshape(-1, *self.space.shape) - self.centre) * self._inverse
        return unit.reshape(-1, self.size).astype(np.float32)


def action_layout(space: spaces.Space[Any]) -> DiscreteActions | BoxActions:
    if isinstance(space, spaces.Box):
        return BoxActions(space)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        return DiscreteActions(space)
    raise UsageError(
        f"parlkit can't act in {space}. Wrap the env so that its actions are Discrete, MultiDiscrete or Box."
    )
