"""Fitted Q evaluation (Le, Voloshin and Yue, 2019), over a finite horizon."""

import numpy as np
import paddle
from paddle import Tensor

from parlkit.algorithms import losses
from parlkit.algorithms.algorithm import Bootstrapping
from parlkit.data import Batch
from parlkit.engine import Adam, Engine
from parlkit.models import Model
from parlkit.schedules import Schedule


class FittedQ(Bootstrapping):
    """Fits Q(s, a, h) = r + gamma * Q(s', pi(s'), h - 1) for a fixed policy pi, where h steps are left.

    A transition is as true with any number of steps left, so each update draws that afresh. The result can be
    set beside returns that a time limit cut short, and needs no discount below 1.

    `model(obs, extra)` gives (B, A) for discrete actions, or (B, 1) where `extra` holds the action too. Targets
    are kept within what rewards in `reward_range` could add up to.
    """

    def __init__(
        self,
        model: Model,
        gamma: float,
        horizon: int,
        reward_range: tuple[float, float],
        lr: float | Schedule,
        engine: Engine | str,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(model, gamma, 1.0, engine)
        self.horizon, self.reward_range, self.rng, self.optimizer = horizon, reward_range, rng, Adam(lr)
        self.step = self.engine.minimize(self.loss, model.parameters(), self.optimizer)
        self._value = self.engine.function(self.value)
        # For each number of steps left: their total discount, and the two features that the model sees.
        self._spans = np.append(0, np.cumsum(gamma ** np.arange(horizon))).astype(np.float32)
        logs = np.log1p(np.arange(horizon + 1, dtype=np.float32))
        self._clocks = 4 * np.column_stack([self._spans / self._spans[-1], logs / logs[-1]]) - 2

    def value(self, obs: Tensor, action: Tensor, clock: Tensor, target: bool = False) -> Tensor:
        model = self.target_model if target else self.model
        if action.ndim == 1:
            return losses.at_action(model(obs, clock), action)
        return model(obs, paddle.concat([action, clock], axis=1)).squeeze(1)

    def loss(
        self,
        obs: Tensor,
        action: Tensor,
        reward: Tensor,
        discount: Tensor,
        next_obs: Tensor,
        next_action: Tensor,
        clock: Tensor,
        next_clock: Tensor,
        next_span: Tensor,
    ) -> Tensor:
        with paddle.no_grad():
            low, high = (end * next_span for end in self.reward_range)
            next_q = self.value(next_obs, next_action, next_clock, target=True).maximum(low).minimum(high)
        return (reward + discount * next_q - self.value(obs, action, clock)).square().mean()

    def fit(self, batch: Batch, next_action: np.ndarray) -> None:
        """One update, on windows of one step."""
        left = self.rng.integers(self.horizon, size=len(next_action))  # after this step
        self.step(*batch[:5], next_action, self._clocks[left + 1], self._clocks[left], self._spans[left])

    def from_the_start(self, obs: np.ndarray, action: np.ndarray) -> np.ndarray:
        return self._value(obs, action, self._clocks[np.full(len(obs), self.horizon)])
