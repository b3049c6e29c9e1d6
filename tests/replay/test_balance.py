"""Episodes in which the achieved goal starts at (7, 7), at a distance of 1 from the desired one. Each has a name."""

import copy

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

import parlkit
from parlkit import Spaces, Step
from parlkit.envs import Goals
from parlkit.errors import MismatchError
from parlkit.replay import HindsightMemory, Priorities

from support.envs import Reach
from support.runs import StopAt

PLACE = Box(-np.inf, np.inf, (2,))
SPACES = Spaces(Dict(achieved_goal=PLACE, desired_goal=PLACE, name=Box(0, 9)), Discrete(2))
START = np.array([[7, 7, 8, 7, 0]], np.float32)


def new_memory(capacity=1_000, balance=1.0, ratio=1e9, spaces=SPACES, **options):
    memory = HindsightMemory(capacity, Goals.within(spaces, 0.01), balance=balance, ratio=ratio, **options)
    memory.allocate(spaces)
    return memory


def add(memory, name, *moves, count=1, unit=1.0, env=0, goal=(1, 0)):
    rows = [[*np.multiply([*place, *goal], unit) + 7, name] for place in ((0, 0), *moves)]
    for _ in range(count):
        for at in range(len(moves)):
            step = Step.single(rows[at], 0, -1, rows[at + 1], False, at + 1 == len(moves))
            memory.add(step._replace(env=np.array([env])))


def sample(memory):
    return memory.sample(60_000, 0.9, np.random.default_rng(0))


def shares(memory):
    return np.bincount(sample(memory).obs[:, -1].astype(int)) / 60_000


def about(*masses):
    return pytest.approx(np.divide(masses, sum(masses)), abs=0.007)


@pytest.mark.parametrize("unit", [1, 1e-3, 1e4])
@pytest.mark.parametrize("balance", [1, 0.5])
def test_a_goal_is_drawn_by_the_count_of_its_kind_whatever_its_unit(unit, balance):
    memory = new_memory(balance=balance)
    add(memory, 0, (0.1, -0.1), count=100, unit=unit)  # too small to count, and so near that half are left out
    add(memory, 1, (0.3, 0), count=10, unit=unit)
    add(memory, 2, (0.35, 0.1), count=20, unit=unit)  # of the same kind as the last
    add(memory, 3, (0.5, 0), count=5, unit=unit)  # far
    add(memory, 4, (-0.5, 0), unit=unit, goal=(-1, 0))
    expected = 0.5 * 100 / 150**balance, 10 / 80**balance, 20 / 80**balance, 5 / 55**balance, 1 / 51**balance
    assert shares(memory) == about(*expected)


def test_steps_beyond_the_range_of_the_envs_goals_are_of_one_kind():
    memory = new_memory()
    add(memory, 0, (1.15, 0), count=10)  # near enough
    for move in (1.25, 0), (0.5, 1), (0.5, -1), (-0.5, 0), (0, 0.3):
        add(memory, 1, move, count=10)
    add(memory, 2, (0, 0.3), count=10, goal=(0, 1))
    assert shares(memory) == about(10 / 60, 50 / 100, 10 / 60)


def test_a_goal_that_is_as_good_as_reached_is_shifted_along_the_axes_on_which_goals_vary():
    memory = new_memory()
    add(memory, 0, (0.1, 0), unit=2)
    add(memory, 1, (0.5, 0), unit=2)
    batch = sample(memory)
    near, goals = batch.obs[:, -1] == 0, batch.obs[:, 2:4] - 7
    assert (goals[~near] == (1, 0)).all() and (goals[near, 1] == 0).all()
    assert (goals[near, 0].mean(), goals[near, 0].std()) == pytest.approx((0.2, 0.3 * 2), abs=0.02)
    np.testing.assert_array_equal(batch.next_obs[:, 2:4], batch.obs[:, 2:4])
    np.testing.assert_array_equal(batch.reward == 0, abs(batch.next_obs[:, 0] - batch.obs[:, 2]) <= 0.01)


def test_a_goal_that_is_as_good_as_reached_is_also_given_to_the_step_that_loses_it():
    memory = new_memory()
    add(memory, 0, (0, 0), (3, 0), (6, 0), goal=(0, 1))
    batch = sample(memory)
    passed = batch.obs[batch.obs[:, 2] == 7]
    assert np.bincount(passed[:, 0].astype(int) - 7)[[0, 3]] / len(passed) == pytest.approx([2 / 3, 1 / 3], abs=0.02)


@pytest.mark.parametrize(("place", "expected"), [(Box(6.75, 7.25, (2,)), (6.75, 7.25)), (Box(0, 9, (2,), int), (7, 7))])
def test_a_shifted_goal_stays_in_its_space(place, expected):
    memory = new_memory(spaces=Spaces(Dict(achieved_goal=place, desired_goal=place, name=Box(0, 9)), Discrete(2)))
    add(memory, 0, (0, 0))
    goals = sample(memory).obs[:, 2]
    assert (goals.min(), goals.max()) == expected


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("future", {(0, 1): 6, (0, 2): 3, (1, 2): 3, (0, 3): 2, (1, 3): 2, (2, 3): 2}),
        ("final", {(0, 3): 1, (1, 3): 1, (2, 3): 1}),
        ("episode", {(at, goal): (at != goal) + (goal < 3) / 6 for at in (0, 1, 2) for goal in (1, 2, 3)}),
    ],
)
def test_the_strategy_says_which_transitions_get_the_goal(strategy, expected):
    memory = new_memory(strategy=strategy)
    add(memory, 0, (1, 0), (2, 0), (3, 0), goal=(0, 1))  # so no goal is shifted along the first axis
    batch = sample(memory)
    pairs, counts = np.unique(batch.obs[:, [0, 2]] - 7, axis=0, return_counts=True)
    assert list(map(tuple, pairs)) == sorted(expected)
    assert counts / counts.sum() == about(*(expected[pair] for pair in sorted(expected)))
    exact = batch.obs[:, 3] == 7
    np.testing.assert_array_equal(batch.reward[exact] == 0, batch.next_obs[exact, 0] == batch.obs[exact, 2])


def test_real_goals_are_drawn_uniformly_and_throughout_the_batch():
    memory = new_memory(ratio=4)
    add(memory, 0, (0, 0), count=90)
    add(memory, 1, (0, 1), count=10)
    obs = sample(memory).obs
    real = obs[:, 2] == 8
    assert real.reshape(3, -1).mean(axis=1) == pytest.approx([0.2] * 3, abs=0.01)
    assert obs[real, -1].mean() == pytest.approx(0.1, abs=0.01)


def test_episodes_that_were_overwritten_no_longer_count():
    memory = new_memory(capacity=10)
    add(memory, 0, (1, 0), count=100)
    add(memory, 1, (1, 0), count=5)
    add(memory, 2, (-1, 0), count=5, env=1, goal=(-1, 0))
    assert shares(memory) == about(0, 1, 1)


@pytest.mark.parametrize("steps", [1, 4])
def test_an_episode_in_progress_keeps_its_goal_where_it_has_overwritten_an_old_one(steps):
    memory = new_memory(capacity=4)
    add(memory, 0, (1, 0), (2, 0), count=2)
    for _ in range(steps):
        memory.add(Step.single([0, 0, 5, 5, 1], 0, -1, [1, 0, 5, 5, 1], False, False))
    batch = sample(memory)
    new = batch.obs[:, -1] == 1
    assert new.any() and (batch.obs[new, 2:4] == 5).all() and batch.discount == pytest.approx(0.9)


def test_a_practised_goal_is_a_move_that_was_made_and_lasts_for_its_episode():
    memory, rng = new_memory(practice=0.3), np.random.default_rng(0)
    assert (memory.in_practice(START, rng) == START).all()  # nothing has moved yet
    add(memory, 0, (0, 0.01), (0, 2))
    starts = np.repeat(START + np.float32([10, 0, 0, 0, 0]), 2_000, axis=0)
    goals = memory.in_practice(starts, rng)[:, 2:4]
    assert set(map(tuple, goals)) == {(8, 7), (17, 9)} and (goals[:, 0] == 17).mean() == pytest.approx(0.3, abs=0.03)
    assert (starts[:, 2:4] == (8, 7)).all()
    starts[:, :2] += 1
    np.testing.assert_array_equal(memory.in_practice(starts, rng)[:, 2:4], goals)
    add(memory, 0, (0, 2), env=(env := goals[:, 0].argmax()))
    assert tuple(memory.in_practice(starts, rng)[env, 2:4]) in {(8, 7), (18, 10)}


def test_it_practises_only_while_the_envs_goal_gives_no_signal():
    memory, rng = new_memory(practice=1), np.random.default_rng(0)

    def practises_after(*rewards):
        for at, reward in enumerate(rewards):
            memory.add(Step.single(START[0], 0, reward, [7, 9, 8, 7, 0], False, at + 1 == len(rewards)))
        return (memory.in_practice(START, rng) != START).any()

    assert not practises_after(-1, 0) and not practises_after(-0.5, -0.4)
    assert practises_after(-1, -1)
    assert practises_after(-1, 0)  # that one was practice, and met the env's goal by chance


def test_it_goes_on_from_a_saved_state_as_if_it_had_not_stopped():
    (memory, restored), rng = (new_memory(400, ratio=4, practice=1) for _ in range(2)), np.random.default_rng(0)
    for move in rng.normal(0, 0.3, (452, 2)):  # past 200 steps, new ones wait to be weighed
        add(memory, 0, move)
    practised = memory.in_practice(START, rng)
    assert len(memory.get_state()["balance"]["waiting"]) and (practised != START).any()
    restored.set_state(copy.deepcopy(memory.get_state()))
    np.testing.assert_array_equal(restored.in_practice(START, rng), practised)
    for move in rng.normal(0, 0.3, (5, 2)):
        add(memory, 1, move), add(restored, 1, move)
        np.testing.assert_equal(*(each.sample(99, 0.9, np.random.default_rng(1)) for each in (memory, restored)))
    with pytest.raises(MismatchError, match="did not balance"):
        restored.set_state(new_memory(400, balance=0).get_state())


def test_priorities_take_its_place():
    memory = new_memory(priorities=Priorities())
    add(memory, 0, (0, 0), count=9)
    add(memory, 1, (1, 1))
    assert shares(memory) == about(9, 1)


def test_a_run_practises_only_while_it_explores_and_resumes_exactly():
    options = {"steps": 150, "num_envs": 3, "hidden": (8,), "batch_size": 8, "warmup": 30, "practice": 1.0}
    options |= {"noise": 0.0, "epsilon": 0.0, "final_episodes": 1, "quiet": True}
    whole = parlkit.train("ddpg", Reach, logdir="whole", **options).agent
    parlkit.train("ddpg", Reach, logdir="parts", hooks=[StopAt(81)], **options)
    np.testing.assert_equal(
        parlkit.train("ddpg", Reach, logdir="parts", resume=True).agent.get_state(), whole.get_state()
    )
    obs = Reach().reset(seed=0)[0]
    assert (whole.predict(obs) != whole.sample(obs)).all()
    np.testing.assert_array_equal(whole.predict(obs), parlkit.load("whole", checkpoint="last").predict(obs))
