"""What a policy would do in observations that it did not come to by itself."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from parlkit.agents.controller import Actor
from parlkit.envs import Spaces
from parlkit.envs.masks import MASK
from parlkit.envs.spaces.actions import flattened
from parlkit.envs.spaces.observations import Leaf, arrays_of
from parlkit.tree import Tree, leaves, map_tree, take

_POINTS, _BACKGROUND = 15, 24  # values of the varied input; observations that supply the others


class Input(NamedTuple):
    """One number of an observation."""

    name: str
    leaf: Leaf
    column: int

    def of(self, observations: Tree) -> np.ndarray:
        """(N,), which is a view if the arrays are contiguous."""
        array = self.leaf.read(observations)
        return array.reshape(len(array), -1)[:, self.column]


def inputs_of(spaces: Spaces, names: Sequence[str]) -> list[Input]:
    """`names` are used if there is one for each. A mask is no input."""
    shown = [leaf for leaf in spaces.observations.leaves if leaf.path != (MASK,)]
    places = [(leaf, column) for leaf in shown for column in range(np.prod(leaf.space.shape, dtype=int))]
    usual = [f"{leaf.name}[{column}]" if leaf.space.shape else leaf.name for leaf, column in places]
    return [Input(name, *at) for name, at in zip(names if len(names) == len(places) else usual, places, strict=True)]


def outputs_of(spaces: Spaces) -> dict[str, bool]:
    """The name of each number of a flat action, and whether it is a real number and not a choice."""
    found: dict[str, bool] = {}
    for path, part in arrays_of(spaces.action):
        name, size = ".".join(map(str, ("action", *path))), np.prod(part.shape, dtype=int)
        found |= {f"{name}[{index}]" if size > 1 else name: part.dtype.kind == "f" for index in range(size)}
    return found


def flat_actions(spaces: Spaces, actions: Tree) -> np.ndarray:
    """(N, numbers)."""
    rows = flattened(actions, spaces.actions.nesting)
    return rows.reshape(len(rows), -1)


def actions_along(actor: Actor, observations: Tree, masks: np.ndarray | None, starts: np.ndarray) -> Tree:
    """Its actions if it is shown these (N,) observations in turn. `starts` marks the first of each episode."""
    actions = []
    with actor._aside():
        for row, is_first in enumerate(starts.tolist()):
            if is_first:
                actor.reset_greedy(0)
            actions.append(_acted(actor, observations, masks, slice(row, row + 1)))
    return map_tree(lambda *rows: np.concatenate(rows), *actions)


def response(actor: Actor, observations: Tree, masks: np.ndarray | None, varied: Input) -> tuple[Any, Any]:
    """The (P,) values that the input is set to, and the (P, B, numbers) actions in B of these observations.

    This is a partial dependence (Friedman, 2001). A policy with a state has that of an episode's start.
    """
    values = np.unique(np.quantile(varied.of(observations), np.linspace(0.01, 0.99, _POINTS), method="nearest"))
    rows = np.random.default_rng(0).integers(len(leaves(observations)[0]), size=_BACKGROUND)
    background, actions = take(observations, rows), []
    with actor._aside():
        for value in values:
            varied.of(background)[:] = value
            for env in range(_BACKGROUND):
                actor.reset_greedy(env)
            actions.append(flat_actions(actor.spaces, _acted(actor, background, take(masks, rows), slice(None))))
    return values, np.array(actions)


def _acted(actor: Actor, observations: Tree, masks: np.ndarray | None, rows: slice) -> Tree:
    batch = take(observations, rows)
    return actor.act(batch, False, actor._all_legal(len(leaves(batch)[0])) if masks is None else masks[rows])
