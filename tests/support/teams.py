"""Small PettingZoo envs."""

from functools import partial

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary
from pettingzoo import ParallelEnv

needs_registry = pytest.mark.skipif(not hasattr(pettingzoo, "make"), reason="this PettingZoo has no registry")


class Copies(ParallelEnv):
    """Each agent plays a Gymnasium env of its own, and leaves when that ends."""

    def __init__(self, **makers):
        self.envs = {name: gymnasium.make(make) if isinstance(make, str) else make() for name, make in makers.items()}
        self.possible_agents, self.metadata = list(self.envs), {}

    def observation_space(self, agent):
        return self.envs[agent].observation_space

    def action_space(self, agent):
        return self.envs[agent].action_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.envs)
        seeds = [None if seed is None else seed + 4 * index for index in range(len(self.envs))]
        return self._by_agent([self.envs[name].reset(seed=own) for name, own in zip(self.agents, seeds, strict=True)])

    def step(self, actions):
        assert sorted(actions) == sorted(self.agents)
        results = self._by_agent([self.envs[name].step(actions[name]) for name in self.agents])
        self.agents = [name for name in self.agents if not (results[2][name] or results[3][name])]
        return results

    def _by_agent(self, results):
        return tuple(dict(zip(self.agents, column, strict=True)) for column in zip(*results, strict=True))


def pair(env):
    return partial(Copies, a_0=env, a_1=env)


class Game(ParallelEnv):
    """Two agents with one reward, which `play` gives with the next state, or None at the end."""

    possible_agents, metadata, states = ["agent_0", "agent_1"], {}, 1

    def observation_space(self, agent):
        return Discrete(self.states)

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.at = self.possible_agents[:], 0
        return dict.fromkeys(self.agents, 0), {name: {} for name in self.agents}

    def step(self, actions):
        reward, after = self.play(*(actions[name] for name in self.possible_agents))
        self.agents, self.at = [] if after is None else self.agents, after or 0
        values = self.at, reward / 2, after is None, False, {}
        return tuple(dict.fromkeys(self.possible_agents, value) for value in values)


class TwoStepGame(Game):
    """QMIX's (Rashid et al., 2018, section 5). The first agent picks a safe 7, or a game in which both must dare."""

    states = 3

    def play(self, first, second):
        return (0, 1 + first) if self.at == 0 else (7 if self.at == 1 else [[0, 1], [1, 8]][first][second], None)


class Differ(Game):
    """Both see the same, and are paid for acting differently."""

    def play(self, first, second):
        return float(first != second), None


class Relay(ParallelEnv):
    """The scout sees a target and can only signal. The pilot must turn a dial to it, a step later.

    Their names are not text, the scout's mask is in its observation, and the env has a state with no declared space.
    """

    possible_agents, metadata = [7, 10], {"render_fps": 4}

    def __init__(self, render_mode=None):
        self.render_mode, self.rng = render_mode, np.random.default_rng()

    def observation_space(self, agent):
        return Dict(observation=Box(-1, 1), action_mask=MultiBinary(3)) if agent == 7 else Discrete(4, start=-1)

    def action_space(self, agent):
        return Discrete(3) if agent == 7 else Box(10, 30)

    def state(self):
        return np.float32([self.target, self.signal])

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.agents, self.target, self.signal = self.possible_agents[:], self.rng.choice([-1, 1]), -1
        return self._observe(), {}

    def step(self, actions):
        assert actions[7] != 1
        last = self.signal >= 0
        reward = -abs(actions[10].item() - 20 - 5 * self.target) / 10 * last
        self.signal, self.agents = actions[7], [] if last else self.agents
        return self._observe(), *(dict.fromkeys(self.possible_agents, value) for value in (reward, last, False, {}))

    def render(self):
        return np.full((16, 16, 3), 100 + 50 * self.signal, np.uint8)

    def _observe(self):
        return {7: {"observation": np.float32([self.target]), "action_mask": np.int8([1, 0, 1])}, 10: self.signal}
