from types import SimpleNamespace

import numpy as np
import paddle
import pytest
from paddle import nn

import parlkit
from parlkit.algorithms import DQN, IQL, PPO, QRDQN, TD3BC, DiscreteIQL
from parlkit.algorithms.base import output_layers
from parlkit.algorithms.base.output_layers import find_output_layers
from parlkit.models import ActorCritic, DiscreteIQLModel, IQLModel, PolicyValue, QModel

from support.models import WithBatchNorm


class Ending(parlkit.Model):
    """Its head is made first, and `end(self, features)` is the rest of its forward."""

    def __init__(self, end, bias=True):
        super().__init__()
        self.head, self.other = nn.Linear(8, 3, bias_attr=bias), nn.Linear(8, 1)
        self.w, self.b = self.create_parameter([8, 3]), self.create_parameter([1, 3], is_bias=True)
        self.torso, self.end = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 8), nn.LayerNorm(8)), end

    def forward(self, obs):
        return self.end(self, self.torso(obs))


def zeroed():
    model = QModel(4, 3)
    model.set_weights({name: array * ("head" not in name) for name, array in model.get_weights().items()})
    return model


LINEAR = {
    "ours": lambda: QModel(4, 3),
    "dueling with LayerNorm": lambda: QModel(4, 3, dueling=True, layer_norm=True),
    "dueling quantiles": lambda: QModel(4, 3, dueling=True, quantiles=5),
    "no hidden layer": lambda: QModel(4, 3, ()),
    "a head of zeros": zeroed,
    "batch norm": lambda: WithBatchNorm(4, 3),
    "head first": lambda: Ending(lambda m, x: m.head(x)),
    "bare parameters": lambda: Ending(lambda m, x: x.tanh() @ m.w + m.b),
    "a gain": lambda: Ending(lambda m, x: 100 * m.head(x)),
    "dueling by the maximum": lambda: Ending(lambda m, x: m.other(x) + m.head(x) - m.head(x).max(1, keepdim=True)),
}


def found_in(model):
    model.eval()
    obs = paddle.to_tensor(np.random.default_rng(0).normal(size=(16, 4)).astype(np.float32))
    return find_output_layers(model, dict(model.named_parameters()), lambda: model(obs).flatten(1).numpy())


@pytest.mark.parametrize("name", LINEAR)
def test_the_output_is_scaled_and_shifted_on_other_inputs_and_weights(name):
    paddle.seed(0)
    model, obs = LINEAR[name](), paddle.randn([50, 4])
    weights = model.get_weights()
    layers = found_in(model)
    np.testing.assert_equal(dict(model.get_weights()), dict(weights))
    for parameter in model.parameters():
        parameter.set_value(parameter + 0.1 * paddle.randn(parameter.shape))
    before = model(obs).numpy()
    layers.transform(model, 0.3, -7.0)
    np.testing.assert_allclose(model(obs).numpy(), 0.3 * before - 7, rtol=1e-4, atol=1e-4)


def test_a_head_without_a_bias_is_scaled_only():
    assert found_in(Ending(lambda m, x: m.head(x), bias=False)) == (["head.weight"], {})


@pytest.mark.parametrize(
    "end",
    [lambda m, x: 50 * m.head(x).tanh(), lambda m, x: -m.head(x).exp(), lambda m, x: m.head(x) + 20],
    ids=["bounded", "negative", "with a constant"],
)
def test_an_output_in_the_envs_units_has_no_such_layers(end):
    paddle.seed(0)
    assert found_in(Ending(end)) is None


def critics_with_a_faint_hidden_layer(kind):
    """As on images, where little of a new network's output comes from its input."""
    paddle.seed(0)
    model = kind(4, 2, (8, 8), twin=True)
    for critic in model.critics:
        critic.head.weight.set_value(critic.head.weight * 3e-4)
    obs, action = paddle.randn([16, 4]), paddle.randn([16, 2])
    return model, lambda: paddle.concat(model.value(obs, action), axis=1).numpy()


class Undeclared(ActorCritic):
    value_layers = parlkit.Model.value_layers


@pytest.mark.parametrize("kind", [ActorCritic, Undeclared])
def test_a_hidden_layer_with_a_faint_effect_is_not_taken_for_a_last_one(kind):
    model, values = critics_with_a_faint_hidden_layer(kind)
    layers = find_output_layers(model, dict(model.named_parameters()), values)
    assert set(layers.scaled) == {f"critics.{index}.head.{part}" for index in (0, 1) for part in ("weight", "bias")}
    assert layers.biases == {"critics.0.head.bias": 1, "critics.1.head.bias": 1}


BUILT_IN = {
    "DQN": lambda: DQN(QModel(3, 2, dueling=True)),
    "QR-DQN": lambda: QRDQN(QModel(3, 2, dueling=True, quantiles=5)),
    "discrete IQL": lambda: DiscreteIQL(DiscreteIQLModel(3, 2)),
    "IQL": lambda: IQL(IQLModel(3, 2, (8,))),
    "PPO": lambda: PPO(PolicyValue(3, 2, shared_torso=True)),
    "TD3+BC on images": lambda: TD3BC(ActorCritic((3, 32, 32), 2, (8, 8), twin=True)),
}


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_models_need_no_search(name, monkeypatch):
    monkeypatch.delattr(output_layers, "_searched")
    algorithm, rng = BUILT_IN[name](), np.random.default_rng(0)
    obs = rng.random((4, 3, 32, 32) if "images" in name else (4, 3), np.float32)
    batch = SimpleNamespace(obs=obs, action=rng.random((4, 2), np.float32), state=None)
    assert find_output_layers(
        algorithm.model, algorithm._value_parameters(batch), lambda: algorithm._batch_values(batch).numpy()
    )


def test_an_inherited_declaration_is_not_trusted():
    class Amplified(QModel):
        def forward(self, obs):
            return 100 * super().forward(obs)

    class Bounded(QModel):
        def forward(self, obs):
            return super().forward(obs).tanh()

    paddle.seed(0)
    assert found_in(Amplified(4, 3)).biases == {"head.bias": 0.01}
    assert found_in(Bounded(4, 3)) is None
