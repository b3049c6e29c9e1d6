"""A loss gets the fields and the columns that it names."""

import numpy as np
import paddle
import pytest

import parlkit
from parlkit import Batch, Column, UsageError
from parlkit.algorithms import DQN, PPO, SAC, DiscreteIQL
from parlkit.models import ActorCritic, DiscreteIQLModel, QModel

from support.envs import OneState
from support.runs import AUTO, StopAt, assert_same_weights, small

COLUMNS = {"cost": Column(over_window="discounted_sum"), "pair": Column((2,))}


class Costly(OneState):
    """A step costs twice what it pays. `pair` is the action that was taken, and 7."""

    def step(self, action):
        obs, _, *ends, _ = super().step(action)
        reward = self.time + float(action)
        return obs, reward, *ends, {"cost": 2 * reward, "pair": [action, 7]}


def faults(action, reward, cost, pair):
    wrong = (cost - 2 * reward).abs() + (pair[:, 0] - action.astype("float32")).abs() + (pair[:, 1] - 7).abs()
    return {"wrong": wrong.max(), "cost": cost.mean()}


class CostlyDQN(DQN):
    columns = COLUMNS

    def loss(self, obs, action, reward, discount, next_obs, next_mask, weight, cost, pair):
        outputs = super().loss(obs, action, reward - 0.3 * cost, discount, next_obs, next_mask, weight)
        return *outputs, faults(action, reward, cost, pair)


class CostlyPPO(PPO):
    columns = COLUMNS

    def policy_loss(self, log_prob, old_log_prob, advantage, cost, action, reward, pair):
        loss, _ = super().policy_loss(log_prob, old_log_prob, advantage - 0.3 * cost)
        return loss, faults(action[:, 0], reward, cost, pair)


class Watch(parlkit.Hook):
    def __init__(self):
        self.seen = []

    def on_update(self, run, stats):
        self.seen.append((stats.wrong, stats.cost))


@pytest.mark.parametrize(
    ("name", "cls", "settings"),
    [
        ("dqn", CostlyDQN, {"n_step": 2, "updates_per_round": 2}),
        ("dqn", CostlyDQN, {"n_step": 2, "recurrent": "gru", "sequence_length": 4, "engine": "eager"}),
        ("ppo", CostlyPPO, {}),
    ],
    ids=["replay", "sequences", "rollout"],
)
def test_a_column_reaches_the_loss_from_info_and_survives_a_resume(name, cls, settings, monkeypatch):
    monkeypatch.setattr(parlkit.algorithms, cls.__base__.__name__, cls)
    short = {"steps": 100, "eval_every": 0, "normalize_values": False, "engine": AUTO}
    settings, first, second = small(name) | short | settings, Watch(), Watch()
    whole = parlkit.train(name, Costly, hooks=[first], **settings)
    wrong, cost = np.array(first.seen).T
    assert wrong.max() < 1e-5 and cost.min() > 2
    parlkit.train(name, Costly, logdir="run", hooks=[second, StopAt(78)], **settings)
    resumed = parlkit.train(name, Costly, logdir="run", hooks=[second], resume=True, **settings)
    assert second.seen == first.seen
    assert_same_weights(resumed.agent, whole.agent)


OBS = np.float32([[1], [2]])
BATCH = Batch(OBS, OBS / 4, np.float32([1, 3]), np.zeros(2, np.float32), OBS, length=np.float32([2, 4]))


def test_a_critics_and_an_actors_loss_name_fields_and_extras_after_their_own_inputs():
    class Mine(SAC):
        def critic_loss(self, obs, action, reward, discount, next_obs, weight, noise, alpha, length):
            inputs = obs, action, reward, discount, next_obs, weight, noise, alpha
            return *super().critic_loss(*inputs), {"length": length}

        def actor_loss(self, obs, noise, alpha, cost, reward, unused=None):
            return *super().actor_loss(obs, noise, alpha), {"product": cost * reward}

    algorithm = Mine(ActorCritic(1, 1, (), twin=True, gaussian=True), engine="eager")
    stats = algorithm.update(BATCH._replace(extras={"cost": np.float32([5, 1])}))
    assert (stats.length, stats.product) == (3, 4)
    with pytest.raises(UsageError, match=r"Mine.actor_loss has an argument cost.*columns = \{'cost'"):
        algorithm.update(BATCH)


def test_a_loss_that_passes_its_arguments_on_gets_what_its_parent_names():
    class Mine(DiscreteIQL):
        def loss(self, *inputs):
            return *super().loss(*inputs), {"legal": paddle.cast(inputs[7], "float32")}

    batch = BATCH._replace(action=np.array([0, 0]), mask=np.array([[True, False], [True, True]]))
    assert Mine(DiscreteIQLModel(1, 2, ()), engine="eager").update(batch).legal == 0.75


def test_a_keyword_only_argument_is_refused():
    class Mine(DQN):
        def loss(self, *inputs, cost): ...

    with pytest.raises(UsageError, match=r"Put cost before the \*"):
        Mine(QModel(1, 2)).update(BATCH)
