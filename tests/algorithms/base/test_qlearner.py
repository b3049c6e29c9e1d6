"""The Algorithm layer, as a program written for PARL uses it."""

import copy

import numpy as np
import paddle
import pytest

import parlkit
from parlkit import UsageError, engine
from parlkit.algorithms import DQN, QRDQN
from parlkit.models import QModel
from parlkit.schedules import Linear

from support.models import Net, Table, WithBatchNorm, WithDropout
from support.runs import COMPILES, assert_same_weights, needs_compiler


def transitions(shape=(4,), size=16, seed=0):
    rng = np.random.default_rng(seed)
    obs, next_obs = rng.normal(size=(2, size, *shape)).astype(np.float32)
    return obs, rng.integers(2, size=size), rng.normal(size=size), next_obs, rng.random(size) < 0.2


@pytest.mark.parametrize("cls", [DQN, QRDQN])
@pytest.mark.parametrize("shape", [(4,), (2, 25, 28)])
@needs_compiler
def test_both_engines_give_the_same_weights_after_20_updates(cls, shape):
    paddle.seed(0)
    model = QModel(shape if len(shape) > 1 else 4, 2, (32, 32), dueling=True, quantiles=5 if cls is QRDQN else None)
    options = {"lr": 1e-3, "double_q": True, "clip_norm": 0.5, "tau": 0.3, "adam_epsilon": 1e-5}
    compiled, eager = (cls(copy.deepcopy(model), engine=mode, **options) for mode in ("compiled", "eager"))
    for seed in range(20):
        losses = [algorithm.learn(*transitions(shape, seed=seed)).item() for algorithm in (compiled, eager)]
        assert losses[0] == pytest.approx(losses[1], rel=1e-4)
        compiled.sync_target()
        eager.sync_target()
    assert compiled.step.compiled and not eager.step.compiled
    for name, weight in eager.get_weights().items():
        np.testing.assert_allclose(compiled.get_weights()[name], weight, atol=2e-5)
    assert np.abs(eager.get_weights()["head.weight"] - model.get_weights()["head.weight"]).max() > 5e-3


def test_rows_columns_tensors_and_arrays_give_the_same_loss():
    model, (obs, *rows, next_obs, terminal) = Net(), transitions()
    columns = [paddle.to_tensor(x.reshape(-1, 1), "float32") for x in (*rows, terminal)]
    as_rows = DQN(copy.deepcopy(model), 0.9, 1e-3).learn(obs, *rows, next_obs, terminal)
    as_columns = DQN(model, 0.9, 1e-3).learn(
        paddle.to_tensor(obs), *columns[:2], paddle.to_tensor(next_obs), columns[2]
    )
    assert as_rows.shape == [] and as_rows.item() == as_columns.item()


def test_learn_discounts_by_gamma_as_it_is_now():
    algorithm, eye = DQN(Table([[0, 0], [8, 8]]), gamma=0.9, lr=0.0), np.eye(2)
    algorithm.learn(eye[:1], [0], [0], eye[1:], [False])
    algorithm.gamma = 0.5
    assert algorithm.learn(eye[:1], [0], [1], eye[1:], [False], n_step=3).item() == (1 + 8 / 8) ** 2
    assert algorithm.learn(eye[:1], [0], [1], eye[1:], [True]).item() == 1
    algorithm.huber = True
    assert algorithm.learn(eye[:1], [0], [1], eye[1:], [True]).item() == 0.5


@pytest.mark.parametrize("mode", ["compiled", "eager"])
def test_a_bad_batch_is_named_and_changes_nothing(mode):
    algorithm, (obs, action, reward, next_obs, terminal) = DQN(Net(), engine=mode), transitions()
    before = copy.deepcopy(algorithm.model)
    with pytest.raises(UsageError, match=r"reward has shape \(16, 2\)"):
        algorithm.learn(obs, action, np.zeros((16, 2)), next_obs, terminal)
    for wrong in (action - 1, action + 0.5, action + 1):
        with pytest.raises(UsageError, match="whole numbers from 0 to 1"):
            algorithm.learn(obs, wrong, reward, next_obs, terminal)
    assert_same_weights(algorithm, before)


def test_predict_takes_a_batch_or_one_observation():
    obs = transitions()[0]
    for algorithm in (DQN(Net()), QRDQN(QModel(4, 2, quantiles=3))):
        q = algorithm.predict(paddle.to_tensor(obs))
        assert isinstance(q, paddle.Tensor) and q.shape == [16, 2]
        np.testing.assert_allclose(algorithm.predict(obs[3]), q[3], atol=1e-6)


def test_the_target_moves_only_when_synced_and_by_tau():
    algorithm = DQN(Table([[0, 0], [0, 0]]), tau=0.25)
    algorithm.model.set_weights({"rows": np.full((2, 2), 8)})
    seen = [algorithm.target_model.rows[0, 0].item()]
    for decay in (None, None, 0.0):
        algorithm.sync_target(decay)
        seen.append(algorithm.target_model.rows[0, 0].item())
    assert seen == [0, 2, 3.5, 8]


@pytest.mark.parametrize("kind", [WithDropout, WithBatchNorm])
def test_the_target_stays_in_evaluation_mode(kind):
    agent = parlkit.Agent(DQN(kind()))
    agent.eval()
    assert not agent.training and not agent.alg.model.training
    agent.train()
    before = agent.alg.target_model.get_weights()
    agent.alg.learn(*transitions())
    assert agent.alg.model.training and not any(layer.training for layer in agent.alg.target_model.sublayers(True))
    np.testing.assert_equal(dict(agent.alg.target_model.get_weights()), dict(before))


def test_state_moves_to_a_model_built_after_two_unrelated_ones():
    original = DQN(Net(), lr=Linear(0.01, 0, 10))
    for seed in range(3):
        original.learn(*transitions(seed=seed))
    Net(7, 3), QModel(2, 2)
    restored = DQN(Net(), lr=Linear(0.01, 0, 10))
    restored.set_state(original.get_state())
    for algorithm in (original, restored):
        algorithm.learn(*transitions(seed=9))
    assert_same_weights(original, restored)


def test_a_users_algorithm_is_compiled_and_checkpointed_like_ours():
    class Regression(parlkit.Algorithm):
        def __init__(self, model):  # no call to the base constructor, as is common in PARL programs
            self.model, self.optimizer = model, engine.Adam(0.05)
            self.learn = engine.minimize(self.loss, model.parameters(), self.optimizer)

        def loss(self, obs):
            return (self.model(obs) - 1).square().mean()

    original, restored, obs = Regression(Net()), Regression(Net()), transitions()[0]
    losses = [original.learn(obs) for _ in range(60)]
    restored.set_state(original.get_state())
    assert losses[-1] < 0.05 * losses[0] and original.learn.compiled == COMPILES
    assert [restored.learn(obs) for _ in range(2)] == [original.learn(obs) for _ in range(2)]


@pytest.mark.parametrize("options", [{"gamma": 1.5}, {"lr": -1}, {"tau": 0}, {"kappa": -1}, {"clip_norm": 0}])
def test_a_senseless_argument_is_refused(options):
    with pytest.raises(UsageError):
        DQN(Net(), **options)
