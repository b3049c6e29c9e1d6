"""Twin delayed DDPG (Fujimoto, van Hoof and Meger, 2018)."""

from typing import Any

import paddle
from paddle import Tensor

from parlkit.algorithms import losses
from parlkit.algorithms.actor_critic import ActorCriticLearner, ActorCriticStats
from parlkit.algorithms.stats import extended, split
from parlkit.data import Batch
from parlkit.engine import Adam, Engine
from parlkit.errors import require
from parlkit.models import Model
from parlkit.schedules import Schedule


class TD3(ActorCriticLearner):
    """`model` is as for DDPG, but `value` gives two critics' values and `Q1(obs, action)` the first's.

    The target's action gets Gaussian noise of deviation `policy_noise`, clipped to `noise_clip`. The actor
    and the targets move once in `policy_freq` updates, and `actor_lr` counts those.
    """

    methods, critics = (*ActorCriticLearner.methods, "Q1"), 2
    skips_guards = True

    def __init__(
        self,
        model: Model,
        gamma: float = 0.99,
        tau: float = 0.005,
        actor_lr: float | Schedule = 3e-4,
        critic_lr: float | Schedule = 3e-4,
        policy_noise: float = 0.2,
        noise_clip: float = 0.5,
        policy_freq: int = 2,
        *,
        clip_norm: float | None = None,
        clip_value: float | None = None,
        adam_epsilon: float = 1e-8,
        engine: Engine | str = "auto",
        seed: Any = None,
    ) -> None:
        require(policy_noise >= 0 and noise_clip >= 0, "policy_noise and noise_clip must be zero or positive.")
        require(policy_freq >= 1, f"policy_freq must be at least 1, not {policy_freq}.")
        self.policy_noise, self.noise_clip, self.policy_freq = policy_noise, noise_clip, policy_freq
        actor, critic = (
            Adam(lr, epsilon=adam_epsilon, clip_norm=clip_norm, clip_value=clip_value) for lr in (actor_lr, critic_lr)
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
        with paddle.no_grad():
            smoothing = (self.policy_noise * noise).clip(-self.noise_clip, self.noise_clip)
            next_action = (self.target_model.policy(next_obs) + smoothing).clip(-1.0, 1.0)
            next_q = paddle.minimum(*self.target_model.value(next_obs, next_action))
            target = losses.td_target(reward, discount, next_q)
        return losses.critic_regression(self.model.value(obs, action), target, weight)

    def actor_loss(self, obs: Tensor) -> Tensor:
        return -self.model.Q1(obs, self.model.policy(obs)).mean()

    def update(self, batch: Batch) -> ActorCriticStats:
        outputs = self.critic_step(*batch[:5], batch.weight, self.noise(batch.action.shape))
        (loss, q, error), extras = split(outputs, 3)
        stats = ActorCriticStats(loss.item(), q.item(), error)
        if self.critic_optimizer.updates % self.policy_freq == 0:
            (actor_loss,), more = split(self.actor_step(batch.obs), 1, "actor_extra")
            stats, extras = stats._replace(actor_loss=actor_loss.item()), extras | more
            self.sync_target()
        return extended(stats, extras)

    def learn(self, obs: Any, action: Any, reward: Any, next_obs: Any, terminal: Any) -> Tensor:
        """PARL's update, on tensors or arrays. Returns the critics' loss."""
        return paddle.full([], self.update(self._parl_batch(obs, action, reward, next_obs, terminal)).loss)
