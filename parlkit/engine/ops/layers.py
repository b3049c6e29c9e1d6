"""Matrix products, normalisation layers, dropout, and Paddle's fused losses."""

import math

import numpy as np

from parlkit.engine.graph import Value
from parlkit.engine.ops.table import entry, only_if, unbroadcast


def _product(x: Value, y: Value, transpose_x: bool, transpose_y: bool) -> Value:
    if len(x.shape) == len(y.shape) == 2 and (transpose_x or transpose_y):
        return x.op("Gemm", y, transA=int(transpose_x), transB=int(transpose_y))
    return (_swapped(x) if transpose_x else x).op("MatMul", _swapped(y) if transpose_y else y)


def _swapped(x: Value) -> Value:
    rank = len(x.shape)
    return x.transpose(*range(rank - 2), rank - 1, rank - 2) if rank > 1 else x


@entry("matmul", "bmm")
def matmul(x: Value, y: Value, transpose_x: bool = False, transpose_y: bool = False) -> Value:
    return _product(x, y, transpose_x, transpose_y)


@entry("matmul_grad", "bmm_grad")
def matmul_grad(
    x: Value, y: Value, out_grad: Value, transpose_x: bool = False, transpose_y: bool = False
) -> tuple[Value, Value]:
    if len(y.shape) == 1:  # a vector is a matrix with one column
        dx, dy = matmul_grad(x, y.reshape([*y.shape, 1]), out_grad.reshape([*out_grad.shape, 1]), transpose_x)
        return dx, dy.reshape(y.shape)
    if len(y.shape) == 2 and len(x.shape) != 2 and not transpose_x:  # one matrix applied to many rows
        rows = math.prod(x.shape[:-1])
        flat_grad = out_grad.reshape([rows, out_grad.shape[-1]])
        dx, dy = matmul_grad(x.reshape([rows, x.shape[-1]]), y, flat_grad, False, transpose_y)
        return dx.reshape(x.shape), dy
    only_if(len(x.shape) > 1, "the product of a vector and a batch of matrices")
    dx = _product(y, out_grad, transpose_y, True) if transpose_x else _product(out_grad, y, False, not transpose_y)
    dy = _product(out_grad, x, True, transpose_x) if transpose_y else _product(x, out_grad, not transpose_x, False)
    batch = out_grad.shape[:-2]
    return unbroadcast(dx, batch + x.shape[-2:], x.shape), unbroadcast(dy, batch + y.shape[-2:], y.shape)


def _standardized(rows: Value, epsilon: float) -> tuple[Value, Value]:
    """Each row at mean 0 and variance 1, and the inverse of its deviation."""
    centred = rows - rows.reduce("Mean", [-1])
    inverse = 1 / ((centred * centred).reduce("Mean", [-1]) + epsilon).op("Sqrt")
    return centred * inverse, inverse


def _standardized_grad(rows: Value, gradient: Value, epsilon: float) -> Value:
    unit, inverse = _standardized(rows, epsilon)
    return inverse * (gradient - gradient.reduce("Mean", [-1]) - unit * (gradient * unit).reduce("Mean", [-1]))


def _affine(x: Value, scale: Value | None, bias: Value | None, shape: list[int]) -> Value:
    x = x if scale is None else x * scale.reshape(shape)
    return x if bias is None else x + bias.reshape(shape)


@entry("layer_norm")
def layer_norm(x: Value, scale: Value | None, bias: Value | None, epsilon: float, begin_norm_axis: int) -> Value:
    rows = x.reshape([-1, math.prod(x.shape[begin_norm_axis:])])
    return _affine(_standardized(rows, epsilon)[0], scale, bias, [-1]).reshape(x.shape)


@entry("layer_norm_grad")
def layer_norm_grad(
    x: Value, scale: Value | None, out_grad: Value, epsilon: float, begin_norm_axis: int
) -> tuple[Value, Value, Value]:
    shape = [-1, math.prod(x.shape[begin_norm_axis:])]
    rows, gradient = x.reshape(shape), out_grad.reshape(shape)
    return (
        _standardized_grad(rows, _affine(gradient, scale, None, [-1]), epsilon).reshape(x.shape),
        (gradient * _standardized(rows, epsilon)[0]).reduce("Sum", [0], keep=False),
        gradient.reduce("Sum", [0], keep=False),
    )


def _per_channel(x: Value) -> list[int]:
    return [-1] + [1] * (len(x.shape) - 2)


def _channel_sum(gradient: Value, x: Value) -> Value:
    return gradient.reduce("Sum", [0, *range(2, len(x.shape))], keep=False)


@entry("group_norm")
def group_norm(
    x: Value, scale: Value | None, bias: Value | None, epsilon: float, groups: int, data_format: str
) -> Value:
    only_if(data_format == "NCHW", "group norm with channels last")
    unit = _standardized(x.reshape([-1, math.prod(x.shape[1:]) // groups]), epsilon)[0]
    return _affine(unit.reshape(x.shape), scale, bias, _per_channel(x))


@entry("group_norm_grad")
def group_norm_grad(
    x: Value, scale: Value | None, y_grad: Value, epsilon: float, groups: int
) -> tuple[Value, Value, Value]:
    shape = [-1, math.prod(x.shape[1:]) // groups]
    rows, scaled = x.reshape(shape), _affine(y_grad, scale, None, _per_channel(x))
    return (
        _standardized_grad(rows, scaled.reshape(shape), epsilon).reshape(x.shape),
        _channel_sum(y_grad * _standardized(rows, epsilon)[0].reshape(x.shape), x),
        _channel_sum(y_grad, x),
    )


@entry("batch_norm_")
def batch_norm(
    x: Value,
    mean: Value,
    variance: Value,
    scale: Value | None,
    bias: Value | None,
    epsilon: float,
    use_global_stats: bool,
    data_format: str,
) -> tuple[Value, Value, Value]:
    only_if(use_global_stats, "batch norm in training mode")
    only_if(data_format == "NCHW", "batch norm with channels last")
    shape = _per_channel(x)
    unit = (x - mean.reshape(shape)) / (variance.reshape(shape) + epsilon).op("Sqrt")
    return _affine(unit, scale, bias, shape), mean, variance


@entry("batch_norm_grad")
def batch_norm_grad(
    x: Value, scale: Value | None, mean_out: Value, variance_out: Value, out_grad: Value, epsilon: float
) -> tuple[Value, Value, Value]:
    shape = _per_channel(x)
    scaled = out_grad / (variance_out.reshape(shape) + epsilon).op("Sqrt")
    return (
        _affine(scaled, scale, None, shape),
        _channel_sum(scaled * (x - mean_out.reshape(shape)), x),
        _channel_sum(out_grad, x),
    )


@entry("dropout")
def dropout(x: Value, p: Value, is_test: bool, mode: str) -> Value:
    only_if(is_test, "dropout in training mode")
    return x if mode == "upscale_in_train" else x * (1 - p.known()[0])


@entry("dropout_grad")
def dropout_grad(out_grad: Value, p: Value, is_test: bool, mode: str) -> Value:
    return dropout(out_grad, p, is_test, mode)


@entry("huber_loss")
def huber_loss(input: Value, label: Value, delta: float) -> tuple[Value, Value]:
    residual = label - input
    clipped = residual.op("Clip", -delta, delta)
    return clipped * (residual - 0.5 * clipped), residual


@entry("huber_loss_grad")
def huber_loss_grad(residual: Value, out_grad: Value, delta: float) -> tuple[Value, Value]:
    slope = out_grad * residual.op("Clip", -delta, delta)
    return -slope, slope


def _labels(label: Value, scores: Value, soft_label: bool) -> Value:
    """Class probabilities. An index outside the classes, such as `ignore_index`, gives all zeros."""
    if soft_label:
        return label
    classes = label.graph.constant(np.arange(scores.shape[-1]), label.dtype)
    return label.reshape([*scores.shape[:-1], 1]).test("Equal", classes).cast(scores.dtype)


@entry("cross_entropy_with_softmax")
def cross_entropy(
    input: Value, label: Value, soft_label: bool, use_softmax: bool, axis: int, ignore_index: int
) -> tuple[Value, Value]:
    plain = use_softmax and axis in (-1, len(input.shape) - 1) and ignore_index < 0
    only_if(plain, "cross entropy on probabilities, on an inner axis or with an ignored class")
    logs = input.op("LogSoftmax", axis=-1)
    return logs.op("Exp"), -(logs * _labels(label, input, soft_label)).reduce("Sum", [-1])


@entry("cross_entropy_with_softmax_grad")
def cross_entropy_grad(label: Value, softmax: Value, loss_grad: Value, soft_label: bool) -> Value:
    labels = _labels(label, softmax, soft_label)
    return loss_grad * (softmax * labels.reduce("Sum", [-1]) - labels)
