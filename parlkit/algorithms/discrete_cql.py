"""Conservative Q-learning for discrete actions (Kumar, Zhou, Tucker and Levine, 2020)."""

from typing import NamedTuple

import numpy as np
import paddle
from paddle import Tensor

from parlkit.algorithms import losses
from parlkit.algorithms.base.optimizers import OptimizerChoice, make_optimizers
from parlkit.algorithms.base.qlearner import QLearner
from parlkit.algorithms.base.stats import extended, split
from parlkit.data import Batch
from parlkit.engine import Engine
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.errors import require
from parlkit.models import Model


class DiscreteCQLStats(NamedTuple):
    """The statistics of one update of discrete CQL.

    Attributes:
        loss: The batch's loss, with the CQL penalty.
        q: Mean Q-value of the logged actions.
        td_error: (B,) TD errors.
        gap: Mean CQL penalty, before `min_q_weight`.
    """

    loss: float
    q: float
    td_error: np.ndarray
    gap: float


class DiscreteCQL(QLearner):
    """Conservative Q-learning for discrete actions (Kumar, Zhou, Tucker and Levine, 2020, equation 4).

        loss = mean(td_loss + min_q_weight * (logsumexp_a Q(s, a) - Q(s, a_data)))

    The logsumexp is over the legal actions. With quantiles, `td_loss` is QR-DQN's and Q is their mean. Otherwise it is
    DQN's Huber loss. The quantile loss grows with N, so a `min_q_weight` doesn't carry over between the two.

    Args:
        model: Maps (B, ...) observations to (B, A, N) quantiles or to (B, A) Q-values.
        gamma: Discount factor per env step, from 0 to 1.
        lr: The learning rate: a number, a schedule over updates, or a Paddle scheduler.
        min_q_weight: Weight of the CQL penalty, which the paper calls alpha.
        double_q: Whether the online network picks the next action (van Hasselt et al., 2016).
        kappa: The Huber loss's threshold, above 0.
        tau: Soft (Polyak) update coefficient: `target = (1 - tau) * target + tau * model`. 1 is a hard update.
        clip_norm: Upper bound on the global norm of an optimiser's gradient, or None for no bound.
        clip_value: Upper bound on the magnitude of each element of the gradient, or None for no bound.
        optimizer: "adam", "adamw", "rmsprop" or "sgd"; or the class of an `engine.Optimizer`, a `partial` of one, or
            for a single network an instance.
        adam_epsilon: The constant that Adam adds to its denominator.
        engine: "auto", "compiled", "eager" or an `Engine`: what runs the losses and the policy.
    """

    def __init__(
        self,
        model: Model,
        gamma: float = 0.99,
        lr: LearningRate = 1e-3,
        *,
        min_q_weight: float = 1.0,
        double_q: bool = True,
        kappa: float = 1.0,
        tau: float = 1.0,
        clip_norm: float | None = None,
        clip_value: float | None = None,
        optimizer: OptimizerChoice = "adam",
        adam_epsilon: float = 1e-8,
        engine: Engine | str = "auto",
    ) -> None:
        require(min_q_weight >= 0, f"min_q_weight must be zero or positive, not {min_q_weight}.")
        require(kappa > 0, f"CQL's kappa must be positive, not {kappa}.")
        self.min_q_weight, self.double_q, self.kappa = min_q_weight, double_q, kappa
        (own,) = make_optimizers(optimizer, lr, clip_norm=clip_norm, clip_value=clip_value, adam_epsilon=adam_epsilon)
        super().__init__(model, gamma, own, tau, engine)

    def loss(
        self,
        obs: Tensor,
        action: Tensor,
        reward: Tensor,
        discount: Tensor,
        next_obs: Tensor,
        next_mask: Tensor | None,
        weight: Tensor | None,
        mask: Tensor | None = None,
    ) -> tuple[Tensor, ...]:
        """The TD loss plus the weighted CQL penalty.

        Args:
            obs: (B, ...) preprocessed observations.
            action: (B,) indices of the logged actions.
            reward: (B,) discounted sum of the rewards in each n-step window.
            discount: (B,) `gamma^k` for a window of k steps, or 0 where the episode terminated.
            next_obs: (B, ...) preprocessed observations at the end of each n-step window.
            next_mask: (B, A) bools, true for the actions that are legal in the next state. None if all are.
            weight: (B,) importance weights from prioritised replay, or None for equal weights.
            mask: (B, A) bools, true for the legal actions. None if all are.

        Returns:
            The fields of `DiscreteCQLStats`: the loss, the mean Q-value, the (B,) TD errors and the mean penalty.
        """
        output = self.model(obs)
        with paddle.no_grad():
            next_output = self.target_model(next_obs)
            selector = self.model(next_obs) if self.double_q else next_output
        if output.ndim == 3:
            target = losses.quantile_target(reward, discount, next_output, selector, next_mask)  # (B, N)
            td_loss = losses.quantile_huber(losses.at_action(output, action), target, self.kappa)
            q = output.mean(axis=2)
            error = target.mean(axis=1) - losses.at_action(q, action)
        else:
            q = output
            error = losses.td_error(q, action, reward, discount, next_output, selector, next_mask)
            td_loss = losses.huber(error, self.kappa)
        gap = losses.cql_penalty(q, action, mask)  # (B,)
        loss = losses.weighted_mean(td_loss + self.min_q_weight * gap, weight)
        return loss, losses.at_action(q, action).mean(), error, gap.mean()

    def update(self, batch: Batch) -> DiscreteCQLStats:  # type: ignore[override]
        (loss, q, td_error, gap), extras = split(self.step(*batch[:8]), 4)
        return extended(DiscreteCQLStats(loss.item(), q.item(), td_error, gap.item()), extras)

    def q_values(self, obs: Tensor) -> Tensor:
        output = self.model(obs)
        batched = self.model.takes_indices or obs.ndim not in (1, 3)
        return output.mean(axis=-1) if output.ndim > 1 + batched else output

    def output_shape(self, actions: int) -> tuple[int | str, ...]:
        return "batch", actions, "[quantiles]"
