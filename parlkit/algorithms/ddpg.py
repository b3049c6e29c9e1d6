"""Deep deterministic policy gradient (Lillicrap et al., 2016), with what HER adds (Andrychowicz et al., 2017)."""

import numpy as np
import paddle
from paddle import Tensor
from typing_extensions import Unpack

from parlkit.algorithms import losses
from parlkit.algorithms.base.actor_critic import ActorCriticLearner
from parlkit.algorithms.base.optimizers import OptimizerOptions, read_options
from parlkit.algorithms.base.target_range import TargetRange
from parlkit.data import Batch
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.errors import require
from parlkit.models import Model


class DDPG(ActorCriticLearner):
    """Deep deterministic policy gradient (Lillicrap et al., 2016).

        y = r + discount * Q'(s', pi'(s'))
        critic loss = mean((y - Q(s, a))^2)
        actor loss = -mean(Q(s, pi(s))) + action_penalty * mean(pi(s)^2)

    `target_clip` and `action_penalty` come from hindsight experience replay (Andrychowicz et al., 2017).

    Args:
        target_clip: The (low, high) range of possible returns, to which y is clipped. None for no clipping.
        bound_targets: Without `target_clip`, whether y is clipped to the range of `r / (1 - discount)` over all
            transitions so far. No return that is made of those can lie outside it.
        action_penalty: Weight of the mean squared action in the actor's loss.
        saturation_penalty: Weight of `losses.saturation` in the actor's loss, which keeps its tanh from sticking.
        bootstrap_terminals: Whether y bootstraps after a terminal too, as it does after a time limit.
    """

    normalizable = skips_guards = True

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
        saturation_penalty: float = 0.0,
        bootstrap_terminals: bool = False,
        **options: Unpack[OptimizerOptions],
    ) -> None:
        require(sync_every >= 1, f"sync_every must be at least 1, not {sync_every}.")
        require(action_penalty >= 0, f"action_penalty must be zero or positive, not {action_penalty}.")
        require(saturation_penalty >= 0, f"saturation_penalty must be zero or positive, not {saturation_penalty}.")
        require(
            not target_clip or (len(target_clip) == 2 and target_clip[0] < target_clip[1]),
            f"target_clip is a lower and a higher number, such as -50 0, not {target_clip}.",
        )
        self.sync_every, self.saturation_penalty = sync_every, saturation_penalty
        self.action_penalty, self.bootstrap_terminals = action_penalty, bootstrap_terminals
        (actor, critic), engine = read_options(self, options, actor_lr, critic_lr)
        super().__init__(model, gamma, tau, actor, critic, engine, seed=0)  # it draws no noise
        self._range = TargetRange(target_clip) if target_clip or bound_targets else None

    def critic_loss(
        self, obs: Tensor, action: Tensor, reward: Tensor, discount: Tensor, next_obs: Tensor, weight: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The mean squared TD error, the mean Q-value and the (B,) TD errors."""
        with paddle.no_grad():
            now, then = (obs, action), (next_obs, self.target_model.policy(next_obs))
            target = losses.td_target(reward, discount, self._next_values(then, now)[0])
        return self._regression(now, then, self._clipped(target), weight)

    def actor_loss(self, obs: Tensor) -> Tensor:
        """The scalar `-mean(Q(s, pi(s))) + action_penalty * mean(pi(s)^2)`, and any penalty on saturation."""
        action = self.model.policy(obs)
        loss = -self.model.value(obs, action).mean() + self.action_penalty * action.square().mean()
        return loss + self.saturation_penalty * losses.saturation(action) if self.saturation_penalty else loss

    def _normalized(self, batch: Batch) -> Batch:
        if self.bootstrap_terminals:
            steps = 1 if batch.length is None else batch.length
            batch = batch._replace(discount=np.full_like(batch.discount, self.gamma) ** steps)
        return super()._normalized(batch)
