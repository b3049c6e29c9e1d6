"""Deep deterministic policy gradient (Lillicrap et al., 2016), with what HER adds (Andrychowicz et al., 2017)."""

import numpy as np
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


class DDPG(ActorCriticLearner):
    """`model` has `policy(obs)`, `value(obs, action)`, `get_actor_params()` and `get_critic_params()`.

    Every `sync_every` updates, the target moves a share `tau` of the way. `target_clip` is the (low, high)
    range of possible returns. `action_penalty` weights mean(action^2) in the actor's loss. With
    `bootstrap_terminals`, an episode's end is treated as a time limit is.
    """

    skips_guards = True

    def __init__(
        self,
        model: Model,
        gamma: float = 0.99,
        tau: float = 0.005,
        actor_lr: float | Schedule = 1e-3,
        critic_lr: float | Schedule = 1e-3,
        *,
        sync_every: int = 1,
        target_clip: tuple[float, ...] | None = None,
        action_penalty: float = 0.0,
        bootstrap_terminals: bool = False,
        clip_norm: float | None = None,
        clip_value: float | None = None,
        adam_epsilon: float = 1e-8,
        engine: Engine | str = "auto",
    ) -> None:
        require(sync_every >= 1, f"sync_every must be at least 1, not {sync_every}.")
        require(action_penalty >= 0, f"action_penalty must be zero or positive, not {action_penalty}.")
        require(
            not target_clip or (len(target_clip) == 2 and target_clip[0] < target_clip[1]),
            f"target_clip is a lower and a higher number, such as -50 0, not {target_clip}.",
        )
        self.sync_every, self.target_clip = sync_every, target_clip
        self.action_penalty, self.bootstrap_terminals = action_penalty, bootstrap_terminals
        actor, critic = (
            Adam(lr, epsilon=adam_epsilon, clip_norm=clip_norm, clip_value=clip_value) for lr in (actor_lr, critic_lr)
        )
        super().__init__(model, gamma, tau, actor, critic, engine, seed=0)  # it draws no noise

    def critic_loss(
        self, obs: Tensor, action: Tensor, reward: Tensor, discount: Tensor, next_obs: Tensor, weight: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        with paddle.no_grad():
            next_q = self.target_model.value(next_obs, self.target_model.policy(next_obs))
            target = losses.td_target(reward, discount, next_q)
            if self.target_clip:
                target = target.clip(*map(float, self.target_clip))
        return losses.critic_regression([self.model.value(obs, action)], target, weight)

    def actor_loss(self, obs: Tensor) -> Tensor:
        action = self.model.policy(obs)
        return -self.model.value(obs, action).mean() + self.action_penalty * action.square().mean()

    def update(self, batch: Batch) -> ActorCriticStats:
        discount = batch.discount
        if self.bootstrap_terminals:
            discount = np.full_like(discount, self.gamma) ** (1 if batch.length is None else batch.length)
        inputs = batch.obs, batch.action, batch.reward, discount, batch.next_obs, batch.weight
        (loss, q, error), extras = split(self.critic_step(*inputs), 3)
        (actor_loss,), more = split(self.actor_step(batch.obs), 1, "actor_extra")
        if self.critic_optimizer.updates % self.sync_every == 0:
            self.sync_target()
        return extended(ActorCriticStats(loss.item(), q.item(), error, actor_loss.item()), extras | more)
