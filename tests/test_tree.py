"""Every walk over a tree agrees on its nodes, its leaves and their order."""

from collections import namedtuple

import numpy as np
import pytest

from parlkit.tree import flatten, leaves, map_tree, paths, take, unflatten, unflattener

Pair = namedtuple("Pair", "left right")
NESTED = {"b": Pair(1, None), "a": (2, [3, 4], {})}


@pytest.mark.parametrize("tree", [NESTED, 1, None, (), (1, 2), (1, None), Pair(1, 2), {"a": 1}, (1, {"a": 2})])
def test_a_tree_comes_back_as_it_was(tree):
    found, structure = flatten(tree)
    for rebuilt in unflatten(structure, found), unflattener(structure)(found), map_tree(lambda leaf: leaf, tree):
        assert repr(rebuilt) == repr(tree)


def test_a_list_is_a_leaf_and_none_is_not():
    visited = []
    map_tree(visited.append, NESTED)
    assert visited == leaves(NESTED) == [1, 2, [3, 4]]
    assert dict(paths(NESTED)) == {("b", "0"): 1, ("a", "0"): 2, ("a", "1"): [3, 4]}
    assert dict(paths(NESTED, lists=True))["a", "1", "1"] == 4
    assert take(Pair(np.arange(3), None), 2) == Pair(2, None)


def test_structures_differ_where_trees_do():
    trees = [(1, 2), Pair(1, 2), (1, None), (None, 1), ((1,), 2), {"a": 1, "b": 2}, {"b": 1, "a": 2}]
    assert len({flatten(tree)[1] for tree in trees}) == len(trees)
