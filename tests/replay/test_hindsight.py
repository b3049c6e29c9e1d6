"""Each observation spells its env, episode and step, so a relabelled transition shows where it came from."""

import copy

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from hypothesis import given, settings
from hypothesis import strategies as st

from parlkit import Spaces, Step
from parlkit.envs import Goals
from parlkit.replay import HindsightMemory, Priorities, hindsight

PLACE = Box(-1, 1e4, (3,), np.float32)
SPACES = Spaces(Dict({"achieved_goal": PLACE, "desired_goal": PLACE}), Discrete(2))
NOWHERE, GAMMA = (-1, -1, -1), 0.5


def hit(achieved, desired, info):
    return (achieved == desired).all(axis=-1)


def new_memory(capacity=100, ends=True, **options):
    goals = Goals(SPACES, lambda *pair: hit(*pair) - 1.0, lambda *pair: hit(*pair) & ends)
    memory = HindsightMemory(capacity, goals, **options)
    memory.allocate(SPACES)
    return memory


def add(memory, place, goal=NOWHERE, terminated=False, truncated=False):
    """The step from `place`, which is (env, episode, time), to the next."""
    after = (*place[:2], place[2] + 1)
    step = Step.single([*place, *goal], 0, (after == goal) - 1.0, [*after, *goal], terminated, truncated)
    memory.add(step._replace(env=np.array([place[0]])))


def drawn(memory, size=400):
    """{(place, goal): (next place, reward, discount)}"""
    batch = memory.sample(size, GAMMA, np.random.default_rng(0))
    np.testing.assert_array_equal(batch.obs[:, 3:], batch.next_obs[:, 3:])
    rows = zip(batch.obs.tolist(), batch.next_obs.tolist(), batch.reward, batch.discount, strict=True)
    return {(tuple(obs[:3]), tuple(obs[3:])): (tuple(after[:3]), *rest) for obs, after, *rest in rows}


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(
    moves=st.lists(st.tuples(st.integers(0, 2), st.sampled_from([0, 0, 0, 0, 1, 2])), min_size=1, max_size=90),
    capacity=st.integers(1, 25),
    n_step=st.integers(1, 4),
    strategy=st.sampled_from(hindsight.STRATEGIES),
    ends=st.booleans(),
)
def test_every_transition_is_one_that_its_episode_could_have_had(moves, capacity, n_step, strategy, ends):
    """An ending of 1 is a crash, and 2 a time limit."""
    memory, clocks, lengths, crashes = new_memory(capacity, ends, n_step=n_step, strategy=strategy), {}, {}, set()
    for count, (env, ending) in enumerate(moves):
        episode, time = clocks.get(env, (0, 0))
        add(memory, (env, episode, time), NOWHERE, ending == 1, ending == 2)
        lengths[env, episode], clocks[env] = time + 1, (episode + 1, 0) if ending else (episode, time + 1)
        crashes |= {(env, episode, time + 1)} if ending == 1 else set()
        if count == len(moves) // 2:  # save and load, in mid-episode
            state, memory = (
                copy.deepcopy(memory.get_state()),
                new_memory(capacity, ends, n_step=n_step, strategy=strategy),
            )
            memory.set_state(state)

    for (place, goal), outcome in drawn(memory, 60).items():
        end = lengths[place[:2]]
        if goal != NOWHERE:
            earliest = {"future": place[2] + 1, "final": end, "episode": 1}[strategy]
            assert goal[:2] == place[:2] and earliest <= goal[2] <= end
        reward, discount, at = 0.0, 1.0, place
        while discount and at[2] < min(end, place[2] + n_step):
            at = (*at[:2], at[2] + 1)
            reward += discount * ((at == goal) - 1)
            discount *= 0 if at in crashes or (ends and at == goal) else GAMMA
        assert outcome == (at, reward, discount)


@pytest.mark.parametrize(
    ("strategy", "times"), [("future", [3, 4]), ("final", [4]), ("episode", [1, 2, 3, 4])]
)  # fmt: skip
def test_four_in_five_are_relabelled_evenly_over_the_strategys_goals(strategy, times):
    memory = new_memory(strategy=strategy)
    for time in range(4):
        add(memory, (0, 0, time), truncated=time == 3)
    obs = memory.sample(40_000, GAMMA, np.random.default_rng(0)).obs
    goals, counts = np.unique(obs[obs[:, 2] == 2, 5], return_counts=True)
    assert goals.tolist() == [-1, *times]
    assert counts / counts.sum() == pytest.approx([0.2] + [0.8 / len(times)] * len(times), abs=0.015)


def test_a_relabelled_success_ends_a_success_relabelled_to_a_miss_does_not_and_a_crash_does():
    memory = new_memory(strategy="episode")
    for episode, goal in enumerate([(0, 0, 2), NOWHERE]):  # the first ends in success, the second in a crash
        for time in range(2):
            add(memory, (0, episode, time), goal, terminated=time == 1)
    outcomes = {key: outcome[1:] for key, outcome in drawn(memory).items()}
    assert outcomes[(0, 0, 0), (0, 0, 1)] == (0, 0)
    assert outcomes[(0, 0, 1), (0, 0, 1)] == (-1, GAMMA)
    assert outcomes[(0, 1, 1), (0, 1, 1)] == (-1, 0)


def test_an_episode_in_progress_keeps_its_goal_until_it_is_long_or_abandoned(monkeypatch):
    monkeypatch.setattr(hindsight, "MAX_EPISODE", 12)
    memory = new_memory()
    for time in range(10):
        add(memory, (0, 0, time))
    assert {goal for _, goal in drawn(memory)} == {NOWHERE}
    for time in range(10, 15):
        add(memory, (0, 0, time))
    assert max(goal[2] for _, goal in drawn(memory)) == 12
    memory.end_episodes()
    assert max(goal[2] for _, goal in drawn(memory)) == 15


@pytest.mark.parametrize("priorities", [None, Priorities()])
def test_episodes_that_moved_are_drawn_as_much_more_often_as_asked(priorities):
    memory = new_memory(priorities=priorities, moved_weight=9, moved_distance=2.5)
    for episode, length in enumerate([3, 2, 1]):
        for time in range(length):
            add(memory, (0, episode, time), truncated=time == length - 1)
    episodes = memory.sample(20_000, GAMMA, np.random.default_rng(0)).obs[:, 1]
    assert np.bincount(episodes.astype(int)) / 20_000 == pytest.approx([27 / 30, 2 / 30, 1 / 30], abs=0.01)
