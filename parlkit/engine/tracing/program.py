"""A traced function as plain data, between Paddle's tracer and the ONNX builder."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from paddle import Tensor

_RECURRENT_USES, _SMALL_PRODUCT = 8, 2**21  # products with one matrix; multiplications in each


class NotCompilable(Exception):
    """The reason why a function can't be compiled faithfully, and the user's file and line if they are known."""

    def __init__(self, reason: str, where: str | None = None) -> None:
        super().__init__(reason)
        self.where = where


class Unguarded(NotCompilable):
    """It reaches something that no guard covers. Even under the compiled engine that is a warning, and not an error."""


class Ref(NamedTuple):
    """A value in a trace. A list of tensors has no shape or dtype."""

    key: int
    shape: tuple[int, ...] | None
    dtype: np.dtype | None


class Op(NamedTuple):
    kind: str
    inputs: dict[str, Ref | None]
    attributes: dict[str, Any]
    outputs: list[Ref | None]


class Program(NamedTuple):
    ops: list[Op]
    inputs: list[Ref]
    captured: list[tuple[Tensor, Ref]]  # the parameters, buffers and other live tensors that it reads
    outputs: list[Ref]
    gradients: list[Ref | None]  # None for a parameter that the loss doesn't depend on
    writes: Sequence[tuple[Tensor, Ref]] = ()  # the captured tensors that it updates, each with its new value
    peeked: Sequence[Tensor] = ()  # the live tensors whose values it took into Python, and so holds as constants

    def multiplications(self) -> int:
        """Those of the matrix products and convolutions in its forward pass.

        The small products of a recurrent layer's time steps are left out: there oneDNN costs more than it saves.
        """
        uses = Counter(ref.key for op in self.ops if op.kind == "matmul" and (ref := op.inputs["y"]))
        total = 0
        for op in self.ops:
            if op.kind in ("matmul", "conv2d"):
                x, y, out = op.inputs["x" if op.kind == "matmul" else "filter"], op.inputs.get("y"), op.outputs[0]
                assert x and x.shape and out and out.shape is not None
                summed = x.shape[-2:][:1] if op.attributes.get("transpose_x") else x.shape[-1:]
                count = math.prod(out.shape) * math.prod(summed if op.kind == "matmul" else x.shape[1:])
                total += 0 if y and uses[y.key] >= _RECURRENT_USES and count < _SMALL_PRODUCT else count
        return total
