"""Conservative Q-learning for discrete actions (Kumar, Zhou, Tucker and Levine, 2020)."""

import paddle
from paddle import Tensor
from typing_extensions import Unpack

from parlkit.algorithms import losses
from parlkit.algorithms.base.optimizers import OptimizerOptions, read_options
from parlkit.algorithms.base.qlearner import QLearner
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.errors import require
from parlkit.models import Model
from parlkit.tree import Tree


class DiscreteCQL(QLearner):
    """Conservative Q-learning for discrete actions (Kumar, Zhou, Tucker and Levine, 2020, equation 4).

        loss = mean(td_loss + min_q_weight * (logsumexp_a Q(s, a) - Q(s, a_data)))

    The logsumexp is over the legal actions. With quantiles, `td_loss` is QR-DQN's and Q is their mean. Otherwise it is
    DQN's Huber loss. The quantile loss grows with N, so a `min_q_weight` doesn't carry over between the two.

    Args:
        model: Maps (B, ...) observations to (B, A, N) quantiles or to (B, A) Q-values.
        min_q_weight: Weight of the CQL penalty, which the paper calls alpha.
    """

    normalizable = False  # its recipe scales the logged rewards instead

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
        **options: Unpack[OptimizerOptions],
    ) -> None:
        require(min_q_weight >= 0, f"min_q_weight must be zero or positive, not {min_q_weight}.")
        require(kappa > 0, f"CQL's kappa must be positive, not {kappa}.")
        self.min_q_weight, self.double_q, self.kappa = min_q_weight, double_q, kappa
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
    ) -> Tree:
        """The TD loss plus the weighted penalty, the mean Q-value, the (B,) TD errors, and the mean penalty `gap`."""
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
        return loss, losses.at_action(q, action).mean(), error, {"gap": gap.mean()}

    def q_values(self, obs: Tensor) -> Tensor:
        output = self.model(obs)
        batched = self.model.takes_indices or getattr(obs, "ndim", 2) not in (1, 3)
        return output.mean(axis=-1) if output.ndim > 1 + batched else output

    def output_shape(self, actions: int) -> tuple[int | str, ...]:
        return "batch", actions, "[quantiles]"
