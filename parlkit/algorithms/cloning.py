"""Behaviour cloning: supervised learning of the data's actions. It is the baseline for offline learning."""

from typing import NamedTuple

import numpy as np
import paddle
from paddle import Tensor
from typing_extensions import Unpack

from parlkit.algorithms import losses
from parlkit.algorithms.base.algorithm import Algorithm, require_methods
from parlkit.algorithms.base.inputs import named_inputs
from parlkit.algorithms.base.optimizers import OptimizerOptions, read_options
from parlkit.algorithms.base.parl_batches import model_input
from parlkit.algorithms.base.qlearner import QLearner
from parlkit.algorithms.base.stats import extended, split
from parlkit.data import Batch
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.engine.tensors import Array, as_array, inference
from parlkit.errors import require
from parlkit.models import Model
from parlkit.tree import Tree


class CloningStats(NamedTuple):
    """The statistics of one update of behaviour cloning.

    Attributes:
        loss: The batch's cross entropy or mean squared error.
    """

    loss: float


def _stats(outputs: Tree) -> CloningStats:
    (loss,), extras = split(outputs, 1)
    return extended(CloningStats(loss.item()), extras)


class DiscreteBC(QLearner):
    """Behaviour cloning for discrete actions: `loss = -mean(log softmax(logits)[a_data])`, over the legal actions.

    Rewards play no part. An agent acts on the logits as it would on Q-values.

    Args:
        model: Maps (B, ...) observations to (B, A) logits.
    """

    normalizable = False  # it learns no values

    def __init__(self, model: Model, lr: LearningRate = 1e-3, **options: Unpack[OptimizerOptions]) -> None:
        (optimizer,), engine = read_options(self, options, lr)
        super().__init__(model, 0.0, optimizer, 1, engine)

    def loss(self, obs: Tensor, action: Tensor, mask: Tensor | None, weight: Tensor | None) -> Tensor:  # type: ignore[override]
        """The scalar cross entropy of the logged actions."""
        return losses.weighted_mean(losses.cql_penalty(self.model(obs), action, mask), weight)

    def update(self, batch: Batch) -> CloningStats:  # type: ignore[override]
        further = named_inputs(self, "loss", 4, batch).values()
        return _stats(self.step(batch.obs, batch.action, batch.mask, batch.weight, *further))


class BC(Algorithm):
    """Behaviour cloning for continuous actions: `loss = mean((pi(s) - a_data)^2)`. Rewards play no part.

    Args:
        model: Has `policy(obs)`, which gives (B, A) actions in [-1, 1].
    """

    methods: tuple[str, ...] = ("policy",)
    critics, gaussian, gamma = 0, False, 0.0

    def __init__(self, model: Model, lr: LearningRate = 1e-3, **options: Unpack[OptimizerOptions]) -> None:
        super().__init__(model)
        require_methods(self, model, self.methods)
        (self.optimizer,), engine = read_options(self, options, lr)
        self.step = engine.minimize(self.loss, model.parameters(), self.optimizer)
        self.act = engine.function(self.acting_action)

    def loss(self, obs: Tensor, action: Tensor, weight: Tensor | None) -> Tensor:
        """The scalar mean squared error between the policy's actions and the logged ones."""
        chosen = self.action(obs)
        require(chosen.shape == action.shape, f"The policy gives {chosen.shape}, and the actions are {action.shape}.")
        return losses.weighted_mean((chosen - action).square().mean(axis=1), weight)

    def update(self, batch: Batch) -> CloningStats:
        further = named_inputs(self, "loss", 3, batch).values()
        return _stats(self.step(batch.obs, batch.action, batch.weight, *further))

    def learn(self, obs: Array, action: Array, *_: Array) -> Tensor:
        """One update with PARL's arguments, as tensors or arrays. Returns the scalar loss.

        Args:
            *_: The rest of a transition, which is ignored.
        """
        obs, action = model_input(self.model, obs), as_array(action).astype(np.float32)
        return paddle.full([], _stats(self.step(obs, action.reshape(len(obs), -1), None)).loss)

    def predict(self, obs: Array) -> Tensor:
        """The policy's actions in [-1, 1], as a tensor with no gradient.

        Args:
            obs: (B, ...) preprocessed observations, as a tensor or an array.
        """
        return paddle.to_tensor(self.act(model_input(self.model, obs)))

    def action(self, obs: Tensor) -> Tensor:
        """The policy's (B, A) actions in [-1, 1]."""
        return self.model.policy(obs)

    def acting_action(self, obs: Tensor) -> Tensor:
        """`action` with the model in evaluation mode. The agent acts on this."""
        with inference(self.model):
            return self.action(obs)
