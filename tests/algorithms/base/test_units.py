"""A subclass's loss is normalised unless it holds a constant in the rewards' units, wherever it was written."""

import copy
from functools import partial

import gymnasium
import numpy as np
import paddle
import pytest

import parlkit
from parlkit import Batch, recipes
from parlkit.algorithms import DDPG, DQN, PPO, QRDQN, SAC, TD3, losses
from parlkit.algorithms.base import units
from parlkit.models import ActorCritic, QModel

from support.models import WithBatchNorm, WithDropout
from support.runs import StopAt, assert_same_weights, small


def delegating(cls, *names):
    def method(name):
        return lambda self, *inputs: getattr(cls, name)(self, *inputs)

    return type("Mine", (cls,), {name: method(name) for name in names})


def thousandfold(env):
    return gymnasium.wrappers.TransformReward(gymnasium.make(env), lambda reward: 1_000 * reward)


def train(name, env="CartPole-v1", **settings):
    short = {"steps": 100, "eval_every": 0, "final_episodes": 1, "eval_max_steps": 5}
    return parlkit.train(name, partial(thousandfold, env), **small(name) | short | settings).agent


@pytest.mark.parametrize(
    ("name", "mine", "settings"),
    [
        ("dqn", delegating(DQN, "loss"), {}),
        ("dqn", delegating(DQN, "loss"), {"huber": True, "model": WithDropout}),
        ("qrdqn", delegating(QRDQN, "loss"), {}),
        ("sac", delegating(SAC, "critic_loss", "actor_loss"), {"env": "Pendulum-v1"}),
        ("ppo", delegating(PPO, "loss"), {}),
    ],
    ids=["dqn", "huber", "qrdqn", "sac", "ppo"],
)
def test_a_loss_that_only_calls_its_parents_gives_its_parents_weights(name, mine, settings, monkeypatch, capsys):
    built_in = train(name, **settings)
    assert "normalised" not in capsys.readouterr().err
    monkeypatch.setattr(parlkit.algorithms, mine.__base__.__name__, mine)
    own = train(name, **settings)
    assert type(own.alg) is mine and own.alg.popart.scale > 100
    assert capsys.readouterr().err.count("Mine's values are normalised") == 1
    assert_same_weights(own, built_in)


def with_reward(change):
    class Changed(DQN):
        def loss(self, obs, action, reward, discount, next_obs, next_mask, weight, cost):
            return super().loss(obs, action, change(reward, discount, cost), discount, next_obs, next_mask, weight)

    return Changed


def with_next_value(value):
    class Backup(DQN):
        def loss(self, obs, action, reward, discount, next_obs, next_mask, weight):
            q = losses.at_action(self.model(obs), action)
            error = reward + discount * value(self.target_model(next_obs).detach()) - q
            return error.square().mean(), q.mean(), error

    return Backup


class Doubled(DQN):
    def q_values(self, obs):
        return 2 * self.model(obs)


class Cloning(TD3):
    def actor_loss(self, obs, action):
        return super().actor_loss(obs) + (self.model.policy(obs) - action).square().mean()


class AbsoluteError(DDPG):
    def critic_loss(self, obs, action, reward, discount, next_obs, weight):
        next_q = self.target_model.value(next_obs, self.target_model.policy(next_obs))
        q = self.model.value(obs, action).squeeze(1)
        error = losses.td_target(reward, discount, next_q) - q
        return error.abs().mean(), q.mean(), error


def dull_batch(continuous=False):
    """As a first batch often is: no reward, no cost and no terminal."""
    rng, zeros = np.random.default_rng(0), np.zeros(16, np.float32)
    obs, next_obs = rng.normal(size=(2, 16, 4)).astype(np.float32)
    action = rng.uniform(-1, 1, (16, 1)).astype(np.float32) if continuous else rng.integers(2, size=16)
    return Batch(obs, action, zeros, zeros + np.float32(0.9), next_obs, extras={"cost": zeros})


LOSSES = {
    "expected sarsa": (with_next_value(lambda q: q.mean(axis=1)), True),
    "absolute error": (AbsoluteError, True),
    "soft maximum": (with_next_value(lambda q: 0.1 * (q / 0.1).logsumexp(axis=1)), False),
    "tiny bonus": (with_reward(lambda reward, *_: reward + 1e-7), False),
    "wide clip": (with_reward(lambda reward, *_: reward.clip(-1e3, 1e3)), False),
    "terminal penalty": (with_reward(lambda reward, discount, _: reward - (discount == 0).astype("float32")), False),
    "priced cost": (with_reward(lambda reward, _, cost: reward - 2 * cost), False),
    "other values than the loss has": (Doubled, False),
    "cloning beside Q": (Cloning, False),
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_passes_unless_it_depends_on_the_units(name):
    cls, passes = LOSSES[name]
    continuous = not issubclass(cls, DQN)
    model = ActorCritic(4, 1, (8,), twin=issubclass(cls, TD3)) if continuous else QModel(4, 2, (8,))
    obstacle = units.obstacle(cls(model), dull_batch(continuous))
    assert obstacle is None if passes else "depends on the rewards' units" in obstacle


@pytest.mark.parametrize("kind", [WithBatchNorm, WithDropout, None])
def test_the_trial_changes_no_weight_statistic_or_generator(kind):
    if kind:
        algorithm = delegating(DQN, "loss")(kind())
    else:
        algorithm = delegating(SAC, "actor_loss")(ActorCritic(4, 1, (8,), twin=True, gaussian=True), learn_alpha=True)
    before, generator = copy.deepcopy(algorithm.get_state()), paddle.get_rng_state()
    expected = paddle.rand([3]).numpy()
    paddle.set_rng_state(generator)
    assert units.obstacle(algorithm, dull_batch(continuous=not kind)) is None
    np.testing.assert_equal(algorithm.get_state(), before)
    np.testing.assert_array_equal(paddle.rand([3]).numpy(), expected)


def test_a_class_may_say_which_kind_it_is_and_a_new_loss_takes_that_back():
    class Declared(delegating(DQN, "loss")):
        normalizable = True

    class Mixin:
        def loss(self, *inputs): ...

    assert type("Plain", (Declared,), {}).normalizable is True
    assert type("Mixed", (Mixin, Declared), {}).normalizable is None


@pytest.mark.parametrize("stop", [30, 70])
def test_a_resumed_run_keeps_the_verdict_or_still_has_the_trial_to_come(stop, monkeypatch, capsys):
    whole = train("dqn", engine="eager")
    monkeypatch.setattr(parlkit.algorithms, "DQN", delegating(DQN, "loss"))
    train("dqn", engine="eager", logdir="run", hooks=[StopAt(stop)])
    assert_same_weights(train("dqn", engine="eager", logdir="run", resume=True), whole)
    assert capsys.readouterr().err.count("values are normalised") == 1


def test_a_run_from_before_there_were_trials_stays_in_the_envs_units():
    spaces = recipes.DQNSettings(env="CartPole-v1").make_source().spaces
    algorithm = delegating(DQN, "loss")(QModel(4, 2), engine="eager")
    state = copy.deepcopy(algorithm.get_state())
    parlkit.agents.QAgent(algorithm, spaces, normalize_values=None)
    algorithm.set_state(state)
    algorithm.update(dull_batch()._replace(reward=np.arange(16, dtype=np.float32)))
    assert not algorithm.popart.active
