"""What the layers hand to each other."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

State = dict[str, Any]
"""What `get_state` returns: nested dicts and lists of arrays, numbers, strings and None.

Arrays may be views of live memory. Save or copy them before the part takes another step.
"""

_ONLY_ENV = np.zeros(1, np.int64)


def batch_of_one(value: Any) -> Any:
    """Copy one observation, nested or not, into a batch that holds only it."""
    if type(value) is np.ndarray:
        return value[None].copy()
    if isinstance(value, dict):
        return {key: batch_of_one(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(batch_of_one(item) for item in value)
    return np.array(value)[None]


def map_batch(function: Callable[..., Any], batch: Any, *others: Any) -> Any:
    """Apply `function` to each array of a nested batch, together with its counterparts in `others`."""
    if isinstance(batch, dict):
        return {key: map_batch(function, part, *(other[key] for other in others)) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(map_batch(function, *parts) for parts in zip(batch, *others, strict=True))
    return function(batch, *others)


def take(batch: Any, rows: Any) -> Any:
    """These rows of a nested batch."""
    return map_batch(lambda array: array[rows], batch)


def leaves(batch: Any) -> list[Any]:
    """The arrays of a nested batch, in the order that `map_batch` visits them."""
    found: list[Any] = []
    map_batch(found.append, batch)
    return found


class Step(NamedTuple):
    """One step of N envs, in the envs' own units. Observations are batched as Gymnasium batches them."""

    obs: Any
    action: np.ndarray
    reward: np.ndarray  # (N,)
    next_obs: Any  # where an episode ended, its last observation and not the next one's first
    terminated: np.ndarray  # (N,) bool: nothing follows, so don't bootstrap
    truncated: np.ndarray  # (N,) bool: the episode was cut off, so do
    env: np.ndarray = _ONLY_ENV  # (N,) the env that each row comes from
    mask: np.ndarray | None = None  # (N, A) bool: the actions that were legal
    next_mask: np.ndarray | None = None
    success: np.ndarray | None = None  # (N,) bool: info["is_success"], given at least where an episode terminated

    def select(self, rows: Any) -> Step:
        """The step of these rows alone."""
        return Step._make(part if part is None else take(part, rows) for part in self)

    @classmethod
    def single(
        cls,
        obs: Any,
        action: Any,
        reward: Any,
        next_obs: Any,
        terminated: bool,
        truncated: bool,
        mask: Any = None,
        next_mask: Any = None,
    ) -> Step:
        """The step of one plain Gymnasium env."""
        return cls(
            batch_of_one(obs),
            batch_of_one(action),
            np.array(reward, np.float64).reshape(1),
            batch_of_one(next_obs),
            np.array([terminated], bool),
            np.array([truncated], bool),
            mask=None if mask is None else np.array([mask], bool),
            next_mask=None if next_mask is None else np.array([next_mask], bool),
        )


class Batch(NamedTuple):
    """B transitions in the network's units. The target of each is `reward + discount * value(next_obs)`."""

    obs: np.ndarray
    action: np.ndarray  # (B,) indices from 0, or (B, A) in [-1, 1]
    reward: np.ndarray  # (B,) the discounted sum over a window of k steps
    discount: np.ndarray  # (B,) gamma ** k, or 0 where the episode terminated
    next_obs: np.ndarray
    next_mask: np.ndarray | None = None  # (B, A) bool: the actions that are legal in next_obs
    weight: np.ndarray | None = None  # (B,) importance weights
    mask: np.ndarray | None = None  # (B, A) bool: the actions that are legal in obs
    rows: np.ndarray | None = None  # (B,) where the memory keeps them
    length: np.ndarray | None = None  # (B,) k
