"""Makes a policy that is in service move in small steps, by a term that holds it near a copy that trails it.

The term is added to whatever loss the algorithm has. While the values are first fitted, the policy holds still.
"""

import copy
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from parlkit.algorithms import losses
from parlkit.algorithms.base.actor_critic import ActorCriticLearner
from parlkit.algorithms.base.algorithm import frozen_copy
from parlkit.algorithms.base.qlearner import QLearner
from parlkit.data import Batch, State
from parlkit.engine import Adam, GradientStep
from parlkit.errors import UsageError
from parlkit.schedules import Linear
from parlkit.tree import Tree

_SLOW, _FAST, _DOUBLING = 0.0005, 0.015, 1_000  # the trailing actor's tau, and the updates in which it doubles
_TRAIL_EVERY = 10  # updates
_HALTS, _SLOWS = 0.1, 0.3  # at these shares of the actor's highest learning rate
_CLONING_LR = 1e-3
_CLONED_STD = 0.03  # of a Gaussian policy, before tanh
_PROBE = 0.05  # the change of an action over which the slope of Q is measured
_MARGIN = 0.02  # in the network's units
_FIRM, _SOFT = 0.3, 1e-3  # the margin's weight while the policy holds still, and later for a radius of 1


class Anchor:
    """`radius` sets the size of a step."""

    gradient_step: GradientStep
    holds = False

    def __init__(self, algorithm: Any, radius: float) -> None:
        self._alg, self._radius = algorithm, radius

    def step(self, batch: Batch, inputs: tuple[Tree, ...]) -> Tree:
        """In place of the algorithm's own gradient step on these inputs, and with that step's outputs."""
        raise NotImplementedError

    def clone(self, batches: Iterable[Batch], count: int) -> None:
        """Teach the policy the `advice` in so many batches, unless `holding` does that."""

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Updates in this block fit the values, and leave the policy as it is."""
        self.holds = True
        try:
            yield
        finally:
            self.holds = False

    def get_state(self) -> State:
        return {}

    def set_state(self, state: State) -> None:
        """Restore what `get_state` gave."""


class ActorAnchor(Anchor):
    """loss = actor loss / mean|dQ/da| + |pi(s) - pi'(s)|^2 / (2 * radius)

    The first term then has no unit, and a typical action leads that of the trailing actor pi' by `radius`.
    Unless a controller can take over, pi' follows slowly at first, while the critics know only the first policy.
    It halts before the learning rate has run out, so that the last policy is one that training has tried.
    """

    def __init__(self, algorithm: ActorCriticLearner, radius: float, has_controller: bool) -> None:
        super().__init__(algorithm, radius)
        self._trailing, self._first_tau = frozen_copy(algorithm.model), _FAST if has_controller else _SLOW
        self._follow, self._highest_lr = algorithm.model.soft_update_of(self._trailing), 0.0
        actor = algorithm.model.get_actor_params()
        self.gradient_step = algorithm.engine.minimize(self._loss, actor, algorithm.actor_optimizer)

    def clone(self, batches: Iterable[Batch], count: int) -> None:
        alg = self._alg
        step = alg.engine.minimize(
            self._cloning_loss, alg.model.get_actor_params(), Adam(Linear(_CLONING_LR, 0, count))
        )
        errors = [step(batch.obs, batch.extras["advice"])[1].item() for batch in batches]
        self._radius = max(self._radius, math.sqrt(np.mean(errors[-100:])))  # erratic advice is not worth keeping near
        alg.sync_target(0)

    def get_state(self) -> State:
        return {"trailing": self._trailing.get_weights(), "radius": self._radius, "lr": self._highest_lr}

    def set_state(self, state: State) -> None:
        self._trailing.set_weights(state["trailing"])
        self._radius, self._highest_lr = state["radius"], state["lr"]

    def step(self, batch: Batch, inputs: tuple[Tree, ...]) -> Tree:
        if (updates := self._alg.actor_optimizer.updates) % _TRAIL_EVERY == 0:
            tau = self._first_tau * 2 ** min(updates / _DOUBLING, math.log2(_FAST / self._first_tau))
            self._highest_lr = max(self._highest_lr, lr := self._alg.actor_optimizer.get_lr())
            tau *= float(np.interp(lr, [_HALTS * self._highest_lr, _SLOWS * self._highest_lr], [0, 1]))
            self._follow((1 - tau) ** _TRAIL_EVERY if updates else 0.0)
        change = _PROBE * np.sign(self._alg.noise(batch.action.shape))
        return self.gradient_step(batch.obs, change, *inputs)[1]

    def _parts(self, model: Any, obs: Tensor) -> tuple[Tensor, Tensor | None]:
        """The action, and a Gaussian's log standard deviation."""
        output = model.policy(obs)
        return (output[0].tanh(), output[1]) if self._alg.gaussian else (output, None)

    def _cloning_loss(self, obs: Tensor, advice: Tensor) -> tuple[Tensor, Tensor]:
        action, log_std = self._parts(self._alg.model, obs)
        error = (action - advice).square().mean()
        return error if log_std is None else error + 0.01 * (log_std - math.log(_CLONED_STD)).square().mean(), error

    def _loss(self, obs: Tensor, change: Tensor, *inputs: Tree) -> Tree:
        outputs = self._alg.actor_loss(*inputs)
        action, log_std = self._parts(self._alg.model, obs)
        with paddle.no_grad():
            held, held_log_std = self._parts(self._trailing, obs)
            slope = (self._value(obs, held + change) - self._value(obs, held - change)).abs().mean() / (2 * _PROBE)
        distance = (action - held).square().sum(axis=1).mean()
        if log_std is not None:
            distance = distance + 0.01 * (log_std - held_log_std).square().sum(axis=1).mean()
        own = outputs[0] if isinstance(outputs, tuple) else outputs
        return own / (slope + 1e-8) + distance / (2 * self._radius), outputs

    def _value(self, obs: Tensor, action: Tensor) -> Tensor:
        values = self._alg.model.value(obs, action)
        return values[0] if isinstance(values, tuple | list) else values


class QAnchor(Anchor):
    """loss = the algorithm's + weight * mean(max_a (Q(s, a) + margin * [a != b]) - Q(s, b))

    This is DQfD's margin (Hester et al., 2018), where b is the target network's greedy action. Another action takes its
    place only if the data often shows it to be better. While the policy holds still, b is the advice.
    """

    def __init__(self, algorithm: QLearner, radius: float) -> None:
        super().__init__(algorithm, radius)
        self.gradient_step = algorithm.engine.minimize(self._loss, algorithm.model.parameters(), algorithm.optimizer)
        self._target = copy.copy(algorithm)  # whose `q_values` are the target network's
        self._target.model = algorithm.target_model

    def step(self, batch: Batch, inputs: tuple[Tree, ...]) -> Tree:
        return self.gradient_step(batch.obs, batch.mask, batch.extras["advice"] if self.holds else None, *inputs)[1]

    def _loss(self, obs: Tensor, mask: Tensor | None, advice: Tensor | None, *inputs: Tree) -> Tree:
        outputs, q = self._alg.loss(*inputs), self._alg.q_values(obs)
        with paddle.no_grad():
            held = losses.greedy(self._target.q_values(obs), mask) if advice is None else advice
            margin = _MARGIN * (1 - paddle.nn.functional.one_hot(held, q.shape[1]))
        rival = losses.greedy(q + margin, mask)
        shortfall = (losses.at_action(q + margin, rival) - losses.at_action(q, held)).mean()
        return outputs[0] + (_SOFT / self._radius if advice is None else _FIRM) * shortfall, outputs


def anchor_for(algorithm: object, radius: float, has_controller: bool) -> Anchor:
    if isinstance(algorithm, QLearner):
        return QAnchor(algorithm, radius)
    if isinstance(algorithm, ActorCriticLearner):
        return ActorAnchor(algorithm, radius, has_controller)
    raise UsageError(f"{type(algorithm).__name__} is no QLearner or ActorCriticLearner to anchor. Give --anchor 0.")
