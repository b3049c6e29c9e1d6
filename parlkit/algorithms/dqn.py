"""Deep Q-learning (Mnih et al., 2015), with double Q as an option (van Hasselt et al., 2016)."""

import paddle
from paddle import Tensor

from parlkit.algorithms import losses
from parlkit.algorithms.base.optimizers import OptimizerChoice, make_optimizers
from parlkit.algorithms.base.qlearner import QLearner
from parlkit.engine import Engine
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.errors import require
from parlkit.models import Model


class DQN(QLearner):
    """Deep Q-learning (Mnih et al., 2015).

        y = r + discount * Q'(s', a*),  a* = argmax_a Q'(s', a) over the legal actions
        loss = mean((y - Q(s, a))^2)

    The caller, usually the agent, calls `sync_target`.

    Args:
        model: Maps (B, ...) observations to (B, A) Q-values.
        gamma: Discount factor per env step, from 0 to 1.
        lr: The learning rate: a number, a schedule over updates, or a Paddle scheduler.
        double_q: Whether the online network picks the next action (van Hasselt et al., 2016).
        huber: Whether the Huber loss replaces the squared error.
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
        double_q: bool = False,
        huber: bool = False,
        kappa: float = 1.0,
        tau: float = 1.0,
        clip_norm: float | None = None,
        clip_value: float | None = None,
        optimizer: OptimizerChoice = "adam",
        adam_epsilon: float = 1e-8,
        engine: Engine | str = "auto",
    ) -> None:
        require(kappa > 0, f"DQN's kappa must be positive, not {kappa}.")
        self.double_q, self.huber, self.kappa = double_q, huber, kappa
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
    ) -> tuple[Tensor, Tensor, Tensor]:
        q = self.model(obs)  # (B, A)
        with paddle.no_grad():
            next_q = self.target_model(next_obs)
            selector = self.model(next_obs) if self.double_q else next_q
        error = losses.td_error(q, action, reward, discount, next_q, selector, next_mask)  # (B,)
        each = losses.huber(error, self.kappa) if self.huber else error.square()
        return losses.weighted_mean(each, weight), losses.at_action(q, action).mean(), error
