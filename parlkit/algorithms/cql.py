"""Conservative Q-learning for continuous actions (Kumar, Zhou, Tucker and Levine, 2020), on SAC."""

import math
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle import Tensor

from parlkit.algorithms import losses
from parlkit.algorithms.multiplier import Multiplier
from parlkit.algorithms.sac import SAC
from parlkit.algorithms.stats import extended, split
from parlkit.data import Batch
from parlkit.engine import Engine
from parlkit.errors import require
from parlkit.models import Model
from parlkit.schedules import Schedule


class CQLStats(NamedTuple):
    loss: float  # the critics', with the penalty
    q: float
    td_error: np.ndarray
    actor_loss: float
    alpha: float
    entropy: float
    td_loss: float  # the critics', without it
    gap: float  # logsumexp(C) - Q(s, a_data), before its weight, as the mean of the two critics
    multiplier: float | None  # Lagrange's


class CQL(SAC):
    """Each critic's loss is its squared TD error plus `min_q_weight` * (logsumexp(C) - Q(s, a_data)).

    C holds Q(s, a) less the log density of a, for `sampled_actions` actions from each of the uniform
    distribution, pi(s) and pi(s'). With `min_q_version=2` it holds plain values, and Q(s, a_data) too.

    `with_lagrange` multiplies the penalty by a learned number, which grows while `min_q_weight` * gap is above
    `lagrange_thresh` and shrinks while it is below. For the first `policy_eval_start` updates the actor clones
    the data's actions, and then its loss keeps `cloning_weight` times that term. The backup has no entropy term
    unless `backup_entropy`. The rest is as for SAC.
    """

    skips_guards = True

    def __init__(
        self,
        model: Model,
        gamma: float = 0.99,
        tau: float = 0.005,
        actor_lr: float | Schedule = 1e-4,
        critic_lr: float | Schedule = 3e-4,
        policy_eval_start: int = 40_000,
        with_automatic_entropy_tuning: bool = True,
        with_lagrange: bool = False,
        lagrange_thresh: float = 10.0,
        min_q_version: int = 3,
        min_q_weight: float = 5.0,
        alpha: float = 1.0,
        *,
        sampled_actions: int = 10,
        cloning_weight: float = 0.0,
        backup_entropy: bool = False,
        log_space: bool = True,
        alpha_lr: float | Schedule | None = None,
        target_entropy: float | None = None,
        clip_norm: float | None = None,
        clip_value: float | None = None,
        adam_epsilon: float = 1e-8,
        engine: Engine | str = "auto",
        seed: Any = None,
    ) -> None:
        for name, value in {"min_q_weight": min_q_weight, "cloning_weight": cloning_weight}.items():
            require(value >= 0, f"{name} must be zero or positive, not {value}.")
        require(sampled_actions >= 1, f"sampled_actions must be at least 1, not {sampled_actions}.")
        self.policy_eval_start, self.lagrange_thresh = policy_eval_start, lagrange_thresh
        self.min_q_version, self.min_q_weight = min_q_version, min_q_weight
        self.sampled_actions, self.cloning_weight, self.backup_entropy = sampled_actions, cloning_weight, backup_entropy
        super().__init__(
            model,
            gamma,
            tau,
            alpha,
            actor_lr,
            critic_lr,
            learn_alpha=with_automatic_entropy_tuning,
            log_space=log_space,
            alpha_lr=alpha_lr,
            target_entropy=target_entropy,
            clip_norm=clip_norm,
            clip_value=clip_value,
            adam_epsilon=adam_epsilon,
            engine=engine,
            seed=seed,
        )
        self.lagrange = Multiplier(1.0, critic_lr, log_space=True) if with_lagrange else None
        self.critic_step = self.engine.minimize(
            self.conservative_loss, model.get_critic_params(), self.critic_optimizer
        )
        self.actor_step = self.engine.minimize(self.anchored_loss, model.get_actor_params(), self.actor_optimizer)
        self.cloning_step = self.engine.minimize(self.cloning_loss, model.get_actor_params(), self.actor_optimizer)

    def conservative_loss(
        self,
        obs: Tensor,
        action: Tensor,
        reward: Tensor,
        discount: Tensor,
        next_obs: Tensor,
        weight: Tensor | None,
        noise: Tensor,
        alpha: Tensor,
        draws: Tensor,
        strength: Tensor,
    ) -> tuple[Tensor, ...]:
        """SAC's critic loss and its statistics, with `strength` times each critic's gap added; that loss; the gap."""
        values = self.model.value(obs, action)
        target = self.soft_target(reward, discount, next_obs, noise, alpha)
        td_loss, q, error = losses.critic_regression(values, target, weight)
        with paddle.no_grad():
            actions, log_density = self.candidates(obs, next_obs, draws)  # (B, 3K, A) and (B, 3K)
        size, count = log_density.shape
        repeated = obs.unsqueeze(1).expand([size, count, *obs.shape[1:]]).reshape([size * count, *obs.shape[1:]])
        gaps = []
        for own, others in zip(values, self.model.value(repeated, actions.reshape([size * count, -1])), strict=True):
            others = others.reshape([size, count])
            scores = others - log_density if self.min_q_version == 3 else paddle.concat([others, own], axis=1)
            gaps.append(losses.weighted_mean(losses.sampled_cql_penalty(scores, own), weight))
        return td_loss + strength.sum() * (gaps[0] + gaps[1]), q, error, td_loss, (gaps[0] + gaps[1]) / 2

    def candidates(self, obs: Tensor, next_obs: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        """Actions and their log densities, from (3, B, K, A) draws: uniform in [-1, 1], and twice standard normal."""
        actions, densities = [draws[0]], [paddle.full([*draws.shape[1:3], 1], -draws.shape[3] * math.log(2))]
        for state, noise in ((obs, draws[1]), (next_obs, draws[2])):
            mean, log_std = self.model.policy(state)
            action, log_prob = losses.squashed_gaussian(mean.unsqueeze(1), log_std.unsqueeze(1), noise)
            actions.append(action)
            densities.append(log_prob)
        return paddle.concat(actions, axis=1), paddle.concat(densities, axis=1).squeeze(2)

    def cloning_loss(self, obs: Tensor, noise: Tensor, alpha: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """SAC's actor loss with the log density of the data's action in place of Q, and the entropy."""
        mean, log_std = self.model.policy(obs)
        log_prob = losses.squashed_gaussian(mean, log_std, noise)[1]
        return (alpha * log_prob - losses.squashed_log_density(mean, log_std, action)).mean(), -log_prob.mean()

    def anchored_loss(self, obs: Tensor, noise: Tensor, alpha: Tensor, action: Tensor) -> tuple[Any, ...]:
        """SAC's actor loss, less `cloning_weight` times the log density of the data's action, and the entropy."""
        loss, *rest = self.actor_loss(obs, noise, alpha)
        if self.cloning_weight:
            mean, log_std = self.model.policy(obs)
            loss = loss - self.cloning_weight * losses.squashed_log_density(mean, log_std, action).mean()
        return loss, *rest

    def update(self, batch: Batch) -> CQLStats:  # type: ignore[override]
        shape, alpha = batch.action.shape, np.array([self.alpha], np.float32)
        multiplier = None if self.lagrange is None else self.lagrange.value
        strength = np.array([self.min_q_weight * (multiplier or 1)], np.float32)
        draws = self.noise((3, shape[0], self.sampled_actions, shape[1]))
        draws[0] = self.rng.uniform(-1, 1, draws.shape[1:])
        cloning = self.critic_optimizer.updates < self.policy_eval_start
        inputs = (*batch[:5], batch.weight, self.noise(shape), alpha * self.backup_entropy, draws, strength)
        (loss, q, error, td_loss, gap), extras = split(self.critic_step(*inputs), 5)
        actor_step = self.cloning_step if cloning else self.actor_step
        (actor_loss, entropy), more = split(
            actor_step(batch.obs, self.noise(shape), alpha, batch.action), 2, "actor_extra"
        )
        self.adjust_temperature(entropy.item(), shape[1])
        if self.lagrange is not None:
            self.lagrange.descend(self.lagrange_thresh - self.min_q_weight * gap.item())
        self.sync_target()
        numbers = (each.item() for each in (actor_loss, alpha, entropy, td_loss, gap))
        return extended(CQLStats._make([loss.item(), q.item(), error, *numbers, multiplier]), extras | more)

    def learn(self, obs: Any, action: Any, reward: Any, next_obs: Any, terminal: Any) -> Any:
        """PARL's update. Returns the critics' loss, its squared-error part, the actor's loss and the penalty."""
        stats = self.update(self._parl_batch(obs, action, reward, next_obs, terminal))
        values = (stats.loss, stats.td_loss, stats.actor_loss, stats.loss - stats.td_loss)
        return tuple(paddle.full([], value) for value in values)
