"""The suite on which the defaults are found and judged. It needs Gymnasium alone, so that any library can run it.

Five envs were set aside before any tuning: three plants by lot, and one each of MuJoCo and MinAtar.
DQN's exploration has been tuned on one of them, Fishery.
"""

import random
from collections.abc import Callable
from functools import cache
from statistics import fmean
from typing import Any, NamedTuple

import gymnasium

from tasks import plants

FIRST_EPISODE = 2_000  # no run has it as its seed, so these episodes are new to every policy
EPISODES = 100
HELD_OUT_PLANTS = [plant.__name__ for plant in random.Random(0).sample(plants.PLANTS, 3)]


def _is_held_out(algorithm: str, plant: type) -> bool:
    return plant.__name__ in HELD_OUT_PLANTS and (algorithm, plant) != ("dqn", plants.Fishery)


class Problem(NamedTuple):
    algorithm: str
    env: str
    steps: int
    reference: float | None = None  # the return that scores 1; None for a plant, whose rule sets it
    held_out: bool = False
    zoo: float | None = None  # RL Zoo's return, with settings tuned for this env
    wrapper: str = ""  # one in plants.py, which changes the units

    @property
    def name(self) -> str:
        return self.env.rpartition(":")[2].replace("/", " ")

    @property
    def env_kwargs(self) -> dict[str, Any]:
        return {"continuous": True} if self.reference is None and self.algorithm in ("sac", "td3", "ddpg") else {}

    @property
    def has_baseline(self) -> bool:
        """All but SAC on the plants, which would double the hour that Stable-Baselines3's runs take."""
        return not self.env_kwargs

    def make_env(self) -> gymnasium.Env:
        if self.reference is None:
            plant = getattr(plants, self.name)(**self.env_kwargs)
            return getattr(plants, self.wrapper)(plant) if self.wrapper else plant
        if self.env.startswith("minatar"):
            from minatar.gym import register_envs

            if self.env.partition(":")[2] not in gymnasium.registry:
                register_envs()
        return gymnasium.make(self.env)


# A reference is Gymnasium's `reward_threshold`. Pendulum has none and takes RL Zoo's score, and Breakout a round 10.
PROBLEMS = [
    Problem("dqn", "CartPole-v1", 50_000, 475, zoo=500),
    Problem("dqn", "Acrobot-v1", 100_000, -100, zoo=-76.6),
    Problem("dqn", "MountainCar-v0", 100_000, -110, zoo=-100.8),
    Problem("dqn", "LunarLander-v3", 300_000, 200, zoo=154),
    Problem("dqn", "minatar.gym:MinAtar/Breakout-v1", 100_000, 10, held_out=True),
    Problem("sac", "Pendulum-v1", 15_000, -152, zoo=-152),
    Problem("sac", "MountainCarContinuous-v0", 20_000, 90, zoo=93.5),
    Problem("sac", "InvertedDoublePendulum-v5", 20_000, 9_100),
    Problem("sac", "LunarLanderContinuous-v3", 40_000, 200),
    Problem("sac", "Reacher-v5", 20_000, -3.75, held_out=True),
    *(
        Problem(algorithm, f"tasks.plants:{plant.__name__}", steps, held_out=_is_held_out(algorithm, plant))
        for algorithm, steps in (("dqn", 50_000), ("sac", 20_000))
        for plant in plants.PLANTS
    ),
]


def mean_return(env: gymnasium.Env, policy: Callable[[Any], Any], episodes: int = EPISODES) -> float:
    returns = []
    for episode in range(episodes):
        obs, total, ended = env.reset(seed=FIRST_EPISODE + episode)[0], 0.0, False
        while not ended:
            obs, reward, terminated, truncated, _ = env.step(policy(obs))
            total, ended = total + float(reward), terminated or truncated
        returns.append(total)
    return fmean(returns)


@cache
def anchors(problem: Problem) -> tuple[float, float]:
    """The returns that score 0 and 1: that of uniformly random actions, and the reference or the rule's."""
    env: Any = problem.make_env()
    env.action_space.seed(FIRST_EPISODE)
    at_random = mean_return(env, lambda _: env.action_space.sample())
    if problem.reference is not None:
        return at_random, problem.reference
    return at_random, mean_return(env, lambda _: env.unwrapped.action_by_rule())


def normalized(problem: Problem, value: float) -> float:
    zero, one = anchors(problem)
    return (value - zero) / (one - zero)
