import numpy as np
import paddle
import pytest
from paddle import nn

from parlkit.engine import SGD, Engine

from support.runs import needs_compiler


class Game:
    def __init__(self):
        self.action = paddle.create_parameter(
            [1, 3], "float32", default_initializer=nn.initializer.Assign([[1, 0, -1]])
        )
        self.critics = {"first": nn.Sequential(nn.LayerNorm(3))}
        self.critics["first"][0].weight.set_value(np.float32([1, 7, 1]))

    def loss(self, weights):
        return (self.critics["first"](self.action) * weights).sum()


@pytest.mark.parametrize("engine", ["eager", "compiled"])
@pytest.mark.parametrize("closure", [False, True])
def test_a_gradient_through_a_layer_norm_that_is_not_trained_has_its_weight(engine, closure):
    """The output's gradient (0, 7, 0), less its mean, over the standard deviation sqrt(2 / 3)."""
    game = Game()
    step = Engine(engine).minimize((lambda x: game.loss(x)) if closure else game.loss, [game.action], SGD(1.0))
    step(np.float32([0, 1, 0]))
    gradient = np.array([-7 / 3, 14 / 3, -7 / 3]) / (2 / 3) ** 0.5
    np.testing.assert_allclose(game.action.numpy()[0], [1, 0, -1] - gradient, rtol=1e-4)


class Functional(nn.Layer):
    def __init__(self):
        super().__init__()
        self.gain, self.offset = self.create_parameter([4]), self.create_parameter([4])

    def forward(self, x):
        return nn.functional.layer_norm(x, [4], self.gain, self.offset)


NORMS = {
    "layer": lambda: nn.LayerNorm(4),
    "functional": Functional,
    "batch": lambda: nn.BatchNorm2D(4),
    "instance": lambda: nn.InstanceNorm2D(4),
    "group": lambda: nn.GroupNorm(2, 4),
}


def gradients(kind, engine, frozen=(), left_out=()):
    """For a dense layer's weight and bias, and those of the norm after it, which are numbers 2 and 3."""
    paddle.seed(0)
    net, rng = nn.Sequential(nn.Linear(4, 4), NORMS[kind]()), np.random.default_rng(0)
    parameters = net.parameters()[:4]
    for index in 2, 3:
        parameters[index].set_value(rng.uniform(-2, 2, 4).astype(np.float32))
        parameters[index].stop_gradient = index in frozen
    trained = [each for index, each in enumerate(parameters) if index not in left_out]
    step = Engine(engine).minimize(lambda x, y: (net(x) * y).mean(), trained, SGD(1.0))
    before = np.concatenate([each.numpy().ravel() for each in parameters])
    step(*rng.normal(size=(2, 3, 4, 4, 4)).astype(np.float32))
    assert step.compiled == (engine == "auto")
    assert [each.stop_gradient for each in parameters] == [index in frozen for index in range(4)]
    return np.split(before - np.concatenate([each.numpy().ravel() for each in parameters]), [16, 20, 24])


@pytest.mark.filterwarnings("ignore:When training")
@pytest.mark.parametrize("engine", ["eager", pytest.param("auto", marks=needs_compiler)])
@pytest.mark.parametrize("kind", NORMS)
def test_freezing_or_leaving_out_a_norms_parameters_changes_no_other_gradient(kind, engine):
    true = gradients(kind, "eager")
    for frozen, left_out in [((2,), ()), ((3,), ()), ((2, 3), (2, 3)), ((), (2,))]:
        for index, gradient in enumerate(gradients(kind, engine, frozen, left_out)):
            np.testing.assert_allclose(gradient, true[index] * (index not in frozen + left_out), atol=1e-5)


@needs_compiler
def test_a_loss_through_a_frozen_layer_norm_is_compiled_once():
    net = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4))
    net[1].weight.stop_gradient = True
    step = Engine("compiled").minimize(lambda x: net(x)[:, 0].mean(), net.parameters(), SGD(0.1))
    for _ in range(20):
        step(np.eye(4, dtype=np.float32))
    assert step.compiled
