"""Fitted Q evaluation (Le, Voloshin and Yue, 2019), over a finite horizon."""

import numpy as np
import paddle
from paddle import Tensor

from parlkit.algorithms import losses
from parlkit.algorithms.base.value_learner import Bootstrapping
from parlkit.data import Batch
from parlkit.engine import Adam, Engine
from parlkit.models import Model
from parlkit.schedules import Schedule


class FittedQ(Bootstrapping):
    """Fitted Q evaluation of a fixed policy: `Q(s, a, h) <- r + discount * Q'(s', pi(s'), h - 1)`, with h steps left.

    A transition is valid for any h, so each update draws h at random. The estimate is therefore comparable with returns
    that a time limit truncated, and gamma may be 1.

    Args:
        model: `model(obs, extra)` gives (B, A) for discrete actions, where `extra` is two features of h. For continuous
            actions it gives (B, 1), and `extra` starts with the action.
        horizon: The largest h, in env steps.
        reward_range: The lowest and the highest reward. `Q'` is clipped to the returns that those allow.
        lr: Adam's learning rate: a number, or a schedule over updates.
        rng: The generator that draws h.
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
        # For each number of steps left h: the sum of gamma^t for t < h, and the two time features that the model sees.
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
