"""Optimisers, schedulers and further networks of the user's choice are trained, saved and resumed."""

import copy
from functools import partial

import numpy as np
import paddle
import pytest
from paddle import nn

import parlkit
from parlkit import UsageError, engine
from parlkit.algorithms import DDPG, DQN, losses
from parlkit.models import ActorCritic, QModel
from parlkit.recipes import DQNSettings

from support.runs import StopAt, assert_same_weights, short_run, small

OBS = np.float32([[1]])
BATCH = parlkit.Batch(OBS, np.array([0]), np.float32([3]), np.float32([0]), OBS)


@pytest.mark.parametrize(
    ("optimizer", "step"),
    [
        ("SGD", 0.1 * 2),
        (engine.RMSProp, 0.1 * 2 / np.sqrt(0.05 * 4 + 1e-6)),
        ("adamw", 0.1 - 0.1 * 0.01),
        (partial(engine.AdamW, weight_decay=0.5), 0.1 - 0.1 * 0.5),
    ],
)
def test_a_constructor_takes_an_optimizer(optimizer, step):
    """Q is 2 and its target 3, so the gradient of both weights is -2."""
    model = QModel(1, 1, ())
    model.set_weights({"head.weight": [[1]], "head.bias": [1]})
    DQN(model, lr=0.1, optimizer=optimizer).update(BATCH)
    assert model.get_weights()["head.bias"] == pytest.approx(1 + step)


def test_a_misspelt_keyword_is_named():
    with pytest.raises(UsageError, match="TD3BC has no argument clip_nrom"):
        parlkit.algorithms.TD3BC(ActorCritic(1, 1, twin=True), clip_nrom=1)
    with pytest.raises(UsageError, match="QModel has no argument recurent"):
        QModel(1, 1, recurent="gru")
    with pytest.raises(UsageError, match="IQLModel has no argument recurrent"):
        parlkit.models.IQLModel(1, 1, recurrent="gru")


def test_what_an_optimizer_cannot_obey_is_said(capsys):
    own = engine.SGD(0.5)
    assert DQN(QModel(1, 1), lr=0.1, optimizer=own).optimizer is own
    DQN(QModel(1, 1), optimizer="sgd", adam_epsilon=1)
    err = capsys.readouterr().err
    assert "lr has no effect beside an optimiser that you built" in err and "adam_epsilon has no effect" in err
    with pytest.raises(UsageError, match="an optimiser each"):
        DDPG(ActorCritic(1, 1), optimizer=own)
    for wrong in ("lion", paddle.optimizer.Adam):
        with pytest.raises(UsageError, match="one of adam, adamw, rmsprop, sgd"):
            DQN(QModel(1, 1), optimizer=wrong)


@pytest.mark.parametrize(
    ("algorithm", "flags", "cls", "attribute"),
    [
        ("dqn", {"optimizer": "adamw", "weight_decay": 0.5}, engine.AdamW, "weight_decay"),
        ("sac", {"optimizer": "rmsprop", "momentum": 0.5}, engine.RMSProp, "momentum"),
        ("cql-continuous", {"optimizer": "sgd", "momentum": 0.5}, engine.SGD, "momentum"),
    ],
)
def test_a_flag_chooses_the_optimizer_and_the_run_resumes_exactly(algorithm, flags, cls, attribute):
    options = flags | {"engine": "eager", "eval_every": 0} | ({"updates": 12} if "-" in algorithm else {"steps": 70})
    whole = short_run(algorithm=algorithm, **options)
    optimizer = whole.agent.alg.optimizer if algorithm == "dqn" else whole.agent.alg.actor_optimizer
    assert type(optimizer) is cls and getattr(optimizer, attribute) == 0.5
    short_run(algorithm=algorithm, logdir="run", hooks=[StopAt(whole.steps - 6)], **options)
    assert_same_weights(short_run(algorithm=algorithm, logdir="run", resume=True, **options).agent, whole.agent)


@pytest.mark.parametrize("algorithm", ["dqn", "td3"])
def test_a_run_steps_a_paddle_scheduler_at_each_update_and_resumes_it(algorithm):
    def train(**options):
        lr = paddle.optimizer.lr.StepDecay(0.01, step_size=4, gamma=0.5)
        return short_run(algorithm=algorithm, lr=lr, steps=80, engine="eager", **options).agent

    whole = train()
    optimizer = whole.alg.optimizer if algorithm == "dqn" else whole.alg.critic_optimizer
    assert optimizer.get_lr() == pytest.approx(0.01 * 0.5 ** (whole.updates // 4)) and whole.updates > 12
    train(logdir="run", hooks=[StopAt(67)])
    assert_same_weights(train(logdir="run", resume=True), whole)


class Ensemble(DQN):
    """Written as for plain Paddle: more networks in containers, a bare parameter, and Paddle's optimiser."""

    def __init__(self, model, **options):
        super().__init__(model, **options)
        self.members = [QModel(4, 2, (4,)), QModel(4, 2, (4,))]
        self.heads = {"plain": nn.Linear(4, 2)}
        self.gain = paddle.create_parameter([1], "float32", default_initializer=nn.initializer.Constant(1))
        networks = [*self.members, self.heads["plain"]]
        self.scheduler = paddle.optimizer.lr.ExponentialDecay(0.05, 0.9)
        self.own = paddle.optimizer.Adam(
            self.scheduler, parameters=[self.gain, *(p for x in networks for p in x.parameters())]
        )

    def q_values(self, obs):
        return self.gain * (self.members[0](obs) + self.members[1](obs) + self.heads["plain"](obs))

    def update(self, batch):
        obs, action, reward = map(paddle.to_tensor, batch[:3])
        (losses.at_action(self.q_values(obs), action) - reward - paddle.randn([1])).square().mean().backward()
        self.own.step()
        self.own.clear_grad()
        self.scheduler.step()
        return super().update(batch)


class Ensembles(DQNSettings):
    def make_algorithm(self, model, spaces):
        return Ensemble(model, **self.learner_options())


def test_networks_in_containers_and_paddles_optimizer_are_saved_with_the_run_and_its_policy():
    train = partial(parlkit.train, Ensembles, "CartPole-v1", **small("dqn") | {"steps": 90})
    whole = train().agent
    train(logdir="run", hooks=[StopAt(71)])
    resumed = train(logdir="run", resume=True).agent
    assert {"members.1", "heads.plain", "gain", "own", "scheduler"} <= resumed.alg.get_state().keys()
    np.testing.assert_equal(resumed.get_state(), whole.get_state())
    obs = np.random.default_rng(0).normal(size=(5, 4))
    np.testing.assert_array_equal(parlkit.load("run", algorithm=Ensembles).q_values(obs), whole.q_values(obs))


def test_a_checkpoint_that_lacks_such_parts_still_opens_with_a_warning(capsys):
    algorithm = Ensemble(QModel(4, 2))
    algorithm.set_state(DQN(QModel(4, 2)).get_state())
    assert "no state for members.0, members.1, heads.plain, gain, scheduler, own" in capsys.readouterr().err
    with pytest.raises(UsageError, match="Use the same one"):
        DQN(QModel(4, 2)).set_state(algorithm.get_state())


def test_a_deep_copy_of_an_algorithm_whose_loss_is_a_lambda_learns_on_its_own():
    class Mine(parlkit.Algorithm):
        def __init__(self, model):
            super().__init__(model)
            self.step = engine.minimize(
                lambda x: (self.model(x) - 3).square().mean(), model.parameters(), engine.Adam(0.1)
            )

    original = Mine(QModel(1, 1, ()))
    original.step(OBS)
    twin, before = copy.deepcopy(original), original.get_weights()
    assert [twin.step(OBS) for _ in range(150)][-1] < 1e-3
    np.testing.assert_equal(dict(original.get_weights()), dict(before))
