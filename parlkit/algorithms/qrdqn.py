"""Quantile regression DQN (Dabney, Rowland, Bellemare and Munos, 2018)."""

import numpy as np
import paddle
from paddle import Tensor
from typing_extensions import Unpack

from parlkit.algorithms import losses
from parlkit.algorithms.base.optimizers import OptimizerOptions, read_options
from parlkit.algorithms.base.qlearner import QLearner
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.engine.tensors import inference
from parlkit.errors import require
from parlkit.models import Model


class QRDQN(QLearner):
    """Quantile regression DQN (Dabney, Rowland, Bellemare and Munos, 2018).

    The model gives N quantiles `theta_i(s, a)` of each action's return, at `tau_i = (i + 0.5) / N`. Q is their mean.

        y_j = r + discount * theta'_j(s', a*),  a* = argmax_a Q'(s', a) over the legal actions
        loss = sum_i mean_j |tau_i - 1[d_ij < 0]| * huber(d_ij),  d_ij = y_j - theta_i(s, a)

    The loss is averaged over the batch. The TD error, for priorities, is `mean_j y_j - Q(s, a)`.

    Args:
        model: Maps (B, ...) observations to (B, A, N) quantiles.
        kappa: The Huber loss's threshold. 0 gives plain quantile regression.
    """

    normalizable = True

    def __init__(
        self,
        model: Model,
        gamma: float = 0.99,
        lr: LearningRate = 1e-3,
        *,
        double_q: bool = False,
        kappa: float = 1.0,
        tau: float = 1.0,
        **options: Unpack[OptimizerOptions],
    ) -> None:
        require(kappa >= 0, f"kappa must be zero or positive, not {kappa}.")
        self.double_q, self.kappa, self._loss_power = double_q, kappa, 2 if kappa else 1
        (optimizer,), engine = read_options(self, options, lr)
        super().__init__(model, gamma, optimizer, tau, engine)
        self.distribution = self.engine.function(self.acting_quantiles)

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
        quantiles = losses.at_action(self.model(obs), action)  # (B, N)
        with paddle.no_grad():
            next_quantiles = self.target_model(next_obs)  # (B, A, N)
            selector = self.model(next_obs) if self.double_q else next_quantiles
        target = losses.quantile_target(reward, discount, next_quantiles, selector, next_mask)  # (B, N)
        each = losses.quantile_huber(quantiles, target, self.kappa)
        q = quantiles.mean(axis=1)
        return losses.weighted_mean(each, weight), q.mean(), target.mean(axis=1) - q

    def q_values(self, obs: Tensor) -> Tensor:
        return self.model(obs).mean(axis=-1)

    def output_shape(self, actions: int) -> tuple[int | str, ...]:
        return "batch", actions, "quantiles"

    def histograms(self, obs: np.ndarray) -> dict[str, np.ndarray]:
        """The greedy action's N quantiles in the first observation, as "return_distribution"."""
        quantiles = self.distribution(obs)[0]  # (A, N)
        return {"return_distribution": self.popart.in_env_units(quantiles[quantiles.mean(axis=1).argmax()])}

    def acting_quantiles(self, obs: Tensor) -> Tensor:
        """The (B, A, N) quantiles, with the model in evaluation mode."""
        with inference(self.model):
            return self.model(obs)
