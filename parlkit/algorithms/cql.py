"""Conservative Q-learning for continuous actions (Kumar, Zhou, Tucker and Levine, 2020), on SAC."""

import math
from typing import Any

import numpy as np
import paddle
from paddle import Tensor
from typing_extensions import Unpack

from parlkit.algorithms import losses
from parlkit.algorithms.base.actor_critic import ActorCriticStats, Outputs
from parlkit.algorithms.base.algorithm import Seed
from parlkit.algorithms.base.inputs import named_inputs
from parlkit.algorithms.base.multiplier import Multiplier
from parlkit.algorithms.base.optimizers import OptimizerOptions
from parlkit.algorithms.base.stats import extended
from parlkit.algorithms.sac import SAC
from parlkit.data import Batch
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.engine.tensors import Array
from parlkit.errors import require
from parlkit.models import Model
from parlkit.tree import Tree


class CQL(SAC):
    """Conservative Q-learning for continuous actions (Kumar, Zhou, Tucker and Levine, 2020), built on SAC.

        penalty_i = mean(logsumexp_k (Q_i(s, a_k) - log p(a_k)) - Q_i(s, a_data))
        critic loss = SAC's critic loss + multiplier * min_q_weight * (penalty_1 + penalty_2)
        actor loss = SAC's actor loss - cloning_weight * mean(log pi(a_data|s))

    The `a_k` are `sampled_actions` draws from each of three distributions p: the uniform one, `pi(s)` and `pi(s')`. The
    multiplier is 1 without `with_lagrange`. The positional arguments and their defaults are PARL's.

    Its statistics also have `td_loss`, the critics' loss without the penalty; `gap`, their mean penalty before its
    weight; and `multiplier`, which is None without `with_lagrange`.

    Args:
        policy_eval_start: The number of initial updates in which the actor minimises `cloning_loss` instead.
        with_automatic_entropy_tuning: Whether the temperature is learned. SAC calls it `learn_alpha`.
        with_lagrange: Whether the multiplier is learned, in log space and with the learning rate `critic_lr`.
        lagrange_thresh: The multiplier grows while `min_q_weight` times the critics' mean penalty is above this, and
            shrinks while it is below.
        min_q_version: 3 for the penalty above. 2 drops `log p(a_k)`, and adds `Q_i(s, a_data)` to the logsumexp.
        min_q_weight: Weight of the CQL penalty, which the paper calls alpha.
        alpha: SAC's temperature, or its initial value if it is learned.
        sampled_actions: The number K of actions drawn from each distribution, for each state.
        cloning_weight: Weight of the behaviour cloning term in the actor's loss. The paper has none.
        cloning_min_std: The least standard deviation, before tanh, that `log pi(a_data|s)` is taken at. Its gradient
            goes as 1 / std^2, so with no floor the states where the data is most regular drown out all the others.
        backup_entropy: Whether the TD target keeps SAC's entropy term.
    """

    normalizable = False  # its recipe scales the logged rewards instead
    skips_guards = True
    _critic_outputs = ("loss", "q", "td_error", "td_loss", "gap")

    def __init__(
        self,
        model: Model,
        gamma: float = 0.99,
        tau: float = 0.005,
        actor_lr: LearningRate = 1e-4,
        critic_lr: LearningRate = 3e-4,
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
        cloning_min_std: float = 0.0,
        backup_entropy: bool = False,
        log_space: bool = True,
        alpha_lr: LearningRate | None = None,
        target_entropy: float | None = None,
        seed: Seed = None,
        **options: Unpack[OptimizerOptions],
    ) -> None:
        sizes = {"min_q_weight": min_q_weight, "cloning_weight": cloning_weight, "cloning_min_std": cloning_min_std}
        for name, value in sizes.items():
            require(value >= 0, f"{name} must be zero or positive, not {value}.")
        require(sampled_actions >= 1, f"sampled_actions must be at least 1, not {sampled_actions}.")
        self.policy_eval_start, self.lagrange_thresh = policy_eval_start, lagrange_thresh
        self.min_q_version, self.min_q_weight = min_q_version, min_q_weight
        self.sampled_actions, self.backup_entropy = sampled_actions, backup_entropy
        self.cloning_weight, self.cloning_min_std = cloning_weight, cloning_min_std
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
            seed=seed,
            **options,
        )
        self.lagrange = Multiplier(1.0, critic_lr, log_space=True) if with_lagrange else None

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
        """The critics' loss: SAC's, plus `strength` times the sum of both critics' CQL penalties.

        Args:
            alpha: (1,) the temperature in the TD target, which is 0 without `backup_entropy`.
            draws: (3, B, K, A) samples: the first block is uniform in [-1, 1], and the other two are standard normal.
            strength: (1,) `min_q_weight` times the Lagrange multiplier.

        Returns:
            The loss, the mean Q-value, the (B,) TD errors, the loss without the penalty, and the mean penalty.
        """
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
        """The penalty's (B, 3K, A) actions, from the uniform, `pi(s)` and `pi(s')`, and their (B, 3K) log densities.

        Args:
            draws: (3, B, K, A) samples: the first block is uniform in [-1, 1], and the other two are standard normal.
        """
        actions, densities = [draws[0]], [paddle.full([*draws.shape[1:3], 1], -draws.shape[3] * math.log(2))]
        for state, noise in ((obs, draws[1]), (next_obs, draws[2])):
            mean, log_std = self.model.policy(state)
            action, log_prob = losses.squashed_gaussian(mean.unsqueeze(1), log_std.unsqueeze(1), noise)
            actions.append(action)
            densities.append(log_prob)
        return paddle.concat(actions, axis=1), paddle.concat(densities, axis=1).squeeze(2)

    def cloning_loss(self, obs: Tensor, noise: Tensor, alpha: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """The actor's first loss, `mean(alpha * log pi(b|s) - log pi(a_data|s))` for `b ~ pi(s)`, and the entropy."""
        mean, log_std = self.model.policy(obs)
        log_prob = losses.squashed_gaussian(mean, log_std, noise)[1]
        return (alpha * log_prob - self._log_likelihood(mean, log_std, action)).mean(), -log_prob.mean()

    def anchored_loss(self, obs: Tensor, noise: Tensor, alpha: Tensor, action: Tensor) -> Tree:
        """SAC's actor loss minus `cloning_weight * mean(log pi(a_data|s))`, and the entropy."""
        loss, *rest = self.actor_loss(obs, noise, alpha)
        if self.cloning_weight:
            mean, log_std = self.model.policy(obs)
            loss = loss - self.cloning_weight * self._log_likelihood(mean, log_std, action).mean()
        return loss, *rest

    def _log_likelihood(self, mean: Tensor, log_std: Tensor, action: Tensor) -> Tensor:
        if self.cloning_min_std:
            log_std = log_std.clip(min=math.log(self.cloning_min_std))
        return losses.squashed_log_density(mean, log_std, action)

    def critic_inputs(self, batch: Batch) -> tuple[Tree, ...]:
        """The arguments of `conservative_loss`, as arrays."""
        size, act_dim = batch.action.shape
        draws = self.noise((3, size, self.sampled_actions, act_dim))
        draws[0] = self.rng.uniform(-1, 1, draws.shape[1:])
        *inputs, alpha = super().critic_inputs(batch)
        strength = np.array([self.min_q_weight * (1 if self.lagrange is None else self.lagrange.value)], np.float32)
        return *inputs, alpha if self.backup_entropy else np.zeros_like(alpha), draws, strength

    def actor_inputs(self, batch: Batch, critics: Outputs) -> tuple[Tree, ...]:
        """The arguments of `cloning_loss` and `anchored_loss`, as arrays."""
        return *super().actor_inputs(batch, critics), batch.action

    def learn(self, obs: Array, action: Array, reward: Array, next_obs: Array, terminal: Array) -> tuple[Tensor, ...]:
        """One update with PARL's arguments, as tensors or arrays.

        Returns:
            The critics' loss, its squared-error part, the actor's loss and the weighted CQL penalty.
        """
        stats: Any = self.update(self._parl_batch(obs, action, reward, next_obs, terminal))
        values = (stats.loss, stats.td_loss, stats.actor_loss, stats.loss - stats.td_loss)
        return tuple(paddle.full([], value) for value in values)

    def _make_steps(self) -> None:
        super()._make_steps()
        actor, critics = self.model.get_actor_params(), self.model.get_critic_params()
        self.critic_step = self.engine.minimize(self.conservative_loss, critics, self.critic_optimizer)
        self.actor_step = self.engine.minimize(self.anchored_loss, actor, self.actor_optimizer)
        self.cloning_step = self.engine.minimize(self.cloning_loss, actor, self.actor_optimizer)

    def _step_critics(self, batch: Batch, inputs: tuple[Tree, ...]) -> Tree:
        return self.critic_step(*inputs, *named_inputs(self, "conservative_loss", len(inputs), batch).values())

    def _step_actor(self, batch: Batch, inputs: tuple[Tree, ...]) -> Tree:
        cloning = self.critic_optimizer.updates <= self.policy_eval_start  # this update's is counted already
        step, loss = (self.cloning_step, "cloning_loss") if cloning else (self.actor_step, "anchored_loss")
        return step(*inputs, *named_inputs(self, loss, len(inputs), batch).values())

    def _conclude(self, outputs: Outputs, batch: Batch) -> ActorCriticStats:
        own = {name: outputs[name].item() for name in ("td_loss", "gap")}
        own["multiplier"] = None if self.lagrange is None else self.lagrange.value
        if self.lagrange is not None:
            self.lagrange.descend(self.lagrange_thresh - self.min_q_weight * own["gap"])
        return extended(super()._conclude(outputs, batch), own)
