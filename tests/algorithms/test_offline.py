"""IQL and TD3+BC on straight lines and tables, whose losses and gradients can be worked by hand."""

import math

import numpy as np
import paddle
import pytest

from parlkit import Batch, Model, UsageError
from parlkit.algorithms import IQL, TD3, TD3BC, DiscreteIQL, losses

from support.models import Lines

pytestmark = pytest.mark.parametrize("engine", ["compiled", "eager"])
# Two transitions from obs 1 to obs 2, with reward 1. The second is terminal.
BATCH = Batch(*map(np.float32, ([[1], [1]], [[0.5], [-0.5]], [1, 1], [0.5, 0], [[2], [2]])))
FROZEN = {"gamma": 0.5, "actor_lr": 0.0, "critic_lr": 0.0}


def gradient(optimizer):
    """After one step, Adam's first moment is the gradient."""
    return optimizer.get_state()["first"].tolist()


class LinesWithValue(Lines):
    """V is v * obs."""

    def __init__(self, actor, v, *critics):
        super().__init__(actor, *critics)
        self.v = self.create_parameter([1], default_initializer=paddle.nn.initializer.Constant(v))

    def state_value(self, obs):
        return obs * self.v

    def get_critic_params(self):
        return [self.critic, self.v]


@pytest.mark.parametrize(("normalize", "unit"), [(False, 1), (True, math.sqrt(5 / 8))])
def test_iql_losses_and_gradients(engine, normalize, unit):
    model = LinesWithValue([0.25], 1, [1, 2], [1, 1])
    iql = IQL(model, expectile=0.75, beta=2, normalize_advantages=normalize, engine=engine, **FROZEN)
    stats = iql.update(BATCH)
    # Q1 = (2, 0) and Q2 = (1.5, 0.5), so A = (0.5, -1). The targets are 1 + 0.5 * 2 and 1.
    assert stats.td_error.tolist() == [0.25, 0.75] and stats.q == 1
    assert stats.loss == (0 + 1) / 2 + (0.25 + 0.25) / 2 + (0.75 * 0.25 + 0.25 * 1) / 2
    assert gradient(iql.critic_optimizer) == [-1, 0.5, -1, 0, -(0.75 * 0.5 - 0.25 * 1)]
    first, second = math.exp(1 / unit), math.exp(-2 / unit)
    assert stats.actor_loss == pytest.approx((first * 0.25**2 + second * 0.75**2) / 2)
    assert gradient(iql.actor_optimizer) == pytest.approx([-first * 0.25 + second * 0.75])


def test_iql_bounds_its_actors_weights(engine):
    iql = IQL(LinesWithValue([0.25], 1, [1, 2], [1, 1]), expectile=0.75, beta=2, max_weight=2, engine=engine, **FROZEN)
    first, second = 2, math.exp(-2)  # the first would be e
    assert iql.update(BATCH).actor_loss == pytest.approx((first * 0.25**2 + second * 0.75**2) / 2)
    assert gradient(iql.actor_optimizer) == pytest.approx([-first * 0.25 + second * 0.75])


def test_iql_can_bound_its_targets_by_the_returns_that_the_rewards_allow(engine):
    def targets(**options):
        stats = IQL(LinesWithValue([0.25], 50, [1, 2], [1, 2]), engine=engine, **FROZEN, **options).update(BATCH)
        return (stats.td_error + np.array([2, 0])).tolist()

    assert targets() == [51, 1] and targets(bound_targets=True) == [2, 1]  # 1 for ever is worth 1 / (1 - 0.5)


def test_an_advantages_weight_stops_at_100_and_is_1_where_all_are_0(engine):
    assert losses.advantage_weights(paddle.to_tensor([1e3, 0.0]), 3).tolist() == pytest.approx([100, 1])
    assert losses.advantage_weights(paddle.zeros([2]), 3, normalize=True).tolist() == [1, 1]


class Tables(Model):
    def __init__(self):
        super().__init__()
        self.logits, self.q, self.v = (self.create_parameter([1, size]) for size in (3, 3, 1))
        self.set_weights({"logits": np.zeros((1, 3)), "q": np.array([[2, 0, 9]]), "v": np.ones((1, 1))})

    def forward(self, obs):
        return obs * self.logits

    def value(self, obs):
        return obs * self.q

    def state_value(self, obs):
        return obs * self.v


def test_discrete_iql_losses_and_gradients_over_the_legal_actions(engine):
    iql = DiscreteIQL(Tables(), 0.5, 0.0, expectile=0.75, beta=1, engine=engine)
    stats = iql.update(BATCH._replace(action=np.array([0, 1]), mask=np.array([[True, True, False]] * 2)))
    # Q = (2, 0), A = (1, -1), and the targets are 2 and 1. Each logged action has the probability 1/2.
    policy_loss = (math.e + 1 / math.e) * math.log(2) / 2
    assert stats.td_error.tolist() == [0, 1] and stats.policy_loss == pytest.approx(policy_loss)
    assert stats.loss == pytest.approx(1 / 2 + (0.75 + 0.25) / 2 + policy_loss)
    pull = (math.e - 1 / math.e) / 4
    assert gradient(iql.optimizer) == pytest.approx([-pull, pull, 0, 0, -1, 0, -(0.75 - 0.25)])
    with pytest.raises(UsageError, match="Add state_value to Lines"):
        DiscreteIQL(Lines([0], [0, 0]))


def test_td3bc_has_td3s_critics_and_an_actor_that_weighs_q_by_its_size_against_cloning(engine):
    model, options = Lines([0.25], [-3, 2], [1, 1]), FROZEN | {"engine": engine, "policy_freq": 1, "seed": 0}
    td3bc = TD3BC(model, q_weight=5, **options)
    stats = td3bc.update(BATCH)
    assert stats.loss == TD3(model, **options).update(BATCH).loss
    # Q1(s, pi(s)) = -3 + 2 * 0.25, so lambda = 5 / 2.5.
    assert stats.cloning_loss == (0.25**2 + 0.75**2) / 2 and stats.actor_loss == pytest.approx(5 + stats.cloning_loss)
    assert gradient(td3bc.actor_optimizer) == pytest.approx([-2 * 2 + (-0.25 + 0.75)])
