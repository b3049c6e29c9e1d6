"""Someone who uses our memory as they used PARL's is told what differs."""

import pytest
from gymnasium.spaces import Box, Dict, Discrete

from parlkit import Spaces, UsageError
from parlkit.envs import Goals
from parlkit.replay import FrameMemory, HindsightMemory, Priorities, ReplayMemory


def test_parls_discrete_constructor_call_is_refused():
    with pytest.raises(UsageError, match=r"n_step=4.*parl\.utils\.ReplayMemory"):
        ReplayMemory(10_000, 4, 0)


@pytest.mark.parametrize("obs_dim", [3, 376])
def test_parls_continuous_constructor_call_is_refused(obs_dim):
    with pytest.raises(UsageError, match=r"\(max_size, obs_dim, act_dim\) is parl\.utils\.ReplayMemory"):
        ReplayMemory(10_000, obs_dim, 17)


@pytest.mark.parametrize("priorities", [None, False, Priorities()])
def test_our_own_constructor_call_is_quiet(priorities, capsys):
    ReplayMemory(10, 4, priorities)
    assert not capsys.readouterr().err


def test_any_memory_says_whether_it_has_goals():
    space = Dict(achieved_goal=Box(0, 1, (1,)), desired_goal=Box(0, 1, (1,)))
    goals = Goals.within(Spaces(space, Discrete(2)), 0.1)
    assert [ReplayMemory(1).goals, FrameMemory(1).goals, HindsightMemory(1, goals).goals] == [None, None, goals]
