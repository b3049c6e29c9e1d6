"""Activation functions."""

import math

from parlkit.engine.onnx.graph import Value
from parlkit.engine.onnx.ops.table import TABLE, along, entry, select, unbroadcast

_GELU_SCALE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


def sigmoid(x: Value) -> Value:
    """ONNX Runtime's own is exact to 1e-7 only, and so is 0 from -18 down."""
    return ((-x).op("Exp") + 1).op("Reciprocal")


def _between(x: Value, low: float, high: float) -> Value:
    return x.indicator("Greater", low) * x.indicator("Less", high)


def _positive(x: Value) -> Value:
    """1 where x > 0, else 0: a very steep ramp is the fastest way to it in ONNX Runtime."""
    return x.op("HardSigmoid", alpha=1e38, beta=0.0)


def _silu_slope(x: Value) -> Value:
    return sigmoid(x) * (1 + x * (1 - sigmoid(x)))


def _relu(x: Value) -> Value:
    """0 for NaN, as in Paddle. ONNX's Relu passes it on."""
    return x.op("ThresholdedRelu", alpha=0.0)


def _elu_slope(out: Value, positive: Value, above: float, offset: float) -> Value:
    """`above` where `positive` is 1, and the result plus `offset` where it is 0."""
    return positive * above + (1 - positive) * (offset - _relu(-out))


def _bound(bound: Value | float, x: Value) -> Value | float:
    return bound.cast(x.dtype).reshape([]) if isinstance(bound, Value) else bound


@entry("clip")
def clip(x: Value, min: Value | float, max: Value | float) -> Value:
    return x.op("Clip", _bound(min, x), _bound(max, x))


@entry("clip_grad")
def clip_grad(x: Value, out_grad: Value, min: Value, max: Value) -> Value:
    return select(x.test("Equal", clip(x, min, max)), out_grad, 0)


TABLE |= {
    "relu": lambda x: _relu(x).meaning("Relu", x),
    "relu_grad": lambda out, out_grad: (out_grad * _positive(out)).meaning("relu_grad", out_grad, out),
    "sigmoid": sigmoid,
    "sigmoid_grad": lambda out, out_grad: out_grad * out * (1 - out),
    "silu": lambda x: x * sigmoid(x),
    "silu_grad": lambda x, out_grad: out_grad * _silu_slope(x),
    "logsigmoid": lambda x: -(-x).op("Softplus"),
    "logsigmoid_grad": lambda x, out_grad: out_grad * sigmoid(-x),
    "leaky_relu": lambda x, negative_slope: x.op("LeakyRelu", alpha=float(negative_slope)),
    "leaky_relu_grad": lambda x, out_grad, negative_slope: (
        out_grad * (x.indicator("Less", 0) * negative_slope + x.indicator("GreaterOrEqual", 0))
    ),
    "elu": lambda x, alpha: x.op("Elu", alpha=alpha),
    "elu_grad": lambda out, out_grad, alpha: out_grad * _elu_slope(out, _positive(out), 1, alpha),
    "celu": lambda x, alpha: (x / alpha).op("Elu") * alpha,
    "celu_grad": lambda x, out_grad, alpha: out_grad * (x.op("Min", 0) / alpha).op("Exp"),
    "selu": lambda x, scale, alpha: x.op("Elu", alpha=alpha) * scale,
    "selu_grad": lambda out, out_grad, scale, alpha: (
        out_grad * _elu_slope(out, 1 - out.indicator("LessOrEqual", 0), scale, scale * alpha)
    ),
    "mish": lambda x: x * x.op("Softplus").op("Tanh"),
    "relu6": lambda x: clip(x, 0, 6),
    "relu6_grad": lambda out, out_grad: out_grad * _between(out, 0, 6),
    "hardtanh": lambda x, t_min, t_max: clip(x, t_min, t_max),
    "hardtanh_grad": lambda x, out_grad, t_min, t_max: out_grad * _between(x, t_min, t_max),
    "hardsigmoid": lambda x, slope, offset: clip(x * slope + offset, 0, 1),
    "hardsigmoid_grad": lambda out, out_grad, slope: out_grad * _between(out, 0, 1) * slope,
    "hardswish": lambda x: clip(x + 3, 0, 6) * x / 6,
    "hardswish_grad": lambda x, out_grad: (
        out_grad * (_between(x + 3, 0, 6) * (2 * x + 3) / 6 + (1 - (x + 3).indicator("Less", 6)))
    ),
    "softsign": lambda x: x / (1 + x.op("Abs")),
    "softsign_grad": lambda x, out_grad: out_grad / ((1 + x.op("Abs")) * (1 + x.op("Abs"))),
    "tanh_shrink": lambda x: x - x.op("Tanh"),
    "tanh_shrink_grad": lambda x, out_grad: out_grad * (x.op("Tanh") * x.op("Tanh")),
}
TABLE |= {"swish": TABLE["silu"], "swish_grad": TABLE["silu_grad"]}


@entry("softplus")
def softplus(x: Value, beta: float, threshold: float) -> Value:
    return select((x * beta).test("Greater", threshold), x, (x * beta).op("Softplus") / beta)


@entry("softplus_grad")
def softplus_grad(x: Value, out_grad: Value, beta: float, threshold: float) -> Value:
    return select((x * beta).test("Greater", threshold), out_grad, out_grad * (x * beta).op("Sigmoid"))


@entry("mish_grad")
def mish_grad(x: Value, out_grad: Value) -> Value:
    tanh = x.op("Softplus").op("Tanh")
    return out_grad * (tanh + x * (1 - tanh * tanh) * sigmoid(x))


def _normal_cdf(x: Value, approximate: bool) -> Value:
    if approximate:
        return 0.5 * (1 + (_GELU_SCALE * (x + _GELU_CUBIC * x * x * x)).op("Tanh"))
    return 0.5 * (1 + (x * math.sqrt(0.5)).op("Erf"))


@entry("gelu")
def gelu(x: Value, approximate: bool) -> Value:
    return x * _normal_cdf(x, approximate)


@entry("gelu_grad")
def gelu_grad(x: Value, out_grad: Value, approximate: bool) -> Value:
    cdf = _normal_cdf(x, approximate)
    if approximate:
        return out_grad * (cdf + x * (2 * cdf * (1 - cdf)) * (_GELU_SCALE * (1 + 3 * _GELU_CUBIC * x * x)))
    return out_grad * (cdf + x * (-0.5 * x * x).op("Exp") / math.sqrt(2 * math.pi))


def _slopes(x: Value, alpha: Value, data_format: str) -> Value:
    """PReLU's one slope, or its slope for each channel, in a shape that broadcasts."""
    return alpha.reshape(
        along(1 if data_format == "NCHW" else -1, len(x.shape), math.prod(alpha.shape))
        if len(x.shape) > 1
        else [1] * len(x.shape)
    )


@entry("prelu")
def prelu(x: Value, alpha: Value, data_format: str) -> Value:
    return select(x.test("Greater", 0), x, x * _slopes(x, alpha, data_format))


@entry("prelu_grad")
def prelu_grad(x: Value, alpha: Value, out_grad: Value, data_format: str) -> tuple[Value, Value]:
    slopes, positive = _slopes(x, alpha, data_format), x.test("Greater", 0)
    by_slope = unbroadcast(select(positive, 0, out_grad * x), x.shape, slopes.shape)
    return select(positive, out_grad, out_grad * slopes), by_slope.reshape(alpha.shape)
