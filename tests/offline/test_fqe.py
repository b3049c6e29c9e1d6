"""Fitted Q evaluation, on tasks whose values can be worked out."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from parlkit import datasets, recipes
from parlkit.agents import ContinuousAgent, QAgent
from parlkit.algorithms import BC, DQN

from support.envs import OneStateBox
from support.logs import log_play
from support.models import Lines, Table


class Ice(gymnasium.Env):
    """Five cells. A move slips back one time in five. The last cell pays 1 a step, and there are 12 steps."""

    observation_space, action_space = Discrete(5), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.time = 2
        return self.cell, {}

    def step(self, action):
        rightwards = bool(action) != (self.np_random.random() < 0.2)
        self.cell, self.time = min(4, max(0, self.cell + (1 if rightwards else -1))), self.time + 1
        return self.cell, 0.2 + (self.cell == 4), False, self.time == 14, {}

    def best(self):
        return 0


def exact(action, gamma):
    right, values = 0.8 if action else 0.2, np.zeros(5)
    for _ in range(12):
        arriving = 0.2 + (np.arange(5) == 4) + gamma * values
        values = right * arriving[[1, 2, 3, 4, 4]] + (1 - right) * arriving[[0, 0, 1, 2, 3]]
    return values[2]


def always(action, data):
    return QAgent(DQN(Table(np.eye(2)[[action] * 5])), data.spaces)


@pytest.mark.parametrize("gamma", [0.9, 1])
def test_it_is_within_a_tenth_of_the_truth_and_so_ranks_the_policies(gamma):
    data = datasets.load(log_play(Ice, steps=12_000, expert=0))
    bad, good = (
        recipes.estimate(always(a, data), data, data.held_out(0.5), gamma=gamma, updates=2_000) for a in (0, 1)
    )
    assert (bad.value, good.value) == pytest.approx((exact(0, gamma), exact(1, gamma)), rel=0.1)
    assert "worse than" in str(bad) and "better than" in str(good) and not good.warnings


def test_it_values_continuous_actions():
    class Paid(OneStateBox):
        observation_space = Box(0, 9, (1,))

        def observe(self):
            return np.float32([1])

        def step(self, action):
            obs, _, *rest = super().step(action)
            return obs, 2 + float(action[0]), *rest

    data = datasets.load(log_play(partial(Paid, 4, "truncated"), steps=1_000))
    agent = ContinuousAgent(BC(Lines([0.5], [0, 0])), data.spaces)
    assert recipes.estimate(agent, data, gamma=0.5, updates=1_500).value == pytest.approx(2.5 * 1.875, rel=0.1)


def test_it_warns_when_the_data_cannot_support_it():
    data = datasets.load(log_play(Ice, steps=60, expert=1))
    few, foreign = recipes.estimate(always(1, data), data, updates=800).warnings
    assert "only 5 episodes" in few and "in 100% of the states" in foreign
    assert len(recipes.estimate(always(0, data), data, updates=800).warnings) == 1
