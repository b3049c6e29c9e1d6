"""DDPG, TD3 and SAC on straight lines, whose losses and gradients can be worked by hand."""

import copy
import math

import numpy as np
import paddle
import pytest

from parlkit import Batch, UsageError
from parlkit.algorithms import DDPG, SAC, TD3, losses
from parlkit.algorithms.base.target_range import TargetRange
from parlkit.models import ActorCritic

from support.models import Lines, Net
from support.runs import needs_compiler

# Two transitions from obs 1 to obs 2, with action 0.5 and reward 1. The second is terminal.
BATCH = Batch(*map(np.float32, ([[1], [1]], [[0.5], [0.5]], [1, 1], [0.5, 0], [[2], [2]])))
FROZEN = {"gamma": 0.5, "actor_lr": 0.0, "critic_lr": 0.0}


@pytest.fixture(params=["compiled", "eager"])
def options(request):
    return FROZEN | {"engine": request.param}


def gradient(optimizer):
    """After one step, Adam's first moment is the gradient."""
    return optimizer.get_state()["first"].tolist()


def with_noise(algorithm, value):
    algorithm.noise = lambda shape: np.full(shape, value, np.float32)
    return algorithm


def test_ddpg_losses_and_gradients(options):
    algorithm = DDPG(Lines([0.25], [1, 2]), action_penalty=4, **options)
    stats = algorithm.update(BATCH)
    # Q = 1 + 2 * 0.5 = 2. Next Q = 2 + 2 * (0.25 * 2) = 3, so the targets are 2.5 and 1.
    assert stats.td_error.tolist() == [0.5, -1] and (stats.loss, stats.q) == ((0.25 + 1) / 2, 2)
    assert gradient(algorithm.critic_optimizer) == [0.5, 0.25]  # -2 * mean(error) * (obs, action)
    assert stats.actor_loss == -(1 + 2 * 0.25) + 4 * 0.25**2
    assert gradient(algorithm.actor_optimizer) == [-2 + 4 * 2 * 0.25]


@pytest.mark.parametrize(("cls", "critics", "more"), [(DDPG, 1, {}), (TD3, 2, {"policy_freq": 1})])
def test_a_penalty_on_saturation_pulls_an_action_from_its_bound(options, cls, critics, more):
    algorithm = cls(Lines([0.5], *[[1, 2]] * critics), saturation_penalty=3, **more, **options)
    assert algorithm.update(BATCH).actor_loss == pytest.approx(-(1 + 2 * 0.5) - 3 * np.log(1 - 0.5**2), rel=1e-5)
    assert gradient(algorithm.actor_optimizer) == pytest.approx([-2 + 3 * 2 * 0.5 / (1 - 0.5**2)], rel=1e-5)


def test_ddpg_clips_its_target_bootstraps_through_ends_and_weights_rows(options):
    model = Lines([0.25], [1, 2])
    assert DDPG(model, target_clip=(1.5, 2), **options).update(BATCH).td_error.tolist() == [0, -0.5]
    through = DDPG(model, bootstrap_terminals=True, **options)
    assert through.update(BATCH).td_error.tolist() == [0.5, 0.5]
    assert through.update(BATCH._replace(length=np.float32([1, 2]))).td_error.tolist() == [0.5, 1 + 3 / 4 - 2]
    assert DDPG(model, **options).update(BATCH._replace(weight=np.float32([4, 0]))).loss == 0.5


@pytest.mark.parametrize(("noise", "next_action"), [(-1, 0.5), (-9, 0.25), (9, 1)])
def test_td3_takes_the_lower_critic_at_a_smoothed_and_clipped_action(options, noise, next_action):
    model = Lines([0.375], [1, 2], [0, 4])
    algorithm = with_noise(TD3(model, policy_noise=0.25, noise_clip=0.5, policy_freq=1, **options), noise)
    stats = algorithm.update(BATCH)
    error = 1 + 0.5 * min(2 + 2 * next_action, 4 * next_action) - 2  # both critics give 2 now
    assert stats.td_error.tolist() == [error, -1] and stats.loss == 2 * (error**2 + 1) / 2
    assert gradient(algorithm.critic_optimizer) == [1 - error, (1 - error) / 2] * 2
    assert stats.actor_loss == -(1 + 2 * 0.375) and gradient(algorithm.actor_optimizer) == [-2]  # of the first alone


def test_sac_losses_and_gradients(options):
    algorithm = with_noise(SAC(Lines([0.25, math.log(0.5)], [1, 2], [9, 1]), alpha=0.1, **options), 1)
    stats = algorithm.update(BATCH)

    def log_prob(u):  # u is one deviation, 0.5, above the mean
        return -0.5 - math.log(0.5 * math.sqrt(2 * math.pi)) - math.log(1 - math.tanh(u) ** 2)

    target = 1 + 0.5 * (2 + 2 * math.tanh(1) - 0.1 * log_prob(1))
    errors = np.array([[target - 2, target - 9.5], [1 - 2, 1 - 9.5]])
    assert stats.loss == pytest.approx(np.square(errors).sum() / 2)
    assert gradient(algorithm.critic_optimizer) == pytest.approx(np.outer(-errors.sum(axis=0), [1, 0.5]).ravel(), 1e-5)
    action = math.tanh(0.75)
    assert (stats.actor_loss, stats.entropy) == pytest.approx((0.1 * log_prob(0.75) - 1 - 2 * action, -log_prob(0.75)))
    by_u = 0.1 * 2 * action - 2 * (1 - action**2)
    assert gradient(algorithm.actor_optimizer) == pytest.approx([by_u, 0.5 * by_u - 0.1], 1e-5)


def test_the_squashed_density_integrates_to_one_and_stays_finite_at_the_edges():
    noise = np.linspace(-6, 6, 4001, dtype=np.float32)[:, None]
    action, log_prob = losses.squashed_gaussian(paddle.full([1], 0.3), paddle.full([1], -0.7), paddle.to_tensor(noise))
    density = np.exp(log_prob.numpy().ravel())
    assert ((density[1:] + density[:-1]) / 2 @ np.diff(action.numpy().ravel())) == pytest.approx(1, abs=1e-3)
    assert losses.squashed_gaussian(paddle.full([1, 1], 50.0), *[paddle.zeros([1, 1])] * 2)[1].item() < 100


@pytest.mark.parametrize(("log_space", "after"), [(True, 0.2 * math.exp(0.01)), (False, 0.21)])
def test_the_temperature_rises_while_entropy_is_short_and_else_falls_but_stays_positive(log_space, after):
    model = Lines([0.25, -1], [1, 2], [9, 1])
    algorithm = SAC(model, learn_alpha=True, log_space=log_space, alpha_lr=0.01, target_entropy=5, seed=0, **FROZEN)
    algorithm.update(BATCH)
    assert algorithm.alpha == pytest.approx(after)  # Adam's first step is as long as its rate
    algorithm.target_entropy = -5
    for _ in range(60):
        algorithm.update(BATCH)
    assert 0 < algorithm.alpha < 0.15


@pytest.mark.parametrize(
    ("build", "moves"),
    [
        (lambda **kw: DDPG(Lines([1], [1, 2]), **kw), [1, 1, 1, 1]),
        (lambda **kw: DDPG(Lines([1], [1, 2]), sync_every=3, **kw), [0, 0, 1, 0]),
        (lambda **kw: TD3(Lines([1], [1, 2], [1, 2]), **kw), [0, 1, 0, 1]),
        (lambda **kw: SAC(Lines([1, 0], [1, 2], [1, 2]), **kw), [1, 1, 1, 1]),
    ],
)
def test_the_target_moves_a_share_tau_at_its_cadence(build, moves):
    algorithm = build(tau=0.5, **FROZEN)
    algorithm.model.actor.set_value(algorithm.model.actor + 16)
    gaps = []
    for _ in moves:
        algorithm.update(BATCH)
        gaps.append((algorithm.model.actor - algorithm.target_model.actor)[0].item())
    assert gaps == (16 / 2 ** np.cumsum(moves)).tolist()


def ready_made(cls, shape=3, actions=2, **options):
    paddle.seed(0)
    model = ActorCritic(shape, actions, (16, 16), twin=cls is not DDPG, gaussian=cls is SAC)
    return cls(model, 0.9, 0.1, **options | ({} if cls is DDPG else {"seed": 0}))


def transitions(shape=(3,), seed=0):
    rng = np.random.default_rng(seed)
    obs, next_obs = rng.normal(size=(2, 16, *shape))
    return obs, rng.uniform(-1, 1, (16, 2)), rng.normal(size=(16, 1)), next_obs, rng.random((16, 1)) < 0.2


@pytest.mark.parametrize(("cls", "shape"), [(DDPG, (3,)), (TD3, (3,)), (SAC, (3,)), (SAC, (2, 7, 6))])
@needs_compiler
def test_both_engines_give_the_same_weights_after_20_updates(cls, shape):
    options = {"actor_lr": 1e-3, "critic_lr": 1e-3, "adam_epsilon": 1e-5} | (
        {"learn_alpha": True} if cls is SAC else {}
    )
    both = [ready_made(cls, shape if shape[1:] else 3, engine=mode, **options) for mode in ("compiled", "eager")]
    before = copy.deepcopy(both[0].model).get_weights()
    for seed in range(20):
        for algorithm in both:
            algorithm.learn(*transitions(shape, seed))
    for name, weight in both[1].get_weights().items():
        np.testing.assert_allclose(both[0].get_weights()[name], weight, atol=2e-5)
        assert np.abs(weight - before[name]).max() > 2e-4, name


@pytest.mark.parametrize("cls", [DDPG, TD3, SAC])
def test_a_round_gives_the_weights_of_its_single_updates(cls):
    batches = [BATCH._replace(reward=np.float32([reward, 1])) for reward in range(6)]
    singly, together = (ready_made(cls, 1, actions=1) for _ in range(2))
    assert [singly.update(batch).loss for batch in batches] == [stats.loss for stats in together.update_many(batches)]
    np.testing.assert_equal(singly.get_weights(), together.get_weights())


def test_a_subclass_may_change_its_loss_within_a_round():
    class Fading(DDPG):
        def update(self, batch):
            self.action_penalty /= 2
            return super().update(batch)

    algorithm = Fading(Lines([0.25], [1, 2]), action_penalty=16, **FROZEN)
    assert [stats.actor_loss + 1.5 for stats in algorithm.update_many([BATCH] * 3)] == [0.5, 0.25, 0.125]


@pytest.mark.parametrize(("cls", "returned"), [(DDPG, 2), (TD3, 1), (SAC, 2)])
def test_parls_calls_return_parls_values(cls, returned):
    algorithm, batch = ready_made(cls), transitions()
    result = algorithm.learn(*map(paddle.to_tensor, batch))
    assert [loss.shape for loss in (result if returned > 1 else [result])] == [[]] * returned
    assert algorithm.predict(batch[0]).shape == [16, 2] and algorithm.predict(batch[0][0]).shape == [2]
    if cls is SAC:
        assert [part.shape for part in algorithm.sample(batch[0])] == [[16, 2], [16, 1]]
    with pytest.raises(UsageError, match=r"action has shape \(15, 2\)"):
        algorithm.learn(batch[0], batch[1][1:], *batch[2:])


def test_a_model_without_the_methods_is_told_which_to_add():
    with pytest.raises(UsageError, match=r"Add policy and value and .* Q1 to Net"):
        TD3(Net())


def test_possible_returns_are_those_of_one_transition_for_ever():
    def widened(reward, discount):
        possible.widen(Batch(None, None, np.float32(reward), np.float32(discount), None))
        return possible.ends

    possible = TargetRange()
    assert widened([-1, 0, 3, 0], [0.75, 0.75, 0, 1]) == (-4, 3)
    assert widened([7, 0], [0, 0.75]) == (-4, 7)
    assert widened([-1], [1]) == (-np.inf, 7)


def test_bounded_targets_stay_within_the_returns_that_the_rewards_so_far_allow():
    def learner():
        ddpg = DDPG(ActorCritic(1, 1, (4,)), critic_lr=1e-9, bound_targets=True)
        ddpg.target_model.critics[0].head.bias.set_value(np.float32([100]))
        return ddpg

    def targets(ddpg, *rewards):
        zeros = np.zeros((2, 1), np.float32)
        stats = ddpg.update(Batch(zeros, zeros, np.float32(rewards), np.float32([0.5, 0.5]), zeros))
        return stats.td_error + stats.q

    first, resumed = learner(), learner()
    assert targets(first, -1, 2) == pytest.approx([4, 4], abs=1e-5)
    resumed.set_state(first.get_state())
    assert targets(resumed, -1, 0) == pytest.approx([4, 4], abs=1e-5)
    assert targets(learner(), -1, 0) == pytest.approx([0, 0], abs=1e-5)
