"""A traced function as plain data, between Paddle's tracer and the ONNX builder."""

from typing import Any, NamedTuple

import numpy as np


class NotCompilable(Exception):
    """The reason why a function can't be compiled faithfully."""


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
    captured: list[tuple[Any, Ref]]  # the parameters, buffers and other live tensors that it reads
    outputs: list[Ref]
    gradients: list[Ref | None]  # None for a parameter that the loss doesn't depend on
