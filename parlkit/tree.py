"""Trees of arrays: dicts and tuples, nested to any depth."""

from collections.abc import Callable
from typing import Any

import numpy as np


def batch_of_one(value: Any) -> Any:
    """Copy one observation, nested or not, into a batch that holds only it."""
    if type(value) is np.ndarray:
        return value[None].copy()
    if isinstance(value, dict):
        return {key: batch_of_one(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(batch_of_one(item) for item in value)
    return np.array(value)[None]


def map_tree(function: Callable[..., Any], batch: Any, *others: Any) -> Any:
    """Apply `function` to each array of a nested batch, together with its counterparts in `others`."""
    if isinstance(batch, dict):
        return {key: map_tree(function, part, *(other[key] for other in others)) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(map_tree(function, *parts) for parts in zip(batch, *others, strict=True))
    return function(batch, *others)


def take(batch: Any, rows: Any) -> Any:
    """These rows of a nested batch."""
    return map_tree(lambda array: array[rows], batch)


def leaves(batch: Any) -> list[Any]:
    """The arrays of a nested batch, in the order that `map_tree` visits them."""
    found: list[Any] = []
    map_tree(found.append, batch)
    return found
