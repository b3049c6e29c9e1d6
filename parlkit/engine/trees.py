"""Takes a function's arguments or results apart into the flat list that a graph works on, and puts them together."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import paddle

from parlkit.data import History
from parlkit.engine.tensors import as_input
from parlkit.tree import Structure, Tree, flatten, unflatten, unflattener

Inputs = Sequence[np.ndarray | None]
_Sequences = tuple[int | None, int | None, int | None, int]  # where `obs`, `state` and `continues` are; the burn-in


class Form(NamedTuple):
    """All of a tree but its arrays. Each form of a function's arguments has graphs of its own."""

    structure: Structure
    places: tuple[int | tuple[_Sequences, int | None] | None, ...]  # of each leaf, or a History's sequences and rows

    def put_together(self, arrays: Sequence[object]) -> Tree:
        """Histories of the same sequences share one new `results`, so that a layer passes over those only once."""

        def at(place: int | None) -> object:
            return None if place is None else arrays[place]

        results: dict[_Sequences, dict[int, Any]] = {}
        leaves: list[object] = []
        for place in self.places:
            if isinstance(place, tuple):
                sequences, rows = place
                obs, state, continues, burn_in = sequences
                shared = results.setdefault(sequences, {})
                leaves.append(History(at(obs), at(state), at(continues), at(rows), burn_in, shared))
            else:
                leaves.append(at(place))
        return unflatten(self.structure, leaves)

    def builder(self) -> Callable[[Sequence[object]], Tree]:
        """`put_together`, or a quicker function that does the same."""
        return self.put_together if tuple in map(type, self.places) else unflattener(self.structure)

    def reachable(self) -> tuple[object, ...]:
        """What a function can reach through such arguments, besides tensors: their classes and their keys."""
        return (self.structure, History) if tuple in map(type, self.places) else (self.structure,)


_ONE = Form(0, (0,))


def take_apart(tree: Tree) -> tuple[list[Any], Form]:
    """The arrays or tensors in a tree, and its form. Sequences that several histories share are listed once."""
    leaves, structure = flatten(tree)
    arrays: list[Any] = []
    places: list[int | tuple[_Sequences, int | None] | None] = []
    known: dict[tuple[int, ...], _Sequences] = {}

    def place(array: object) -> int | None:
        if array is None:
            return None
        arrays.append(array)
        return len(arrays) - 1

    for leaf in leaves:
        if isinstance(leaf, History):
            key = id(leaf.obs), id(leaf.state), id(leaf.continues), leaf.burn_in
            if key not in known:
                known[key] = place(leaf.obs), place(leaf.state), place(leaf.continues), leaf.burn_in
            places.append((known[key], place(leaf.rows)))
        else:
            places.append(place(leaf))
    return arrays, Form(structure, tuple(places))


def inputs_of(arguments: Sequence[Tree]) -> tuple[Inputs, Form | None]:
    """A call's arrays, and the form of its arguments. If none is nested, they are the arrays, and there is no form."""
    arrays = []
    for each in arguments:
        if each is None or type(each) is np.ndarray:
            arrays.append(each)
        elif isinstance(each, (History, dict, tuple)):
            leaves, form = take_apart(arguments)
            return [leaf if type(leaf) is np.ndarray else as_input(leaf) for leaf in leaves], form
        else:
            arrays.append(as_input(each))
    return arrays, None


def outputs_of(result: Tree) -> tuple[list[Any], Form]:
    """A function's tensors, and the form of its result. A list of them, as from `paddle.split`, counts as a tuple."""
    if isinstance(result, paddle.Tensor):
        return [result], _ONE
    return take_apart(tuple(result) if isinstance(result, list) else result)


def as_tensors(tree: Tree) -> Tree:
    """A tree of arrays as a function on the engine would get it, for a call in eager Paddle."""
    arrays, form = take_apart(tree)
    return form.put_together([paddle.to_tensor(as_input(array)) for array in arrays])
