"""Gymnasium envs whose Tuple spaces have a part for each agent, and teams that are larger than one network could be."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, Tuple

import parlkit
from parlkit.envs import SumReward

from support.envs import Counter
from support.runs import small
from support.teams import Copies


class Echoes(gymnasium.Env):
    """As in lbforaging and rware, the rewards are a list. Each agent is paid for repeating its own bit."""

    observation_space, action_space = Tuple([Discrete(2)] * 2), Tuple([Discrete(2), Discrete(3)])

    def __init__(self, summed=False):
        self.summed = summed

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bits = tuple(self.np_random.integers(2, size=2))
        return self.bits, {}

    def step(self, action):
        rewards = [float(action[0] == self.bits[0]), 2.0 * (action[1] == self.bits[1])]
        return self.bits, sum(rewards) if self.summed else rewards, True, False, {}


def train(algorithm, env, **settings):
    return parlkit.train(algorithm, env, **small(algorithm) | {"eval_every": 0, "final_episodes": 1} | settings)


def test_a_team_learns_in_an_env_with_a_part_for_each_agent_and_plays_it_with_tuples():
    team = parlkit.load(train("mappo", Echoes, steps=400, lr=0.02))
    assert parlkit.evaluate(team, Echoes(), 10).by_agent == {"agent_0": 1, "agent_1": 2}
    assert parlkit.evaluate(team, partial(Echoes, summed=True), 10).mean == 3
    assert team.predict((1, 0)) == (1, 0)


def test_one_agent_may_still_take_all_the_parts():
    assert train("ppo", Echoes, wrappers=[SumReward], steps=8).agent.spaces.observation == Echoes.observation_space


@pytest.mark.parametrize(("features", "choices"), [(2, 101), (1_001, 2)])
def test_the_limits_on_a_networks_size_are_for_each_agent_and_not_for_their_sum(features, choices):
    class Wide(Counter):
        observation_space, action_space = Box(0, 1, (features,)), Discrete(choices)

        def observe(self):
            return np.zeros(features, np.float32)

    env = partial(Copies, **{f"agent_{index}": Wide for index in range(100)})
    brief = {"steps": 4, "update_every": 2, "batch_size": 2, "num_envs": 1, "central_critic": features < 100}
    assert train("mappo", env, **brief).agent.updates
