"""Trees of arrays: dicts, tuples and NamedTuples, nested to any depth. None is a tree with no leaves.

Anything else is a leaf. That includes a list, since an env may give one for an array.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

Tree: TypeAlias = Any
Structure: TypeAlias = "int | tuple[type, tuple[Hashable, ...], tuple[Structure, ...]] | None"
"""A tree without its leaves, which can be hashed: a leaf's index, or a node's class, its keys and its children."""


def batch_of_one(value: Tree) -> Tree:
    """Copy one observation, nested or not, into a batch that holds only it."""
    if type(value) is np.ndarray:
        return value[None].copy()
    if isinstance(value, dict):
        return {key: batch_of_one(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(batch_of_one(item) for item in value)
    return np.array(value)[None]


def map_tree(function: Callable[..., object], tree: Tree, *others: Tree) -> Tree:
    """Apply `function` to each leaf, together with its counterparts in `others`."""
    if type(tree) is np.ndarray:
        return function(tree, *others)
    if isinstance(tree, dict):
        return {key: map_tree(function, part, *[other[key] for other in others]) for key, part in tree.items()}
    if isinstance(tree, tuple):
        parts = [map_tree(function, *each) for each in zip(tree, *others, strict=True)]
        return getattr(tree, "_make", tuple)(parts)
    return None if tree is None else function(tree, *others)


def take(tree: Tree, rows: Any) -> Tree:
    """These rows of each leaf."""
    return tree[rows] if type(tree) is np.ndarray else map_tree(itemgetter(rows), tree)


def leaves(tree: Tree) -> list[Any]:
    """The leaves, in the order that `map_tree` visits them."""
    return [tree] if type(tree) is np.ndarray else flatten(tree)[0]


def paths(tree: Tree, lists: bool = False) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each leaf, after the keys or positions that lead to it, as text. With `lists`, those are nodes too."""
    if isinstance(tree, dict | tuple) or (lists and isinstance(tree, list)):
        for key, part in tree.items() if isinstance(tree, dict) else enumerate(tree):
            for path, leaf in paths(part, lists):
                yield (str(key), *path), leaf
    elif tree is not None:
        yield (), tree


def flatten(tree: Tree) -> tuple[list[Any], Structure]:
    """The leaves, and what `unflatten` needs to put them together again."""
    found: list[Any] = []
    return found, _structure(tree, found)


def _structure(tree: Tree, found: list[Any]) -> Structure:
    if isinstance(tree, dict):
        return dict, tuple(tree), tuple([_structure(part, found) for part in tree.values()])
    if isinstance(tree, tuple):
        kind = type(tree) if hasattr(tree, "_make") else tuple
        return kind, (), tuple([_structure(part, found) for part in tree])
    if tree is None:
        return None
    found.append(tree)
    return len(found) - 1


def unflatten(structure: Structure, leaves: Sequence[object]) -> Tree:
    """A tree of this structure, with these leaves."""
    if not isinstance(structure, tuple):
        return None if structure is None else leaves[structure]
    kind, keys, children = structure
    parts = [leaves[child] if type(child) is int else unflatten(child, leaves) for child in children]
    return dict(zip(keys, parts, strict=True)) if kind is dict else getattr(kind, "_make", tuple)(parts)


def unflattener(structure: Structure) -> Callable[[Sequence[object]], Tree]:
    """`unflatten` for a structure that is used many times. It runs no Python for one leaf, or a tuple of them."""
    if isinstance(structure, int):
        return itemgetter(structure)
    if structure and structure[0] is not dict and all(isinstance(child, int) for child in structure[2]):
        return getattr(structure[0], "_make", tuple)
    return partial(unflatten, structure)
