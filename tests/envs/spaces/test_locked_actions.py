"""A number in an action whose bounds are equal costs nothing."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

import parlkit
from parlkit.envs import SpaceOptions, Spaces

from support.runs import assert_same_weights, needs_compiler, short_run


class Dials(gymnasium.Env):
    """Set two dials to the two numbers shown. If `locked`, there is a third between them that can only be 7."""

    observation_space = Box(0, 1, (2,))

    def __init__(self, locked):
        self.action_space = Box(np.float32([0, 7, 0]), np.float32([1, 7, 1])) if locked else Box(0, 1, (2,))

    def show(self):
        self.wanted = self.np_random.random(2, np.float32)
        return self.wanted

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.show(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        miss = float(np.abs(action[[0, -1]] - self.wanted).sum())
        return self.show(), -miss, False, miss > 1 or self.np_random.random() < 0.2, {}


@pytest.mark.parametrize("algorithm", ["ddpg", "td3", "sac", "ppo"])
def test_a_run_with_a_locked_action_is_the_run_without_it(algorithm):
    locked, free = (short_run(partial(Dials, each), algorithm, steps=130) for each in (True, False))
    assert_same_weights(locked.path, free.path)
    assert locked.agent.updates and locked.result["return_mean"] == free.result["return_mean"]


@needs_compiler
def test_an_export_gives_the_locked_number_too():
    run = short_run(partial(Dials, True), "td3", steps=60, recurrent="gru")
    assert parlkit.export(run, "policy.onnx")  # which compares it with the agent
    assert parlkit.load(run).predict(np.float32([0.2, 0.4]))[1] == 7


def test_a_locked_number_beside_choices_has_no_output():
    action = Dict(gear=Discrete(3), dials=Box(np.float32([2, 0]), np.float32([2, 4])))
    spaces = Spaces(Discrete(2), action).with_options(SpaceOptions(factored=True))
    assert spaces.act_dim == 4
    np.testing.assert_array_equal(spaces.actions.to_env(np.float32([[1, 0.5]])), [[2, 3, 1]])
    np.testing.assert_array_equal(spaces.actions.from_env(np.array([[2.0, 3, 1]])), [[1, 0.5]])


def test_saved_spaces_keep_the_outputs_that_their_network_has():
    now = Spaces.of(Dials(True))
    then = {name: now.to_json()[name] for name in ("observation", "action")}  # as parlkit 0.1 recorded them
    assert (Spaces.from_json(now.to_json()).act_dim, Spaces.from_json(then).act_dim) == (2, 3)
    assert Spaces.from_json(then).to_json() == then


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_too_many_choices_are_refused_with_a_remedy_that_works(algorithm):
    class Vast(Dials):
        def __init__(self):
            self.action_space = Discrete(10_001)

    with pytest.raises(parlkit.UsageError, match=r"limit is 10,000\. Offer fewer, or split the choice"):
        short_run(Vast, algorithm)
