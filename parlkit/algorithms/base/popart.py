"""Value normalisation by PopArt (van Hasselt, Guez, Hessel, Mnih and Silver, 2016)."""

import math
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
import paddle

from parlkit.algorithms.base.output_layers import OutputLayers, find_output_layers
from parlkit.data import Batch, Rollout, State
from parlkit.engine.tensors import Assigner, inference, random_state_kept
from parlkit.notices import warn
from parlkit.reward_limit import KEPT, RewardLimit

_REFIT_EVERY = 100  # updates
_RATE = 0.2  # of the moving averages, at each refit
_ROUNDING = 1e-6  # float32 rewards resolve no less than this fraction of a value
_LEAST_SCALE = 1e-3  # as a fraction of the first, so that targets which agree don't magnify noise without end
_GROWN = 100  # rewards have other units if a batch's are this many times their usual size, and the values' scale,
_SHRUNK, _SHRUNK_FOR = 1e-2, 5_000  # or if they have been below this fraction of their usual size for so many rows
_PROBED_ROWS = 16
Transitions = TypeVar("Transitions", Batch, Rollout)


class PopArt:
    """Lets a value network learn in units of its own, so that learning doesn't depend on those of the rewards.

    The network gives q, and `Q = mean + scale * q`. Its TD target is then `r' + discount * q'`, with

        r' = (r + (discount - 1) * mean) / scale

    The first batch whose rewards vary sets `mean` and `scale`. Every 100 updates they move a fifth of the way to the
    mean and the standard deviation of the TD targets, and the last layers of the online and the target network are
    changed so that no Q does.

    If the rewards grow or shrink by orders of magnitude, `mean` and `scale` are set afresh, and the network keeps what
    it has learned in the new units. A few rewards that dwarf all the others are clipped instead: see `observe`.

    Args:
        algorithm: The algorithm that keeps this as `popart`. Its `update` calls `normalize`, and then `unnormalize`.

    Attributes:
        enabled: Whether `mean` and `scale` follow the targets. They start at 0 and 1, which changes nothing.
        on_trial: Whether the next `normalize` first tries the algorithm's losses, and may then turn `enabled` off.
        mean: The Q-value for which the network gives 0, in the env's units.
        scale: The difference in Q for which the network's output differs by 1, in the env's units.
        unit: The first `scale`, for what needs a yardstick that stays put.
        moments: (2,) `mean` and `scale` as a tensor, for a loss that holds a constant in the env's units.
        optimism: While no reward has differed, `mean` is this many scales too high, so new states look better.
        updates: The updates that it has followed.
    """

    def __init__(self, algorithm: Any) -> None:
        self._algorithm, self.enabled, self.on_trial = algorithm, False, False
        self.mean, self.scale, self.unit, self.updates = 0.0, 1.0, 1.0, 0
        self.moments = paddle.to_tensor(np.array([0, 1], np.float32))
        self._moments_in_place = Assigner(self.moments)
        self._fitted, self.optimism = False, 0.0
        self._pretrained: list[str] = []  # weights that already give values in the env's units
        self._count, self._sum, self._squared_errors = 0, 0.0, 0.0  # since the last refit, in the network's units
        self._layers: OutputLayers | None = None
        self._limit = RewardLimit()
        self._usual_reward, self._shrunk_rows = 0.0, 0  # the highest median of a batch's nonzero magnitudes

    @property
    def active(self) -> bool:
        """Whether the network's units may differ from the env's."""
        return self.enabled or self.mean != 0 or self.scale != 1

    @property
    def waiting(self) -> bool:
        """Whether it has followed some updates, and has yet to see rewards that vary."""
        return not self._fitted and self.enabled and self.updates > 0

    def observe(self, rewards: np.ndarray) -> None:
        """Take note of new rewards, so that `normalize` can clip an outlier. Give each reward once only.

        Args:
            rewards: In the env's units, of any shape.
        """
        if self.enabled:
            self._limit.observe(rewards)

    def normalize(self, batch: Transitions) -> Transitions:
        """The batch with `r'` for its rewards. This is when `mean` and `scale` move, if that is due.

        Args:
            batch: A `Batch` or a `Rollout`, with rewards in the env's units.
        """
        if self.on_trial:
            self.enabled, self.on_trial = self.enabled and self._algorithm._passes_trial(batch), False
        if self.enabled and self._limit.limit < math.inf:
            batch = batch._replace(reward=self._limit.clip(batch.reward))
        if self.enabled and self._fitted and self._units_have_changed(batch):
            self._fitted, self._count, self._sum, self._squared_errors = False, 0, 0.0, 0.0
        if self.enabled and (not self._fitted or self._count >= _REFIT_EVERY) and self._has_output_layers(batch):
            if self._fitted:
                self._refit(batch)
            elif not self._fit(batch):
                return batch._replace(reward=(batch.discount - 1) * self.optimism + 0.0)  # r', without its rounding
        if not self.active:
            return batch
        return batch._replace(reward=(self._centred(batch) / self.scale).astype(np.float32))

    def unnormalize(self, stats: Any, loss_power: int = 2) -> Any:
        """An update's statistics in the env's units. Those that a loss adds stay as they are.

        Args:
            stats: A NamedTuple with `loss`, `q` and `td_error`, and perhaps `actor_loss` and `alpha`.
            loss_power: The loss is in the rewards' unit to this power.
        """
        if not self.active:
            return stats
        scale, error = self.scale, stats.td_error
        self.updates += self.enabled
        if self._fitted and self.enabled:
            self._count += 1
            self._sum += stats.q
            self._squared_errors += float(np.vdot(error, error)) / error.size
        values = {"loss": stats.loss * scale**loss_power, "q": self.mean + scale * stats.q, "td_error": error * scale}
        if getattr(stats, "actor_loss", None) is not None:
            values["actor_loss"] = scale * stats.actor_loss - self.mean
        if getattr(stats, "alpha", None) is not None:
            values["alpha"] = scale * stats.alpha
        return stats._replace(**values)

    def follow(self, rollout: Rollout, targets: np.ndarray) -> None:
        """Move `mean` and `scale` now. An algorithm that knows a whole rollout's targets calls this for `unnormalize`.

        Args:
            rollout: The steps that it has just learned from.
            targets: Their values' targets, in the network's units.
        """
        self.updates += self.enabled
        if self._fitted and self.enabled and self._has_output_layers(rollout):
            self._follow(rollout, float(targets.mean()), float(targets.var()))

    def in_env_units(self, q: np.ndarray) -> np.ndarray:
        """`mean + scale * q`, in q's dtype.

        Args:
            q: The network's values or quantiles, of any shape.
        """
        return (self.mean + self.scale * q.astype(float)).astype(q.dtype) if self.active else q

    def get_state(self) -> State:
        """The statistics, which are part of the policy."""
        state: State = {"mean": self.mean, "scale": self.scale, "unit": self.unit, "updates": self.updates}
        window = [self._count, self._sum, self._squared_errors]
        state |= {"rewards": [list(self._limit.largest), self._usual_reward, self._shrunk_rows]}
        return state | {"fitted": self._fitted, "pretrained": self._pretrained, "window": window}

    def set_state(self, state: State | None, weights: Iterable[str] = ()) -> None:
        """Take the statistics that go with weights which have just been set.

        Args:
            state: What `get_state` gave, or None if the weights were trained in the env's units.
            weights: The names of those weights.
        """
        state = state or PopArt(None).get_state() | {"pretrained": list(weights)}
        self._set(state["mean"], state["scale"])
        self.unit, self.updates, self._fitted = state["unit"], state["updates"], state["fitted"]
        self._pretrained, (self._count, self._sum, self._squared_errors) = list(state["pretrained"]), state["window"]
        unrecorded = [self.unit] * KEPT if self._fitted else []  # so that no old reward is an outlier
        largest, self._usual_reward, self._shrunk_rows = state.get("rewards", (unrecorded, 0.0, 0))
        self._limit = RewardLimit(largest)

    def _centred(self, batch: Batch | Rollout) -> np.ndarray:
        return (batch.discount.astype(float) - 1) * self.mean + batch.reward

    def _units_have_changed(self, batch: Batch | Rollout) -> bool:
        """Refits would come too late for rewards that have grown, and old values would drown those that have shrunk."""
        size = _root_mean_square(batch.reward)
        shrunk = size < _SHRUNK * min(self._usual_reward, self.scale)
        self._shrunk_rows = self._shrunk_rows + len(batch.reward) if shrunk else 0
        if size > _GROWN * self._usual_reward > 0:
            return _root_mean_square(self._centred(batch)) > _GROWN * max(self.scale, self.unit)
        return size > 0 and self._shrunk_rows > _SHRUNK_FOR

    def _fit(self, batch: Batch | Rollout) -> bool:
        """The mean and standard deviation that returns would have, if each step were drawn from this batch."""
        assert self._layers is not None
        reward, discount = batch.reward.astype(float), batch.discount.astype(float)
        ending = 1 - discount.sum() / discount.size or 0.01  # with gamma 1 and no terminal, a horizon of 100
        mean_reward = float(reward.sum() / reward.size)
        mean = float(mean_reward / ending)
        spread = _root_mean_square(reward + (discount - 1) * mean)
        varies, pretrained = spread > _ROUNDING * abs(mean), set(self._layers.scaled) <= set(self._pretrained)
        scale = spread / math.sqrt(ending * (2 - ending)) if varies else abs(mean_reward) or 1.0
        if pretrained:
            self._move(mean, scale)
        else:
            self._set(mean if varies else mean + self.optimism * scale, scale)
        self.unit, self._fitted, self._pretrained = scale, varies or pretrained, []
        self._usual_reward, self._shrunk_rows = _usual_size(reward), 0
        return self._fitted

    def _refit(self, batch: Batch | Rollout) -> None:
        """A target is q plus the TD error, and the two are uncorrelated where q fits."""
        self._follow(batch, self._sum / self._count, self._taken(batch).var() + self._squared_errors / self._count)

    def _taken(self, batch: Batch | Rollout) -> np.ndarray:
        """The (B, K) values of the batch's actions."""
        q = self._algorithm._compiled_values(batch.obs, batch.action).astype(float)
        return q if batch.action.ndim > 1 else q[np.arange(len(q)), batch.action, None]

    def _follow(self, batch: Batch | Rollout, gap: float, variance: float) -> None:
        """Move towards targets that have this mean and this variance in the network's units."""
        scale = self.scale * math.sqrt(1 - _RATE + _RATE * variance + _RATE * (1 - _RATE) * gap**2)
        ratio = self._move(self.mean + self.scale * _RATE * gap, max(scale, _LEAST_SCALE * self.unit))
        self._algorithm._after_rescaling(ratio)
        self._usual_reward = max(self._usual_reward, _usual_size(batch.reward))
        self._count, self._sum, self._squared_errors = 0, 0.0, 0.0

    def _move(self, mean: float, scale: float) -> float:
        """Change the units and not the Q-values. It returns the factor on the network's output."""
        assert self._layers is not None
        mean, ratio = mean if self._layers.biases else self.mean, self.scale / scale
        for model in [
            vars(self._algorithm)[name] for name in ("model", "target_model") if name in vars(self._algorithm)
        ]:
            self._layers.transform(model, ratio, (self.mean - mean) / scale)
        self._set(mean, scale)
        return ratio

    def _set(self, mean: float, scale: float) -> None:
        self.mean, self.scale = mean, scale
        self._moments_in_place((mean, scale))

    def _find_layers(self, batch: Batch | Rollout) -> bool:
        if self._layers is None:
            few = batch._replace(obs=batch.obs[:_PROBED_ROWS], action=batch.action[:_PROBED_ROWS])
            candidates = self._algorithm._value_parameters(few)
            self._layers = find_output_layers(self._algorithm.model, candidates, lambda: self._values(few))
        return self._layers is not None

    def _has_output_layers(self, batch: Batch | Rollout) -> bool:
        if not self._find_layers(batch):
            self.enabled = False
            warn(
                f"{type(self._algorithm.model).__name__}'s values don't come from a linear layer of their own, so they "
                "are not normalised, and rewards should be near 1 in size. Give them one, or --normalize_values false."
            )
        return self.enabled

    def _values(self, batch: Batch | Rollout) -> np.ndarray:
        with inference(self._algorithm.model), paddle.no_grad(), random_state_kept():
            return self._algorithm._batch_values(batch).numpy().astype(float)


def _usual_size(reward: np.ndarray) -> float:
    return float(np.median(np.abs(reward[reward != 0]))) if reward.any() else 0.0


def _root_mean_square(values: np.ndarray) -> float:
    return math.sqrt(float(np.vdot(values, values)) / values.size)
