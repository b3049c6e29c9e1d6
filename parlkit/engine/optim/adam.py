"""Adam and AdamW."""

import math
from typing import Any

import paddle

from parlkit.engine.optim.descent import descent
from parlkit.engine.optim.learning_rate import LearningRate
from parlkit.engine.optim.optimizers import Optimizer
from parlkit.engine.tensors import Array
from parlkit.errors import require


class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015), as `paddle.optimizer.Adam`."""

    # Decayed sums of the gradient and of its square: the paper's moments over (1 - beta).
    _KIND, _MOMENTS = "Adam", ("first", "second")

    def __init__(
        self,
        lr: LearningRate = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        epsilon: float = 1e-8,
        **clipping: float | None,
    ) -> None:
        super().__init__(lr, **clipping)
        require(all(0 <= beta < 1 for beta in betas), f"Adam's betas must be in [0, 1), not {betas}.")
        self._require_positive(epsilon=epsilon)
        self.betas, self.epsilon = betas, epsilon
        self._descend_on_host: Any = None
        self._made_for: tuple[object, ...] = (None, None, None)  # the parameters that move, and the betas

    def __getstate__(self) -> dict[str, object]:
        return {**super().__getstate__(), "_descend_on_host": None, "_made_for": (None, None, None)}

    def _step(self, gradient: Array, lr: float) -> None:
        beta1, beta2 = self.betas
        first_scale = (1 - beta1) / (1 - beta1**self.updates)  # the bias corrections, folded into scalars
        root_scale = math.sqrt((1 - beta2) / (1 - beta2**self.updates))
        descend = self._descend_on_host if self.on_host else self._descend_in_paddle
        descend(gradient, lr * first_scale / root_scale, self.epsilon / root_scale)

    def _find_parameters(self) -> None:
        super()._find_parameters()
        if self._moving is not self._made_for[0] or tuple(self.betas) != self._made_for[1:]:
            first, second = self._moments.values()
            self._descend_on_host = descent(first, second, self._moving, self.betas, self.threads)
            self._made_for = self._moving, *self.betas

    def _descend_in_paddle(self, gradient: paddle.Tensor, lr: float, epsilon: float) -> None:
        first = self._moments["first"] = self._moments["first"] * self.betas[0] + gradient
        second = self._moments["second"] = self._moments["second"] * self.betas[1] + gradient * gradient
        self._subtract(first / (second**0.5 + epsilon) * lr)


class AdamW(Adam):
    """Adam with decoupled weight decay (Loshchilov and Hutter, 2019), as `paddle.optimizer.AdamW`.

    Args:
        weight_decay: before each step, every parameter that is not frozen is scaled by `1 - lr * weight_decay`.
    """

    _KIND = "AdamW"

    def __init__(
        self,
        lr: LearningRate = 1e-3,
        *,
        weight_decay: float = 0.01,
        betas: tuple[float, float] = (0.9, 0.999),
        epsilon: float = 1e-8,
        **clipping: float | None,
    ) -> None:
        super().__init__(lr, betas=betas, epsilon=epsilon, **clipping)
        require(0 <= weight_decay < math.inf, f"AdamW's weight_decay must be zero or positive, not {weight_decay}.")
        self.weight_decay = weight_decay

    def _step(self, gradient: Array, lr: float) -> None:
        kept = float(1 - lr * self.weight_decay)
        if self.on_host:
            for flat, _ in self._moving:
                flat *= kept
        else:
            for tensor in self._parameters.tensors:
                if not tensor.stop_gradient:
                    tensor.detach().scale_(kept)
        super()._step(gradient, lr)
