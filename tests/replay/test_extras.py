"""Every memory keeps named extra columns, and sums or picks them over a window as it is told."""

from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

import parlkit
from parlkit import Column, Spaces, Step, UsageError
from parlkit.agents import QAgent
from parlkit.algorithms import DQN
from parlkit.envs import Goals
from parlkit.models import QModel
from parlkit.replay import HindsightMemory, ReplayMemory, SequenceMemory, shared_rows

from support.envs import Counter
from support.runs import StopAt, small
from support.teams import Copies

SPACES = Spaces(Box(0, 99, (1,)), Discrete(2))
COLUMNS = {"began": Column(), "ended": Column((), np.int64, "last"), "cost": Column((2,), over_window="discounted_sum")}


def step_at(time, env=0, obs=None, next_obs=None):
    """The episode ends with step 3. Each column holds the time, and the cost also ten times that."""
    extras = {"began": np.float32([time]), "ended": np.array([time]), "cost": np.float32([[time, 10 * time]])}
    extras |= dict.fromkeys(["state", "next_state"], np.zeros((1, 1), np.float32))
    obs, next_obs = (np.float32([time]), np.float32([time + 1])) if obs is None else (obs, next_obs)
    return Step.single(obs, 0, 0, next_obs, False, time == 3)._replace(env=np.array([env]), extras=extras)


@pytest.mark.parametrize("kind", [ReplayMemory, partial(SequenceMemory, sequence_length=1, burn_in=0)])
def test_a_window_has_its_first_value_its_last_and_their_discounted_sum(kind):
    memory, restored = kind(20, n_step=3), kind(20, n_step=3)
    for each in memory, restored:
        each.allocate(SPACES, COLUMNS | {"state": Column((1,))})
    for time in range(4):
        memory.add(step_at(time))
        memory.add(step_at(time + 50, env=1))
    restored.set_state(memory.get_state())
    extras = restored.sample(200, 0.5, np.random.default_rng(0)).extras
    found = {began: (ended, *cost) for began, ended, cost in zip(*(extras[x].tolist() for x in COLUMNS), strict=True)}
    assert [found[time] for time in range(4)] == [(2, 1, 10), (3, 2.75, 27.5), (3, 3.5, 35), (3, 3, 30)]


def test_a_window_that_hindsight_cuts_short_has_the_columns_of_its_own_steps():
    spaces = Spaces(Dict(achieved_goal=Box(0, 99, (1,)), desired_goal=Box(0, 99, (1,))), Discrete(2))
    goals = Goals.within(spaces, 0.1)
    goals.outcome = lambda reached, wanted: (np.zeros(len(reached)), (reached == wanted).all(axis=1))
    memory = HindsightMemory(20, goals, n_step=3, ratio=1e9)
    memory.allocate(spaces, COLUMNS)
    for time in range(4):
        memory.add(step_at(time, obs=np.float32([time, 99]), next_obs=np.float32([time + 1, 99])))
    batch = memory.sample(200, 0.5, np.random.default_rng(0))
    second = batch.extras["began"] == 1
    found = zip(
        *(x[second].tolist() for x in (batch.length, batch.extras["ended"], batch.extras["cost"][:, 0])), strict=True
    )
    assert set(found) == {(1, 1, 1), (2, 2, 2), (3, 3, 2.75)}


@pytest.mark.parametrize(
    ("name", "info", "fault"),
    [
        ("cost", {}, r"step 1 has no info\['cost'\]"),
        ("cost", {"cost": [1, 2]}, r"shape \(\), and step 1 has \[1, 2\]"),
        ("cost", {"cost": np.nan}, "cost is not finite at step 1"),
        ("reward", {}, "can't have a column reward"),
    ],
)
def test_a_column_that_is_missing_or_malformed_is_named(name, info, fault):
    algorithm = DQN(QModel(1, 2, (4,)))
    algorithm.columns = {name: Column()}
    with pytest.raises(UsageError, match=fault):
        agent = QAgent(algorithm, SPACES, memory=ReplayMemory(10))
        agent.observe(Step.single(np.float32([0]), 0, 0, np.float32([1]), False, False, info=info))


class Wide(Counter):
    observation_space = Box(0, 1, (40,))

    def observe(self):
        return self.np_random.random(40, np.float32)


def crowd(count):
    return partial(Copies, **{f"agent_{index}": partial(Wide, length=3 + index % 2) for index in range(count)})


def test_the_rollout_of_a_team_with_no_state_grows_in_proportion_to_its_agents():
    def held(count):
        brief = {"steps": 4, "update_every": 1_024, "num_envs": 1, "eval_every": 0, "final_episodes": 1}
        memory = parlkit.train("mappo", crowd(count), **small("mappo") | brief).agent.agents[0].memory
        return memory.nbytes, sum(array.nbytes for array in memory.get_state()["arrays"]["obs"].values())

    assert np.divide(held(100), held(25)) == pytest.approx([4, 4], rel=0.1)


def test_a_team_learns_the_same_from_a_state_that_is_kept_once_and_resumes_with_it(monkeypatch):
    settings = small("mappo") | {"steps": 100, "eval_every": 0, "final_episodes": 1}
    whole = parlkit.train("mappo", crowd(3), **settings).agent
    monkeypatch.setattr(shared_rows, "_WORTH_SHARING", 0)
    parlkit.train("mappo", crowd(3), logdir="run", hooks=[StopAt(50)], **settings)
    shared = parlkit.train("mappo", crowd(3), logdir="run", resume=True, quiet=True).agent
    assert shared.updates and shared.memory.nbytes < whole.memory.nbytes
    np.testing.assert_equal(shared.get_weights(), whole.get_weights())
