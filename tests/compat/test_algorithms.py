import math

import numpy as np
import paddle
import pytest

from parlkit import Model, UsageError
from parlkit.compat.algorithms import DDQN, SAC, PolicyGradient, check_model_method
from parlkit.models import ActorCritic, QModel


class Logits(Model):
    def __init__(self):
        super().__init__()
        self.logits = self.create_parameter([2], is_bias=True)

    def forward(self, obs):
        return paddle.nn.functional.softmax(obs * 0 + self.logits)


@pytest.mark.parametrize("engine", ["compiled", "eager"])
def test_the_policy_gradients_loss_and_gradient_ignore_the_padding(engine):
    algorithm = PolicyGradient(Logits(), lr=0.1, engine=engine)
    loss = algorithm.learn(np.zeros((3, 1)), [[0], [0], [1]], [3.0, 6.0, 3.0])
    assert float(loss) == pytest.approx(math.log(2) * (3 + 6 + 3) / 3)
    # The first logit's slope is -(1 - 1/2) for action 0, and 1/2 for action 1.
    slope = (-0.5 * 3 - 0.5 * 6 + 0.5 * 3) / 3
    assert algorithm.optimizer.get_state()["first"].tolist() == pytest.approx([slope, -slope])


def test_the_policy_gradient_refuses_an_action_that_the_model_lacks():
    with pytest.raises(UsageError, match="from 0 to 1"):
        PolicyGradient(Logits(), lr=0.1, engine="eager").learn(np.zeros((1, 1)), [2], [1.0])


def test_ddqn_is_double():
    assert DDQN(QModel(2, 2), 0.9, 1e-3).double_q


def test_paddles_seed_decides_the_noise():
    def noise(seed):
        paddle.seed(seed)
        return SAC(ActorCritic(2, 1, (4,), twin=True, gaussian=True), 0.9, 0.1, 0.2, 1e-3, 1e-3).noise((2,)).tolist()

    assert noise(1) == noise(1) != noise(2)


def test_a_missing_method_is_an_assertion_as_in_parl():
    check_model_method(Logits(), "forward", "DQN")
    for model, method in ((Model(), "forward"), (Logits(), "policy")):
        with pytest.raises(AssertionError, match=f"Mine needs a Model with the method {method}"):
            check_model_method(model, method, "Mine")
