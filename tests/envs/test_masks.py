"""An action mask is obeyed wherever the env keeps it, in training and by whatever serves the policy."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import FlattenObservation, FrameStackObservation

import parlkit
from parlkit import UsageError, datasets
from parlkit.engine.onnx.runtime import open_session
from parlkit.envs import EnvSource, SpaceOptions, Spaces

from support.envs import Corridor
from support.runs import needs_compiler, short_run


class Tempting(gymnasium.Env):
    """Action 0 pays, and is legal half of the time. `where` says where the mask is."""

    action_space = Discrete(3)

    def __init__(self, where):
        self.where, sensor = where, Box(0, 1, (1,))
        self.observation_space = Dict(observation=sensor, action_mask=MultiBinary(3)) if where == "obs" else sensor
        if where == "method":
            self.action_masks = lambda: self.mask.astype(bool)

    def show(self):
        self.mask, sensor = np.int8([self.np_random.integers(2), 1, 1]), np.zeros(1, np.float32)
        return {"observation": sensor, "action_mask": self.mask} if self.where == "obs" else sensor

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.show(), {}

    def step(self, action):
        assert self.mask[action], "an illegal action"
        self.time += 1
        return self.show(), float(action == 0), False, self.time == 5, {}


@pytest.mark.parametrize("where", ["obs", "method"])
@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_training_evaluating_and_collecting_take_no_illegal_action(algorithm, where):
    run = short_run(partial(Tempting, where), algorithm, steps=150)
    data = datasets.load(parlkit.collect(run, "log.hdf5", 40, env=partial(Tempting, where), epsilon=0.5))
    assert 0 < data.mask[:, 0].sum() < 40 and data.mask[np.arange(40), data.action].all()


def vector(where, kind=SyncVectorEnv, **options):
    return lambda: kind([partial(Tempting, where)] * 2, **options)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda: FlattenObservation(Tempting("obs")), {}),
        (lambda: FrameStackObservation(Tempting("obs"), 2), {}),
        (partial(Tempting, "obs"), {"wrappers": [FlattenObservation]}),
        (partial(Tempting, "obs"), {"options": SpaceOptions(drop_keys=("action_mask",))}),
        (lambda: gymnasium.wrappers.TimeLimit(Tempting("method"), 3), {}),
        (vector("method"), {}),
        (vector("method", AsyncVectorEnv), {}),
        (vector("obs"), {"options": SpaceOptions(drop_keys=("action_mask",))}),
        (vector("obs", autoreset_mode=AutoresetMode.SAME_STEP), {}),
    ],
)
def test_a_mask_is_found_under_wrappers_and_in_vector_envs(make, options):
    with EnvSource(make, **options).open(2, seed=0) as envs:
        envs.reset()
        legal = []
        for _ in range(30):
            legal += envs.mask[:, 0].tolist()
            envs.send(envs.mask.argmax(axis=1))  # the env checks it
            envs.receive()
    assert 10 < sum(legal) < 50


def test_the_last_mask_of_an_episode_that_a_vector_env_resets_at_once_is_its_own():
    with EnvSource(vector("obs", autoreset_mode=AutoresetMode.SAME_STEP)).open(seed=0) as envs:
        envs.reset()
        for _ in range(40):
            envs.send(np.array([1, 1]))
            step, _ = envs.receive()
            np.testing.assert_array_equal(step.next_mask, step.next_obs["action_mask"])


@needs_compiler
@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_a_mask_in_the_observation_needs_no_argument_and_no_input(algorithm):
    agent = parlkit.load(short_run(partial(Tempting, "obs"), algorithm, steps=100))
    session = open_session(parlkit.export(agent, "policy.onnx")[0].read_bytes())
    sensors, masks = np.zeros((3, 1), np.float32), np.eye(3, dtype=np.int8)
    assert [agent.predict({"observation": sensors[0], "action_mask": mask}) for mask in masks] == [0, 1, 2]
    assert session.run(None, {"obs.observation": sensors, "obs.action_mask": masks})[0].tolist() == [0, 1, 2]


@pytest.mark.parametrize("algorithm", ["dqn", "ppo", "hdqn"])
def test_a_policy_that_learned_with_masks_asks_for_one(algorithm):
    agent = parlkit.load(short_run(Corridor, algorithm, steps=100))
    for call in (agent.predict, agent.sample, lambda obs: agent.act(np.array([obs]))):
        with pytest.raises(UsageError, match=r"learned with action masks.*info\[.action_mask.\]"):
            call(1)
    assert agent.predict(1, [0, 1, 0]) == 1


def test_an_env_that_gives_a_mask_only_now_and_then_is_scored():
    class Seldom(Corridor):
        def step(self, action):
            *outcome, info = super().step(action)
            return *outcome, {} if info["action_mask"].all() else info

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.cell = 0
            return 0, {}

    assert short_run(Seldom, steps=100).result["final_episodes"] == 2


def test_a_row_of_masks_for_two_choices_of_two_is_read_by_choice():
    factored = Spaces(Discrete(2), MultiDiscrete([2, 2])).with_options(SpaceOptions(factored=True))
    assert factored.actions.mask(np.array([1, 0, 1, 1])).tolist() == [True, False, True, True]

    class Pair(Tempting):
        action_space = MultiDiscrete([2, 2])

        def action_masks(self):
            return np.array([True, False, True, True])

    with EnvSource(partial(Pair, None)).open(seed=0) as envs:  # for a Q-learner, which numbers the combinations
        envs.reset()
        assert envs.mask.tolist() == [[True, True, False, False]]


def test_a_q_learner_takes_the_masks_of_several_choices_in_a_row_or_in_a_dict():
    expected = [False, False, False, True, False, True]
    assert Spaces(Discrete(2), MultiDiscrete([2, 3])).actions.mask(np.array([0, 1, 1, 0, 1])).tolist() == expected
    nested = Spaces(Discrete(2), Dict(a=Discrete(2), b=Discrete(3)))
    assert nested.actions.mask({"b": [1, 0, 1], "a": [0, 1]}).tolist() == expected


def test_a_mask_in_the_observation_that_fits_no_actions_is_refused():
    class Misfit(Tempting):
        action_space = Discrete(4)

    with pytest.raises(UsageError, match="mask has 3 entries"):
        short_run(partial(Misfit, "obs"))
