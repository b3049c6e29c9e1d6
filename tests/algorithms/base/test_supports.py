"""The bins of a categorical value follow the TD targets, in any units."""

import numpy as np
import paddle
import pytest

from parlkit import Batch
from parlkit.algorithms import DDPG, DQN, SAC, TD3, losses
from parlkit.algorithms.base.supports import Supports
from parlkit.models import ActorCritic, Categorical, CategoricalHead, QModel


def test_the_loss_is_the_cross_entropy_from_a_gaussian_around_the_target():
    # Around 0, bins at -1, 0 and 1 get exp(-1 / (2 * 0.75^2)) = 0.4111, 1 and 0.4111, or 0.2256, 0.5488 and 0.2256.
    # A target of 7 counts as 1, which gives 0.0286, 0.4111 and 1, or 0.0198, 0.2856 and 0.6946.
    values = Categorical(paddle.to_tensor([[[0.25, 0.25, 0.5]]] * 2).log(), paddle.to_tensor([-1.0, 0, 1]))
    target, weight = paddle.to_tensor([0.0, 7]), paddle.to_tensor([1, 0.5])
    loss, q, td_error = losses.categorical_regression([values, values], target, weight)
    each = np.log(2) * np.array([2 - 0.2256, 2 - 0.6946])
    assert loss.item() == pytest.approx(2 * (each[0] + 0.5 * each[1]) / 2, abs=1e-3)
    assert (q.item(), *td_error.numpy()) == pytest.approx((0.25, -0.25, 6.75))


def follow(supports, head, targets, updates=1):
    for _ in range(updates):
        supports.follow(np.float32(targets), lambda: np.zeros((len(targets), 1)), head)
    return head.ends()


def test_the_bins_take_in_a_rare_target_at_once_and_close_in_slowly():
    supports, head = Supports(), CategoricalHead(4, radius=5)
    assert follow(supports, head, [-3, 4], 150) == (-5, 5)
    wide = follow(supports, head, [-3, 37])
    assert wide == pytest.approx((-11, 45))  # a fifth of the width to spare at each end
    assert follow(supports, head, [-3, 4], 1_000) == wide
    low, high = follow(supports, head, [-3, 4], 20_000)
    assert -10 < low < -3 and 4 < high < 11


@pytest.mark.parametrize("unit", [1, 1_000])
def test_a_critics_bins_stay_coarse_beside_the_first_spread_of_its_values(unit):
    algorithm = DDPG(ActorCritic(2, 1, (16,), bins=51), critic_lr=0.01)
    algorithm.popart.enabled = True
    obs, reward = np.tile(np.eye(2, dtype=np.float32), (8, 1)), np.tile(np.float32([-unit, unit]), 8)
    for _ in range(300):
        stats = algorithm.update(Batch(obs, np.zeros((16, 1), np.float32), reward, np.zeros(16, np.float32), obs))
    low, high = algorithm.model.critics[0].head.ends()
    assert (high - low) * algorithm.popart.scale == pytest.approx(60 * unit, rel=0.01)
    assert np.abs(stats.td_error).max() < 0.1 * unit


@pytest.mark.parametrize(
    ("cls", "model"),
    [
        (DQN, lambda: QModel(2, 2, (16,), bins=51, dueling=True)),
        (DDPG, lambda: ActorCritic(2, 1, (16,), bins=51)),
        (TD3, lambda: ActorCritic(2, 1, (16,), bins=51, twin=True)),
        (SAC, lambda: ActorCritic(2, 1, (16,), bins=51, twin=True, gaussian=True)),
    ],
)
def test_values_far_beyond_the_first_bins_are_learned_with_no_value_normalisation(cls, model):
    paddle.seed(0)
    algorithm = cls(model(), **{"lr" if cls is DQN else "critic_lr": 0.02})
    obs, reward = np.tile(np.eye(2, dtype=np.float32), (8, 1)), np.tile(np.float32([-300, 900]), 8)
    action = np.zeros(16, np.int64) if cls is DQN else np.zeros((16, 1), np.float32)
    for _ in range(200):
        stats = algorithm.update(Batch(obs, action, reward, np.zeros(16, np.float32), obs))
    assert np.abs(stats.td_error).max() < 15 and stats.q == pytest.approx(300, abs=10)
