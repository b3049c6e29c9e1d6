"""The engine's options, and its two verbs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import paddle

from parlkit.engine.adam import Adam
from parlkit.engine.runner import Function, GradientStep
from parlkit.errors import require

MODES = ("auto", "compiled", "eager")


@dataclass(frozen=True)
class Engine:
    """How functions run.

    `eager` is Paddle as it is. `compiled` runs Paddle's traced graph on ONNX Runtime with `threads`
    threads, and raises an error for what it can't compile. `auto` runs that eagerly, and says why.
    """

    mode: str = "auto"
    threads: int = 1

    def __post_init__(self) -> None:
        require(self.mode in MODES, f"There is no engine {self.mode!r}. Choose from: {', '.join(MODES)}.")
        require(self.threads >= 1, f"The engine needs at least 1 thread, not {self.threads}.")

    @staticmethod
    def of(engine: Engine | str) -> Engine:
        return engine if isinstance(engine, Engine) else Engine(engine)

    def function(self, fn: Callable[..., Any]) -> Function:
        """Wrap `fn`, which maps tensors to a tensor or a tuple of them."""
        return Function(fn, self.mode, self.threads)

    def minimize(self, loss: Callable[..., Any], parameters: Iterable[paddle.Tensor], optimizer: Adam) -> GradientStep:
        """Wrap `loss`, which returns a scalar or a tuple that starts with one. Each call is one update."""
        require(
            isinstance(parameters, Iterable), f"Parameters are a list, as from layer.parameters(), not {parameters}."
        )
        return GradientStep(loss, list(parameters), optimizer, self.mode, self.threads)
