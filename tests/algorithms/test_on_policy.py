"""The losses of PPO and A2C, GAE and V-trace, against numbers worked by hand."""

import math

import numpy as np
import paddle
import pytest
from gymnasium.spaces import Box

import parlkit
from parlkit import Rollout
from parlkit.algorithms import A2C, PPO, losses
from parlkit.algorithms.advantages import gae, vtrace
from parlkit.algorithms.base.distributions import Distribution
from parlkit.models import PolicyValue

from support.envs import OneState
from support.runs import short_run

# Two envs in turn. The first terminates at row 2 and starts again; the second is cut off at row 3.
REWARD, DISCOUNT = np.array([1.0, 0, 2, 4, 8]), np.array([0.5, 0.5, 0, 0.5, 0.5])
VALUE, NEXT_VALUE, SUCCESSOR = np.array([1.0, 2, 3, 4, 5]), np.array([3.0, 4, 99, 6, 2]), np.array([2, 3, -1, -1, -1])


@pytest.mark.parametrize(
    ("lam", "expected"), [(0, [1.5, 0, -1, 3, 4]), (0.5, [1.25, 0.75, -1, 3, 4]), (1, [1, 1.5, -1, 3, 4])]
)
def test_gae_stops_at_a_termination_and_bootstraps_at_a_time_limit(lam, expected):
    assert gae(REWARD, DISCOUNT, VALUE, NEXT_VALUE, SUCCESSOR, lam).tolist() == expected


def test_vtrace_clips_its_three_ratios_apart():
    ratio = np.array([3, 0.5, 0.5, 3, 1])
    target, advantage = vtrace(REWARD, DISCOUNT, VALUE, NEXT_VALUE, SUCCESSOR, ratio, rho_bar=2, pg_rho_bar=1.5)
    assert (target - VALUE).tolist() == [2 * 1.5 + 0.5 * -0.5, 0 + 0.25 * 6, -0.5, 6, 4]
    assert advantage.tolist() == [1.5 * (1 + 0.5 * 2.5 - 1), 0.5 * (0.5 * 10 - 2), -0.5, 4.5, 4]


def test_vtrace_on_policy_is_the_return():
    target, _ = vtrace(REWARD, DISCOUNT, VALUE, NEXT_VALUE, SUCCESSOR, np.ones(5))
    assert target.tolist() == [2, 3.5, 2, 7, 9]


def test_the_clipped_surrogate_has_no_gradient_where_the_ratio_has_gone_far_enough():
    ratio = paddle.to_tensor([1.5, 0.5, 1.5, 0.5, 1.0], stop_gradient=False)
    objective = losses.clipped_surrogate(ratio, paddle.to_tensor([2.0, 2, -2, -2, 3]), 0.25)
    assert objective.tolist() == [2.5, 1, -3, -1.5, 3]
    assert paddle.grad(objective.sum(), ratio)[0].tolist() == [0, 2, -2, 0, 3]


def test_independent_heads_add_their_log_probabilities_and_entropies():
    row = paddle.to_tensor([[0, math.log(3), 5, 5, 1, 1, 1, 0.5]])
    mask = paddle.to_tensor([[True, True, True, True, True, False, True]])
    policy = Distribution((row, paddle.to_tensor([math.log(2)])), (2, 2, 3), mask)
    gaussian = -0.5 - math.log(2) - 0.5 * math.log(2 * math.pi)
    assert policy.log_prob(paddle.to_tensor([[1, 0, 2, 2.5]])).item() == pytest.approx(math.log(0.75 / 4) + gaussian)
    assert policy.entropy().item() == pytest.approx(4 * math.log(2) - 0.75 * math.log(3) - gaussian)
    noise = paddle.to_tensor([[2.0, 0, 0, 1, 0, 30, 1]]), paddle.to_tensor([[-1.0]])
    assert (policy.mode().tolist(), policy.sample(*noise).tolist()) == ([[1, 0, 0, 0.5]], [[0, 1, 2, -1.5]])


class Biases(parlkit.Model):
    """Two equal logits, and a value of 1."""

    def __init__(self):
        super().__init__()
        self.logits, self.level = (self.create_parameter([size], is_bias=True) for size in (2, 1))

    def policy(self, obs):
        return obs * 0 + self.logits

    def value(self, obs):
        return obs * 0 + self.level + 1


def two_steps(chances):
    """Both terminal, so their advantages are 2 and -1."""
    obs, action = np.zeros((2, 1), np.float32), np.float32([[0], [1]])
    return Rollout(
        obs, action, np.log(np.float32(chances)), np.array([3.0, 0]), np.zeros(2), np.array([-1, -1]), obs[:0]
    )


@pytest.mark.parametrize("engine", ["compiled", "eager"])
def test_ppos_update(engine):
    options = {"epochs": 1, "normalize_advantages": False, "entropy_coef": 0.1, "optimizer": "sgd", "engine": engine}
    stats = (ppo := PPO(Biases(), lr=1.0, **options)).update(two_steps([0.25, 0.5]))  # the ratios are 2 and 1
    policy_loss = -(1.2 * 2 - 1) / 2
    assert stats[:5] == pytest.approx(
        (policy_loss + 1.25 - 0.1 * math.log(2), policy_loss, 2.5, math.log(2), 0.1534264)
    )
    assert (stats.value, stats.explained_variance, stats.clip_fraction) == (1, 0, 0.5)
    np.testing.assert_allclose(np.concatenate(list(ppo.get_weights().values())), [0.25, -0.25, 0.5], atol=1e-6)


@pytest.mark.parametrize("engine", ["compiled", "eager"])
def test_a2cs_update(engine):
    stats = (a2c := A2C(Biases(), lr=1.0, optimizer="sgd", engine=engine)).update(two_steps([0.5, 0.5]))
    assert stats.policy_loss == pytest.approx(0.5 * math.log(2))
    np.testing.assert_allclose(np.concatenate(list(a2c.get_weights().values())), [0.75, -0.75, 0.5], atol=1e-6)


@pytest.mark.parametrize(("limit", "steps"), [(None, 10), (0.001, 2)])
def test_a_kl_limit_ends_the_update(limit, steps):
    assert PPO(Biases(), lr=0.1, target_kl=limit).update(two_steps([0.5, 0.5])).gradient_steps == steps


@pytest.mark.parametrize(("recompute", "calls"), [(True, 3), (False, 1)])
def test_the_advantages_are_computed_for_each_epoch_or_once(recompute, calls, monkeypatch):
    made, advantages = [], PPO.advantages
    monkeypatch.setattr(PPO, "advantages", lambda *arguments: made.append(1) or advantages(*arguments))
    short_run("CartPole-v1", "ppo", steps=64, epochs=3, recompute_advantages=recompute, engine="eager")
    assert len(made) == calls


def test_ppos_loss_and_gradient_stay_finite_however_far_the_policy_has_moved():
    log_prob = paddle.to_tensor([500.0, 500.0, -500.0], stop_gradient=False)
    loss, _ = PPO(PolicyValue(2, 2)).policy_loss(log_prob, paddle.zeros([3]), paddle.to_tensor([1.0, -1.0, 1.0]))
    assert np.isfinite([loss.item(), *paddle.grad(loss, log_prob)[0].tolist()]).all()


class Wide(OneState):
    """Each of its 3,000 numbers should be 0.5. Zeros get -0.5."""

    action_space = Box(-1, 1, (3_000,))

    def step(self, action):
        return self.observe(), -float(np.abs(action - 0.5).mean()), True, False, {}


@pytest.mark.parametrize("algorithm", ["ppo", "a2c"])
def test_thousands_of_continuous_actions_improve(algorithm):
    settings = {"hidden": (8,), "update_every": 256, "warmup": 0, "lr": 0.01, "eval_every": 0, "final_episodes": 1}
    assert parlkit.train(algorithm, Wide, steps=1_024, **settings).result["return_mean"] > -0.499
