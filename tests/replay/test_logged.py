import numpy as np
import pytest

from parlkit import datasets
from parlkit.replay import LoggedMemory

from support.logs import NEXT_OBS, table


@pytest.fixture
def data():
    table().to_csv("log")
    return datasets.load("log")


def test_windows_stop_at_an_episodes_end_and_only_a_terminal_stops_bootstrapping(data):
    batch = LoggedMemory(data, n_step=2).get(np.arange(6), 0.5)
    assert batch.reward.tolist() == [1.5, -2 + 1.5, 3 + 2, 4, 5 + 617.25, 1234.5]
    assert batch.discount.tolist() == [0, 0.25, 0.25, 0.5, 0.25, 0.5]
    np.testing.assert_array_equal(batch.next_obs, NEXT_OBS[[0, 2, 3, 3, 5, 5]])


def test_held_out_episodes_are_never_drawn(data):
    memory = LoggedMemory(data, held_out=data.held_out(0.5))
    assert set(memory.sample(200, 0.9, np.random.default_rng(0)).rows) == {0, 4, 5}


def test_rewards_are_clipped_and_then_scaled(data):
    assert LoggedMemory(data, reward_scale=2, clip_rewards=True).rewards.tolist() == [2, -2, 2, 2, 2, 2]
    assert np.mean(LoggedMemory(data, reward_scale=None).rewards ** 2) == pytest.approx(1)
