"""Behaviour cloning: supervised learning of the data's actions. It is the baseline for offline learning."""

from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle import Tensor

from parlkit.algorithms import losses
from parlkit.algorithms.algorithm import Algorithm
from parlkit.algorithms.qlearner import QLearner
from parlkit.algorithms.stats import extended, split
from parlkit.data import Batch
from parlkit.engine import Adam, Engine
from parlkit.engine.tensors import as_array, inference
from parlkit.errors import require
from parlkit.models import Model
from parlkit.schedules import Schedule


class CloningStats(NamedTuple):
    loss: float


def _stats(outputs: Any) -> CloningStats:
    (loss,), extras = split(outputs, 1)
    return extended(CloningStats(loss.item()), extras)


class DiscreteBC(QLearner):
    """`model` maps observations to (B, A) logits, which an agent takes as it would Q-values.

    The loss is the cross entropy of the data's action among the legal ones. Rewards play no part.
    """

    def __init__(
        self,
        model: Model,
        lr: float | Schedule = 1e-3,
        *,
        clip_norm: float | None = None,
        clip_value: float | None = None,
        adam_epsilon: float = 1e-8,
        engine: Engine | str = "auto",
    ) -> None:
        super().__init__(
            model, 0.0, Adam(lr, epsilon=adam_epsilon, clip_norm=clip_norm, clip_value=clip_value), 1, engine
        )

    def loss(self, obs: Tensor, action: Tensor, mask: Tensor | None, weight: Tensor | None) -> Tensor:  # type: ignore[override]
        return losses.weighted_mean(losses.cql_penalty(self.model(obs), action, mask), weight)

    def update(self, batch: Batch) -> CloningStats:  # type: ignore[override]
        return _stats(self.step(batch.obs, batch.action, batch.mask, batch.weight))


class BC(Algorithm):
    """`model.policy` gives (B, A) actions in [-1, 1], and the loss is their mean squared error."""

    methods: tuple[str, ...] = ("policy",)
    critics, gaussian, gamma = 0, False, 0.0

    def __init__(
        self,
        model: Model,
        lr: float | Schedule = 1e-3,
        *,
        clip_norm: float | None = None,
        clip_value: float | None = None,
        adam_epsilon: float = 1e-8,
        engine: Engine | str = "auto",
    ) -> None:
        super().__init__(model)
        require(
            callable(getattr(model, "policy", None)), f"BC needs a method policy. Add it to {type(model).__name__}."
        )
        self.optimizer = Adam(lr, epsilon=adam_epsilon, clip_norm=clip_norm, clip_value=clip_value)
        self.step = Engine.of(engine).minimize(self.loss, model.parameters(), self.optimizer)
        self.act = Engine.of(engine).function(self.acting_action)

    def loss(self, obs: Tensor, action: Tensor, weight: Tensor | None) -> Tensor:
        chosen = self.action(obs)
        require(chosen.shape == action.shape, f"The policy gives {chosen.shape}, and the actions are {action.shape}.")
        return losses.weighted_mean((chosen - action).square().mean(axis=1), weight)

    def update(self, batch: Batch) -> CloningStats:
        return _stats(self.step(batch.obs, batch.action, batch.weight))

    def learn(self, obs: Any, action: Any, *_: Any) -> Tensor:
        """One update, on tensors or arrays. Returns the loss."""
        obs, action = (as_array(each).astype(np.float32) for each in (obs, action))
        return paddle.full([], _stats(self.step(obs, action.reshape(len(obs), -1), None)).loss)

    def predict(self, obs: Any) -> Tensor:
        return paddle.to_tensor(self.act(as_array(obs).astype(np.float32, copy=False)))

    def action(self, obs: Tensor) -> Tensor:
        return self.model.policy(obs)

    def acting_action(self, obs: Tensor) -> Tensor:
        with inference(self.model):
            return self.action(obs)
