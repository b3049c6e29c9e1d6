from dataclasses import replace

import numpy as np
import pytest

from parlkit import datasets
from parlkit.replay import LoggedMemory
from parlkit.reward_limit import RewardLimit, without_faults

from support.runs import log_play

COSTS = [-0.1, -0.05] * 50


def one_by_one(rewards):
    limit = RewardLimit()
    for reward in rewards:
        limit.observe(np.array([reward]))
    return limit


@pytest.mark.parametrize("rewards", [[*COSTS, -1e9], [-1e9, *COSTS], [*COSTS, 1e30, *[-1e9] * 8], [0, -1e9, 0, 0.1]])
def test_rewards_that_dwarf_the_others_are_clipped_with_one_warning(rewards, capsys):
    for limit in one_by_one(rewards), RewardLimit(rewards):
        assert [limit.clip(np.array([-1e9, -0.1])).tolist() for _ in range(2)] == [[-2, -0.1]] * 2
        assert capsys.readouterr().err.count("dwarfs the others") == 1


@pytest.mark.parametrize(
    "rewards",
    [[0, 0, 1e9], [*COSTS, 100], [*COSTS, *[1e3] * 3], [*COSTS, *[1e9] * 17], [1, 1, 1e-9]],
    ids=["sparse", "a goal", "a large goal that recurs", "other units", "a stray small one"],
)
def test_a_tasks_own_large_rewards_count_in_full(rewards):
    assert one_by_one(rewards).clip(np.array(rewards)).tolist() == rewards


def test_a_logs_faulty_reward_is_clipped_before_it_is_scaled():
    data = datasets.load(log_play("CartPole-v1", expert=0.3))
    reward = data.reward.copy()
    reward[7] = -1e9
    rewards = LoggedMemory(replace(data, reward=reward), reward_scale=None).rewards
    assert rewards[7] == pytest.approx(-20 * rewards[0]) and 0.3 < rewards[0] <= 1


def test_a_logs_one_payout_counts_in_full_beside_a_fault():
    rewards, last = np.full(100, -0.001), np.arange(100) % 10 == 9
    rewards[[4, 29]] = -9999, 500
    assert without_faults(rewards, last)[[4, 29]].tolist() == [-0.02, 500]
