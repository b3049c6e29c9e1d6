"""The table itself, and what its entries share."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from parlkit.engine.onnx.graph import Value
from parlkit.engine.tracing.program import NotCompilable

TABLE: dict[str, Callable[..., Any]] = {}
Entry = TypeVar("Entry", bound=Callable[..., Any])
# At these sizes ReduceSum adds up rows one number at a time. CumSum makes the same additions 6 times as fast.
_SLOW_TO_SUM = range(2**12, 2**19)


def entry(*kinds: str) -> Callable[[Entry], Entry]:
    def register(function: Entry) -> Entry:
        TABLE.update(dict.fromkeys(kinds, function))
        return function

    return register


def only_if(condition: object, otherwise: str) -> None:
    """Refuse a form of an operation that its entry doesn't cover."""
    if not condition:
        raise NotCompilable(f"it uses {otherwise}")


def unbroadcast(gradient: Value, shape: Sequence[int], target: Sequence[int]) -> Value:
    """Sum a gradient of `shape` over the axes along which a value of shape `target` was broadcast."""
    if tuple(shape) == tuple(target):
        return gradient
    extra = len(shape) - len(target)
    inner = [extra + axis for axis, size in enumerate(target) if size == 1 and shape[extra + axis] != 1]
    if inner:
        total = gradient.reduce("Sum", [*range(extra), *inner]).reshape(target)
        return total.meaning("channel_sums", gradient) if (extra, inner, len(shape)) == (0, [0, 2, 3], 4) else total
    if extra == 1 and math.prod(shape) in _SLOW_TO_SUM:
        total = gradient.op("CumSum", gradient.graph.ints(0)).op("Gather", gradient.graph.ints(-1))
    else:
        total = gradient.reduce("Sum", range(extra), keep=False)
    return total.meaning("column_sums", gradient) if len(target) == 1 else total


def unbroadcast_both(x: Value, y: Value, out_grad: Value, dx: Value, dy: Value) -> tuple[Value, Value]:
    """The gradients of the two operands of an element-wise operation."""
    return unbroadcast(dx, out_grad.shape, x.shape), unbroadcast(dy, out_grad.shape, y.shape)


def select(condition: Value, chosen: Value | float, other: Value | float) -> Value:
    """`where`. One of the two may be a plain number."""
    graph, dtype = condition.graph, next(x.dtype for x in (chosen, other) if isinstance(x, Value))
    yes, no = (x if isinstance(x, Value) else graph.constant(x, dtype) for x in (chosen, other))
    if dtype.kind == "b":  # ONNX Runtime has no Where for these
        return condition.op("And", yes).op("Or", condition.op("Not").op("And", no))
    return graph.node("Where", [condition, yes, no], dtype=dtype)[0]


def is_nan(x: Value) -> Value:
    return x.test("Equal", x).op("Not")


def scatter_add(shape: Sequence[int], indices: Value, updates: Value, axis: int) -> Value:
    zeros = updates.graph.constant(0, updates.dtype).expand(shape)
    return zeros.op("ScatterElements", indices, updates, axis=axis, reduction="add")


def unwrapped(index: Value) -> Value:
    """ONNX counts a negative index from the end. Where Paddle refuses one, this makes the look-up fail too."""
    return select(index.test("Less", 0), np.iinfo(index.dtype).max, index).shaped(index.shape)


def along(axis: int, rank: int, size: int = -1) -> list[int]:
    """The shape in which a vector broadcasts along one axis."""
    return [size if at == axis % rank else 1 for at in range(rank)]
