"""Soft actor-critic (Haarnoja et al., 2018), with a fixed or a learned temperature."""

import math
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from parlkit.algorithms import losses
from parlkit.algorithms.actor_critic import ActorCriticLearner, ActorCriticStats
from parlkit.algorithms.multiplier import Multiplier
from parlkit.algorithms.stats import extended, split
from parlkit.data import Batch
from parlkit.engine import Adam, Engine
from parlkit.engine.tensors import as_array
from parlkit.errors import require
from parlkit.models import Model
from parlkit.schedules import Schedule


class SAC(ActorCriticLearner):
    """`model` is as for DDPG, but `policy` gives a Gaussian's mean and log deviation, and `value` two values.

    `alpha` is the temperature. With `learn_alpha` it is only the first, and moves at the rate `alpha_lr` (by
    default the actor's) to hold the policy's entropy at `target_entropy` (by default minus the number of
    action dimensions). `log_space` learns log alpha; otherwise alpha itself is learned, and kept positive.
    """

    critics, gaussian = 2, True
    skips_guards = True

    def __init__(
        self,
        model: Model,
        gamma: float = 0.99,
        tau: float = 0.005,
        alpha: float = 0.2,
        actor_lr: float | Schedule = 3e-4,
        critic_lr: float | Schedule = 3e-4,
        *,
        learn_alpha: bool = False,
        log_space: bool = True,
        alpha_lr: float | Schedule | None = None,
        target_entropy: float | None = None,
        clip_norm: float | None = None,
        clip_value: float | None = None,
        adam_epsilon: float = 1e-8,
        engine: Engine | str = "auto",
        seed: Any = None,
    ) -> None:
        require(0 <= alpha < math.inf and (alpha or not learn_alpha), f"alpha must be positive, not {alpha}.")
        actor, critic = (
            Adam(lr, epsilon=adam_epsilon, clip_norm=clip_norm, clip_value=clip_value) for lr in (actor_lr, critic_lr)
        )
        super().__init__(model, gamma, tau, actor, critic, engine, seed)
        self.target_entropy, self._fixed_alpha = target_entropy, alpha
        temperature_lr = actor_lr if alpha_lr is None else alpha_lr
        self.temperature = Multiplier(alpha, temperature_lr, log_space) if learn_alpha else None

    @property
    def alpha(self) -> float:
        return self._fixed_alpha if self.temperature is None else self.temperature.value

    @alpha.setter
    def alpha(self, value: float) -> None:
        self._fixed_alpha = value
        if self.temperature is not None:
            self.temperature.value = value

    def critic_loss(
        self,
        obs: Tensor,
        action: Tensor,
        reward: Tensor,
        discount: Tensor,
        next_obs: Tensor,
        weight: Tensor | None,
        noise: Tensor,
        alpha: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        target = self.soft_target(reward, discount, next_obs, noise, alpha)
        return losses.critic_regression(self.model.value(obs, action), target, weight)

    def soft_target(self, reward: Tensor, discount: Tensor, next_obs: Tensor, noise: Tensor, alpha: Tensor) -> Tensor:
        with paddle.no_grad():
            mean, log_std = self.model.policy(next_obs)
            next_action, log_prob = losses.squashed_gaussian(mean, log_std, noise)
            next_q = paddle.minimum(*self.target_model.value(next_obs, next_action))
            return losses.td_target(reward, discount, next_q - alpha * log_prob)

    def actor_loss(self, obs: Tensor, noise: Tensor, alpha: Tensor) -> tuple[Tensor, Tensor]:
        """The loss, and the policy's entropy."""
        mean, log_std = self.model.policy(obs)
        action, log_prob = losses.squashed_gaussian(mean, log_std, noise)
        q = paddle.minimum(*self.model.value(obs, action))
        return (alpha * log_prob - q).mean(), -log_prob.mean()

    def update(self, batch: Batch) -> ActorCriticStats:
        shape, alpha = batch.action.shape, np.array([self.alpha], np.float32)
        (loss, q, error), extras = split(self.critic_step(*batch[:5], batch.weight, self.noise(shape), alpha), 3)
        (actor_loss, entropy), more = split(self.actor_step(batch.obs, self.noise(shape), alpha), 2, "actor_extra")
        self.adjust_temperature(entropy.item(), shape[1])
        self.sync_target()
        stats = ActorCriticStats(loss.item(), q.item(), error, actor_loss.item(), alpha.item(), entropy.item())
        return extended(stats, extras | more)

    def adjust_temperature(self, entropy: float, act_dim: int) -> None:
        if self.temperature is not None:
            self.temperature.descend(entropy - (-act_dim if self.target_entropy is None else self.target_entropy))

    def sample(self, obs: Any) -> tuple[Tensor, Tensor]:
        """Actions drawn from the policy, and their (B, 1) log densities."""
        mean, log_std = self.gaussian_of(as_array(obs).astype(np.float32, copy=False))
        return losses.squashed_gaussian(*map(paddle.to_tensor, (mean, log_std, self.noise(mean.shape))))
