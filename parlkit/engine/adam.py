"""The one optimiser. Both engines hand it a flat gradient, so they share its arithmetic and its state."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import paddle

from parlkit import schedules
from parlkit.data import State
from parlkit.engine.descent import descent
from parlkit.engine.tensors import HostViews, as_array, is_frozen, on_host
from parlkit.errors import MismatchError, RunError, require
from parlkit.schedules import Schedule, as_schedule

# Where a gradient stays zero, its moments decay into denormals, which are very slow on x86.
# Zeroing those below _TINY this often catches them first: 1e-25 * 0.9 ** 128 is still a normal float32.
_FLUSH_EVERY, _TINY = 128, 1e-25


class Adam:
    """Adam (Kingma and Ba, 2015), with gradient clipping by value and by global norm.

    `lr` is a number, or a schedule over the count of updates.
    """

    def __init__(
        self,
        lr: float | Schedule = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        epsilon: float = 1e-8,
        clip_norm: float | None = None,
        clip_value: float | None = None,
    ) -> None:
        self._schedule = as_schedule(lr)
        _check_rate(self._schedule(0))
        require(all(0 <= beta < 1 for beta in betas), f"Adam's betas must be in [0, 1), not {betas}.")
        for name, value in {"epsilon": epsilon, "clip_norm": clip_norm, "clip_value": clip_value}.items():
            require(value is None or value > 0, f"Adam's {name} must be positive, not {value}.")
        self.betas, self.epsilon, self.clip_norm, self.clip_value = betas, epsilon, clip_norm, clip_value
        self.updates = 0
        self._set_by_hand: Any = None
        self._parameters = HostViews([])
        self._spans: list[slice] = []
        self.on_host = True
        # Decayed sums of the gradient and of its square: the paper's moments over (1 - beta).
        self._first: Any = None
        self._second: Any = None
        self._views: list[np.ndarray] | None = None
        self._made_for: tuple[Any, ...] = ()
        self._descend_on_host: Any = None
        self.threads = 1
        """For a large Model on the CPU. The engine sets it."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_views": None, "_descend_on_host": None}  # a copy must look at its own arrays

    def get_lr(self) -> float:
        """The learning rate of the next update."""
        return self._schedule(self.updates)

    def set_lr(self, lr: float | Schedule) -> None:
        """Use this learning rate from now on, in place of the constructor's.

        Args:
            lr: a number, or a schedule over the count of all updates. A checkpoint keeps a number or one of
                `parlkit.schedules`. A function of your own must be set again after a resume.
        """
        schedule = as_schedule(lr)
        _check_rate(schedule(self.updates))
        self._schedule, self._set_by_hand = schedule, schedules.to_json(schedule)

    def attach(self, parameters: Sequence[paddle.Tensor]) -> None:
        """Take charge of `parameters`. Several losses may share an optimiser if they share these."""
        require(parameters, "There are no parameters to optimise. Give the Model at least one layer.")
        if self._spans:
            require(
                [id(p) for p in parameters] == [id(p) for p in self._parameters.tensors],
                "This Adam already serves other parameters. Make one Adam for each set of parameters.",
            )
            return
        require(
            all(p.dtype == paddle.float32 for p in parameters),
            "parlkit trains float32 parameters only. Build the Model in float32.",
        )
        ends = list(accumulate((math.prod(p.shape) for p in parameters), initial=0))
        self._parameters, self.on_host = HostViews(parameters), on_host(parameters)
        self._spans = [slice(start, stop) for start, stop in pairwise(ends)]
        self._first, self._second = (self._place(np.zeros(ends[-1], np.float32)) for _ in range(2))

    def apply(self, gradient: Any, steady: bool = False) -> None:
        """Take one step. `gradient` is flat: an array if `on_host`, else a tensor. It may be overwritten.

        `steady` says that no parameter can have moved in memory, or been frozen, since the last step.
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

        lr, (beta1, beta2) = self._schedule(self.updates), self.betas
        self.updates += 1
        first_scale = (1 - beta1) / (1 - beta1**self.updates)  # the bias corrections, folded into scalars
        root_scale = math.sqrt((1 - beta2) / (1 - beta2**self.updates))
        if self.on_host and not steady:
            self._find_parameters()
        descend = self._descend_on_host if self.on_host else self._descend_in_paddle
        descend(gradient, lr * first_scale / root_scale, self.epsilon / root_scale)
        if self.on_host and self.updates % _FLUSH_EVERY == 0:
            self._first *= np.abs(self._first) > _TINY
            self._second *= self._second > _TINY

    def get_state(self) -> State:
        return {
            "updates": self.updates,
            "lr": self._set_by_hand,
            "first": as_array(self._first),
            "second": as_array(self._second),
        }

    def set_state(self, state: State) -> None:
        if state["first"].shape != tuple(self._first.shape):
            raise MismatchError(
                f"The saved optimiser has {state['first'].size} parameters, and this one has "
                f"{self._first.shape[0]}. Use the Model that it was saved with."
            )
        self.updates = state["updates"]
        self._first, self._second = self._place(state["first"]), self._place(state["second"])
        self._views = None
        if state["lr"] is not None:
            self.set_lr(schedules.from_json(state["lr"]))

    def _place(self, array: np.ndarray) -> Any:
        array = array.astype(np.float32)
        return array if self.on_host else paddle.to_tensor(array)

    def _find_parameters(self) -> None:
        views, frozen = self._parameters(), list(map(is_frozen, self._parameters.tensors))
        if views is self._views and (frozen, tuple(self.betas)) == self._made_for:
            return
        moving = [
            (view.reshape(-1), span) for view, span, still in zip(views, self._spans, frozen, strict=True) if not still
        ]
        self._descend_on_host = descent(self._first, self._second, moving, self.betas, self.threads)
        self._views, self._made_for = views, (frozen, tuple(self.betas))

    def _descend_in_paddle(self, gradient: paddle.Tensor, rate: float, epsilon: float) -> None:
        self._first = self._first * self.betas[0] + gradient
        self._second = self._second * self.betas[1] + gradient * gradient
        change = self._first / (self._second**0.5 + epsilon) * rate
        with paddle.no_grad():
            for tensor, span in zip(self._parameters.tensors, self._spans, strict=True):
                if not tensor.stop_gradient:
                    tensor.detach().subtract_(change[span].reshape(tensor.shape))


def _check_rate(lr: float) -> None:
    require(0 <= lr < math.inf, f"The learning rate must be zero or positive, not {lr}.")
