"""Actions of several parts, for a policy that has one head for each."""

import math
from itertools import accumulate
from typing import Any

import numpy as np
from gymnasium import spaces

from parlkit.envs.spaces.actions import BoxActions, choices_of, flattened, is_integer_box, joined, mask_entries
from parlkit.envs.spaces.nesting import Nesting
from parlkit.errors import require
from parlkit.tree import Tree

MAX_LEVELS = 16  # a whole number in a Box with more values than this is continuous and rounded, and not a choice


class FactoredActions:
    """In the network's units, an action is the index of each choice, and then each continuous number in [-1, 1]."""

    def __init__(self, parts: list[Any], nesting: Nesting | None, locked_too: bool) -> None:
        low, high, whole, is_choice = (joined(each) for each in zip(*map(_columns, parts), strict=True))
        self.nesting, self._is_choice = nesting, is_choice
        self.starts = low[is_choice].astype(np.int64)
        self.choices: tuple[int, ...] = tuple(int(count) for count in (high - low + 1)[is_choice])
        rest = ~is_choice
        self.box = None
        if rest.any():
            self.box = BoxActions(spaces.Box(low[rest], high[rest], dtype=np.float64), None, whole[rest], locked_too)
        self.mask_size = sum(self.choices)
        self.size = self.mask_size + (self.box.size if self.box else 0)
        flat = spaces.Box(low, high, dtype=np.float64 if self.box else np.int64)
        self.space: Any = flat if nesting else parts[0]
        self._counts = (high - low + 1).tolist()
        self.combinations = math.prod(self._counts) if whole.all() else math.inf
        self._columns = np.argsort(rest, kind="stable")
        self.order = np.argsort(self._columns)
        """For each number of the env's flat action, its place in the network's."""
        self.firsts = np.array([0, *accumulate(self.choices)][:-1], np.intp)
        """Where each choice begins in a mask."""

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        count = len(self.choices)
        values = actions[:, :count].astype(np.int64) + self.starts
        if self.box:
            values = np.concatenate([values, self.box.to_env(actions[:, count:])], axis=1)[:, self.order]
        return values.reshape(-1, *self.space.shape).astype(self.space.dtype)

    def from_env(self, actions: Tree) -> np.ndarray:
        count, values = (
            len(self.choices),
            flattened(actions, self.nesting).reshape(-1, len(self.order))[:, self._columns],
        )
        parts = [values[:, :count] - self.starts, *([self.box.from_env(values[:, count:])] if self.box else [])]
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def mask(self, mask: Tree) -> np.ndarray:
        """One env's mask as (mask_size,) bools. It is those of the choices in a row, or is nested as the action is."""
        if self.nesting and isinstance(mask, dict | tuple):
            mask = [self._mask_of(path, mask) for path, _ in self.nesting.parts]
        flat = mask_entries(mask)
        require(
            flat.size == self.mask_size,
            f"The action mask has {flat.size} entries in a row, and the action has choices among "
            f"{', '.join(map(str, self.choices))}. This policy makes each choice on its own: give a tuple of one mask "
            "for each, or for a Dict action a dict.",
        )
        return flat

    def masks_by_number(self, mask: np.ndarray) -> list[np.ndarray]:
        """One env's mask, as one for each number of an action whose numbers are all whole."""
        own = iter(np.split(mask, self.firsts[1:]))
        return [next(own) if x else np.ones(int(n), bool) for x, n in zip(self._is_choice, self._counts, strict=True)]

    def uniform(self, mask: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
        """One random legal action, in the network's units."""
        scores = rng.random(self.mask_size) + (0 if mask is None else mask)
        picks = [scores[first : first + count].argmax() for first, count in zip(self.firsts, self.choices, strict=True)]
        return np.append(picks, rng.uniform(-1, 1, self.size - self.mask_size))

    def _mask_of(self, path: tuple[Any, ...], mask: Tree) -> np.ndarray:
        """A part that the mask leaves out is free."""
        assert self.nesting
        for key in path:
            mask = mask.get(key) if isinstance(mask, dict) else mask[key] if mask and key < len(mask) else None
        columns = self.nesting.columns[path]
        size = sum(self.choices[place] for place in self.order[columns][self._is_choice[columns]])
        flat = np.ones(size, bool) if mask is None else mask_entries(mask)
        name = ".".join(map(str, ("action", *path)))
        require(flat.size == size, f"The mask of {name} has {flat.size} entries. Give {size}, one for each value.")
        return flat


def _columns(part: Any) -> tuple[np.ndarray, ...]:
    """For each of its numbers: the bounds, whether it is whole, and whether it is a choice."""
    if isinstance(part, spaces.Box) and not is_integer_box(part):
        return part.low.astype(float), part.high.astype(float), *[np.zeros(part.shape, bool)] * 2
    starts, counts = choices_of(part)
    is_choice = (counts <= MAX_LEVELS) | (not isinstance(part, spaces.Box))
    return starts.astype(float), starts + (counts - 1.0), np.ones(counts.shape, bool), is_choice
