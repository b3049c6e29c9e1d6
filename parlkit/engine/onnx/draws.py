"""Entries for random operations. Their draws are inputs of the graph.

Before each run, Paddle itself draws them, by the same operations in the same order as in an eager call. So both
engines get the same numbers from `paddle.seed`, and leave the generator in the same state.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import paddle

from parlkit.engine.onnx.graph import Graph, Value
from parlkit.engine.onnx.ops.table import TABLE, only_if
from parlkit.engine.tracing.program import Op, Ref


class Draws:
    """The random inputs of one graph, each with the function that draws it."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.inputs: list[tuple[Value, Callable[[], paddle.Tensor]]] = []
        self.scales: dict[str, Value] = {}  # what dropout multiplied by, under the name of its mask

    def add(self, draw: Callable[[], paddle.Tensor], shape: Sequence[int], dtype: Any) -> Value:
        only_if(all(size >= 0 for size in shape), "random numbers whose count depends on the data")
        self.inputs.append((Value(self._graph, f"draw_{len(self.inputs)}", np.dtype(dtype), tuple(shape)), draw))
        return self.inputs[-1][0]

    def uniform(self, shape: Sequence[int], dtype: Any, low: float = 0.0, high: float = 1.0, seed: int = 0) -> Value:
        return self.add(partial(paddle.uniform, list(shape), np.dtype(dtype).name, low, high, seed), shape, dtype)


def random_entry(op: Op) -> Callable[..., Any] | None:
    """The entry for an operation that draws. Its parameters are as in the operation table, with `draws` too."""
    return None if op.attributes.get("is_test") else _ENTRIES.get(op.kind)


def _shape(shape: Value | list[Value], result: Ref) -> list[int]:
    if result.shape is not None and all(size >= 0 for size in result.shape):
        return list(result.shape)
    return [each.known()[0] for each in shape] if isinstance(shape, list) else shape.known()


def uniform(draws: Draws, shape: Value, result: Ref, min: Value, max: Value, seed: int) -> Value:
    return draws.uniform(_shape(shape, result), result.dtype, min.known()[0], max.known()[0], seed)


def gaussian(draws: Draws, shape: Value, result: Ref, mean: float, std: float, seed: int) -> Value:
    sizes, dtype = _shape(shape, result), str(result.dtype)
    return draws.add(partial(paddle.tensor.random.gaussian, sizes, mean, std, seed, dtype), sizes, dtype)


def randint(draws: Draws, shape: Value, result: Ref, low: int, high: int) -> Value:
    sizes, dtype = _shape(shape, result), str(result.dtype)
    return draws.add(partial(paddle.randint, low, high, sizes, dtype), sizes, dtype)


def randperm(draws: Draws, n: int, result: Ref) -> Value:
    return draws.add(partial(paddle.randperm, n, str(result.dtype)), [n], result.dtype)


def bernoulli(draws: Draws, x: Value) -> Value:
    """Paddle's kernel compares one uniform number with each probability."""
    return draws.uniform(x.shape, x.dtype).indicator("Less", x)


def multinomial(draws: Draws, x: Value, num_samples: Value, replacement: bool) -> Value:
    """Paddle's kernel looks up one uniform number for each sample in the cumulative distribution."""
    count = int(num_samples.known()[0])
    only_if(replacement or count == 1, "several multinomial samples without replacement")
    rows, classes = x.shape[:-1], x.shape[-1]
    totals = x.op("CumSum", x.graph.ints(-1))
    bounds = (totals / totals.op("Gather", x.graph.ints([-1]), axis=-1)).reshape([*rows, 1, classes])
    passed = bounds.test("LessOrEqual", draws.uniform([*rows, count, 1], x.dtype)).cast(np.int64)
    return passed.reduce("Sum", [-1], keep=False).op("Min", classes - 1)


def gumbel_softmax(draws: Draws, x: Value, temperature: float, hard: bool, axis: int) -> Value:
    noise = -(-draws.uniform(x.shape, x.dtype, 0.00001, 1.0).op("Log")).op("Log")
    soft = ((x + noise) / temperature).op("Softmax", axis=axis)
    return soft.op("Hardmax", axis=axis) if hard else soft


def dropout(draws: Draws, x: Value, p: Value, mode: str, seed_tensor: Value | None) -> tuple[Value, Value]:
    """The draw is the dropout of ones. The second result, Paddle's mask, is that of the numbers kept."""
    only_if(seed_tensor is None and min(x.shape, default=0) >= 0, "dropout with a seed, or on an open shape")
    ones = paddle.to_tensor(np.ones(x.shape, x.dtype), place=paddle.CPUPlace())
    mode = mode.replace("downgrade", "downscale")  # the operation's word, and the function's
    scale = draws.add(partial(paddle.nn.functional.dropout, ones, p.known()[0], mode=mode), x.shape, x.dtype)
    draws.scales[(mask := scale.test("Greater", 0).cast(np.uint8)).name] = scale
    return x * scale, mask


def dropout_grad(draws: Draws, mask: Value, out_grad: Value) -> Value:
    return out_grad * draws.scales[mask.name]


_ENTRIES: dict[str, Callable[..., Any]] = {
    entry.__name__: entry
    for entry in (uniform, gaussian, randint, randperm, bernoulli, multinomial, gumbel_softmax, dropout, dropout_grad)
}
_ENTRIES["gumbel_softmax_grad"] = TABLE["softmax_grad"]
