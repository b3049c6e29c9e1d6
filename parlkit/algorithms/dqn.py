"""Deep Q-learning (Mnih et al., 2015), with double Q as an option (van Hasselt et al., 2016)."""

import paddle
from paddle import Tensor
from typing_extensions import Unpack

from parlkit.algorithms import losses
from parlkit.algorithms.base.optimizers import OptimizerOptions, read_options
from parlkit.algorithms.base.qlearner import QLearner
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.errors import require
from parlkit.models import Model


class DQN(QLearner):
    """Deep Q-learning (Mnih et al., 2015).

        y = r + discount * Q'(s', a*),  a* = argmax_a Q'(s', a) over the legal actions
        y += action_gap * (Q(s, a) - max_b Q(s, b)), with no gradient
        loss = mean((y - Q(s, a))^2)

    The caller, usually the agent, calls `sync_target`.

    Args:
        model: Maps (B, ...) observations to (B, A) Q-values.
        huber: Whether the Huber loss replaces the squared error.
        action_gap: The weight of advantage learning (Bellemare et al., 2016), which widens the gap between the best
            action's value and the others' by 1 / (1 - action_gap).
    """

    normalizable = True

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
        action_gap: float = 0.0,
        **options: Unpack[OptimizerOptions],
    ) -> None:
        require(kappa > 0, f"DQN's kappa must be positive, not {kappa}.")
        require(0 <= action_gap < 1, f"DQN's action_gap must be at least 0 and under 1, not {action_gap}.")
        self.double_q, self.huber, self.kappa, self.action_gap = double_q, huber, kappa, action_gap
        (optimizer,), engine = read_options(self, options, lr)
        super().__init__(model, gamma, optimizer, tau, engine)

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
    ) -> tuple[Tensor, Tensor, Tensor]:
        distributions = self.model.distributions(obs) if self._supports else None
        q = distributions.mean() if distributions else self.model(obs)  # (B, A)
        with paddle.no_grad():
            next_q = self.target_model(next_obs)
            selector = self.model(next_obs) if self.double_q else next_q
        error = losses.td_error(q, action, reward, discount, next_q, selector, next_mask)  # (B,)
        if self.action_gap:
            error = error + self.action_gap * losses.advantage(q.detach(), action, mask)
        if distributions:
            taken = distributions._replace(logits=losses.at_action(distributions.logits, action).unsqueeze(1))
            return losses.categorical_regression([taken], losses.at_action(q, action) + error, weight)
        each = losses.huber(error, self.kappa) if self.huber else error.square()
        return losses.weighted_mean(each, weight), losses.at_action(q, action).mean(), error
