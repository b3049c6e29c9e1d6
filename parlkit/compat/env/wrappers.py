"""`parl.env`: the wrappers that give any env the old calls, and actions in [-1, 1]."""

import sys
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from parlkit.compat.env.old_gym import ActionWrapper, Adapted, Env, TimeLimit, Wrapper
from parlkit.envs.spaces.actions import BoxActions
from parlkit.errors import require


def is_gym_version_ge(compare_version: str) -> bool:
    own, other = ([*map(int, text.split(".")), 0, 0][:3] for text in (sys.modules["gym"].__version__, compare_version))
    return own >= other


def with_old_calls(env: Env | gymnasium.Env) -> Env:
    return Adapted(env) if isinstance(env, gymnasium.Env) else env


class CompatWrapper(Wrapper):
    """`reset` gives the observation and `step` four values, whichever gym the env is from."""

    def __init__(self, env: Env | gymnasium.Env) -> None:
        super().__init__(with_old_calls(env))

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "_max_episode_steps":
            super().__setattr__(name, value)
            return
        owner = self.env
        while isinstance(owner, Wrapper) and not isinstance(owner, TimeLimit):
            owner = owner.env
        if hasattr(owner, name):
            setattr(owner, name, value)
        else:
            self.env = TimeLimit(self.env, value)


class ActionMappingWrapper(ActionWrapper):
    """Takes actions in [-1, 1], and maps each dimension to its own bounds."""

    def __init__(self, env: Env | gymnasium.Env) -> None:
        super().__init__(with_old_calls(env))
        space = self.action_space
        require(isinstance(space, gymnasium.spaces.Box), f"ActionMappingWrapper needs Box actions, not {space}.")
        self._actions = BoxActions(space)

    def action(self, action: ArrayLike) -> np.ndarray:
        action = np.asarray(action)
        require(
            action.size == self._actions.size and np.abs(action).max() <= 1.001,
            f"ActionMappingWrapper takes {self._actions.size} numbers from -1 to 1. Clip or squash the action.",
        )
        return self._actions.to_env(action)[0]
