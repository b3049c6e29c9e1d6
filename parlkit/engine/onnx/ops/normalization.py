"""Layer, group, instance and batch normalisation."""

import math
from typing import Any

from parlkit.engine.onnx.graph import Value
from parlkit.engine.onnx.ops.table import along, entry, only_if


def _standardized(rows: Value, epsilon: float) -> tuple[Value, Value]:
    """Each row at mean 0 and variance 1, and the inverse of its standard deviation."""
    centred = rows - rows.reduce("Mean", [-1])
    inverse = 1 / ((centred * centred).reduce("Mean", [-1]) + epsilon).op("Sqrt")
    return centred * inverse, inverse


def _standardized_grad(unit: Value, inverse: Value, gradient: Value) -> Value:
    """From what `_standardized` gave."""
    return inverse * (gradient - gradient.reduce("Mean", [-1]) - unit * (gradient * unit).reduce("Mean", [-1]))


def _affine(x: Value, scale: Value | None, bias: Value | None, shape: list[int]) -> Value:
    x = x if scale is None else x * scale.reshape(shape)
    return x if bias is None else x + bias.reshape(shape)


@entry("layer_norm")
def layer_norm(x: Value, scale: Value | None, bias: Value | None, epsilon: float, begin_norm_axis: int) -> Value:
    rows = x.reshape([-1, math.prod(x.shape[begin_norm_axis:])])
    out = _affine(_standardized(rows, epsilon)[0], scale, bias, [-1]).reshape(x.shape)
    if scale is None or bias is None or begin_norm_axis != len(x.shape) - 1:
        return out
    if min(x.shape) > 0:  # three nodes in place of ten. ONNX Runtime's sums squares, so it gets rows that are centred
        out = (x - x.reduce("Mean", [-1])).op("LayerNormalization", scale, bias, epsilon=epsilon)
    return out.meaning("layer_norm", x, scale, bias, epsilon=epsilon)


@entry("layer_norm_grad")
def layer_norm_grad(
    x: Value, scale: Value | None, out_grad: Value, epsilon: float, begin_norm_axis: int
) -> tuple[Value, Value, Value]:
    shape = [-1, math.prod(x.shape[begin_norm_axis:])]
    rows, gradient = x.reshape(shape), out_grad.reshape(shape)
    unit, inverse = _standardized(rows, epsilon)
    x_grad = _standardized_grad(unit, inverse, _affine(gradient, scale, None, [-1])).reshape(x.shape)
    scale_grad, bias_grad = (each.reduce("Sum", [0], keep=False).op("Identity") for each in (gradient * unit, gradient))
    if scale is not None and begin_norm_axis == len(x.shape) - 1:
        x_grad.meaning("layer_norm_grad", out_grad, x, scale, also=(scale_grad, bias_grad), epsilon=epsilon)
    return x_grad, scale_grad, bias_grad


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


def _grouped_grad(
    x: Value, scale: Value | None, y_grad: Value, unit: Value, inverse: Value, groups: int
) -> tuple[Value, Value, Value]:
    rows = [-1, math.prod(x.shape[1:]) // groups]
    scaled = _affine(y_grad, scale, None, _per_channel(x)).reshape(rows)
    dx = _standardized_grad(unit.reshape(rows), inverse, scaled).reshape(x.shape)
    return dx, _channel_sum(y_grad * unit.reshape(x.shape), x), _channel_sum(y_grad, x)


@entry("group_norm_grad")
def group_norm_grad(
    x: Value, scale: Value | None, y_grad: Value, epsilon: float, groups: int
) -> tuple[Value, Value, Value]:
    unit, inverse = _standardized(x.reshape([-1, math.prod(x.shape[1:]) // groups]), epsilon)
    if scale is not None:  # Paddle recovers `unit` from the result, which has lost it where the scale is 0
        unit = _affine(unit.reshape(x.shape), 1 - scale.indicator("Equal", 0), None, _per_channel(x))
    return _grouped_grad(x, scale, y_grad, unit, inverse, groups)


@entry("instance_norm")
def instance_norm(x: Value, scale: Value | None, bias: Value | None, epsilon: float) -> Value:
    return group_norm(x, scale, bias, epsilon, x.shape[1], "NCHW")


@entry("instance_norm_grad")
def instance_norm_grad(x: Value, scale: Value | None, y_grad: Value, epsilon: float) -> tuple[Value, Value, Value]:
    unit, inverse = _standardized(x.reshape([-1, math.prod(x.shape[2:])]), epsilon)
    return _grouped_grad(x, scale, y_grad, unit, inverse, x.shape[1])


def _channels(x: Value, attributes: dict[str, Any]) -> tuple[list[int], list[int]]:
    """The shape in which a value for each channel broadcasts, and the other axes."""
    axis = 1 if attributes["data_format"] == "NCHW" else len(x.shape) - 1
    return along(axis, len(x.shape), x.shape[axis]), [other for other in range(len(x.shape)) if other != axis]


def _uses_running_statistics(attributes: dict[str, Any]) -> bool:
    return attributes["use_global_stats"] or (attributes["is_test"] and not attributes["trainable_statistics"])


def _batch_moments(x: Value, shape: list[int], others: list[int]) -> tuple[Value, Value, Value]:
    """x less its mean, that mean, and the variance."""
    centre = x.reduce("Mean", others, keep=False)
    centred = x - centre.reshape(shape)
    return centred, centre, (centred * centred).reduce("Mean", others, keep=False)


@entry("batch_norm_")
def batch_norm(
    x: Value, mean: Value, variance: Value, scale: Value | None, bias: Value | None, attributes: dict[str, Any]
) -> tuple[Value, ...]:
    """The result, the new running mean and variance, and the mean and inverse standard deviation that it used."""
    shape, others = _channels(x, attributes)
    epsilon, momentum = attributes["epsilon"], attributes["momentum"]
    if _uses_running_statistics(attributes):
        inverse = 1 / (variance + epsilon).op("Sqrt")
        factor = _affine(inverse, scale, None, [-1])
        out = _affine(x - mean.reshape(shape), factor, bias, shape)
        if len(x.shape) == 2 and scale and bias:
            out.meaning("fixed_norm", x, scale, bias, mean, variance, epsilon=epsilon)
        return out, mean, variance, mean, inverse
    only_if(math.prod(x.shape[axis] for axis in others) != 1, "batch norm in training mode on a single sample")
    centred, centre, spread = _batch_moments(x, shape, others)
    out = _affine(centred * (1 / (spread + epsilon).op("Sqrt")).reshape(shape), scale, bias, shape)
    centre, spread = centre.op("Identity"), spread.op("Identity")
    if len(x.shape) == 2 and scale and bias:
        out.meaning("batch_norm", x, scale, bias, also=(centre, spread), epsilon=epsilon)
    mean, variance = mean * momentum + centre * (1 - momentum), variance * momentum + spread * (1 - momentum)
    return out, mean, variance, centre, 1 / (spread + epsilon).op("Sqrt")


@entry("batch_norm_grad")
def batch_norm_grad(
    x: Value, scale: Value | None, saved_mean: Value, saved_variance: Value, out_grad: Value, attributes: dict[str, Any]
) -> tuple[Value, Value, Value]:
    """Paddle's `saved_variance` is the inverse standard deviation."""
    shape, others = _channels(x, attributes)
    unit = (x - saved_mean.reshape(shape)) * saved_variance.reshape(shape)
    by_scale, by_bias = (part.reduce("Sum", others, keep=False) for part in (out_grad * unit, out_grad))
    factor = _affine(saved_variance, scale, None, [-1]).reshape(shape)
    if _uses_running_statistics(attributes):
        x_grad = out_grad * factor
        return x_grad.meaning("by_columns", out_grad, factor) if len(x.shape) == 2 else x_grad, by_scale, by_bias
    count = math.prod(x.shape[axis] for axis in others)
    x_grad = (out_grad - (by_bias / count).reshape(shape) - unit * (by_scale / count).reshape(shape)) * factor
    by_scale, by_bias = by_scale.op("Identity"), by_bias.op("Identity")
    if len(x.shape) == 2 and scale:
        operands = out_grad, x, scale, saved_mean, _batch_moments(x, shape, others)[2].op("Identity")  # the forward's
        x_grad.meaning("batch_norm_grad", *operands, also=(by_scale, by_bias), epsilon=attributes["epsilon"])
    return x_grad, by_scale, by_bias
