"""Deep deterministic policy gradient (Lillicrap et al., 2016), with what HER adds (Andrychowicz et al., 2017)."""

import math

import numpy as np
import paddle
from paddle import Tensor
from typing_extensions import Unpack

from parlkit.algorithms import losses
from parlkit.algorithms.base.actor_critic import ActorCriticLearner
from parlkit.algorithms.base.optimizers import OptimizerOptions, read_options
from parlkit.data import Batch, State
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.engine.tensors import Assigner
from parlkit.errors import require
from parlkit.models import Model
from parlkit.tree import Tree

_NO_LIMIT = 1e30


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
        bootstrap_terminals: bool = False,
        **options: Unpack[OptimizerOptions],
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
        self._limits_in_place = Assigner(self._limits)
        self.action_penalty, self.bootstrap_terminals = action_penalty, bootstrap_terminals
        (actor, critic), engine = read_options(self, options, actor_lr, critic_lr)
        super().__init__(model, gamma, tau, actor, critic, engine, seed=0)  # it draws no noise
        self._set_limits()

    def critic_loss(
        self, obs: Tensor, action: Tensor, reward: Tensor, discount: Tensor, next_obs: Tensor, weight: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The mean squared TD error, the mean Q-value and the (B,) TD errors."""
        with paddle.no_grad():
            now, then = (obs, action), (next_obs, self.target_model.policy(next_obs))
            target = losses.td_target(reward, discount, self._next_values(then, now)[0])
            if self.target_clip or self.bound_targets:
                target = target.maximum(self._limits[:1]).minimum(self._limits[1:])
        return self._regression(now, then, target, weight)

    def actor_loss(self, obs: Tensor) -> Tensor:
        """The scalar `-mean(Q(s, pi(s))) + action_penalty * mean(pi(s)^2)`."""
        action = self.model.policy(obs)
        return -self.model.value(obs, action).mean() + self.action_penalty * action.square().mean()

    def critic_inputs(self, batch: Batch) -> tuple[Tree, ...]:
        if self.target_clip or self.bound_targets:
            self._set_limits()
        return super().critic_inputs(batch)

    def get_state(self) -> State:
        return super().get_state() | ({"possible_returns": np.array(self._possible)} if self.bound_targets else {})

    def set_state(self, state: State) -> None:
        super().set_state({path: part for path, part in state.items() if path != "possible_returns"})
        self._possible = tuple(state.get("possible_returns", self._possible))

    def _normalized(self, batch: Batch) -> Batch:
        if self.bootstrap_terminals:
            steps = 1 if batch.length is None else batch.length
            batch = batch._replace(discount=np.full_like(batch.discount, self.gamma) ** steps)
        if self.bound_targets and not self.target_clip:
            self._possible = possible_returns(batch.reward, batch.discount, self._possible)
        return self.popart.normalize(batch)

    def _set_limits(self) -> None:
        """Those of the target, in the network's units."""
        low, high = self.target_clip or self._possible
        ends = (low, high) if low <= high else (-math.inf, math.inf)
        scaled = [(end - self.popart.mean) / self.popart.scale for end in ends]
        self._limits_in_place([min(max(end, -_NO_LIMIT), _NO_LIMIT) for end in scaled])


def possible_returns(reward: np.ndarray, discount: np.ndarray, so_far: tuple[float, ...]) -> tuple[float, ...]:
    """The range `so_far`, widened to `r / (1 - discount)` of each transition: its return if it recurred for ever."""
    with np.errstate(divide="ignore", invalid="ignore"):
        returns = reward / (1 - discount.astype(float))
    return float(np.fmin.reduce(returns, initial=so_far[0])), float(np.fmax.reduce(returns, initial=so_far[1]))
