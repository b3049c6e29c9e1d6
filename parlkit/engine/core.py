"""The engine's options, and its two verbs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import paddle

from parlkit.engine.onednn import library as onednn
from parlkit.engine.optim.optimizers import Optimizer
from parlkit.engine.runner import Function, GradientStep
from parlkit.errors import require
from parlkit.tree import Tree

MODES = ("auto", "compiled", "eager")
PRECISIONS = ("float32", "bfloat16")


@dataclass(frozen=True)
class Engine:
    """How functions run.

    Args:
        mode: "eager" is Paddle as it is. "compiled" runs Paddle's traced graph on ONNX Runtime, and raises an
            error for what it can't compile. "auto" runs that eagerly, and says why.
        precision: With "bfloat16", the products of a compiled loss's large layers have bfloat16 operands, if the CPU
            has instructions for them. Everything else is float32.
    """

    mode: str = "auto"
    threads: int = 1
    precision: str = "float32"

    def __post_init__(self) -> None:
        require(self.mode in MODES, f"There is no engine {self.mode!r}. Choose from: {', '.join(MODES)}.")
        require(self.threads >= 1, f"The engine needs at least 1 thread, not {self.threads}.")
        require(self.precision in PRECISIONS, f"There is no precision {self.precision!r}. Give float32 or bfloat16.")

    @staticmethod
    def of(engine: Engine | str) -> Engine:
        """The Engine that an algorithm's `engine` argument stands for.

        Args:
            engine: an Engine, or the name of a mode.
        """
        return engine if isinstance(engine, Engine) else Engine(engine)

    def function(self, fn: Callable[..., Tree]) -> Function:
        """Wrap a Paddle function, so that it takes and returns arrays, or trees of them."""
        return Function(fn, self.mode, self.threads)

    def minimize(
        self, loss: Callable[..., Tree], parameters: Iterable[paddle.Tensor], optimizer: Optimizer
    ) -> GradientStep:
        """Wrap a loss, so that each call is one update."""
        require(
            isinstance(parameters, Iterable), f"Parameters are a list, as from layer.parameters(), not {parameters}."
        )
        half = self.precision == "bfloat16" and onednn.has_bfloat16()
        return GradientStep(loss, list(parameters), optimizer, self.mode, self.threads, half)
