"""Converts between an env's actions and a network's: indices from 0, or numbers in [-1, 1]."""

import math
from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np
from gymnasium import spaces

from parlkit.envs.spaces.nesting import Nesting
from parlkit.envs.spaces.observations import arrays_of
from parlkit.errors import UsageError, require
from parlkit.tree import Tree

MAX_ACTIONS = 10_000
_INDEX = np.dtype(np.int64)


class DiscreteActions:
    """Numbers every action of a Discrete, MultiDiscrete, MultiBinary or integer Box space."""

    def __init__(self, space: Any, nesting: Nesting | None = None) -> None:
        self.space, self.nesting = space, nesting
        starts, counts = choices_of(space)
        self._counts = counts.reshape(-1).tolist()
        self.size: int = math.prod(self._counts)
        self.choices: tuple[int, ...] = (self.size,)
        self.mask_size = self.size
        if self.size > MAX_ACTIONS:
            raise UsageError(
                f"{space} has {self.size:,} actions, and the network needs an output for each. The limit is "
                f"{MAX_ACTIONS:,}. {self._remedy_for_too_many()}"
            )
        offsets = np.indices(self._counts).reshape(len(self._counts), -1).T.reshape(self.size, *counts.shape)
        self.table = (offsets + starts).astype(space.dtype)
        """The env's action for each index."""
        self._index = {tuple(row): index for index, row in enumerate(self.table.reshape(self.size, -1).tolist())}
        self._as_is = frozenset(range(self.size) if self.table.ndim == 1 and not starts else ())  # their own indices

    def to_env(self, indices: np.ndarray) -> np.ndarray:
        return self.table[indices]

    def from_env(self, actions: Tree) -> np.ndarray:
        actions = flattened(actions, self.nesting) if self.nesting else actions
        if actions.ndim == 1 and actions.dtype == _INDEX and self._as_is.issuperset(actions.tolist()):
            return actions
        rows = zip(actions.tolist()) if actions.ndim == 1 else map(tuple, actions.reshape(len(actions), -1).tolist())
        try:
            return np.array(list(map(self._index.__getitem__, rows)))
        except KeyError as error:
            raise UsageError(f"The action {list(error.args[0])} is not in {self.space}. Pass env actions.") from None

    def mask(self, mask: Tree) -> np.ndarray:
        """One env's mask as (size,) bools. For several choices it may be a mask for each, apart or in one row."""
        flat = mask_entries(mask)
        if len(self._counts) > 1 and flat.size == sum(self._counts) and (flat.size != self.size or _is_nested(mask)):
            flat = reduce(np.logical_and.outer, np.split(flat, np.cumsum(self._counts)[:-1])).ravel()
        require(
            flat.size == self.size,
            f"The action mask has {flat.size} entries, and {self.space} has {self.size} actions. Give one for each.",
        )
        return flat

    def _remedy_for_too_many(self) -> str:
        if isinstance(self.space, spaces.Box):
            return "Use sac, td3, ddpg or ppo, which take any range of whole numbers."
        if sum(self._counts) <= MAX_ACTIONS:
            return "Use ppo, which makes each choice on its own, or make the choices in separate steps."
        return "Offer fewer, or split the choice into several smaller ones."


class BoxActions:
    """Maps each number of a Box to [-1, 1] by its own bounds. Those in `whole` are rounded to whole numbers.

    A number whose bounds are equal is locked, and the network has no output for it unless `locked_too`. A critic would
    see just one value there, and could say anything about the others that an actor tried.
    """

    choices: tuple[int, ...] = ()
    mask_size = 0

    def __init__(
        self,
        space: spaces.Box,
        nesting: Nesting | None = None,
        whole: np.ndarray | None = None,
        locked_too: bool = True,
    ) -> None:
        require(
            space.is_bounded() and np.abs([space.low, space.high], dtype=float).max() < 1e30,
            f"The action space {space} has infinite bounds, so there is no range to explore. Declare finite ones.",
        )
        self.space, self.nesting = space, nesting
        self.whole = np.full(space.shape, is_integer_box(space)) if whole is None else whole
        self._rounds = bool(self.whole.any())
        low, high = space.low.astype(float), space.high.astype(float)
        free = (low < high).ravel()
        self.free = np.flatnonzero(free) if free.any() and not locked_too else np.arange(len(free))
        """For each of the network's outputs, its place among the env's numbers."""
        self.size: int = len(self.free)
        self.outputs = np.zeros(len(free), np.int64)
        """For each of the env's numbers, the output that sets it. Any will do for a locked one."""
        self.outputs[self.free] = np.arange(self.size)
        self._has_locked = self.size < len(free)
        self.centre = (high + low) / 2
        self.radius = (high - low + self.whole) / 2  # each whole number gets a like share
        self.inverse_radius = np.divide(1, self.radius, out=np.zeros_like(self.radius), where=self.radius > 0)

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        if self._has_locked:
            actions = actions[:, self.outputs]
        space, scaled = self.space, actions.reshape(-1, *self.space.shape) * self.radius + self.centre
        if self._rounds:
            scaled = np.where(self.whole, np.floor(scaled + 0.5), scaled).clip(space.low, space.high)
        return np.minimum(np.maximum(scaled.astype(space.dtype), space.low), space.high)

    def from_env(self, actions: Tree) -> np.ndarray:
        unit = (flattened(actions, self.nesting).reshape(-1, *self.space.shape) - self.centre) * self.inverse_radius
        rows = unit.reshape(-1, len(self.outputs)).astype(np.float32)
        return rows.take(self.free, axis=1) if self._has_locked else rows

    def mask(self, mask: Tree) -> np.ndarray:
        raise UsageError("Continuous actions have no masks. Leave the mask out.")


def flattened(actions: Tree, nesting: Nesting | None) -> np.ndarray:
    """A batch of actions as one array, whether it is that already or nested."""
    return nesting.flat(actions) if nesting and isinstance(actions, dict | tuple) else actions


def mask_entries(mask: Tree) -> np.ndarray:
    """A mask's bools in one row, however it is nested. A dict's keys are sorted."""
    if not _is_nested(mask):
        return np.ravel(mask).astype(bool)
    parts = [mask[key] for key in sorted(mask, key=str)] if isinstance(mask, dict) else mask
    return np.concatenate(list(map(mask_entries, parts)))


def _is_nested(mask: Tree) -> bool:
    if isinstance(mask, tuple | list):
        return len(mask) > 0 and isinstance(mask[0], dict | tuple | list | np.ndarray)
    return isinstance(mask, dict)


def has_locked_numbers(space: Any) -> bool:
    """Whether some number in an action has equal bounds."""
    return any(isinstance(part, spaces.Box) and (part.low == part.high).any() for _, part in arrays_of(space))


def is_integer_box(space: object) -> bool:
    return isinstance(space, spaces.Box) and not np.issubdtype(space.dtype, np.floating)


def choices_of(space: Any) -> tuple[np.ndarray, np.ndarray]:
    """The first value of each number, and how many values it has."""
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape, int), np.full(space.shape, 2)
    if isinstance(space, spaces.Box):
        span = np.minimum(space.high.astype(float) - space.low, 2**62)
        return space.low.astype(np.int64), span.astype(np.int64) + 1
    return np.asarray(space.start), np.asarray(space.n if isinstance(space, spaces.Discrete) else space.nvec)


def joined(arrays: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.ravel(array) for array in arrays])
