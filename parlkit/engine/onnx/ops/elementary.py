"""The elementary functions of one tensor: powers, logarithms, trigonometry and rounding."""

import math
from collections.abc import Callable

from parlkit.engine.onnx.graph import Value
from parlkit.engine.onnx.ops.table import TABLE, entry, is_nan, only_if, select


def _direct(onnx: str) -> Callable[[Value], Value]:
    return lambda x: x.op(onnx)


_AS_IN_ONNX = "Exp Log Sqrt Abs Floor Ceil Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh"
TABLE |= {name.lower(): _direct(name) for name in _AS_IN_ONNX.split()}


@entry("sign")
def sign(x: Value) -> Value:
    return x.indicator("Greater", 0) - x.indicator("Less", 0)  # 0 for NaN


@entry("log1p")
def log1p(x: Value) -> Value:
    """The factor undoes the rounding of 1 + x (Goldberg, 1991, theorem 4)."""
    rounded = 1 + x
    log = rounded.op("Log")
    return select(rounded.test("Equal", 1), x, select(rounded.test("Equal", x), log, log * (x / (rounded - 1))))


@entry("expm1")
def expm1(x: Value) -> Value:
    half = (0.5 * x).op("Tanh")
    return select(x.op("Abs").test("Less", 0.5), 2 * half / (1 - half), x.op("Exp") - 1)


@entry("round")
def round_(x: Value, decimals: int) -> Value:
    only_if(decimals == 0, "rounding to decimal places")
    return x.op("Round")


TABLE |= {
    "erf": lambda x: select(is_nan(x), x, x.op("Erf")),  # ONNX Runtime 1.23 gives 1 for NaN
    "exp_grad": lambda out, out_grad: out_grad * out,
    "expm1_grad": lambda out, out_grad: out_grad * out + out_grad,
    "log_grad": lambda x, out_grad: out_grad / x,
    "log1p_grad": lambda x, out_grad: out_grad / (1 + x),
    "log2": lambda x: x.op("Log") / math.log(2),
    "log2_grad": lambda x, out_grad: out_grad / (x * math.log(2)),
    "log10": lambda x: x.op("Log") / math.log(10),
    "log10_grad": lambda x, out_grad: out_grad / (x * math.log(10)),
    "sqrt_grad": lambda out, out_grad: 0.5 * out_grad / out,
    "rsqrt": lambda x: 1 / x.op("Sqrt"),
    "rsqrt_grad": lambda out, out_grad: -0.5 * out_grad * out * out * out,
    "square": lambda x: x * x,
    "square_grad": lambda x, out_grad: 2 * out_grad * x,
    "reciprocal": lambda x: 1 / x,
    "reciprocal_grad": lambda out, out_grad: -out_grad * out * out,
    "abs_grad": lambda x, out_grad: select(x.test("Equal", 0), 0, out_grad * (x / x.op("Abs"))),
    "erf_grad": lambda x, out_grad: out_grad * (-x * x).op("Exp") * (2 / math.sqrt(math.pi)),
    "sin_grad": lambda x, out_grad: out_grad * x.op("Cos"),
    "cos_grad": lambda x, out_grad: -out_grad * x.op("Sin"),
    "tan_grad": lambda x, out_grad: out_grad / (x.op("Cos") * x.op("Cos")),
    "asin_grad": lambda x, out_grad: out_grad / (1 - x * x).op("Sqrt"),
    "acos_grad": lambda x, out_grad: -out_grad / (1 - x * x).op("Sqrt"),
    "atan_grad": lambda x, out_grad: out_grad / (1 + x * x),
    "sinh_grad": lambda x, out_grad: out_grad * x.op("Cosh"),
    "cosh_grad": lambda x, out_grad: out_grad * x.op("Sinh"),
    "tanh_grad": lambda out, out_grad: out_grad * (1 - out * out),
    "asinh_grad": lambda x, out_grad: out_grad / (x * x + 1).op("Sqrt"),
    "acosh_grad": lambda x, out_grad: out_grad / (x * x - 1).op("Sqrt"),
    "atanh_grad": lambda x, out_grad: out_grad / (1 - x * x),
    "trunc": lambda input: select(input.test("Less", 0), input.op("Ceil"), input.op("Floor")),
    "isnan": is_nan,
    "isinf": lambda x: x.op("Abs").test("Equal", math.inf),
    "isfinite": lambda x: x.op("Abs").test("Less", math.inf),
}


TABLE |= dict.fromkeys(["floor_grad", "ceil_grad", "round_grad"], lambda out_grad: out_grad * 0)


@entry("trunc_grad")
def zero_grad(out_grad: Value) -> Value:
    return out_grad.graph.constant(0, out_grad.dtype).expand(out_grad.shape)
