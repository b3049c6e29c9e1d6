"""Learning doesn't depend on the units of rewards, and what users see stays in those units."""

from dataclasses import dataclass
from functools import partial

import gymnasium
import numpy as np
import paddle
import pytest

import parlkit
from parlkit.algorithms import DDPG, DQN, SAC
from parlkit.data import Batch
from parlkit.models import ActorCritic, QModel
from parlkit.recipes import DQNSettings
from parlkit.training.logs.metrics import read_metrics

from support.envs import OneState
from support.models import Net, WithDropout
from support.runs import AUTO, ON_POLICY, Q_LEARNERS, assert_same_weights, remarks, short_run


def batch_of(reward, discount, continuous=False):
    rng, size = np.random.default_rng(0), len(reward)
    obs, next_obs = rng.normal(size=(2, size, 3)).astype(np.float32)
    action = rng.uniform(-1, 1, (size, 2)).astype(np.float32) if continuous else rng.integers(2, size=size)
    return Batch(obs, action, np.float32(reward), np.float32(discount), next_obs)


def normalizing(algorithm):
    algorithm.popart.enabled = True
    return algorithm


def test_the_first_batch_sets_the_statistics():
    """Mean 3 / (1 - 0.5) = 6. The residuals r + (discount - 1) * 6 are -2 and 2, so the scale is 2 / sqrt(0.75)."""
    popart = normalizing(DQN(QModel(3, 2))).popart
    rewards = popart.normalize(batch_of([1, 5], [0.5, 0.5])).reward
    assert (popart.mean, popart.scale) == pytest.approx((6, 2 / 0.75**0.5))
    np.testing.assert_allclose(rewards, [-(0.75**0.5), 0.75**0.5], rtol=1e-6)


@pytest.mark.parametrize("reward", [0.0, -3.0])
def test_it_waits_for_rewards_that_vary(reward):
    popart = normalizing(DQN(QModel(3, 2))).popart
    assert not popart.normalize(batch_of([reward] * 2, [0.99] * 2)).reward.any()
    assert popart.mean == pytest.approx(100 * reward, rel=1e-5)
    popart.normalize(batch_of([1, 5], [0.5, 0.5]))
    assert popart.unit == pytest.approx(2 / 0.75**0.5)


@pytest.mark.parametrize("engine", ["eager", "compiled"])
def test_a_refit_changes_no_q_value_and_the_statistics_are_in_the_envs_units(engine):
    dqn = normalizing(DQN(QModel(3, 2, dueling=True), lr=1e-2, engine=engine))
    batch = batch_of(5e3 + 100 * np.arange(8), [0.9] * 7 + [0])
    dqn.update_many([batch] * 100)

    def both():
        target = dqn.target_model(paddle.to_tensor(batch.next_obs)).numpy()
        return dqn.predict(batch.obs).numpy(), dqn.popart.in_env_units(target)

    (q, next_q), moments = both(), (dqn.popart.mean, dqn.popart.scale)
    dqn.popart.normalize(batch)
    assert dqn.popart.mean != moments[0] and dqn.popart.scale != moments[1]
    np.testing.assert_allclose(both(), (q, next_q), rtol=1e-5)

    stats, taken = dqn.update(batch), q[np.arange(8), batch.action]
    error = batch.reward + batch.discount * next_q.max(axis=1) - taken
    np.testing.assert_allclose(stats.td_error, error, atol=0.05)
    assert (stats.loss, stats.q) == pytest.approx((np.square(error).mean(), taken.mean()), rel=1e-4)


def test_the_statistics_follow_the_targets():
    dqn = normalizing(DQN(QModel(3, 2, (8,))))
    dqn.update(batch_of([-1, 1], [0, 0]))
    dqn.update_many(
        [batch_of([40, 60] * 4, [0] * 8)._replace(obs=np.zeros((8, 3), np.float32), action=np.zeros(8, int))] * 6_000
    )
    assert (dqn.popart.mean, dqn.popart.scale) == pytest.approx((50, 10), rel=0.02)


@pytest.mark.parametrize("engine", ["eager", "compiled"])
def test_ddpgs_target_clip_stays_in_the_envs_units(engine):
    ddpg = normalizing(DDPG(ActorCritic(3, 2, (8,)), target_clip=(-20, 30), engine=engine))
    batch = batch_of([-500, 10, 900], [0, 0, 0], continuous=True)
    ddpg.update_many([batch] * 110)
    q = ddpg.popart.in_env_units(ddpg.model.value(*map(paddle.to_tensor, batch[:2])).numpy())[:, 0]
    np.testing.assert_allclose(ddpg.update(batch).td_error + q, [-20, 10, 30], atol=1e-2)


@pytest.mark.parametrize("learn_alpha", [False, True])
def test_a_refit_leaves_sacs_temperature_in_the_envs_units(learn_alpha):
    sac = normalizing(SAC(ActorCritic(3, 2, (8,), twin=True, gaussian=True), alpha=0.5, learn_alpha=learn_alpha))
    batch = batch_of([-500, 10, 900], [0.9, 0.9, 0], continuous=True)
    assert sac.update_many([batch] * 100)[0].alpha == pytest.approx(0.5 * (sac.popart.scale if learn_alpha else 1))
    alpha, scale = sac.alpha, sac.popart.scale
    assert sac.update(batch).alpha == pytest.approx(alpha, rel=1e-5) and sac.popart.scale != scale


@pytest.mark.parametrize("factor", [1e6, 1e-6])
def test_rewards_that_change_their_units_are_fitted_afresh_and_the_network_is_kept(factor):
    dqn = normalizing(DQN(QModel(3, 2, (8,)), lr=1e-9))
    before = batch_of([1, 5] * 500, [0.5] * 1_000)
    expected, weights = dqn.popart.normalize(before).reward, dqn.get_weights()
    dqn.update_many([before._replace(reward=before.reward * np.float32(factor))] * 6)
    np.testing.assert_allclose(
        dqn.popart.normalize(before._replace(reward=before.reward * factor)).reward, expected, 1e-5
    )
    np.testing.assert_allclose(dqn.get_weights()["head.weight"], weights["head.weight"], atol=1e-6)


def test_a_long_wait_for_a_sparse_reward_is_no_change_of_units():
    popart, none = normalizing(DQN(QModel(3, 2))).popart, [0] * 999
    popart.normalize(batch_of([1, 1] * 500, [0.5, 0] * 500))
    unit = popart.unit
    for last in [0] * 10 + [1]:
        popart.normalize(batch_of([*none, last], [0.5] * 1_000))
    assert popart.unit == unit


def test_an_outlier_among_the_rewards_stays_clipped_after_a_resume():
    first, second = (normalizing(DQN(QModel(3, 2))) for _ in range(2))
    first.popart.observe(np.array([1, 5, -1e9]))
    first.update(batch_of([1, 5], [0, 0]))
    second.set_state(first.get_state())
    assert second.popart.normalize(batch_of([-1e9, 5], [0, 0])).reward.tolist() == [(-100 - 3) / 2, 1]


class Fickle(OneState):
    """Its actions pay 2 and 1. From step 100 on, `change` applies to that."""

    def __init__(self, change):
        super().__init__()
        self.change, self.steps = change, 0

    def step(self, action):
        self.steps += 1
        reward = 2.0 - action if self.steps < 100 else self.change(2.0 - action, self.steps)
        return self.observe(), reward, True, False, {}


CHANGES = {
    "one outlier": lambda reward, step: -1e9 if step == 100 else reward,
    "a millionfold": lambda reward, step: reward * 1e6,
    "a millionth": lambda reward, step: reward / 1e6,
}


@pytest.mark.parametrize(("change", "prioritized"), [("a millionfold", False), ("a millionth", True)])
def test_dqn_learns_the_values_that_follow_a_shock(change, prioritized):
    settings = {"mem_size": 200, "batch_size": 64, "update_every": 1, "warmup": 50, "epsilon_end": 1.0, "engine": AUTO}
    run = short_run(partial(Fickle, CHANGES[change]), steps=700, lr=0.01, prioritized=prioritized, **settings)
    np.testing.assert_allclose(run.agent.q_values(ZERO)[0], [CHANGES[change](r, 0) for r in (2, 1)], rtol=0.1)


def test_dqns_values_are_unharmed_by_one_outlier_that_stays_in_the_memory():
    settings = {"mem_size": 1_000, "batch_size": 64, "update_every": 1, "epsilon_end": 1.0, "engine": AUTO}
    run = short_run(partial(Fickle, CHANGES["one outlier"]), steps=700, lr=0.003, **settings)
    np.testing.assert_allclose(run.agent.q_values(ZERO)[0], [2, 1], atol=0.3)  # -40 in 350 rows is worth 0.12


def test_ppos_values_are_unharmed_by_one_outlier():
    settings = {"num_envs": 1, "update_every": 128, "batch_size": 64, "warmup": 0, "eval_every": 0, "engine": AUTO}
    run = short_run(partial(Fickle, CHANGES["one outlier"]), "ppo", steps=768, lr=0.01, **settings)
    assert run.agent.predict(ZERO[0]) == 0
    assert run.agent.alg.popart.scale < 5


def in_units(env, factor=1.0, constant=0.0):
    return gymnasium.wrappers.TransformReward(gymnasium.make(env), lambda reward: factor * reward + constant)


UNITS = [(name, {}) for name in ("dqn", "qrdqn", "hdqn", "ddpg", "td3", "sac", "ppo", "a2c")]
UNITS += [("dqn", {"prioritized": True, "huber": True}), ("dqn", {"model": WithDropout}), ("dqn", {"engine": "eager"})]


@pytest.mark.parametrize(("algorithm", "settings"), UNITS, ids=str)
def test_rewards_in_other_units_give_the_same_greedy_actions(algorithm, settings):
    env = "CartPole-v1" if algorithm in Q_LEARNERS else "Pendulum-v1"
    factors = 1, 1024, 1 / 1024
    runs = [short_run(partial(in_units, env, factor), algorithm, eval_every=0, **settings) for factor in factors]
    agents = [parlkit.load(run.path, model=settings.get("model")) for run in runs]
    obs = np.random.default_rng(0).uniform(-0.2, 0.2, (200, *agents[0].spaces.observation.shape)).astype(np.float32)
    curves = [read_metrics(run.path / "metrics.csv")[-1] for run in runs]
    assert runs[0].agent.updates > (5 if algorithm in ON_POLICY else 100)
    value = "train/value" if algorithm in ON_POLICY else "train/q"
    for factor, agent, curve in zip(factors[1:], agents[1:], curves[1:], strict=True):
        agents[0].reset()
        np.testing.assert_array_equal(agent.act(obs), agents[0].act(obs))
        assert_same_weights(agent, agents[0])
        assert curve[value] == pytest.approx(factor * curves[0][value], rel=1e-4)


def test_a_constant_in_rewards_that_never_terminate_changes_q_and_not_the_actions():
    runs = [short_run(partial(in_units, "Pendulum-v1", constant=c), "td3", eval_every=0) for c in (0, 1_000)]
    obs = np.random.default_rng(0).uniform(-1, 1, (50, 3)).astype(np.float32)
    np.testing.assert_allclose(runs[1].agent.act(obs), runs[0].agent.act(obs), atol=0.02)
    assert runs[1].agent.alg.popart.mean - runs[0].agent.alg.popart.mean == pytest.approx(1e5, rel=1e-3)


class Pays(OneState):
    def step(self, action):
        return self.observe(), 7e6 + 1e5 * action, True, False, {}


ZERO = np.zeros((1, 2), np.float32)


def test_q_values_are_in_the_envs_units_when_loaded_and_when_a_run_starts_from_them(capsys):
    run = short_run(Pays, steps=1_500, update_every=1, lr=0.01, engine=AUTO)
    assert remarks(capsys.readouterr().err) == []
    np.testing.assert_allclose(parlkit.load(run.path).q_values(ZERO), [[7e6, 7.1e6]], atol=3e3)
    for normalize_values in (True, False):
        later = short_run(Pays, init_from=run.path, lr=1e-5, normalize_values=normalize_values)
        np.testing.assert_allclose(later.agent.q_values(ZERO), [[7e6, 7.1e6]], atol=3e3)


def test_weights_that_were_trained_in_the_envs_units_keep_their_q_values():
    first = short_run(normalize_values=False, steps=600, lr=0.01)
    later = short_run(init_from=first.path, lr=1e-9, normalize="auto")
    features = np.random.default_rng(0).normal(size=(20, 4)).astype(np.float32)
    assert later.agent.alg.popart.scale != 1
    np.testing.assert_allclose(later.agent.alg.predict(features), first.agent.alg.predict(features), atol=1e-3)


class Bounded(Net):
    def forward(self, obs):
        return 100 * super().forward(obs).tanh()


def test_a_model_with_no_linear_end_trains_in_the_envs_units_with_a_warning(capsys):
    run = short_run(model=Bounded, hidden=(64, 64))
    assert capsys.readouterr().err.count("Bounded's values don't come from a linear layer") == 1
    assert_same_weights(run.agent, short_run(model=Bounded, normalize_values=False).agent)


class Shaped(DQN):
    def loss(self, obs, action, reward, *rest):
        return super().loss(obs, action, reward + 0.1, *rest)


@dataclass(frozen=True, kw_only=True)
class Shaping(DQNSettings):
    def make_algorithm(self, model, spaces):
        return Shaped(model, **self.learner_options())


@pytest.mark.parametrize("asked", [None, True])
def test_a_users_loss_sees_the_envs_units_unless_they_ask(asked, capsys):
    run = parlkit.train(Shaping, "CartPole-v1", steps=200, warmup=50, final_episodes=1, normalize_values=asked)
    assert run.agent.alg.popart.active == bool(asked)
    assert ("not normalised, because its loss depends on the rewards' units" in capsys.readouterr().err) == (not asked)
