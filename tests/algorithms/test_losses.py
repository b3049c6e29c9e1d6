"""Losses against numbers worked by hand, gradients included, on both engines."""

import numpy as np
import paddle
import pytest

from parlkit import Batch, UsageError
from parlkit.algorithms import DQN, QRDQN, losses

from support.models import Table

EYE = np.eye(2, dtype=np.float32)


@pytest.fixture(params=["compiled", "eager"])
def solve(request):
    """The statistics and the gradient of one transition from state 0, by action 0, to state 1."""

    def solve(cls, online, target, reward, discount, next_mask=None, weight=None, **options):
        algorithm = cls(Table(online), engine=request.param, **options)
        algorithm.target_model.set_weights({"rows": np.array(target, np.float32)})
        arrays = (None if x is None else np.array([x]) for x in (reward, discount, EYE[1], next_mask, weight))
        stats = algorithm.update(Batch(EYE[:1], np.array([0]), *arrays))
        return stats, algorithm.optimizer.get_state()["first"].reshape(np.shape(online))  # one gradient so far

    return solve


ONLINE, TARGET = [[1, 0], [5, 2]], [[0, 0], [3, 4]]


@pytest.mark.parametrize(
    ("options", "error", "loss", "slope"),
    [
        ({}, 2.0, 4.0, -4.0),  # 1 + 0.5 * max(3, 4) - 1 = 2; the slope of error^2 is -2 * 2
        ({"double_q": True}, 1.5, 2.25, -3.0),  # online prefers action 0, which the target values at 3
        ({"huber": True}, 2.0, 1.5, -1.0),  # 1 * (2 - 1/2)
        ({"huber": True, "kappa": 0.5}, 2.0, 0.875, -0.5),  # 0.5 * (2 - 0.25)
        ({"huber": True, "kappa": 4.0}, 2.0, 2.0, -2.0),  # inside kappa: 2^2 / 2
        ({"weight": 0.25}, 2.0, 1.0, -1.0),
    ],
)
def test_dqn(solve, options, error, loss, slope):
    stats, gradient = solve(DQN, ONLINE, TARGET, reward=1.0, discount=0.5, **options)
    assert (stats.td_error.item(), stats.loss, stats.q) == pytest.approx((error, loss, 1.0))
    np.testing.assert_allclose(gradient, [[slope, 0], [0, 0]])  # none flows into the next state's row


def test_advantage_learning_lowers_the_target_of_a_worse_action_alone(solve):
    stats, gradient = solve(DQN, [[1, 4], [5, 2]], TARGET, reward=1.0, discount=0.5, action_gap=0.5)
    assert stats.td_error.item() == pytest.approx(0.5)  # 1 + 0.5 * 4 + 0.5 * (1 - 4) - 1
    np.testing.assert_allclose(gradient, [[-1, 0], [0, 0]])  # none flows through the gap
    assert solve(DQN, ONLINE, TARGET, reward=1.0, discount=0.5, action_gap=0.5)[0].td_error.item() == 2


def test_an_illegal_action_sets_no_gap():
    algorithm = DQN(Table([[1, 4], [0, 0]]), action_gap=0.5)
    batch = Batch(EYE[:1], np.array([0]), np.ones(1), np.zeros(1), EYE[1:], mask=np.array([[True, False]]))
    assert algorithm.update(batch).td_error.item() == 0


@pytest.mark.parametrize("cls", [DQN, QRDQN])
@pytest.mark.parametrize("double_q", [False, True])
def test_an_illegal_next_action_never_sets_the_target(solve, cls, double_q):
    rows = np.array([[0, 0], [100, 1]]).reshape((2, 2) if cls is DQN else (2, 2, 1))
    stats, _ = solve(cls, rows, rows, 0.0, 0.9, next_mask=[False, True], double_q=double_q)
    assert stats.td_error.item() == pytest.approx(0.9)
    stats, gradient = solve(cls, rows, rows, 2.0, 0.0, next_mask=[False, False], double_q=double_q)
    assert stats.td_error.item() == 2 and np.isfinite(gradient).all()


# Two quantiles, at tau 1/4 and 3/4, that stand at 0 and 2.
Z_ONLINE = [[[0, 2], [9, 9]], [[0, 0], [1, 1]]]
Z_TARGET = [[[0, 0], [0, 0]], [[-1, 8], [2, 2]]]


@pytest.mark.parametrize(
    ("options", "loss", "slopes"),
    [
        # The target prefers action 0 (mean 3.5), so the samples are 1 + 0.5 * (-1, 8) = (0.5, 5).
        # Quantile 0 has d = (0.5, 5), weighted (1/4, 1/4). Quantile 1 has d = (-1.5, 3), weighted (1/4, 3/4).
        # kappa 1: huber is (0.125, 4.5) and (1, 2.5); its slopes are (0.5, 1) and (-1, 1).
        ({}, (0.125 + 4.5) / 8 + (1 + 3 * 2.5) / 8, [-(0.5 + 1) / 8, -(-1 + 3) / 8]),
        # kappa 2: huber is (0.125, 8) and (1.125, 4); its slopes are (0.5, 2) and (-1.5, 2).
        ({"kappa": 2.0}, (0.125 + 8) / 8 + (1.125 + 3 * 4) / 8, [-(0.5 + 2) / 8, -(-1.5 + 3 * 2) / 8]),
        # kappa 0: |d| itself, with slopes of 1 and -1.
        ({"kappa": 0.0}, (0.5 + 5) / 8 + (1.5 + 3 * 3) / 8, [-(1 + 1) / 8, -(-1 + 3) / 8]),
        # Online prefers action 1, so both samples are 1 + 0.5 * 2 = 2: d is 2 for quantile 0, and 0 for the other.
        ({"double_q": True}, 1.5 / 4, [-1 / 4, 0]),
        ({"double_q": True, "weight": 0.5}, 1.5 / 8, [-1 / 8, 0]),
    ],
)
def test_qrdqn(solve, options, loss, slopes):
    stats, gradient = solve(QRDQN, Z_ONLINE, Z_TARGET, reward=1.0, discount=0.5, **options)
    assert (stats.loss, stats.q) == pytest.approx((loss, 1.0))
    np.testing.assert_allclose(gradient, [[slopes, [0, 0]], [[0, 0], [0, 0]]])


def test_a_column_of_rewards_cannot_broadcast():
    q, action, row = paddle.zeros([3, 2]), paddle.zeros([3], "int64"), paddle.zeros([3])
    with pytest.raises(UsageError, match=r"reward must have 1 axes, but its shape is \(3, 1\)"):
        losses.td_error(q, action, row.unsqueeze(1), row, q, q)
    with pytest.raises(UsageError, match="batch sizes differ"):
        losses.td_error(q, action, row[:1], row, q, q)
