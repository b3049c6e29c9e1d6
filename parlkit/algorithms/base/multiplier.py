"""A learned Lagrange multiplier, such as SAC's temperature."""

import math

import numpy as np
import paddle

from parlkit.algorithms.base.algorithm import Algorithm
from parlkit.engine import Adam
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.engine.tensors import HostViews, assign
from parlkit.models import Model

_MIN_VALUE, _MAX_VALUE = 1e-8, 1e6


class Multiplier(Algorithm):
    """A positive number, learned by Adam on the loss `parameter * slack`.

    It shrinks while its constraint has slack, and grows while the constraint is violated. Losses take `value` as an
    input. The gradient is the slack itself, so no engine is needed.

    Args:
        value: The initial value. Values are kept from 1e-8 to 1e6.
        lr: Adam's learning rate: a number, or a schedule over updates.
        log_space: Whether the parameter is the log of the value, and not the value itself.
    """

    def __init__(self, value: float, lr: LearningRate, log_space: bool) -> None:
        super().__init__(Model())
        self.model.parameter = self.model.create_parameter([1], is_bias=True)  # zeros, so it draws nothing
        self.optimizer, self._log_space = Adam(lr), log_space
        self.optimizer.attach([self.model.parameter])
        self._views = HostViews([self.model.parameter])  # an array's `item` is much faster than a tensor's
        self.value = value

    @property
    def value(self) -> float:
        parameter = (self._views()[0] if self.optimizer.on_host else self.model.parameter).item()
        return math.exp(parameter) if self._log_space else parameter

    @value.setter
    def value(self, value: float) -> None:
        value = min(max(value, _MIN_VALUE), _MAX_VALUE)
        assign(self.model.parameter, np.array([math.log(value) if self._log_space else value], np.float32))

    def descend(self, slack: float) -> None:
        gradient = np.array([slack], np.float32)
        self.optimizer.apply(gradient if self.optimizer.on_host else paddle.to_tensor(gradient))
        if not _MIN_VALUE <= (value := self.value) <= _MAX_VALUE:
            self.value = value
