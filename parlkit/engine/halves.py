"""Runs the two halves of a batch at once, each on a thread of its own.

ONNX Runtime's threads share every operation, so the activations of a small network keep crossing between the
cores' caches. Halves meet only to add their gradients.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from parlkit.engine.program import Program
from parlkit.engine.session import Session

Loss = TypeVar("Loss", bound=Callable[..., Any])
_LEAST_PRODUCTS = 40_000_000  # multiplications in the forward pass, below which the meeting costs more than it saves


def rowwise(loss: Loss) -> Loss:
    """Marks a loss that may be halved: each number that it returns is a mean over the rows of its first argument,
    each array has one entry for each row, and the rows of its other arguments are in the same order.
    """
    loss.rowwise = True  # type: ignore[attr-defined]
    return loss


def worth_halving(loss: Callable[..., Any], program: Program, rows: int, threads: int) -> bool:
    if threads < 2 or rows < 4 or rows % 2 or not getattr(loss, "rowwise", False):
        return False
    pairs = [(op.inputs["x"], op.outputs[0]) for op in program.ops if op.kind == "matmul"]
    products = sum(math.prod(x.shape) * out.shape[-1] for x, out in pairs if x and x.shape and out and out.shape)
    return products >= _LEAST_PRODUCTS


def half_of(arguments: Sequence[Any], which: int, rows: int) -> list[Any]:
    span = slice(which * rows // 2, (which + 1) * rows // 2)
    return [x[span] if type(x) is np.ndarray and x.shape[:1] == (rows,) else x for x in arguments]


def halved(loss: Callable[..., Any]) -> Callable[..., Any]:
    """The loss, with its means scaled so that those of two halves add up."""

    def share(*inputs: Any) -> Any:
        result = loss(*inputs)
        return [x if x.ndim else x * 0.5 for x in (result if isinstance(result, tuple | list) else [result])]

    return share


class Halves:
    """Two sessions of a `halved` loss, which stand for one of the whole."""

    def __init__(self, first: Session, second: Session, rows: int) -> None:
        self._first, self._second, self._rows = first, second, rows
        self._helper = ThreadPoolExecutor(1, "parlkit-half")
        self.gradient = first.gradient

    def load(self, arguments: Sequence[Any]) -> bool:
        if type(arguments[0]) is not np.ndarray or arguments[0].shape[:1] != (self._rows,):
            return False
        return self._first.load(half_of(arguments, 0, self._rows)) and self._second.load(
            half_of(arguments, 1, self._rows)
        )

    def run(self, steady: bool = False) -> list[np.ndarray]:
        pending = self._helper.submit(self._second.run, steady)
        try:
            first = self._first.run(steady)
        finally:
            second = pending.result()
        self.gradient += self._second.gradient
        return [np.concatenate([x, y]) if x.ndim else np.add(x, y, x) for x, y in zip(first, second, strict=True)]
