"""Episodes of two steps, in which the achieved goal goes out and comes back. A third number names each episode."""

import copy

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from parlkit import Spaces, Step
from parlkit.envs import Goals
from parlkit.errors import MismatchError
from parlkit.replay import HindsightMemory, Priorities

PLACE = Box(-np.inf, np.inf, (2,))
SPACES = Spaces(Dict(achieved_goal=PLACE, desired_goal=PLACE, name=Box(0, 9)), Discrete(2))


def new_memory(capacity=1_000, balance=1.0, ratio=0, **options):
    memory = HindsightMemory(capacity, Goals.within(SPACES, 0.01), balance=balance, ratio=ratio, **options)
    memory.allocate(SPACES)
    return memory


def add(memory, name, move, count=1, unit=1.0, env=0):
    """The goal is at a distance of 1, so a move counts from 0.125."""
    home, away = ([*np.multiply(place, unit) + 7, 7 + unit, 7, name] for place in ((0, 0), move))
    for _ in range(count):
        for step in Step.single(home, 0, -1, away, False, False), Step.single(away, 0, -1, home, False, True):
            memory.add(step._replace(env=np.array([env])))


def shares(memory):
    names = memory.sample(60_000, 0.9, np.random.default_rng(0)).obs[:, -1]
    return np.bincount(names.astype(int)) / len(names)


@pytest.mark.parametrize("unit", [1, 1e-3, 1e4])
@pytest.mark.parametrize("balance", [1, 0.5])
def test_a_kind_is_drawn_by_its_count_whatever_the_goals_unit(unit, balance):
    memory = new_memory(balance=balance)
    add(memory, 0, (0.1, -0.1), 45, unit)  # too small to count
    add(memory, 1, (0.2, 0), 10, unit)
    add(memory, 2, (3, 0.1), 10, unit)  # of the same kind as the last
    add(memory, 3, (0.2, -0.2), 1, unit)
    mass = np.array([0.3 * 45 / 50**balance, 10 / 25**balance, 10 / 25**balance, 1 / 6**balance])
    assert shares(memory) == pytest.approx(mass / mass.sum(), abs=0.007)


@pytest.mark.parametrize("unit", [1, 1e-3])
def test_most_transitions_whose_new_goal_needs_no_action_are_left_out(unit):
    memory = new_memory(ratio=4, strategy="final")
    add(memory, 0, (0.001, 0), 10, unit)
    add(memory, 1, (0.1, 0), 10, unit)  # of the same kind. Only its first step starts where the episode ends
    at_rest, moving = 0.2 + 0.8 * 0.15, 1
    mass = np.array([at_rest, (at_rest + moving) / 2])
    assert shares(memory) == pytest.approx(mass / mass.sum(), abs=0.007)


def test_an_episode_in_progress_keeps_its_goal_where_it_has_overwritten_an_old_one():
    memory = new_memory(capacity=4, ratio=4)
    add(memory, 0, (1, 0), 2)
    memory.add(Step.single([0, 0, 5, 5, 1], 0, -1, [1, 0, 5, 5, 1], False, False))
    batch = memory.sample(500, 0.9, np.random.default_rng(0))
    new = batch.obs[:, -1] == 1
    assert new.any() and (batch.obs[new, 2:4] == 5).all() and batch.discount[new] == pytest.approx(0.9)


def test_episodes_that_were_overwritten_no_longer_count():
    memory = new_memory(capacity=20)
    add(memory, 0, (1, 0), 100)
    add(memory, 1, (1, 0), 5)
    add(memory, 2, (-1, 0), 5, env=1)
    assert shares(memory) == pytest.approx([0, 0.5, 0.5], abs=0.007)


def test_it_goes_on_from_a_saved_state_as_if_it_had_not_stopped():
    memory, restored, rng = new_memory(ratio=4), new_memory(ratio=4), np.random.default_rng(0)
    for move in rng.normal(0, 0.2, (452, 2)):  # past 200 episodes, new ones wait to be weighed
        add(memory, 0, move)
    assert memory.get_state()["balance"]["waiting"]
    restored.set_state(copy.deepcopy(memory.get_state()))
    for move in rng.normal(0, 0.2, (5, 2)):
        add(memory, 1, move), add(restored, 1, move)
        np.testing.assert_equal(*(each.sample(99, 0.9, np.random.default_rng(1)) for each in (memory, restored)))
    with pytest.raises(MismatchError, match="did not balance"):
        restored.set_state(new_memory(balance=0).get_state())


def test_priorities_take_its_place():
    memory = new_memory(priorities=Priorities())
    add(memory, 0, (0, 0), 9)
    add(memory, 1, (1, 1))
    assert shares(memory) == pytest.approx([0.9, 0.1], abs=0.007)
