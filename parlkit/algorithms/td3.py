"""Twin delayed DDPG (Fujimoto, van Hoof and Meger, 2018)."""

import paddle
from paddle import Tensor
from typing_extensions import Unpack

from parlkit.algorithms import losses
from parlkit.algorithms.base.actor_critic import ActorCriticLearner
from parlkit.algorithms.base.algorithm import Seed
from parlkit.algorithms.base.optimizers import OptimizerOptions, read_options
from parlkit.data import Batch
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.engine.tensors import Array
from parlkit.errors import require
from parlkit.models import Model
from parlkit.tree import Tree


class TD3(ActorCriticLearner):
    """Twin delayed DDPG (Fujimoto, van Hoof and Meger, 2018).

        a' = clip(pi'(s') + clip(policy_noise * N(0, 1), -noise_clip, noise_clip), -1, 1)
        y = r + discount * min(Q1'(s', a'), Q2'(s', a'))
        critic loss = mean((y - Q1(s, a))^2) + mean((y - Q2(s, a))^2)
        actor loss = -mean(Q1(s, pi(s)))

    Args:
        model: As for DDPG, but `value` gives two (B, 1) tensors, and `Q1(obs, action)` gives the first alone.
        policy_noise: Standard deviation of the target policy smoothing noise, for actions in [-1, 1].
        noise_clip: Upper bound on the magnitude of that noise.
        saturation_penalty: Weight of `losses.saturation` in the actor's loss, which keeps its tanh from sticking.
    """

    methods, critics = (*ActorCriticLearner.methods, "Q1"), 2
    normalizable = skips_guards = True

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
        saturation_penalty: float = 0.0,
        seed: Seed = None,
        **options: Unpack[OptimizerOptions],
    ) -> None:
        require(policy_noise >= 0 and noise_clip >= 0, "policy_noise and noise_clip must be zero or positive.")
        require(policy_freq >= 1, f"policy_freq must be at least 1, not {policy_freq}.")
        require(saturation_penalty >= 0, f"saturation_penalty must be zero or positive, not {saturation_penalty}.")
        self.saturation_penalty = saturation_penalty
        self.policy_noise, self.noise_clip, self.policy_freq = policy_noise, noise_clip, policy_freq
        (actor, critic), engine = read_options(self, options, actor_lr, critic_lr)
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
        """The sum of both critics' mean squared TD errors, the mean Q-value and the (B,) TD errors."""
        with paddle.no_grad():
            smoothing = (self.policy_noise * noise).clip(-self.noise_clip, self.noise_clip)
            next_action = (self.target_model.policy(next_obs) + smoothing).clip(-1.0, 1.0)
            now, then = (obs, action), (next_obs, next_action)
            target = losses.td_target(reward, discount, paddle.minimum(*self._next_values(then, now)))
        return self._regression(now, then, target, weight)

    def actor_loss(self, obs: Tensor) -> Tensor:
        """The scalar `-mean(Q1(s, pi(s)))`, and any penalty on saturation."""
        action = self.model.policy(obs)
        loss = -self.model.Q1(obs, action).mean()
        return loss + self.saturation_penalty * losses.saturation(action) if self.saturation_penalty else loss

    def critic_inputs(self, batch: Batch) -> tuple[Tree, ...]:
        return *super().critic_inputs(batch), self.noise(batch.action.shape)

    def learn(self, obs: Array, action: Array, reward: Array, next_obs: Array, terminal: Array) -> Tensor:
        """One update with PARL's arguments, as tensors or arrays. Returns the critics' loss."""
        return paddle.full([], self.update(self._parl_batch(obs, action, reward, next_obs, terminal)).loss)
