"""Soft actor-critic (Haarnoja et al., 2018), with a fixed or a learned temperature."""

import math

import numpy as np
import paddle
from paddle import Tensor
from typing_extensions import Unpack

from parlkit.algorithms import losses
from parlkit.algorithms.base.actor_critic import ActorCriticLearner, ActorCriticStats, Outputs, Pairs
from parlkit.algorithms.base.algorithm import Seed
from parlkit.algorithms.base.multiplier import Multiplier
from parlkit.algorithms.base.optimizers import OptimizerOptions, read_options
from parlkit.algorithms.base.parl_batches import model_input
from parlkit.data import Batch
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.engine.tensors import Array
from parlkit.errors import require
from parlkit.models import Model
from parlkit.tree import Tree


class SAC(ActorCriticLearner):
    """Soft actor-critic (Haarnoja et al., 2018). The policy is a Gaussian squashed by tanh.

        y = r + discount * (min(Q1'(s', a'), Q2'(s', a')) - alpha * log pi(a'|s')),  a' ~ pi(s')
        critic loss = mean((y - Q1(s, a))^2) + mean((y - Q2(s, a))^2)
        actor loss = mean(alpha * log pi(b|s) - min(Q1(s, b), Q2(s, b))),  b ~ pi(s)
        temperature loss = log(alpha) * (entropy - target_entropy)

    Args:
        model: As for DDPG, but `policy` gives a mean and a log standard deviation, and `value` two (B, 1) tensors.
        alpha: The temperature, which weights the entropy. With `learn_alpha` it is the initial value, in the
            network's units if values are normalised.
        learn_alpha: Whether the temperature is learned.
        log_space: Whether `log(alpha)` is the learned parameter. If not, alpha itself is, and is kept positive.
        alpha_lr: The temperature's learning rate, or None for `actor_lr`.
        target_entropy: The entropy in nats that a learned temperature aims for, or None for -A.
    """

    critics, gaussian = 2, True
    normalizable = skips_guards = True
    _actor_outputs = ("actor_loss", "entropy")
    _loss_methods = (*ActorCriticLearner._loss_methods, "soft_target")

    def __init__(
        self,
        model: Model,
        gamma: float = 0.99,
        tau: float = 0.005,
        alpha: float = 0.2,
        actor_lr: LearningRate = 3e-4,
        critic_lr: LearningRate = 3e-4,
        *,
        learn_alpha: bool = False,
        log_space: bool = True,
        alpha_lr: LearningRate | None = None,
        target_entropy: float | None = None,
        policy_freq: int = 1,
        seed: Seed = None,
        **options: Unpack[OptimizerOptions],
    ) -> None:
        require(0 <= alpha < math.inf and (alpha or not learn_alpha), f"alpha must be positive, not {alpha}.")
        require(policy_freq >= 1, f"policy_freq must be at least 1, not {policy_freq}.")
        (actor, critic), engine = read_options(self, options, actor_lr, critic_lr)
        super().__init__(model, gamma, tau, actor, critic, engine, seed)
        self.target_entropy, self._fixed_alpha, self.policy_freq = target_entropy, alpha, policy_freq
        temperature_lr = actor_lr if alpha_lr is None else alpha_lr
        self.temperature = Multiplier(alpha, temperature_lr, log_space) if learn_alpha else None

    @property
    def alpha(self) -> float:
        """The current temperature, in the env's units. It can be assigned to."""
        return self._fixed_alpha if self.temperature is None else self.temperature.value * self.popart.scale

    @alpha.setter
    def alpha(self, value: float) -> None:
        self._fixed_alpha = value
        if self.temperature is not None:
            self.temperature.value = value / self.popart.scale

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
        """Both critics' summed losses against `soft_target`, the mean Q-value and the (B,) TD errors."""
        if not self._supports:
            target = self.soft_target(reward, discount, next_obs, noise, alpha)
            return losses.critic_regression(self.model.value(obs, action), target, weight)
        target = self.soft_target(reward, discount, next_obs, noise, alpha, beside=(obs, action))
        mean, log_std = self.model.policy(next_obs)
        next_action = losses.squashed_gaussian(mean, log_std, noise)[0].detach()
        return self._regression((obs, action), (next_obs, next_action), target, weight)

    def soft_target(
        self,
        reward: Tensor,
        discount: Tensor,
        next_obs: Tensor,
        noise: Tensor,
        alpha: Tensor,
        beside: Pairs | None = None,
    ) -> Tensor:
        """The (B,) target `r + discount * (min(Q1', Q2') - alpha * log pi(a'|s'))`, with no gradient.

        Args:
            beside: For categorical critics, the batch's observations and actions: see `ActorCritic.distributions`.
        """
        with paddle.no_grad():
            mean, log_std = self.model.policy(next_obs)
            next_action, log_prob = losses.squashed_gaussian(mean, log_std, noise)
            next_q = paddle.minimum(*self._next_values((next_obs, next_action), beside))
            return losses.td_target(reward, discount, next_q - alpha * log_prob)

    def actor_loss(self, obs: Tensor, noise: Tensor, alpha: Tensor) -> tuple[Tensor, Tensor]:
        """The scalar `mean(alpha * log pi - min(Q1, Q2))`, and the entropy estimate `-mean(log pi)`."""
        mean, log_std = self.model.policy(obs)
        action, log_prob = losses.squashed_gaussian(mean, log_std, noise)
        q = paddle.minimum(*self.model.value(obs, action))
        return (alpha * log_prob - q).mean(), -log_prob.mean()

    def critic_inputs(self, batch: Batch) -> tuple[Tree, ...]:
        return *super().critic_inputs(batch), self.noise(batch.action.shape), self._alpha_input()

    def actor_inputs(self, batch: Batch, critics: Outputs) -> tuple[Tree, ...]:
        return batch.obs, self.noise(batch.action.shape), self._alpha_input()

    def adjust_temperature(self, entropy: float, act_dim: int) -> None:
        """Take one gradient step on the temperature loss, if the temperature is learned.

        Args:
            entropy: The policy's entropy on the batch, in nats.
            act_dim: The number of action dimensions. The default target entropy is `-act_dim`.
        """
        if self.temperature is not None:
            self.temperature.descend(entropy - (-act_dim if self.target_entropy is None else self.target_entropy))

    def sample(self, obs: Array) -> tuple[Tensor, Tensor]:
        """Draw (B, A) actions from the policy, and return them with their (B, 1) log densities.

        Args:
            obs: (B, ...) preprocessed observations, as a tensor or an array.
        """
        mean, log_std = self.gaussian_of(model_input(self.model, obs))
        return losses.squashed_gaussian(*map(paddle.to_tensor, (mean, log_std, self.noise(mean.shape))))

    def _alpha_input(self) -> np.ndarray:
        return np.array([self.alpha / self.popart.scale], np.float32)

    def _conclude(self, outputs: Outputs, batch: Batch) -> ActorCriticStats:
        stats = super()._conclude(outputs | {"alpha": self._alpha_input()}, batch)
        if stats.entropy is not None:
            self.adjust_temperature(stats.entropy, batch.action.shape[1])
        return stats

    def _after_rescaling(self, factor: float) -> None:
        if self.temperature is not None:
            self.temperature.value *= factor
