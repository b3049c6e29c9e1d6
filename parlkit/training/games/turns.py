"""Turns the moves of turn-based games into each seat's own transitions."""

from typing import Any

import numpy as np
from gymnasium.vector.utils import create_empty_array

from parlkit.data import Extras, State, Step
from parlkit.envs import Spaces
from parlkit.envs.masks import MASK
from parlkit.envs.spaces.padding import padded
from parlkit.envs.spaces.seats import SEAT
from parlkit.tree import Tree, leaves, map_tree, take


class Turns:
    """A transition runs from a seat's move to its next turn or its end, with the sum of its rewards in between.

    Its `env` is `table * seats + seat`, and both of its observations are that seat's own. A game that a time limit of
    ours cuts off counts as over, since the seats that were not to move have no last observation.
    """

    def __init__(self, spaces: Spaces, tables: int) -> None:
        self._spaces, self._seats, self._masked = spaces, len(spaces.options.seats), False
        count = tables * self._seats
        self._obs: Tree = create_empty_array(spaces.observation, count)
        self._action = np.zeros((count, *spaces.actions.space.shape), spaces.actions.space.dtype)
        self._mask = np.ones((count, spaces.actions.mask_size), bool)
        self._extras: Extras = {}
        self._waiting, self._earned = np.zeros(count, bool), np.zeros(count)

    def clear(self) -> None:
        self._waiting[:] = False

    def follow(self, step: Step, moves: Step) -> Step:
        """The transitions that a step of all tables completes. `moves` has those of its rows that are to be learned."""
        infos = step.info or []
        self._masked |= step.mask is not None or step.next_mask is not None
        self._begin(moves)
        self._earned += np.ravel([info["rewards"] for info in infos])
        is_over = step.terminated | step.truncated
        tables = np.flatnonzero(~is_over & self._waiting[step.env * self._seats + step.next_obs[SEAT]])
        going_on = tables * self._seats + step.next_obs[SEAT][tables]
        ended = {
            table * self._seats + seat: info["left"].get(seat)
            for table, info in enumerate(infos)
            for seat in (range(self._seats) if is_over[table] else info["left"])
            if self._waiting[table * self._seats + seat]
        }
        rows = np.append(going_on, list(ended)).astype(np.int64)
        obs, next_obs, next_mask = take(self._obs, rows), take(self._obs, rows), self._mask[rows]
        _write(next_obs, slice(len(tables)), take(step.next_obs, tables))
        next_mask[: len(tables)] = True if step.next_mask is None else step.next_mask[tables]
        terminated, truncated = np.zeros((2, len(rows)), bool)
        for row, last in enumerate(ended.values(), start=len(tables)):
            terminated[row], truncated[row] = last is None, last is not None
            if last is not None:
                _write(next_obs, row, padded(self._spaces.observation, last[0]))
                next_mask[row] = self._legal(take(next_obs, [row]), last[1].get(MASK))
        self._waiting[rows] = False
        masks = (self._mask[rows], next_mask) if self._masked else (None, None)
        done = Step(obs, self._action[rows], self._earned[rows], next_obs, terminated, truncated, rows, *masks)
        return done._replace(extras=take(self._extras, rows), info=[infos[row // self._seats] for row in rows.tolist()])

    def get_state(self) -> State:
        return {"arrays": self._arrays(), "extras": self._extras, "masked": self._masked}

    def set_state(self, state: State) -> None:
        for array, saved in zip(self._arrays(), state["arrays"], strict=True):
            array[...] = saved
        self._extras, self._masked = map_tree(np.array, state["extras"]), state["masked"]

    def _legal(self, observations: Tree, mask: Tree) -> Any:
        if picked := self._spaces.picked:
            return picked.pickable(observations, [mask])[0]
        return True if mask is None else self._spaces.actions.mask(mask)

    def _arrays(self) -> list[np.ndarray]:
        return [*leaves(self._obs), self._action, self._mask, self._waiting, self._earned]

    def _begin(self, moves: Step) -> None:
        rows = moves.env * self._seats + moves.obs[SEAT]
        _write(self._obs, rows, moves.obs)
        self._action[rows], self._mask[rows] = moves.action, True if moves.mask is None else moves.mask
        for name, values in moves.extras.items():
            if name not in self._extras:
                self._extras[name] = np.zeros((len(self._waiting), *values.shape[1:]), values.dtype)
            self._extras[name][rows] = values
        self._waiting[rows], self._earned[rows] = True, 0.0


def _write(batch: Tree, rows: Any, values: Tree) -> None:
    map_tree(lambda array, own: array.__setitem__(rows, own), batch, values)
