"""What DQN and QR-DQN share: everything but the loss."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle import Tensor

from parlkit.algorithms.algorithm import Bootstrapping, parl_batch, per_row
from parlkit.algorithms.stats import extended, split
from parlkit.data import Batch
from parlkit.engine import Adam, Engine
from parlkit.engine.tensors import as_array, inference
from parlkit.errors import require
from parlkit.models import Model


class QStats(NamedTuple):
    loss: float
    q: float  # the mean value of the batch's actions
    td_error: np.ndarray  # (B,) its magnitude is the transition's priority


_loss_inputs = attrgetter("obs", "action", "reward", "discount", "next_obs", "next_mask", "weight")


def _stats(outputs: Any) -> QStats:
    (loss, q, td_error), extras = split(outputs, 3)
    return extended(QStats(loss.item(), q.item(), td_error), extras)


class QLearner(Bootstrapping):
    """A Q network, its target and its optimiser. A subclass writes `loss`."""

    def __init__(self, model: Model, gamma: float, optimizer: Adam, tau: float, engine: Engine | str) -> None:
        super().__init__(model, gamma, tau, engine)
        self.optimizer = optimizer
        self.step = self.engine.minimize(self.loss, model.parameters(), optimizer)
        self.act = self.engine.function(self.acting_values)
        self._predict = self.engine.function(self.q_values)
        self._actions = 0  # known after the first `learn`

    def loss(
        self,
        obs: Tensor,
        action: Tensor,
        reward: Tensor,
        discount: Tensor,
        next_obs: Tensor,
        next_mask: Tensor | None,
        weight: Tensor | None,
    ) -> tuple[Any, ...]:
        """The fields of `QStats`, for the fields of a `Batch`."""
        raise NotImplementedError

    def q_values(self, obs: Tensor) -> Tensor:
        """(B, A)"""
        return self.model(obs)

    def output_shape(self, actions: int) -> tuple[int | str, ...]:
        """What the model must return, in its errors. Names stand for any size, in brackets an optional one."""
        return "batch", actions

    def acting_values(self, obs: Tensor) -> Tensor:
        with inference(self.model):
            return self.q_values(obs)

    def update(self, batch: Batch) -> QStats:
        return _stats(self.step(*_loss_inputs(batch)))

    def update_many(self, batches: Sequence[Batch]) -> list[Any]:
        if getattr(self.update, "__func__", None) is not QLearner.update:
            return super().update_many(batches)
        return list(map(_stats, self.step.each(map(_loss_inputs, batches))))

    def predict(self, obs: Any) -> Tensor:
        """The Q-values of a batch, or of one observation."""
        return paddle.to_tensor(self._predict(as_array(obs).astype(np.float32, copy=False)))

    def learn(
        self,
        obs: Any,
        action: Any,
        reward: Any,
        next_obs: Any,
        terminal: Any,
        *,
        n_step: Any = 1,
        mask: Any = None,
        next_mask: Any = None,
        weight: Any = None,
    ) -> Tensor:
        """PARL's update, on tensors or arrays. Returns the loss.

        `terminal` marks true ends only, never time limits. With `n_step` (one number, or one for each
        row), `reward` is the discounted sum over that many steps and `next_obs` lies that far ahead.
        """
        size = len(obs)
        given = per_row(action, "action", size)
        indices = given.astype(np.int64)
        self._actions = self._actions or self.act(as_array(obs[:1]).astype(np.float32)).shape[-1]
        require(
            ((indices == given) & (indices >= 0) & (indices < self._actions)).all(),
            f"Actions must be whole numbers from 0 to {self._actions - 1}, one for each of the model's outputs.",
        )
        steps = as_array(n_step)
        gamma = self.gamma ** (per_row(steps, "n_step", size) if steps.ndim else steps)
        batch = parl_batch(obs, indices, reward, next_obs, terminal, gamma)._replace(
            mask=None if mask is None else as_array(mask).astype(bool),
            next_mask=None if next_mask is None else as_array(next_mask).astype(bool),
            weight=None if weight is None else per_row(weight, "weight", size).astype(np.float32),
        )
        return paddle.full([], self.update(batch).loss)
