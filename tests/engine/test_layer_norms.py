import numpy as np
import paddle
import pytest
from paddle import nn

from parlkit.engine import SGD, Engine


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
