"""The base class of Q-learning algorithms for discrete actions: everything but the loss."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import paddle
from paddle import Tensor

from parlkit.algorithms.base.inputs import named_inputs
from parlkit.algorithms.base.parl_batches import model_input, parl_batch, per_row
from parlkit.algorithms.base.stats import extended, split
from parlkit.algorithms.base.value_learner import Bootstrapping
from parlkit.data import Batch
from parlkit.engine import Engine, Optimizer
from parlkit.engine.tensors import Array, as_array, inference
from parlkit.errors import require
from parlkit.models import Model
from parlkit.tree import Tree


class QStats(NamedTuple):
    """The statistics of one Q-learning update. Extra outputs of a loss are added as further fields.

    Attributes:
        loss: The batch's loss.
        q: Mean Q-value of the batch's actions.
        td_error: (B,) TD errors. Their magnitudes are the replay priorities.
    """

    loss: float
    q: float
    td_error: np.ndarray


class QLearner(Bootstrapping):
    """A Q network, its target network and its optimiser. A subclass writes `loss`.

    `update` leaves the target network alone. The caller, usually the agent, calls `sync_target`.

    Args:
        model: Maps (B, ...) observations to (B, A) Q-values, or to anything that `q_values` reduces to those.
    """

    skips_guards = True
    _loss_methods = ("loss", "q_values")
    _loss_power = 2  # the loss is in the rewards' unit to this power

    def __init__(self, model: Model, gamma: float, optimizer: Optimizer, tau: float, engine: Engine | str) -> None:
        super().__init__(model, gamma, tau, engine)
        self.optimizer = optimizer
        self._make_steps()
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
    ) -> Tree:
        """The loss to minimise on one batch, written in Paddle.

        After these seven arguments it may name other fields of a `Batch`, such as `mask`, and any of `columns`.

        Returns:
            The scalar loss, the scalar mean Q-value and the (B,) TD errors. Further tensors, or a dict of them, are
            logged by their means.
        """
        raise NotImplementedError

    def q_values(self, obs: Tensor) -> Tensor:
        """The online network's (B, A) Q-values. Override it if the model's output is something else."""
        return self.model(obs)

    def output_shape(self, actions: int) -> tuple[int | str, ...]:
        """The shape that the model must return, for shape checks and their messages.

        A string stands for an axis of any size, and a string in brackets for an optional axis.

        Args:
            actions: The number of actions.
        """
        return "batch", actions

    def acting_values(self, obs: Tensor) -> Tensor:
        """`q_values` with the model in evaluation mode. The agent acts on these."""
        with inference(self.model):
            return self.q_values(obs)

    def update(self, batch: Batch) -> QStats:
        """Take one gradient step on `loss`."""
        (loss, q, td_error), extras = split(self._take_steps(self._normalized(batch)), 3)
        return extended(self._in_env_units(QStats(loss.item(), q.item(), td_error), batch, self._loss_power), extras)

    def update_many(self, batches: Sequence[Batch]) -> list[QStats]:
        if not self.skips_guards:
            return super().update_many(batches)
        with self.step.skip_guards():
            return list(map(self.update, batches))

    def predict(self, obs: Array) -> Tensor:
        """The Q-values as a tensor with no gradient: (B, A) for a batch, or (A,) for one observation.

        Args:
            obs: (B, ...) preprocessed observations or a single one, as a tensor or an array.
        """
        return paddle.to_tensor(self.popart.in_env_units(self._predict(model_input(self.model, obs))))

    def learn(
        self,
        obs: Array,
        action: Array,
        reward: Array,
        next_obs: Array,
        terminal: Array,
        *,
        n_step: int | Array = 1,
        mask: Array | None = None,
        next_mask: Array | None = None,
        weight: Array | None = None,
    ) -> Tensor:
        """One update with PARL's arguments, as tensors or arrays. Returns the scalar loss.

        Args:
            action: (B,) or (B, 1) action indices, from 0.
            reward: (B,) or (B, 1) rewards. With `n_step`, each is the discounted sum over that many steps.
            next_obs: (B, ...) observations `n_step` steps later.
            n_step: The number of steps in each transition: one number, or (B,).
        """
        size = len(obs)
        given = per_row(action, "action", size)
        indices = given.astype(np.int64)
        self._actions = self._actions or self.act(model_input(self.model, obs[:1])).shape[-1]
        require(
            ((indices == given) & (indices >= 0) & (indices < self._actions)).all(),
            f"Actions must be whole numbers from 0 to {self._actions - 1}, one for each of the model's outputs.",
        )
        steps = as_array(n_step)
        gamma = self.gamma ** (per_row(steps, "n_step", size) if steps.ndim else steps)
        batch = parl_batch(self.model, obs, indices, reward, next_obs, terminal, gamma)._replace(
            mask=None if mask is None else as_array(mask).astype(bool),
            next_mask=None if next_mask is None else as_array(next_mask).astype(bool),
            weight=None if weight is None else per_row(weight, "weight", size).astype(np.float32),
        )
        return paddle.full([], self.update(batch).loss)

    def _make_steps(self) -> None:
        self.step = self.engine.minimize(self.loss, self.model.parameters(), self.optimizer)

    def _take_steps(self, batch: Batch) -> Tree:
        inputs = *batch[:7], *named_inputs(self, "loss", 7, batch).values()
        return self.anchor.step(batch, inputs) if self.anchor else self.step(*inputs)

    def _values_at(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.q_values(obs)
