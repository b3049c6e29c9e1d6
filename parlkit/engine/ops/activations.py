"""Functions of one tensor, element by element."""

import math
from collections.abc import Callable

from parlkit.engine.graph import Value
from parlkit.engine.ops.table import TABLE, entry, only_if, select, unbroadcast


def _direct(onnx: str) -> Callable[[Value], Value]:
    return lambda x: x.op(onnx)


for _name in ("Relu", "Tanh", "Sigmoid", "Exp", "Log", "Sqrt", "Abs", "Sin", "Cos", "Sign", "Floor", "Erf"):
    TABLE[_name.lower()] = _direct(_name)


def _between(x: Value, low: float | Value, high: float | Value) -> Value:
    return x.indicator("Greater", low) * x.indicator("Less", high)


def _normal_cdf(x: Value) -> Value:
    return 0.5 * (1 + (x * math.sqrt(0.5)).op("Erf"))


def _silu_slope(x: Value) -> Value:
    sigmoid = x.op("Sigmoid")
    return sigmoid * (1 + x * (1 - sigmoid))


def _mish_slope(x: Value) -> Value:
    tanh = x.op("Softplus").op("Tanh")
    return tanh + x * (1 - tanh * tanh) * x.op("Sigmoid")


def _positive(x: Value) -> Value:
    """1 where x > 0, else 0: a very steep ramp is the fastest way to it in ONNX Runtime."""
    return x.op("HardSigmoid", alpha=1e38, beta=0.0)


def _leaky(x: Value, slope: float | Value) -> Value:
    return _positive(x) * (1 - slope) + slope


TABLE |= {
    "relu_grad": lambda out, out_grad: (out_grad * _positive(out)).meaning("relu_grad", out_grad, out),
    "tanh_grad": lambda out, out_grad: out_grad * (1 - out * out),
    "sigmoid_grad": lambda out, out_grad: out_grad * out * (1 - out),
    "exp_grad": lambda out, out_grad: out_grad * out,
    "log_grad": lambda x, out_grad: out_grad / x,
    "sqrt_grad": lambda out, out_grad: 0.5 * out_grad / out,
    "abs_grad": lambda x, out_grad: out_grad * x.op("Sign"),
    "sin_grad": lambda x, out_grad: out_grad * x.op("Cos"),
    "cos_grad": lambda x, out_grad: -out_grad * x.op("Sin"),
    "floor_grad": lambda out_grad: out_grad * 0,
    "erf_grad": lambda x, out_grad: out_grad * (-x * x).op("Exp") * (2 / math.sqrt(math.pi)),
    "log1p": lambda x: (1 + x).op("Log"),
    "log1p_grad": lambda x, out_grad: out_grad / (1 + x),
    "rsqrt": lambda x: 1 / x.op("Sqrt"),
    "rsqrt_grad": lambda out, out_grad: -0.5 * out_grad * out * out * out,
    "square": lambda x: x * x,
    "square_grad": lambda x, out_grad: 2 * out_grad * x,
    "reciprocal": lambda x: 1 / x,
    "reciprocal_grad": lambda out, out_grad: -out_grad * out * out,
    "silu": lambda x: x * x.op("Sigmoid"),
    "silu_grad": lambda x, out_grad: out_grad * _silu_slope(x),
    "mish": lambda x: x * x.op("Softplus").op("Tanh"),
    "mish_grad": lambda x, out_grad: out_grad * _mish_slope(x),
    "logsigmoid": lambda x: -(-x).op("Softplus"),
    "logsigmoid_grad": lambda x, out_grad: out_grad * (-x).op("Sigmoid"),
    "softplus": lambda x, beta: (x * beta).op("Softplus") / beta,
    "softplus_grad": lambda x, out_grad, beta: out_grad * (x * beta).op("Sigmoid"),
    "leaky_relu": lambda x, negative_slope: x.op("LeakyRelu", alpha=float(negative_slope)),
    "leaky_relu_grad": lambda x, out_grad, negative_slope: out_grad * _leaky(x, negative_slope),
    "elu": lambda x, alpha: x.op("Elu", alpha=alpha),
    "elu_grad": lambda x, out, out_grad, alpha: out_grad * _leaky(x, out + alpha),
    "selu": lambda x, scale, alpha: x.op("Selu", alpha=alpha, gamma=scale),
    "selu_grad": lambda out, out_grad, scale, alpha: out_grad * scale * _leaky(out, out / scale + alpha),
    "relu6": lambda x: x.op("Clip", 0, 6),
    "relu6_grad": lambda out, out_grad: out_grad * _between(out, 0, 6),
    "hardtanh": lambda x, t_min, t_max: x.op("Clip", t_min, t_max),
    "hardtanh_grad": lambda x, out_grad, t_min, t_max: out_grad * _between(x, t_min, t_max),
    "clip": lambda x, min, max: x.op("Clip", min.cast(x.dtype).reshape([]), max.cast(x.dtype).reshape([])),
    "clip_grad": lambda x, out_grad, min, max: out_grad * _between(x, min.reshape([]), max.reshape([])),
}
TABLE |= {"swish": TABLE["silu"], "swish_grad": TABLE["silu_grad"]}


@entry("gelu")
def gelu(x: Value, approximate: bool) -> Value:
    only_if(not approximate, "the tanh approximation of GELU")
    return x * _normal_cdf(x)


@entry("gelu_grad")
def gelu_grad(x: Value, out_grad: Value) -> Value:
    return out_grad * (_normal_cdf(x) + x * (-0.5 * x * x).op("Exp") / math.sqrt(2 * math.pi))


@entry("prelu")
def prelu(x: Value, alpha: Value, mode: str) -> Value:
    only_if(mode == "all" or len(x.shape) == 2, "PReLU with a slope for each channel of an image")
    return select(x.test("Greater", 0), x, x * alpha)


@entry("prelu_grad")
def prelu_grad(x: Value, alpha: Value, out_grad: Value) -> tuple[Value, Value]:
    return out_grad * _leaky(x, alpha), unbroadcast(out_grad * x.op("Min", 0), x.shape, alpha.shape)
