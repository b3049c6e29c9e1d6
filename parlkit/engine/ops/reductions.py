"""Sums, extremes and softmax."""

import math
from collections.abc import Callable, Sequence

from parlkit.engine.graph import Value
from parlkit.engine.ops.table import TABLE, entry, only_if
from parlkit.engine.program import Ref

Axis = Value | Sequence[int]  # Paddle gives some operations their axes as an input, others as an attribute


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


TABLE |= {
    "sum": _reduction("Sum"),
    "mean": _reduction("Mean"),
    "mean_all": _reduction("Mean"),
    "max": _reduction("Max"),
    "min": _reduction("Min"),
    "amax": _reduction("Max"),
    "amin": _reduction("Min"),
    "logsumexp": _reduction("LogSumExp"),
    "sum_grad": lambda x, out_grad, axis: _kept(out_grad, x, axis).expand(x.shape),
    "softmax": lambda x, axis: x.op("Softmax", axis=axis),
    "softmax_grad": lambda out, out_grad, axis: out * (out_grad - (out_grad * out).reduce("Sum", [axis])),
    "log_softmax": lambda x, axis: x.op("LogSoftmax", axis=axis),
    "log_softmax_grad": lambda out, out_grad, axis: out_grad - out.op("Exp") * out_grad.reduce("Sum", [axis]),
}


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


def _position(onnx: str) -> Callable[..., Value]:
    def build(x: Value, axis: Value, flatten: bool, keepdims: bool, result: Ref) -> Value:
        if flatten:
            return x.graph.node(onnx, [x.reshape([-1])], dtype="int64")[0].reshape(result.shape or ())
        return x.graph.node(onnx, [x], dtype="int64", axis=int(axis.known()[0]), keepdims=int(keepdims))[0]

    return build


TABLE |= {"argmax": _position("ArgMax"), "argmin": _position("ArgMin")}


@entry("p_norm")
def p_norm(x: Value, porder: float, axis: int, keepdim: bool, asvector: bool) -> Value:
    only_if(porder == 2 and not asvector, "a norm other than the Euclidean one along one axis")
    return x.reduce("L2", [axis], keepdim)


@entry("p_norm_grad")
def p_norm_grad(x: Value, out: Value, out_grad: Value, axis: int, epsilon: float) -> Value:
    return x * (_kept(out_grad, x, [axis]) / (_kept(out, x, [axis]) + epsilon))


@entry("cumsum")
def cumsum(x: Value, axis: Value, flatten: bool, exclusive: bool, reverse: bool) -> Value:
    only_if(not flatten, "cumsum with no axis")
    return x.op("CumSum", x.graph.ints(axis.known()[0]), exclusive=int(exclusive), reverse=int(reverse))


@entry("cumsum_grad")
def cumsum_grad(out_grad: Value, axis: Value, flatten: bool, exclusive: bool, reverse: bool) -> Value:
    return cumsum(out_grad, axis, flatten, exclusive, not reverse)
