"""Twin delayed DDPG (Fujimoto, van Hoof and Meger, 2018)."""

from typing import Any

import paddle
from paddle import Tensor

from parlkit.algorithms import losses
from parlkit.algorithms.base.actor_critic import ActorCriticLearner, ActorCriticStats
from parlkit.algorithms.base.optimizers import OptimizerChoice, make_optimizers
from parlkit.algorithms.base.stats import extended, split
from parlkit.data import Batch
from parlkit.engine import Engine
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.errors import require
from parlkit.models import Model


class TD3(ActorCriticLearner):
    """Twin delayed DDPG (Fujimoto, van Hoof and Meger, 2018).

        a' = clip(pi'(s') + clip(policy_noise * N(0, 1), -noise_clip, noise_clip), -1, 1)
        y = r + discount * min(Q1'(s', a'), Q2'(s', a'))
        critic loss = mean((y - Q1(s, a))^2) + mean((y - Q2(s, a))^2)
        actor loss = -mean(Q1(s, pi(s)))

    Args:
        model: As for DDPG, but `value` gives two (B, 1) tensors, and `Q1(obs, action)` gives the first alone.
        gamma: Discount factor per env step, from 0 to 1.
        tau: Soft (Polyak) update coefficient: `target = (1 - tau) * target + tau * model`. 1 is a hard update.
        actor_lr: The actor's learning rate: a number, or a schedule over the actor's own gradient steps.
        critic_lr: The critics' learning rate: a number, or a schedule over updates.
        policy_noise: Standard deviation of the target policy smoothing noise, for actions in [-1, 1].
        noise_clip: Upper bound on the magnitude of that noise.
        policy_freq: The number of critic updates for each update of the actor and the target networks.
        clip_norm: Upper bound on the global norm of an optimiser's gradient, or None for no bound.
        clip_value: Upper bound on the magnitude of each element of the gradient, or None for no bound.
        optimizer: "adam", "adamw", "rmsprop" or "sgd"; or the class of an `engine.Optimizer`, a `partial` of one, or
            for a single network an instance.
        adam_epsilon: The constant that Adam adds to its denominator.
        engine: "auto", "compiled", "eager" or an `Engine`: what runs the losses and the policy.
        seed: Seed of the NumPy generator that draws the noise for the losses. None seeds it from the system.
    """

    methods, critics = (*ActorCriticLearner.methods, "Q1"), 2
    skips_guards = True

    def __init__(
        self,
        model: Model,
        gamma: float = 0.99,
        tau: float = 0.005,
        actor_lr: LearningRate = 3e-4,
        critic_lr: LearningRate = 3e-4,
        policy_noise: float = 0.2,
        noise_clip: float = 0.5,
        policy_freq: int = 2,
        *,
        clip_norm: float | None = None,
        clip_value: float | None = None,
        optimizer: OptimizerChoice = "adam",
        adam_epsilon: float = 1e-8,
        engine: Engine | str = "auto",
        seed: Any = None,
    ) -> None:
        require(policy_noise >= 0 and noise_clip >= 0, "policy_noise and noise_clip must be zero or positive.")
        require(policy_freq >= 1, f"policy_freq must be at least 1, not {policy_freq}.")
        self.policy_noise, self.noise_clip, self.policy_freq = policy_noise, noise_clip, policy_freq
        actor, critic = make_optimizers(
            optimizer, actor_lr, critic_lr, clip_norm=clip_norm, clip_value=clip_value, adam_epsilon=adam_epsilon
        )
        super().__init__(model, gamma, tau, actor, critic, engine, seed)

    def critic_loss(
        self,
        obs: Tensor,
        action: Tensor,
        reward: Tensor,
        discount: Tensor,
        next_obs: Tensor,
        weight: Tensor | None,
        noise: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The sum of both critics' mean squared TD errors, the mean Q-value and the (B,) TD errors.

        Args:
            obs: (B, ...) preprocessed observations.
            action: (B, A) actions in [-1, 1].
            reward: (B,) discounted sum of the rewards in each n-step window.
            discount: (B,) `gamma^k` for a window of k steps, or 0 where the episode terminated.
            next_obs: (B, ...) preprocessed observations at the end of each n-step window.
            weight: (B,) importance weights from prioritised replay, or None for equal weights.
            noise: (B, A) standard normal samples, for target policy smoothing.
        """
        with paddle.no_grad():
            smoothing = (self.policy_noise * noise).clip(-self.noise_clip, self.noise_clip)
            next_action = (self.target_model.policy(next_obs) + smoothing).clip(-1.0, 1.0)
            next_q = paddle.minimum(*self.target_model.value(next_obs, next_action))
            target = losses.td_target(reward, discount, next_q)
        return losses.critic_regression(self.model.value(obs, action), target, weight)

    def actor_loss(self, obs: Tensor) -> Tensor:
        """The scalar `-mean(Q1(s, pi(s)))`.

        Args:
            obs: (B, ...) preprocessed observations.
        """
        return -self.model.Q1(obs, self.model.policy(obs)).mean()

    def update(self, batch: Batch) -> ActorCriticStats:
        """A gradient step of the critics. Every `policy_freq` updates, also one of the actor and a soft update.

        Args:
            batch: B transitions with actions in [-1, 1].
        """
        batch = self.popart.normalize(batch)
        outputs = self.critic_step(*batch[:5], batch.weight, self.noise(batch.action.shape))
        (loss, q, error), extras = split(outputs, 3)
        stats = self.popart.unnormalize(ActorCriticStats(loss.item(), q.item(), error))
        if self.critic_optimizer.updates % self.policy_freq == 0:
            (actor_loss,), more = split(self.actor_step(*self._actor_inputs(batch)), 1, "actor_extra")
            stats, extras = stats._replace(actor_loss=self._actor_loss_in_env_units(actor_loss.item())), extras | more
            self.sync_target()
        return extended(stats, extras)

    def learn(self, obs: Any, action: Any, reward: Any, next_obs: Any, terminal: Any) -> Tensor:
        """One update with PARL's arguments, as tensors or arrays. Returns the critics' loss.

        Args:
            obs: (B, ...) preprocessed observations.
            action: (B, A) actions in [-1, 1].
            reward: (B,) or (B, 1) rewards.
            next_obs: (B, ...) observations one step later.
            terminal: (B,) or (B, 1), true where the episode terminated. A time limit is not a terminal.
        """
        return paddle.full([], self.update(self._parl_batch(obs, action, reward, next_obs, terminal)).loss)

    def _actor_inputs(self, batch: Batch) -> tuple[Any, ...]:
        return (batch.obs,)

    def _actor_loss_in_env_units(self, loss: float) -> float:
        return self.popart.scale * loss - self.popart.mean
