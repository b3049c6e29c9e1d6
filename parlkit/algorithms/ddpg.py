"""Deep deterministic policy gradient (Lillicrap et al., 2016), with what HER adds (Andrychowicz et al., 2017)."""

import math

import numpy as np
import paddle
from paddle import Tensor

from parlkit.algorithms import losses
from parlkit.algorithms.base.actor_critic import ActorCriticLearner, ActorCriticStats
from parlkit.algorithms.base.optimizers import OptimizerChoice, make_optimizers
from parlkit.algorithms.base.stats import extended, split
from parlkit.data import Batch, State
from parlkit.engine import Engine
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.engine.tensors import assign
from parlkit.errors import require
from parlkit.models import Model

_NO_LIMIT = 1e30


class DDPG(ActorCriticLearner):
    """Deep deterministic policy gradient (Lillicrap et al., 2016).

        y = r + discount * Q'(s', pi'(s'))
        critic loss = mean((y - Q(s, a))^2)
        actor loss = -mean(Q(s, pi(s))) + action_penalty * mean(pi(s)^2)

    `target_clip` and `action_penalty` come from hindsight experience replay (Andrychowicz et al., 2017).

    Args:
        model: Has `policy(obs)`, `value(obs, action)`, `get_actor_params()` and `get_critic_params()`.
        gamma: Discount factor per env step, from 0 to 1.
        tau: Soft (Polyak) update coefficient: `target = (1 - tau) * target + tau * model`. 1 is a hard update.
        actor_lr: The actor's learning rate: a number, or a schedule over updates.
        critic_lr: The critic's learning rate: a number, or a schedule over updates.
        sync_every: The number of updates between soft updates of the target networks.
        target_clip: The (low, high) range of possible returns, to which y is clipped. None for no clipping.
        bound_targets: Without `target_clip`, whether y is clipped to the range of `r / (1 - discount)` over all
            transitions so far. No return that is made of those can lie outside it.
        action_penalty: Weight of the mean squared action in the actor's loss.
        bootstrap_terminals: Whether y bootstraps after a terminal too, as it does after a time limit.
        clip_norm: Upper bound on the global norm of an optimiser's gradient, or None for no bound.
        clip_value: Upper bound on the magnitude of each element of the gradient, or None for no bound.
        optimizer: "adam", "adamw", "rmsprop" or "sgd"; or the class of an `engine.Optimizer`, a `partial` of one, or
            for a single network an instance.
        adam_epsilon: The constant that Adam adds to its denominator.
        engine: "auto", "compiled", "eager" or an `Engine`: what runs the losses and the policy.
    """

    skips_guards = True

    def __init__(
        self,
        model: Model,
        gamma: float = 0.99,
        tau: float = 0.005,
        actor_lr: LearningRate = 1e-3,
        critic_lr: LearningRate = 1e-3,
        *,
        sync_every: int = 1,
        target_clip: tuple[float, ...] | None = None,
        bound_targets: bool = False,
        action_penalty: float = 0.0,
        bootstrap_terminals: bool = False,
        clip_norm: float | None = None,
        clip_value: float | None = None,
        optimizer: OptimizerChoice = "adam",
        adam_epsilon: float = 1e-8,
        engine: Engine | str = "auto",
    ) -> None:
        require(sync_every >= 1, f"sync_every must be at least 1, not {sync_every}.")
        require(action_penalty >= 0, f"action_penalty must be zero or positive, not {action_penalty}.")
        require(
            not target_clip or (len(target_clip) == 2 and target_clip[0] < target_clip[1]),
            f"target_clip is a lower and a higher number, such as -50 0, not {target_clip}.",
        )
        self.sync_every, self.target_clip, self.bound_targets = sync_every, target_clip, bound_targets
        self._possible: tuple[float, ...] = (math.inf, -math.inf)
        self._limits = paddle.zeros([2])
        self.action_penalty, self.bootstrap_terminals = action_penalty, bootstrap_terminals
        actor, critic = make_optimizers(
            optimizer, actor_lr, critic_lr, clip_norm=clip_norm, clip_value=clip_value, adam_epsilon=adam_epsilon
        )
        super().__init__(model, gamma, tau, actor, critic, engine, seed=0)  # it draws no noise
        self._set_limits()

    def critic_loss(
        self, obs: Tensor, action: Tensor, reward: Tensor, discount: Tensor, next_obs: Tensor, weight: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The mean squared TD error, the mean Q-value and the (B,) TD errors.

        Args:
            obs: (B, ...) preprocessed observations.
            action: (B, A) actions in [-1, 1].
            reward: (B,) discounted sum of the rewards in each n-step window.
            discount: (B,) `gamma^k` for a window of k steps, or 0 where the episode terminated.
            next_obs: (B, ...) preprocessed observations at the end of each n-step window.
            weight: (B,) importance weights from prioritised replay, or None for equal weights.
        """
        with paddle.no_grad():
            next_q = self.target_model.value(next_obs, self.target_model.policy(next_obs))
            target = losses.td_target(reward, discount, next_q)
            if self.target_clip or self.bound_targets:
                target = target.maximum(self._limits[:1]).minimum(self._limits[1:])
        return losses.critic_regression([self.model.value(obs, action)], target, weight)

    def actor_loss(self, obs: Tensor) -> Tensor:
        """The scalar `-mean(Q(s, pi(s))) + action_penalty * mean(pi(s)^2)`.

        Args:
            obs: (B, ...) preprocessed observations.
        """
        action = self.model.policy(obs)
        return -self.model.value(obs, action).mean() + self.action_penalty * action.square().mean()

    def update(self, batch: Batch) -> ActorCriticStats:
        """A gradient step of the critic, then one of the actor, and a soft update if one is due.

        Args:
            batch: B transitions with actions in [-1, 1].
        """
        if self.bootstrap_terminals:
            steps = 1 if batch.length is None else batch.length
            batch = batch._replace(discount=np.full_like(batch.discount, self.gamma) ** steps)
        if self.bound_targets and not self.target_clip:
            self._possible = possible_returns(batch.reward, batch.discount, self._possible)
        batch = self.popart.normalize(batch)
        if self.target_clip or self.bound_targets:
            self._set_limits()
        (loss, q, error), extras = split(self.critic_step(*batch[:5], batch.weight), 3)
        (actor_loss,), more = split(self.actor_step(batch.obs), 1, "actor_extra")
        if self.critic_optimizer.updates % self.sync_every == 0:
            self.sync_target()
        stats = ActorCriticStats(loss.item(), q.item(), error, actor_loss.item())
        return extended(self.popart.unnormalize(stats), extras | more)

    def get_state(self) -> State:
        return super().get_state() | ({"possible_returns": np.array(self._possible)} if self.bound_targets else {})

    def set_state(self, state: State) -> None:
        super().set_state({path: part for path, part in state.items() if path != "possible_returns"})
        self._possible = tuple(state.get("possible_returns", self._possible))

    def _set_limits(self) -> None:
        """Those of the target, in the network's units."""
        low, high = self.target_clip or self._possible
        ends = np.array([low, high] if low <= high else [-math.inf, math.inf], float)
        assign(self._limits, ((ends - self.popart.mean) / self.popart.scale).clip(-_NO_LIMIT, _NO_LIMIT))


def possible_returns(reward: np.ndarray, discount: np.ndarray, so_far: tuple[float, ...]) -> tuple[float, ...]:
    """The range `so_far`, widened to `r / (1 - discount)` of each transition: its return if it recurred for ever."""
    with np.errstate(divide="ignore", invalid="ignore"):
        returns = reward / (1 - discount.astype(float))
    return float(np.fmin.reduce(returns, initial=so_far[0])), float(np.fmax.reduce(returns, initial=so_far[1]))
