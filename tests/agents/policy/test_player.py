"""An episode in progress belongs to its thread, and nothing else moves it on."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import parlkit
from parlkit import Spaces, Step
from parlkit.agents import ActionNoise, ContinuousAgent, QAgent
from parlkit.algorithms import DDPG, DQN
from parlkit.envs import SpaceOptions
from parlkit.models import ActorCritic, QModel
from parlkit.replay import ReplayMemory, SequenceMemory

from support.runs import COMPILES

FIRST, SECOND = np.random.default_rng(0).normal(size=(2, 5, 2)).astype(np.float32)


@pytest.fixture(params=["stacked", "recurrent"])
def agent(request):
    """It explores with no noise, so that an action shows what it remembers."""
    recurrent = request.param == "recurrent"
    spaces = Spaces(Box(-9, 9, (2,)), Box(-1, 1, (1,))).with_options(SpaceOptions(frame_stack=1 if recurrent else 3))
    model = ActorCritic(spaces.obs_dim, 1, (8,), **({"recurrent": "gru", "recurrent_size": 4} if recurrent else {}))
    for weight in model.get_actor_params():
        weight.set_value(np.random.default_rng(1).normal(0, 0.4, weight.shape).astype(np.float32))
    memory = SequenceMemory(50) if recurrent else ReplayMemory(50)
    return ContinuousAgent(DDPG(model), spaces, memory=memory, exploration=ActionNoise(0), normalize="none")


def alone(agent, observations):
    agent.reset()
    actions = [agent.predict(obs).item() for obs in observations]
    agent.reset()
    assert agent.predict(observations[-1]).item() != pytest.approx(actions[-1])  # it does remember
    agent.reset()
    return pytest.approx(actions)


@pytest.mark.parametrize("method", ["predict", "sample"])
def test_two_threads_that_take_turns_each_have_their_own_episode(agent, method):
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        act = getattr(agent, method)
        turns = [
            (one.submit(act, a).result(), other.submit(act, b).result()) for a, b in zip(FIRST, SECOND, strict=True)
        ]
    first, second = np.array(turns)[:, :, 0].T.tolist()
    assert first == alone(agent, FIRST) and second == alone(agent, SECOND)


def test_a_new_thread_starts_an_episode_whatever_id_it_is_given(agent):
    actions = []
    for _ in range(4):  # each reuses the id of the one before, on most systems
        thread = threading.Thread(target=lambda: actions.append([agent.predict(obs).item() for obs in FIRST]))
        thread.start()
        thread.join()
    assert actions == [alone(agent, FIRST)] * 4


def test_exporting_and_evaluating_change_no_episode(agent):
    class Still(gymnasium.Env):
        observation_space, action_space = agent.spaces.observation, agent.spaces.action

        def reset(self, *, seed=None, options=None):
            return SECOND[0], {}

        def step(self, action):
            return SECOND[1], 0.0, True, False, {}

    actions = [agent.predict(obs).item() for obs in FIRST[:3]]
    parlkit.export(agent, "policy", "onnx" if COMPILES else "paddle")
    parlkit.evaluate(agent, Still, 2)
    parlkit.collect(agent, "log.hdf5", 3, env=Still)
    assert actions + [agent.predict(obs).item() for obs in FIRST[3:]] == alone(agent, FIRST)


def test_a_remembered_step_leaves_the_live_episode_as_it_was(agent):
    actions = []
    for obs, next_obs in pairwise(FIRST):
        actions.append(agent.sample(obs).item())
        agent.observe(Step.single(obs, np.float32(actions[-1:]), 0, next_obs, False, False))
        agent.remember(Step.single(SECOND[0], np.zeros(1, np.float32), 0, SECOND[1], False, False))
    assert actions == alone(agent, FIRST[:-1])


def test_a_remembered_step_joins_no_live_return():
    spaces = Spaces(Box(0, 99, (1,)), Discrete(2))
    agent = QAgent(DQN(QModel(1, 2, (4,)), gamma=0.5), spaces, memory=ReplayMemory(10, n_step=3))

    def step(obs, reward):
        return Step.single(np.float32([obs]), 0, reward, np.float32([obs + 1]), False, False)

    agent.observe(step(0, 1))
    agent.remember(step(50, 1_000))
    agent.observe(step(1, 2))
    agent.observe(step(2, 4))
    batch = agent.memory.get(np.array([0, 1]), 0.5)
    assert batch.reward.tolist() == [1 + 0.5 * 2 + 0.25 * 4, 1_000] and batch.next_obs.tolist() == [[3], [51]]


def test_a_checkpoint_from_another_thread_and_a_copy_hold_the_training_episodes(agent):
    agent.observe(Step.single(FIRST[0], agent.sample(FIRST[0]), 0, FIRST[1], False, False))
    with ThreadPoolExecutor(1) as other:
        state = copy.deepcopy(other.submit(agent.get_state).result())
    twin, expected = copy.deepcopy(agent), agent.sample(FIRST[1])
    agent.reset()
    agent.set_state(state)
    assert agent.sample(FIRST[1]) == expected == twin.sample(FIRST[1])
