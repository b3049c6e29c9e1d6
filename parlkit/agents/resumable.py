"""A controller that acts in training, and so must go on exactly from a checkpoint."""

from typing import Any

import numpy as np
from gymnasium.vector.utils import create_empty_array

from parlkit.agents.controller import Controller
from parlkit.data import State
from parlkit.envs import Spaces
from parlkit.envs.stepper import MAX_REPLAY
from parlkit.tree import leaves, map_tree, take


class ResumableController(Controller):
    """A checkpoint has its own `get_state`, if it has one. Otherwise it is shown its episode's observations again."""

    def __init__(self, control: Any, spaces: Spaces) -> None:
        super().__init__(control, spaces)
        self._seen: dict[int, list[Any]] = {}  # each copy's observations and masks in this episode

    def one(self, env: int, obs: Any, mask: np.ndarray | None) -> np.ndarray:
        if len(seen := self._seen.setdefault(env, [])) < MAX_REPLAY:
            seen.append(map_tree(np.array, (obs, mask)))
        return super().one(env, obs, mask)

    def reset_greedy(self, env: int) -> None:
        super().reset_greedy(env)
        self._seen.pop(env, None)

    def get_state(self) -> State:
        if hasattr(self.member(0), "get_state") and not hasattr(self.member(0), "policies"):
            return {"own": [member.get_state() for member in self.members]}
        like, seen = create_empty_array(self.spaces.observation), []
        for env, rows in self._seen.items():
            obs, masks = map_tree(lambda *each: np.stack(each), *rows)
            seen.append([env, leaves(map_tree(lambda _, part: part, like, obs)), masks])  # in the space's order
        return {"seen": seen}

    def set_state(self, state: State) -> None:
        for env, own in enumerate(state.get("own", ())):
            self.member(env).set_state(own)
        like = create_empty_array(self.spaces.observation)
        for env, arrays, masks in state.get("seen", ()):
            parts = iter(arrays)
            observations = map_tree(lambda _, parts=parts: next(parts), like)
            self.reset_greedy(env)
            for row in range(len(arrays[0])):
                self.one(env, take(observations, row), take(masks, row))
