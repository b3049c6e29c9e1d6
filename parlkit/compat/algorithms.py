"""PARL's algorithms: ours under its names, OAC and the policy gradient."""

import math
from functools import partialmethod
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from parlkit import algorithms
from parlkit.algorithms import losses
from parlkit.algorithms.base.parl_batches import model_input, per_row
from parlkit.engine import Adam, Engine
from parlkit.engine.tensors import Array, as_array
from parlkit.errors import MismatchError, require
from parlkit.models import Model
from parlkit.schedules import Schedule

_MIN_ROWS = 64


class DDQN(algorithms.DQN):
    __init__: Any = partialmethod(algorithms.DQN.__init__, double_q=True)


def seed_from_paddle() -> int:
    """PARL's noise is Paddle's, so its programs count on `paddle.seed` to repeat a run."""
    return paddle.randint(0, 2**31 - 1, [1]).item()


class _SeededByPaddle:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.setdefault("seed", seed_from_paddle())
        super().__init__(*args, **kwargs)


class TD3(_SeededByPaddle, algorithms.TD3):
    pass


class SAC(_SeededByPaddle, algorithms.SAC):
    pass


class OAC(SAC):
    """Optimistic actor-critic (Ciosek et al., 2019): SAC, which explores along the gradient g of an upper bound on Q.

    Q_upper = (Q1 + Q2) / 2 + beta * |Q1 - Q2| / 2
    exploring mean = mean + sqrt(2 * delta) * Sigma g / sqrt(g^T Sigma g)
    """

    def __init__(
        self,
        model: Model,
        gamma: float = 0.99,
        tau: float = 0.005,
        alpha: float = 0.2,
        beta: float = 4.66,
        delta: float = 23.53,
        actor_lr: float = 3e-4,
        critic_lr: float = 3e-4,
        **options: Any,
    ) -> None:
        super().__init__(model, gamma, tau, alpha, actor_lr, critic_lr, **options)
        self.beta, self.delta = beta, delta

    def get_optimistic_exploration_action(self, obs: Array) -> Tensor:
        obs = model_input(self.model, obs)
        mean, log_std = self.gaussian_of(obs)
        point, variance = paddle.to_tensor(mean, stop_gradient=False), np.exp(2 * log_std)
        with paddle.enable_grad():
            first, second = self.model.value(paddle.to_tensor(obs), point.tanh())
            slope = paddle.grad((first + second + self.beta * (first - second).abs()).sum() / 2, point)[0].numpy()
        length = np.sqrt((variance * slope**2).sum(axis=1, keepdims=True)) + 1e-5
        shift = math.sqrt(2 * self.delta) * variance * slope / length
        return paddle.to_tensor(np.tanh(mean + shift + np.sqrt(variance) * self.noise(mean.shape)), "float32")


class CQL(_SeededByPaddle, algorithms.CQL):
    pass


class PolicyGradient(algorithms.Algorithm):
    """REINFORCE (Williams, 1992). `model` maps observations to the actions' probabilities."""

    def __init__(self, model: Model, lr: float | Schedule, *, engine: Engine | str = "auto") -> None:
        super().__init__(model)
        check_model_method(model, "forward", type(self).__name__)
        self.optimizer = Adam(lr)
        self.step = Engine.of(engine).minimize(self.loss, model.parameters(), self.optimizer)
        self.act = Engine.of(engine).function(model)

    def loss(self, obs: Tensor, action: Tensor, weight: Tensor) -> Tensor:
        chances = self.model(obs)
        taken = losses.at_action(chances, action) / chances.sum(axis=1)
        return -(weight * (taken + 1e-30).log()).sum()

    def predict(self, obs: Array) -> Tensor:
        return paddle.to_tensor(self.act(as_array(obs).astype(np.float32, copy=False)))

    def learn(self, obs: Array, action: Array, reward: Array) -> Tensor:
        """One step on the mean of -log p(action) * reward, where `reward` is each step's return."""
        obs, size = as_array(obs).astype(np.float32), len(obs)
        require(size, "PolicyGradient got no steps. Give it an episode.")
        action, reward = per_row(action, "action", size).astype(np.int64), per_row(reward, "reward", size)
        actions = self.act(obs[:1]).shape[-1]
        require(action.min() >= 0 and action.max() < actions, f"Actions must be from 0 to {actions - 1}.")
        # Each batch size has a graph of its own, so episodes are padded to a power of 2 with rows of no weight.
        rows = np.arange(max(_MIN_ROWS, 1 << (size - 1).bit_length()))
        weight = (reward[rows % size] * (rows < size) / size).astype(np.float32)
        return paddle.full([], self.step(obs[rows % size], action[rows % size], weight).item())


def check_model_method(model: Model, method: str, algo: str) -> None:
    inherited = method == "forward" and type(model).forward is paddle.nn.Layer.forward
    if inherited or not callable(getattr(model, method, None)):
        raise MismatchError(f"{algo} needs a Model with the method {method}. Add it to {type(model).__name__}.")
