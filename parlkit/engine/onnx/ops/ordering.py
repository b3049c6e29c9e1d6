"""Sorting, and the largest or smallest few."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from parlkit.engine.onnx.graph import Graph, Value
from parlkit.engine.onnx.ops.table import TABLE, entry, is_nan, only_if, scatter_add, select
from parlkit.engine.tracing.program import Ref


def _first(x: Value, count: int, axis: int, largest: bool) -> tuple[Value, Value]:
    """The first `count` in sorted order, and their indices. Ties keep their order, and NaN counts as largest."""
    only_if(count >= 0, "sorting along an axis of unknown size")
    key = select(is_nan(x), math.inf, x) if x.dtype.kind == "f" else x
    found = x.graph.node("TopK", [key, x.graph.ints([count])], results=2, axis=axis, largest=int(largest))[1]
    indices = replace(found, dtype=np.dtype(np.int64))
    return x.op("GatherElements", indices, axis=axis), indices


@entry("argsort")
def argsort(x: Value, axis: int, descending: bool) -> tuple[Value, Value]:
    return _first(x, x.shape[axis], axis, descending)


@entry("topk")
def topk(x: Value, k: Value, axis: int, largest: bool, sorted: bool) -> tuple[Value, Value]:
    only_if(sorted, "topk with sorted=False, whose order is undefined")
    return _first(x, int(k.known()[0]), axis, largest)


@entry("argsort_grad", "topk_grad")
def order_grad(x: Value, indices: Value, out_grad: Value, axis: int) -> Value:
    return scatter_add(x.shape, indices, out_grad, axis)


def _is_dense_layer(graph: Graph, name: str) -> bool:
    """Or a sum of such layers and their means, as a dueling head is.

    Its rows are NaN wholly or not at all, so a Q-network's argmax needn't pay for a test of each number.
    """
    last = graph.writer(name)
    if last is None or last.kind not in ("Add", "Sub", "ReduceMean"):
        return False
    product, bias = map(graph.writer, last.reads)
    if last.kind == "Add" and product is not None and product.kind == "MatMul" and bias is None:
        return True
    return all(_is_dense_layer(graph, each) for each in last.reads[: 1 if last.kind == "ReduceMean" else 2])


def _position(onnx: str, never: float) -> Callable[..., Value]:
    def build(x: Value, axis: Value, flatten: bool, keepdims: bool, result: Ref) -> Value:
        if x.dtype.kind == "f" and not _is_dense_layer(x.graph, x.name):  # Paddle passes over NaN
            x = select(x.test("Equal", x), x, never)
        if flatten:
            return x.graph.node(onnx, [x.reshape([-1])], dtype="int64")[0].reshape(result.shape or ())
        return x.graph.node(onnx, [x], dtype="int64", axis=int(axis.known()[0]), keepdims=int(keepdims))[0]

    return build


TABLE |= {"argmax": _position("ArgMax", -math.inf), "argmin": _position("ArgMin", math.inf)}
