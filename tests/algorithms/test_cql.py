"""CQL's penalties and cloning against NumPy. A reference's gradient is its central difference."""

import copy

import numpy as np
import pytest

from parlkit import Batch
from parlkit.algorithms import BC, CQL, DQN, QRDQN, DiscreteBC, DiscreteCQL
from parlkit.models import ActorCritic

from support.models import Lines, Table

pytestmark = pytest.mark.parametrize("engine", ["compiled", "eager"])
RNG = np.random.default_rng(0)
EYE, MASK = np.eye(3, dtype=np.float32), np.array([[1, 1, 0, 1], [1, 1, 1, 1], [0, 0, 1, 0]], bool)
DISCRETE = Batch(
    EYE,
    np.array([1, 3, 2]),
    np.float32([1, 0, -1]),
    np.float32([0.9, 0, 0.9]),
    EYE[[1, 2, 0]],
    MASK[[1, 2, 0]],
    mask=MASK,
)
CONTINUOUS = Batch(*map(np.float32, ([[1], [-2]], [[0.5], [-0.3]], [1, 2], [0.5, 0], [[2], [0.5]])))
ACTOR, CRITICS = np.array([0.3, -0.5]), np.array([[0.7, 1.5], [-0.2, 0.9]])


def gradient(optimizer):
    return optimizer.get_state()["first"]


def slope(function, at):
    steps = 1e-6 * np.eye(at.size).reshape(-1, *at.shape)
    return np.array([(function(at + step) - function(at - step)) / 2e-6 for step in steps])


def discrete_gap(rows):
    q = rows if rows.ndim == 2 else rows.mean(axis=2)
    return np.mean(np.log((np.exp(q) * MASK).sum(axis=1)) - q[range(3), DISCRETE.action])


@pytest.mark.parametrize("shape", [(3, 4), (3, 4, 5)])
def test_discrete_cql_is_the_td_loss_plus_the_weighted_gap_over_legal_actions(shape, engine):
    rows, options = RNG.normal(size=shape), {"lr": 0.0, "double_q": True, "engine": engine}
    plain = DQN(Table(rows), huber=True, **options) if len(shape) == 2 else QRDQN(Table(rows), **options)
    algorithm = DiscreteCQL(Table(rows), min_q_weight=2.5, **options)
    stats, td = algorithm.update(DISCRETE), plain.update(DISCRETE)
    assert (stats.gap, stats.loss) == pytest.approx((discrete_gap(rows), td.loss + 2.5 * discrete_gap(rows)), rel=1e-5)
    wanted = gradient(plain.optimizer) + 2.5 * slope(discrete_gap, rows)
    np.testing.assert_allclose(gradient(algorithm.optimizer), wanted, atol=1e-5)
    np.testing.assert_allclose(stats.td_error, td.td_error, atol=1e-6)
    assert algorithm.predict(EYE).shape == [3, 4]


def test_cloning_is_cross_entropy_or_squared_error(engine):
    rows = RNG.normal(size=(3, 4))
    discrete, continuous = DiscreteBC(Table(rows), 0.0, engine=engine), BC(Lines([0.25], [0, 0]), 0.0, engine=engine)
    assert discrete.update(DISCRETE).loss == pytest.approx(discrete_gap(rows))
    np.testing.assert_allclose(gradient(discrete.optimizer), slope(discrete_gap, rows), atol=1e-6)
    assert continuous.update(CONTINUOUS).loss == pytest.approx((0.25**2 + 0.2**2) / 2)
    assert gradient(continuous.optimizer)[0] == pytest.approx(-0.25 * 1 + -0.2 * -2)


def log_density(actor, obs, action):
    z = (np.arctanh(action) - actor[0] * obs) / np.exp(actor[1])
    return -(z**2) / 2 - actor[1] - np.log(2 * np.pi) / 2 - np.log(1 - action**2)


def drawn(actor, obs, noise):
    action = np.tanh(actor[0] * obs + np.exp(actor[1]) * noise)
    return action, log_density(actor, obs, action)


def update(engine, **options):
    """The algorithm after one update, its statistics, and the random numbers that it used."""
    algorithm = CQL(
        Lines(ACTOR, *CRITICS), 0.5, 0.1, 0.0, 0.0, alpha=0.2, sampled_actions=4, engine=engine, seed=0, **options
    )
    rng = copy.deepcopy(algorithm.rng)
    draws = rng.standard_normal((3, 2, 4), np.float32).astype(float)
    draws[0] = rng.uniform(-1, 1, (2, 4))
    return algorithm, algorithm.update(CONTINUOUS), draws, *rng.standard_normal((2, 2, 1), np.float32).astype(float)


@pytest.mark.parametrize(
    "options",
    [{}, {"backup_entropy": True}, {"with_lagrange": True}, {"min_q_version": 2}],
    ids=lambda own: "".join(own),
)
def test_the_continuous_penalty_is_importance_sampled(options, engine):
    algorithm, stats, draws, noise, _ = update(engine, min_q_weight=3.0, **options)
    obs, action, reward, discount, next_obs = (np.asarray(part, float).reshape(2, 1) for part in CONTINUOUS[:5])
    next_action, log_prob = drawn(ACTOR, next_obs, noise)
    next_q = np.minimum(*(a * next_obs + b * next_action for a, b in CRITICS))
    target = reward + discount * (next_q - 0.2 * log_prob * ("backup_entropy" in options))
    groups = [(draws[0], np.full((2, 4), np.log(0.5))), drawn(ACTOR, obs, draws[1]), drawn(ACTOR, next_obs, draws[2])]
    actions, densities = map(np.hstack, zip(*groups, strict=True))

    def gap(a, b):  # every candidate is scored at obs
        scores = a * obs + b * actions - densities
        scores = a * obs + b * np.hstack([actions, action]) if "min_q_version" in options else scores
        return np.mean(np.log(np.exp(scores).sum(axis=1, keepdims=True)) - (a * obs + b * action))

    def loss(critics):
        return sum(np.mean((target - a * obs - b * action) ** 2) + 3 * gap(a, b) for a, b in critics)

    assert (stats.loss, stats.gap) == pytest.approx((loss(CRITICS), np.mean([gap(*own) for own in CRITICS])), rel=1e-5)
    np.testing.assert_allclose(gradient(algorithm.critic_optimizer), slope(loss, CRITICS), atol=1e-4)


@pytest.mark.parametrize(
    ("cloning", "kept", "floor"),  # the policy's own standard deviation is 0.61
    [(True, 0.7, 0), (False, 0, 0), (False, 0.7, 0), (True, 0.7, 0.9), (False, 0.7, 0.9), (False, 0.7, 0.2)],
)
def test_the_actor_clones_and_then_climbs_the_lower_critic(cloning, kept, floor, engine):
    options = {"policy_eval_start": int(cloning), "cloning_weight": kept, "cloning_min_std": floor}
    algorithm, stats, _, _, noise = update(engine, **options)
    obs, logged = CONTINUOUS.obs.astype(float), CONTINUOUS.action.astype(float)

    def loss(actor):
        action, log_prob = drawn(actor, obs, noise)
        likeness = log_density([actor[0], np.log(max(np.exp(actor[1]), floor))], obs, logged)
        q = np.minimum(*(a * obs + b * action for a, b in CRITICS))
        return np.mean(0.2 * log_prob - (likeness if cloning else q + kept * likeness))

    assert stats.actor_loss == pytest.approx(loss(ACTOR), rel=1e-5)
    np.testing.assert_allclose(gradient(algorithm.actor_optimizer), slope(loss, ACTOR), atol=1e-4)


@pytest.mark.parametrize(("threshold", "sign"), [(-50, 1), (50, -1)])
def test_the_multiplier_grows_while_the_penalty_is_over_its_threshold(threshold, sign, engine):
    model = ActorCritic(1, 1, (4,), twin=True, gaussian=True)
    algorithm = CQL(model, 0.9, 0.1, 1e-3, 0.05, 0, True, True, threshold, 3, 2.0, 1.0, engine=engine)
    stats = [algorithm.update(CONTINUOUS) for _ in range(3)][-1]
    assert np.log(stats.multiplier) == pytest.approx(sign * 0.1, abs=0.01)
    assert stats.loss - stats.td_loss == pytest.approx(stats.multiplier * 2.0 * 2 * stats.gap, rel=1e-4)
    critic, squared, _, penalty = (
        each.item() for each in algorithm.learn(*CONTINUOUS[:3], CONTINUOUS.next_obs, [0, 1])
    )
    assert critic == pytest.approx(squared + penalty)
