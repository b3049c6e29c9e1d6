"""Two-dimensional pooling, which Paddle's one-dimensional layers use too."""

import math
from typing import Any

import numpy as np

from parlkit.engine.onnx.graph import Value
from parlkit.engine.onnx.ops.convolution import Window, as_given, channels_first, sliding
from parlkit.engine.onnx.ops.indexing import scattered
from parlkit.engine.onnx.ops.table import entry, only_if


def _window(x: Value, kernel: list[int], attributes: dict[str, Any]) -> Window:
    only_if(not attributes["ceil_mode"], "pooling with ceil_mode")
    strides = attributes["strides"]
    if attributes["adaptive"]:
        only_if(x.shape[2] % kernel[0] == x.shape[3] % kernel[1] == 0, "adaptive pooling into uneven cells")
        kernel = strides = [x.shape[2] // kernel[0], x.shape[3] // kernel[1]]
    return sliding(x, kernel, strides, [1, 1], attributes["paddings"], attributes.get("padding_algorithm", "EXPLICIT"))


def _averaged(x: Value, window: Window, with_padding: bool) -> Value:
    sizes = {"kernel_shape": window.kernel_shape, "strides": window.strides, "pads": window.pads}
    return x.op("AveragePool", count_include_pad=int(with_padding), **sizes)


def _largest_grad(x: Value, out_grad: Value, window: Window) -> Value:
    return scattered(x, x.graph.node("MaxPool", [x], results=2, **window._asdict())[1], out_grad)


@entry("pool2d")
def pool2d(x: Value, kernel_size: Value, attributes: dict[str, Any]) -> Value:
    x = channels_first(x, attributes)
    window = _window(x, kernel_size.known(), attributes)
    if attributes["pooling_type"] == "max":
        return as_given(x.op("MaxPool", **window._asdict()), attributes)
    return as_given(_averaged(x, window, not attributes["exclusive"]), attributes)


@entry("pool2d_grad")
def pool2d_grad(x: Value, out_grad: Value, kernel_size: Value, attributes: dict[str, Any]) -> Value:
    x, out_grad = channels_first(x, attributes), channels_first(out_grad, attributes)
    window = _window(x, kernel_size.known(), attributes)
    if attributes["pooling_type"] == "max":
        return as_given(_largest_grad(x, out_grad, window), attributes)
    planes = out_grad.reshape([-1, 1, *out_grad.shape[2:]])
    if attributes["exclusive"] and any(window.pads):  # a window at an edge averages fewer pixels
        planes = planes / _averaged(x.graph.constant(np.ones([1, 1, *x.shape[2:]]), x.dtype), window, True)
    shares = np.full([1, 1, *window.kernel_shape], 1 / math.prod(window.kernel_shape))
    spread = planes.op("ConvTranspose", shares, output_padding=window.leftover(x, out_grad), **window._asdict())
    return as_given(spread.reshape(x.shape), attributes)


@entry("max_pool2d_with_index")
def max_pool_with_index(x: Value, kernel_size: list[int], attributes: dict[str, Any]) -> tuple[Value, Value]:
    largest, winners = x.graph.node("MaxPool", [x], results=2, **_window(x, kernel_size, attributes)._asdict())
    return largest, x.graph.node("Mod", [winners, x.graph.ints(x.shape[2] * x.shape[3])], dtype=np.int64)[0]


@entry("max_pool2d_with_index_grad")
def max_pool_with_index_grad(x: Value, out_grad: Value, kernel_size: list[int], attributes: dict[str, Any]) -> Value:
    return _largest_grad(x, out_grad, _window(x, kernel_size, attributes))
