"""Soft actor-critic (Haarnoja et al., 2018), with a fixed or a learned temperature."""

import math
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from parlkit.algorithms import losses
from parlkit.algorithms.base.actor_critic import ActorCriticLearner, ActorCriticStats
from parlkit.algorithms.base.algorithm import model_input
from parlkit.algorithms.base.multiplier import Multiplier
from parlkit.algorithms.base.optimizers import OptimizerChoice, make_optimizers
from parlkit.algorithms.base.stats import extended, split
from parlkit.data import Batch
from parlkit.engine import Engine
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.errors import require
from parlkit.models import Model


class SAC(ActorCriticLearner):
    """Soft actor-critic (Haarnoja et al., 2018). The policy is a Gaussian squashed by tanh.

        y = r + discount * (min(Q1'(s', a'), Q2'(s', a')) - alpha * log pi(a'|s')),  a' ~ pi(s')
        critic loss = mean((y - Q1(s, a))^2) + mean((y - Q2(s, a))^2)
        actor loss = mean(alpha * log pi(b|s) - min(Q1(s, b), Q2(s, b))),  b ~ pi(s)
        temperature loss = log(alpha) * (entropy - target_entropy)

    Args:
        model: As for DDPG, but `policy` gives a mean and a log standard deviation, and `value` two (B, 1) tensors.
        gamma: Discount factor per env step, from 0 to 1.
        tau: Soft (Polyak) update coefficient: `target = (1 - tau) * target + tau * model`. 1 is a hard update.
        alpha: The temperature, which weights the entropy. With `learn_alpha` it is the initial value, in the
            network's units if values are normalised.
        actor_lr: The actor's learning rate: a number, or a schedule over updates.
        critic_lr: The critics' learning rate: a number, or a schedule over updates.
        learn_alpha: Whether the temperature is learned.
        log_space: Whether `log(alpha)` is the learned parameter. If not, alpha itself is, and is kept positive.
        alpha_lr: The temperature's learning rate, or None for `actor_lr`.
        target_entropy: The entropy in nats that a learned temperature aims for, or None for -A.
        clip_norm: Upper bound on the global norm of an optimiser's gradient, or None for no bound.
        clip_value: Upper bound on the magnitude of each element of the gradient, or None for no bound.
        optimizer: "adam", "adamw", "rmsprop" or "sgd"; or the class of an `engine.Optimizer`, a `partial` of one, or
            for a single network an instance.
        adam_epsilon: The constant that Adam adds to its denominator.
        engine: "auto", "compiled", "eager" or an `Engine`: what runs the losses and the policy.
        seed: Seed of the NumPy generator that draws the noise for the losses. None seeds it from the system.
    """

    critics, gaussian = 2, True
    skips_guards = True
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
        clip_norm: float | None = None,
        clip_value: float | None = None,
        optimizer: OptimizerChoice = "adam",
        adam_epsilon: float = 1e-8,
        engine: Engine | str = "auto",
        seed: Any = None,
    ) -> None:
        require(0 <= alpha < math.inf and (alpha or not learn_alpha), f"alpha must be positive, not {alpha}.")
        actor, critic = make_optimizers(
            optimizer, actor_lr, critic_lr, clip_norm=clip_norm, clip_value=clip_value, adam_epsilon=adam_epsilon
        )
        super().__init__(model, gamma, tau, actor, critic, engine, seed)
        self.target_entropy, self._fixed_alpha = target_entropy, alpha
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
        """The sum of both critics' mean squared errors against `soft_target`, the mean Q-value and the (B,) TD errors.

        Args:
            obs: (B, ...) preprocessed observations.
            action: (B, A) actions in [-1, 1].
            reward: (B,) discounted sum of the rewards in each n-step window.
            discount: (B,) `gamma^k` for a window of k steps, or 0 where the episode terminated.
            next_obs: (B, ...) preprocessed observations at the end of each n-step window.
            weight: (B,) importance weights from prioritised replay, or None for equal weights.
            noise: (B, A) standard normal samples, which draw the next action.
            alpha: (1,) the temperature.
        """
        target = self.soft_target(reward, discount, next_obs, noise, alpha)
        return losses.critic_regression(self.model.value(obs, action), target, weight)

    def soft_target(self, reward: Tensor, discount: Tensor, next_obs: Tensor, noise: Tensor, alpha: Tensor) -> Tensor:
        """The (B,) target `r + discount * (min(Q1', Q2') - alpha * log pi(a'|s'))`, with no gradient.

        Args:
            reward: (B,) discounted sum of the rewards in each n-step window.
            discount: (B,) `gamma^k` for a window of k steps, or 0 where the episode terminated.
            next_obs: (B, ...) preprocessed observations at the end of each n-step window.
            noise: (B, A) standard normal samples, which draw the next action `a'`.
            alpha: (1,) the temperature.
        """
        with paddle.no_grad():
            mean, log_std = self.model.policy(next_obs)
            next_action, log_prob = losses.squashed_gaussian(mean, log_std, noise)
            next_q = paddle.minimum(*self.target_model.value(next_obs, next_action))
            return losses.td_target(reward, discount, next_q - alpha * log_prob)

    def actor_loss(self, obs: Tensor, noise: Tensor, alpha: Tensor) -> tuple[Tensor, Tensor]:
        """The scalar `mean(alpha * log pi - min(Q1, Q2))`, and the entropy estimate `-mean(log pi)`.

        Args:
            obs: (B, ...) preprocessed observations.
            noise: (B, A) standard normal samples, which draw the policy's action.
            alpha: (1,) the temperature.
        """
        mean, log_std = self.model.policy(obs)
        action, log_prob = losses.squashed_gaussian(mean, log_std, noise)
        q = paddle.minimum(*self.model.value(obs, action))
        return (alpha * log_prob - q).mean(), -log_prob.mean()

    def update(self, batch: Batch) -> ActorCriticStats:
        """A gradient step each of the critics, the actor and a learned temperature, and then a soft update.

        Args:
            batch: B transitions with actions in [-1, 1].
        """
        batch = self.popart.normalize(batch)
        shape, alpha = batch.action.shape, np.array([self.alpha / self.popart.scale], np.float32)
        (loss, q, error), extras = split(self.critic_step(*batch[:5], batch.weight, self.noise(shape), alpha), 3)
        (actor_loss, entropy), more = split(self.actor_step(batch.obs, self.noise(shape), alpha), 2, "actor_extra")
        self.adjust_temperature(entropy.item(), shape[1])
        self.sync_target()
        stats = ActorCriticStats(loss.item(), q.item(), error, actor_loss.item(), alpha.item(), entropy.item())
        return extended(self.popart.unnormalize(stats), extras | more)

    def adjust_temperature(self, entropy: float, act_dim: int) -> None:
        """Take one gradient step on the temperature loss, if the temperature is learned.

        Args:
            entropy: The policy's entropy on the batch, in nats.
            act_dim: The number of action dimensions. The default target entropy is `-act_dim`.
        """
        if self.temperature is not None:
            self.temperature.descend(entropy - (-act_dim if self.target_entropy is None else self.target_entropy))

    def sample(self, obs: Any) -> tuple[Tensor, Tensor]:
        """Draw (B, A) actions from the policy, and return them with their (B, 1) log densities.

        Args:
            obs: (B, ...) preprocessed observations, as a tensor or an array.
        """
        mean, log_std = self.gaussian_of(model_input(self.model, obs))
        return losses.squashed_gaussian(*map(paddle.to_tensor, (mean, log_std, self.noise(mean.shape))))

    def _after_rescaling(self, factor: float) -> None:
        if self.temperature is not None:
            self.temperature.value *= factor
