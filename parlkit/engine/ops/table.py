"""The table itself, and what its entries share."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from parlkit.engine.graph import Value
from parlkit.engine.program import NotCompilable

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


def select(condition: Value, chosen: Value, other: Value) -> Value:
    return chosen.graph.node("Where", [condition, chosen, other], dtype=chosen.dtype)[0]
