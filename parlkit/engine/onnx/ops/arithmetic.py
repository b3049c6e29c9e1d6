"""Constants, comparisons, and arithmetic between two tensors."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from parlkit.engine.onnx.graph import Graph, Value
from parlkit.engine.onnx.ops.elementary import zero_grad
from parlkit.engine.onnx.ops.table import TABLE, entry, only_if, select, unbroadcast_both
from parlkit.engine.tracing.program import Ref

_LEAST_TIME_STEPS = 6


def _comparison(onnx: str) -> Callable[[Value, Value], Value]:
    return lambda x, y: x.test(onnx, y)


def _equal(x: Value, y: Value) -> Value:
    """Paddle takes floats that are within 1e-15 of each other for equal."""
    same = x.test("Equal", y)
    return same.op("Or", (x - y).op("Abs").test("Less", 1e-15)) if x.dtype.kind == "f" else same


def _logical(onnx: str) -> Callable[[Value, Value], Value]:
    def build(x: Value, y: Value) -> Value:
        only_if(x.dtype == bool, "logic on numbers and not on bools")
        return x.op(onnx, y)

    return build


def _extreme_grad(onnx: str) -> Callable[[Value, Value, Value], tuple[Value, Value]]:
    def build(x: Value, y: Value, out_grad: Value) -> tuple[Value, Value]:
        tie = 0.5 * x.indicator("Equal", y)  # Paddle splits a tie evenly
        dx, dy = out_grad * (x.indicator(onnx, y) + tie), out_grad * (y.indicator(onnx, x) + tie)
        return unbroadcast_both(x, y, out_grad, dx, dy)

    return build


TABLE |= {
    "full": lambda graph, result, value: graph.constant(np.full(result.shape, value), result.dtype),
    "full_int_array": lambda graph, value: graph.ints(value),
    "assign_value_": lambda graph, result, values: graph.constant(np.reshape(values, result.shape), result.dtype),
    "cast": lambda x, result: x.cast(result.dtype),
    "add": lambda x, y: x + y,
    "add_grad": lambda x, y, out_grad: unbroadcast_both(x, y, out_grad, out_grad, out_grad),
    "subtract": lambda x, y: x - y,
    "subtract_grad": lambda x, y, out_grad: unbroadcast_both(x, y, out_grad, out_grad, -out_grad),
    "multiply": lambda x, y: x * y,
    "multiply_grad": lambda x, y, out_grad: unbroadcast_both(x, y, out_grad, out_grad * y, out_grad * x),
    "divide": lambda x, y: x / y,
    "divide_grad": lambda x, y, out, out_grad: unbroadcast_both(x, y, out_grad, out_grad / y, -out_grad / y * out),
    "maximum": lambda x, y: x.op("Max", y),
    "maximum_grad": _extreme_grad("Greater"),
    "minimum": lambda x, y: x.op("Min", y),
    "minimum_grad": _extreme_grad("Less"),
    "pow": lambda x, y: _power(x, y),
    "pow_grad": lambda x, out_grad, y: out_grad * y * _power(x, y - 1) if y else zero_grad(out_grad),
    "elementwise_pow": lambda x, y: _power(x, y),
    "greater_than": _comparison("Greater"),
    "greater_equal": _comparison("GreaterOrEqual"),
    "less_than": _comparison("Less"),
    "less_equal": _comparison("LessOrEqual"),
    "equal": _equal,
    "not_equal": lambda x, y: _equal(x, y).op("Not"),
    "logical_and": _logical("And"),
    "bitwise_and": _logical("And"),
    "logical_or": _logical("Or"),
    "bitwise_or": _logical("Or"),
    "logical_xor": _logical("Xor"),
    "bitwise_xor": _logical("Xor"),
    "logical_not": lambda x: x.cast(bool).op("Not"),
    "bitwise_not": lambda x: x.op("Not" if x.dtype == bool else "BitwiseNot"),
    "where": lambda condition, x, y: select(condition, x, y),
    "masked_fill": lambda x, mask, value: select(mask, value.cast(x.dtype), x),
    "eye": lambda graph, result: graph.constant(np.eye(*result.shape), result.dtype),
    "full_with_tensor": lambda value, shape, result: (
        value.cast(result.dtype).reshape([]).op("Expand", shape.cast(np.int64))
    ),
    # A copy, `detach`, and a view made contiguous: Paddle has already cut or routed the gradient.
    "assign": lambda x: x,
    "share_data_": lambda x: x,
}


def _power(x: Value, exponent: Any) -> Value:
    if isinstance(exponent, Value) and exponent.constant is not None and exponent.shape == ():
        exponent = exponent.constant.item()
    if not isinstance(exponent, Value) and exponent in (1, 2):
        return x if exponent == 1 else x * x
    return x.op("Pow", exponent)


@entry("add_n")
def add_n(graph: Graph, inputs: list[Value]) -> Value:
    """Paddle sums a weight's gradient over the time steps of a recurrent layer. One product does that faster."""
    nodes = [graph.writer(x.name) for x in inputs]
    products = [
        node for node in nodes if node and node.kind == "Gemm" and node.attributes == {"transA": 1, "transB": 0}
    ]
    if len(products) != len(inputs) or len(inputs) < _LEAST_TIME_STEPS:
        return reduce(add, inputs)
    sides = ([replace(inputs[0], name=node.reads[side]) for node in products] for side in (0, 1))
    rows, gradients = (first.op("Concat", *rest, axis=0) for first, *rest in sides)
    return rows.op("Gemm", gradients, transA=1, transB=0)


@entry("elementwise_pow_grad")
def elementwise_pow_grad(x: Value, y: Value, out_grad: Value) -> tuple[Value, Value]:
    lowered = y - 1 if y.constant is None else x.graph.constant(y.constant - 1, y.dtype)
    dx = out_grad * y * _power(x, lowered)
    if y.constant is None or not y.constant.all():
        dx = select(y.test("Equal", 0), 0, dx)
    flat = x.test("Equal", 0).op("And", y.test("GreaterOrEqual", 0))
    return unbroadcast_both(x, y, out_grad, dx, select(flat, 0, out_grad * x.op("Pow", y) * x.op("Log")))


@entry("remainder")
def remainder(x: Value, y: Value) -> Value:
    """It has the divisor's sign."""
    if x.dtype.kind != "f":
        return x.op("Mod", y)
    rest = x.op("Mod", y, fmod=1)
    return select(
        rest.test("Equal", 0).op("Not").op("And", rest.test("Less", 0).op("Xor", y.test("Less", 0))), rest + y, rest
    )


@entry("remainder_grad")
def remainder_grad(x: Value, y: Value, out_grad: Value) -> tuple[Value, Value]:
    return unbroadcast_both(x, y, out_grad, out_grad, -out_grad * (x / y).op("Floor"))


@entry("floor_divide")
def floor_divide(x: Value, y: Value) -> Value:
    only_if(x.dtype.kind != "f", "// on floats (floor(x / y) compiles)")
    return (x - remainder(x, y)) / y


@entry("lerp")
def lerp(x: Value, y: Value, weight: Value) -> Value:
    return x + weight * (y - x)


@entry("lerp_grad")
def lerp_grad(x: Value, y: Value, weight: Value, out_grad: Value) -> tuple[Value, Value]:
    return unbroadcast_both(x, y, out_grad, (1 - weight) * out_grad, weight * out_grad)


@entry("where_grad")
def where_grad(condition: Value, x: Value, y: Value, out_grad: Value) -> tuple[Value, Value]:
    return unbroadcast_both(x, y, out_grad, select(condition, out_grad, 0), select(condition, 0, out_grad))


@entry("masked_fill_grad")
def masked_fill_grad(x: Value, mask: Value, value: Value, out_grad: Value) -> tuple[Value, Value]:
    return unbroadcast_both(x, value, out_grad, select(mask, 0, out_grad), select(mask, out_grad, 0))


@entry("scale")
def scale(x: Value, scale: Value, bias: float, bias_after_scale: bool) -> Value:
    factor = scale.cast(x.dtype).reshape([]) if scale.constant is None else scale.known()[0]
    if bias and not bias_after_scale:
        return (x + bias) * factor
    scaled = x if factor == 1 else x * factor
    return scaled + bias if bias else scaled


@entry("full_like")
def full_like(graph: Graph, x: Value, value: Value, result: Ref) -> Value:
    if min(x.shape, default=0) < 0:
        return value.cast(result.dtype).reshape([]).op("Expand", x.op("Shape"))
    if value.constant is None:
        return value.cast(result.dtype).reshape([]).expand(x.shape)
    return graph.constant(np.full(x.shape, value.known()[0]), result.dtype)


@entry("arange")
def arange(graph: Graph, start: Value, step: Value, result: Ref) -> Value:
    only_if(result.shape and result.shape[0] >= 0, "arange up to a tensor's value")
    assert result.shape is not None
    return graph.constant(start.known()[0] + step.known()[0] * np.arange(result.shape[0]), result.dtype)


@entry("linspace")
def linspace(graph: Graph, start: Value, stop: Value, number: Value, result: Ref) -> Value:
    return graph.constant(np.linspace(start.known()[0], stop.known()[0], int(number.known()[0])), result.dtype)
