"""The base of the optimisers, SGD and RMSProp.

Both engines hand an optimiser one flat gradient, so they share its arithmetic and its state.
"""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
import paddle

from parlkit import schedules
from parlkit.data import State
from parlkit.engine.optim.descent import Parameters
from parlkit.engine.optim.flat import extended, follows
from parlkit.engine.optim.learning_rate import FromScheduler, LearningRate, as_schedule, missing_scheduler
from parlkit.engine.tensors import Array, HostViews, as_array, is_frozen, on_host
from parlkit.errors import MismatchError, RunError, require
from parlkit.notices import warn

# Where a gradient stays zero, its moments decay into denormals, which are very slow on x86.
# Zeroing those below _TINY this often catches them first: 1e-25 * 0.9 ** 128 is still a normal float32.
_FLUSH_EVERY, _TINY = 128, 1e-25


class Optimizer:
    """What the optimisers share: the learning rate, gradient clipping, and their state.

    Args:
        lr: the learning rate: a number, a schedule over the count of updates, or a
            `paddle.optimizer.lr.LRScheduler`. See `drive_scheduler` for who steps that.
    """

    _KIND = ""  # names its state
    _MOMENTS: tuple[str, ...] = ()  # the flat arrays that it keeps, as large as the parameters

    def __init__(self, lr: LearningRate, *, clip_norm: float | None = None, clip_value: float | None = None) -> None:
        self._schedule = as_schedule(lr, 0)
        self._require_positive(clip_norm=clip_norm, clip_value=clip_value)
        self.clip_norm, self.clip_value = clip_norm, clip_value
        self.updates = 0
        self._set_by_hand: object = None
        self._drives = self._said_negative = False
        self._parameters = HostViews([])
        self._spans: list[slice] = []
        self._moments: dict[str, Array] = {}
        self._views: list[np.ndarray] | None = None
        self._frozen: list[bool] = []
        self._moving: Parameters = []
        self.on_host = True
        self.threads = 1
        """For a large Model on the CPU. The engine sets it."""

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_views": None, "_moving": []}  # a copy must look at its own arrays

    def get_lr(self) -> float:
        """The learning rate of the next update."""
        return self._schedule(self.updates)

    def set_lr(self, lr: LearningRate) -> None:
        """Use this learning rate from now on, in place of the constructor's.

        Args:
            lr: a number, a schedule over the count of all updates, or a Paddle scheduler. A checkpoint keeps a
                number or one of `parlkit.schedules`. It keeps a scheduler's state, so set the scheduler again
                before you restore. A function of your own must be set again after a resume.
        """
        if isinstance(self._schedule, FromScheduler) and self._schedule.scheduler is lr:
            return
        self._schedule = as_schedule(lr, self.updates)
        self._set_by_hand = schedules.to_json(self._schedule)
        if self._drives:
            self.drive_scheduler()

    def drive_scheduler(self) -> None:
        """Advance a Paddle scheduler by one step for each update, unless your own code steps it.

        The library's training loops call this, as `paddle.Model.fit` steps a scheduler. In a loop of your own, call
        `scheduler.step()` as you would in Paddle, or this once. It does nothing to another kind of learning rate.
        """
        self._drives = True
        if isinstance(self._schedule, FromScheduler):
            self._schedule.drive(self.updates)

    def attach(self, parameters: Sequence[paddle.Tensor]) -> None:
        """Take charge of some parameters. Several losses may share an optimiser if they share these.

        Args:
            parameters: float32 tensors, in the order in which a flat gradient lists them.
        """
        require(parameters, "There are no parameters to optimise. Give the Model at least one layer.")
        if self._spans:
            name = type(self).__name__
            require(
                [id(p) for p in parameters] == [id(p) for p in self._parameters.tensors],
                f"This {name} already serves other parameters. Make one {name} for each set of parameters.",
            )
            return
        require(
            all(p.dtype == paddle.float32 for p in parameters),
            "parlkit trains float32 parameters only. Build the Model in float32.",
        )
        ends = list(accumulate((math.prod(p.shape) for p in parameters), initial=0))
        self._parameters, self.on_host = HostViews(parameters), on_host(parameters)
        self._spans = [slice(start, stop) for start, stop in pairwise(ends)]
        self._moments = {name: self._place(np.zeros(ends[-1])) for name in self._MOMENTS}

    def apply(self, gradient: Array, steady: bool = False) -> None:
        """Take one step. A gradient that is not finite raises `RunError`, and changes nothing.

        Args:
            gradient: flat, over all the parameters: an array if `on_host`, else a tensor. It may be overwritten.
            steady: whether no parameter can have moved in memory, or been frozen, since the last step.
        """
        squared_norm = float(np.vdot(gradient, gradient)) if self.on_host else gradient.dot(gradient).item()
        if not math.isfinite(squared_norm):
            raise RunError(
                f"The gradient of update {self.updates + 1} is not finite, so the weights were left as they "
                "were. Lower the learning rate, or scale the observations and rewards down."
            )
        if self.clip_value is not None:
            gradient = gradient.clip(-self.clip_value, self.clip_value)
            squared_norm = gradient.dot(gradient).item()
        if self.clip_norm is not None and squared_norm > self.clip_norm**2:
            gradient *= self.clip_norm / math.sqrt(squared_norm)

        lr = self._schedule(self.updates)
        if lr < 0 and not self._said_negative:
            self._said_negative = True
            warn(f"The learning rate is {lr:g} at update {self.updates:,}, which climbs the loss. Clip it at 0.")
        self.updates += 1
        if self.on_host and (not steady or self._views is None):
            self._find_parameters()
        self._step(gradient, lr)
        if self.on_host and self.updates % _FLUSH_EVERY == 0:
            for moment in self._moments.values():
                moment *= np.abs(moment) > _TINY

    def get_state(self) -> State:
        """The count of updates, the moments, and a learning rate that was set by hand or has a scheduler."""
        lr = self._schedule.get_state() if isinstance(self._schedule, FromScheduler) else self._set_by_hand
        kind = {} if self._KIND == "Adam" else {"kind": self._KIND}  # Adam's format is from before there were others
        return {**kind, "updates": self.updates, "lr": lr, **{name: as_array(x) for name, x in self._moments.items()}}

    def set_state(self, state: State) -> None:
        """Go on from a saved state. That of another kind of optimiser or Model raises `MismatchError`."""
        if (kind := state.get("kind", "Adam")) != self._KIND:
            raise MismatchError(f"The saved optimiser is {kind}, and this one is {self._KIND}. Use {kind}.")
        require(self._spans, "This optimiser has no parameters yet. Pass it to `minimize` before you restore it.")
        for name in self._MOMENTS:
            if state[name].shape != (self._spans[-1].stop,):
                raise MismatchError(
                    f"The saved optimiser has {state[name].size} parameters, and this one has "
                    f"{self._spans[-1].stop}. Use the Model that it was saved with."
                )
        lr = state["lr"]
        if isinstance(lr, dict) and "scheduler" in lr:
            if not isinstance(self._schedule, FromScheduler):
                raise missing_scheduler(lr["scheduler"])
            self._schedule.set_state(lr)
        elif lr is not None:
            self.set_lr(schedules.from_json(lr))
        self.updates = state["updates"]
        self._moments, self._views = {name: self._place(state[name]) for name in self._MOMENTS}, None
        if self._drives:
            self.drive_scheduler()

    def _step(self, gradient: Array, lr: float) -> None:
        """Move the moments and the parameters. `updates` counts this step already."""
        raise NotImplementedError

    def _subtract(self, change: Array) -> None:
        """From the parameters that are not frozen. `change` is flat."""
        if self.on_host:
            for flat, span in self._moving:
                flat -= change[span]
            return
        with paddle.no_grad():
            for tensor, span in zip(self._parameters.tensors, self._spans, strict=True):
                if not tensor.stop_gradient:
                    tensor.detach().subtract_(change[span].reshape(tensor.shape))

    def _find_parameters(self) -> None:
        views, frozen = self._parameters(), list(map(is_frozen, self._parameters.tensors))
        if views is not self._views or frozen != self._frozen:
            runs: list[tuple[np.ndarray, slice]] = []
            for view, span, still in zip(views, self._spans, frozen, strict=True):
                if still:
                    continue
                if runs and runs[-1][1].stop == span.start and follows(view, runs[-1][0]):
                    runs[-1] = extended(runs[-1][0], view), slice(runs[-1][1].start, span.stop)
                else:
                    runs.append((view.reshape(-1), span))
            self._moving, self._views, self._frozen = runs, views, frozen

    def _place(self, array: np.ndarray) -> Array:
        array = array.astype(np.float32)
        return array if self.on_host else paddle.to_tensor(array, place=self._parameters.tensors[0].place)

    def _require_positive(self, **settings: float | None) -> None:
        for name, value in settings.items():
            require(value is None or value > 0, f"{type(self).__name__}'s {name} must be positive, not {value}.")

    def _require_fractions(self, **settings: float) -> None:
        for name, value in settings.items():
            require(0 <= value < 1, f"{type(self).__name__}'s {name} must be in [0, 1), not {value}.")


class SGD(Optimizer):
    """Stochastic gradient descent, as `paddle.optimizer.SGD`, or with momentum, `paddle.optimizer.Momentum`.

    `velocity = momentum * velocity + gradient`, and `parameters -= lr * velocity`.

    Args:
        momentum: the share of the velocity that is kept at each step, in [0, 1).
    """

    _KIND, _MOMENTS = "SGD", ("velocity",)

    def __init__(self, lr: LearningRate = 1e-3, *, momentum: float = 0.0, **clipping: float | None) -> None:
        super().__init__(lr, **clipping)
        self._require_fractions(momentum=momentum)
        self.momentum = momentum

    def _step(self, gradient: Array, lr: float) -> None:
        moments = self._moments
        moments["velocity"] *= float(self.momentum)
        moments["velocity"] += gradient
        self._subtract(moments["velocity"] * float(lr))


class RMSProp(Optimizer):
    """RMSProp (Tieleman and Hinton, 2012), as `paddle.optimizer.RMSProp`, whose epsilon is inside the root.

    `square = rho * square + (1 - rho) * gradient^2`,
    `velocity = momentum * velocity + lr * gradient / sqrt(square + epsilon)`, and `parameters -= velocity`.

    Args:
        rho: decay rate of the mean squared gradient, in [0, 1).
        epsilon: added to the mean squared gradient.
        momentum: the share of the last step that is kept in the next, in [0, 1).
        centered: whether to subtract the square of the mean gradient from `square`, as the Nature DQN does.
    """

    _KIND, _MOMENTS = "RMSProp", ("square", "mean", "velocity")

    def __init__(
        self,
        lr: LearningRate = 1e-3,
        *,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        **clipping: float | None,
    ) -> None:
        super().__init__(lr, **clipping)
        self._require_fractions(rho=rho, momentum=momentum)
        self._require_positive(epsilon=epsilon)
        self.rho, self.epsilon, self.momentum, self.centered = rho, epsilon, momentum, centered

    def _step(self, gradient: Array, lr: float) -> None:
        moments, rho = self._moments, float(self.rho)
        moments["square"] *= rho
        moments["square"] += (1 - rho) * gradient * gradient
        spread = moments["square"]
        if self.centered:
            moments["mean"] *= rho
            moments["mean"] += (1 - rho) * gradient
            spread = (spread - moments["mean"] * moments["mean"]).clip(min=0)  # rounding can take it below
        moments["velocity"] *= float(self.momentum)
        moments["velocity"] += float(lr) * gradient / (spread + float(self.epsilon)) ** 0.5
        self._subtract(moments["velocity"])
