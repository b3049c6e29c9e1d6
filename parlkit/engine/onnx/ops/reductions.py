"""Sums, extremes and softmax."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from operator import mul

import numpy as np

from parlkit.engine.onnx.graph import Value
from parlkit.engine.onnx.ops.shapes import split_into
from parlkit.engine.onnx.ops.table import TABLE, entry, only_if
from parlkit.engine.tracing.program import Ref

Axis = Value | Sequence[int]  # Paddle gives some operations their axes as an input, others as an attribute
_LONGEST_PRODUCT = 256  # ONNX has no cumulative product, so each step is a node


def _axes(x: Value, axis: Axis) -> list[int]:
    listed = axis.known() if isinstance(axis, Value) else axis
    return sorted(int(one) % len(x.shape) for one in listed) if listed and x.shape else list(range(len(x.shape)))


def _kept(reduced: Value, x: Value, axis: Axis) -> Value:
    """A reduction's result or gradient, in a shape that broadcasts against its input."""
    axes = _axes(x, axis)
    return reduced.reshape([1 if index in axes else size for index, size in enumerate(x.shape)])


def _reduction(onnx: str) -> Callable[..., Value]:
    def build(x: Value, result: Ref, axis: Axis = (), keepdim: bool = False) -> Value:
        return x.cast(result.dtype).reduce(onnx, _axes(x, axis), keepdim)

    return build


def _extreme(onnx: str) -> Callable[..., Value]:
    def build(x: Value, axis: Axis, keepdim: bool) -> Value:
        extreme = x.reduce(onnx, _axes(x, axis), keepdim)  # which passes over NaN
        return extreme + x.op("Clip", 0, 0).reduce("Sum", _axes(x, axis), keepdim) if x.dtype.kind == "f" else extreme

    return build


TABLE |= {
    "sum": _reduction("Sum"),
    "mean": _reduction("Mean"),
    "mean_all": _reduction("Mean"),
    "max": _extreme("Max"),
    "min": _extreme("Min"),
    "amax": _extreme("Max"),
    "amin": _extreme("Min"),
    "prod": _reduction("Prod"),
    "prod_grad": lambda x, out, out_grad, axis: _kept(out_grad, x, axis) * _kept(out, x, axis) / x,
    "any": lambda x, axis, keepdim: x.cast(bool).cast(np.int32).reduce("Max", _axes(x, axis), keepdim),
    "all": lambda x, axis, keepdim: x.cast(bool).cast(np.int32).reduce("Min", _axes(x, axis), keepdim),
    "logsumexp": _reduction("LogSumExp"),
    "sum_grad": lambda x, out_grad, axis: _kept(out_grad, x, axis).expand(x.shape),
    "softmax_grad": lambda out, out_grad, axis: out * (out_grad - (out_grad * out).reduce("Sum", [axis])),
    "log_softmax_grad": lambda out, out_grad, axis: out_grad - out.op("Exp") * out_grad.reduce("Sum", [axis]),
}


def _shifted(x: Value, axis: int) -> Value:
    """Paddle's softmax takes a logit as at most 64 below the largest, so a masked one stays finite."""
    return (x - x.reduce("Max", [axis])).op("Max", -64)


@entry("log_softmax")
def floored_log_softmax(x: Value, axis: int) -> Value:
    shifted = _shifted(x, axis)
    return shifted - shifted.op("Exp").reduce("Sum", [axis]).op("Log")


@entry("softmax")
def softmax(x: Value, axis: int) -> Value:
    return x.op("Softmax", axis=axis).op("Max", math.exp(-64))


@entry("numel")
def numel(x: Value) -> Value:
    if min(x.shape, default=0) < 0:
        return x.graph.node("Size", [x], dtype="int64")[0]
    return x.graph.ints(math.prod(x.shape))


@entry("mean_grad", "mean_all_grad")
def mean_grad(x: Value, out_grad: Value, axis: Axis = ()) -> Value:
    count = math.prod(x.shape[index] for index in _axes(x, axis))
    return (_kept(out_grad, x, axis) * (1 / count)).expand(x.shape)


@entry("max_grad", "min_grad", "amax_grad", "amin_grad")
def extreme_grad(x: Value, out: Value, out_grad: Value, axis: Axis) -> Value:
    hits = x.indicator("Equal", _kept(out, x, axis))
    return hits * (_kept(out_grad, x, axis) / hits.reduce("Sum", _axes(x, axis)))  # ties share it


@entry("logsumexp_grad")
def logsumexp_grad(x: Value, out: Value, out_grad: Value, axis: Axis) -> Value:
    return _kept(out_grad, x, axis) * (x - _kept(out, x, axis)).op("Exp")


@entry("p_norm")
def p_norm(x: Value, porder: float, axis: int, keepdim: bool, asvector: bool) -> Value:
    only_if(porder in (1, 2), "a norm other than the L1 and the L2 norm")
    return x.reduce(f"L{porder:.0f}", _axes(x, [] if asvector else [axis]), keepdim)


@entry("p_norm_grad")
def p_norm_grad(
    x: Value, out: Value, out_grad: Value, porder: float, axis: int, epsilon: float, asvector: bool
) -> Value:
    axes = [] if asvector else [axis]
    if porder == 1:
        return x.op("Sign") * _kept(out_grad, x, axes)
    return x * (_kept(out_grad, x, axes) / (_kept(out, x, axes) + epsilon))


@entry("cumsum")
def cumsum(x: Value, axis: Value, flatten: bool, exclusive: bool, reverse: bool, result: Ref) -> Value:
    x, along = (x.reshape([-1]), 0) if flatten else (x, axis.known()[0])
    return x.cast(result.dtype).op("CumSum", x.graph.ints(along), exclusive=int(exclusive), reverse=int(reverse))


@entry("cumsum_grad")
def cumsum_grad(
    x: Value, out_grad: Value, axis: Value, flatten: bool, exclusive: bool, reverse: bool, result: Ref
) -> Value:
    return cumsum(out_grad, axis, flatten, exclusive, not reverse, result).reshape(x.shape)


def _joined(parts: Sequence[Value], axis: int) -> Value:
    return parts[0].op("Concat", *parts[1:], axis=axis)


@entry("cumprod")
def cumprod(x: Value, dim: int, exclusive: bool, reverse: bool) -> Value:
    only_if(
        not exclusive and not reverse and 0 < x.shape[dim] <= _LONGEST_PRODUCT,
        f"cumprod over more than {_LONGEST_PRODUCT} steps",
    )
    return _joined(list(accumulate(split_into(x, [1] * x.shape[dim], dim), mul)), dim)


@entry("cumprod_grad")
def cumprod_grad(x: Value, out: Value, out_grad: Value, dim: int) -> Value:
    """With no division, so that it holds where a factor is 0."""
    factors, products, gradients = (split_into(each, [1] * x.shape[dim], dim) for each in (x, out, out_grad))
    for at in reversed(range(len(factors) - 1)):
        gradients[at] = gradients[at] + gradients[at + 1] * factors[at + 1]
    return _joined([gradients[0], *map(mul, gradients[1:], products)], dim)
