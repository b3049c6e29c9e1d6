"""Envs that a policy can solve only by remembering. They need Gymnasium alone, so that any library can run them."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import TransformObservation


def _showing(name: str, columns: list[int]) -> gymnasium.Env:
    env: Any = gymnasium.make(name)
    space = Box(env.observation_space.low[columns], env.observation_space.high[columns])
    return TransformObservation(env, lambda obs: obs[columns], space)


def cartpole() -> gymnasium.Env:
    """The cart's position and the pole's angle, without their velocities."""
    return _showing("CartPole-v1", [0, 2])


def pendulum() -> gymnasium.Env:
    """The angle's cosine and sine, without its velocity."""
    return _showing("Pendulum-v1", [0, 1])


def repeat_previous() -> gymnasium.Env:
    """POPGym's RepeatPreviousEasy (Morad et al., 2023): name the suit of an earlier card. The best return is 1."""
    from popgym.envs import RepeatPreviousEasy

    return RepeatPreviousEasy()


class Cue(gymnasium.Env):
    """The first observation shows left or right. `delay` steps later comes a signal, and the matching action pays 1.

    The other action then pays -1, and no earlier action does anything. So a policy with no memory gets 0.
    """

    observation_space, action_space = Box(-1, 1, (2,)), Discrete(2)

    def __init__(self, delay: int = 15) -> None:
        self.delay = delay

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return np.float32([2 * self.cue - 1, 0]), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        answers, self.time = self.time == self.delay, self.time + 1
        reward = (1.0 if action == self.cue else -1.0) if answers else 0.0
        return np.float32([0, self.time == self.delay]), reward, answers, False, {}


def long_cue() -> Cue:
    return Cue(50)
