"""What oneDNN does for each fused node. Images here are (batch, height, width, channels).

With `half`, a product's operands are bfloat16, apart from a bias and a filter. Its sums are float32,
and so is its result, unless it has `half_result`.
"""

import math
from collections.abc import Callable, Sequence
from ctypes import c_float, c_void_p
from typing import NamedTuple

from parlkit.engine.onednn import library as onednn
from parlkit.engine.onednn.library import (
    BIAS,
    MEAN,
    RESULT,
    RESULT_GRAD,
    SCALE,
    SCALE_GRAD,
    SHIFT,
    SHIFT_GRAD,
    SOURCE,
    SOURCE_GRAD,
    VARIANCE,
    WEIGHTS,
    WEIGHTS_GRAD,
    Primitive,
    layout,
)
from parlkit.engine.onnx.ops.convolution import Window

Shape = tuple[int, ...]
OUTS = OUT, _SECOND_OUT, _THIRD_OUT = -1, -2, -3  # in place of an operand's position: the node's results
SPARES = SPARE, _FILTER = -4, -5  # and memory that only the node's own calls use
_WITH_MOMENTS = {RESULT: OUT, MEAN: _SECOND_OUT, VARIANCE: _THIRD_OUT}
_CHANNELS_FIRST, _RELU, _AFFINE = (0, 3, 1, 2), (("relu", None),), onednn.SCALED | onednn.SHIFTED


class Call(NamedTuple):
    primitive: Primitive
    operands: dict[int, int]  # for each role, the position of the node's operand that plays it


def dense(
    out: Shape,
    x: Shape,
    weights: Shape,
    bias: Shape | None = None,
    *,
    flip: Sequence[int] = (0, 0),
    relu: bool = False,
    half: bool = False,
) -> list[Call]:
    """x @ weights + bias. `flip` says which of the first two is transposed."""
    layouts = _matrix(x, flip[0], half), _matrix(weights, flip[1], half), bias and _matrix(bias), _matrix(out)
    product = Primitive("matmul", *layouts, after=_RELU if relu else ())
    return [Call(product, {SOURCE: 0, WEIGHTS: 1, RESULT: OUT} | ({BIAS: 2} if bias else {}))]


def halved(out: Shape, x: Shape, *, perm: Sequence[int] | None = None) -> list[Call]:
    """x, rounded to bfloat16, and transposed if there is a `perm`."""
    return [Call(Primitive("reorder", layout(x, perm), layout(out, half=True)), {SOURCE: 0, RESULT: OUT})]


def sums(out: Shape, ones: Shape, x: Shape, *, half: bool = False) -> list[Call]:
    """Over all but the last axis of x."""
    return dense((1, x[-1]), ones, x, half=half)


def relu_grad(out: Shape, gradient: Shape, rectified: Shape, *, half: bool = False) -> list[Call]:
    flat, no_slope = layout((math.prod(out),), half=half), (c_float(0), c_float(0))
    forward = Primitive("eltwise_forward", onednn.FORWARD, onednn.RELU_FROM_RESULT, flat, flat, *no_slope)
    backward = Primitive("eltwise_backward", onednn.RELU_FROM_RESULT, flat, flat, flat, *no_slope, forward.description)
    return [Call(backward, {RESULT_GRAD: 0, RESULT: 1, SOURCE_GRAD: OUT})]


def layer_norm(out: Shape, *_: Shape, epsilon: float, relu: bool = False) -> list[Call]:
    """Over the last axis. Its further results are each row's mean and variance."""
    return [Call(_layer_norm(out, epsilon, relu), {SOURCE: 0, SCALE: 1, SHIFT: 2} | _WITH_MOMENTS)]


def layer_norm_grad(out: Shape, *others: Shape, epsilon: float) -> list[Call]:
    """Its further results, if it has them, are the gradients of the scale and the shift."""
    forward, layouts = _layer_norm(out, epsilon), (_matrix(out), _matrix(out), _matrix(out), None)
    arguments = onednn.BACKWARD, *layouts, c_float(epsilon), _AFFINE, forward.description
    operands = {RESULT_GRAD: 0, SOURCE: 1, SCALE: 2, SHIFT: 2, MEAN: 3, VARIANCE: 4}  # it never reads the shift
    further = (_SECOND_OUT, _THIRD_OUT) if len(others) > 5 else SPARES
    results = dict(zip((SOURCE_GRAD, SCALE_GRAD, SHIFT_GRAD), (OUT, *further), strict=True))
    return [Call(Primitive("layer_normalization_backward", *arguments), operands | results)]


def batch_norm(out: Shape, *_: Shape, epsilon: float, relu: bool = False) -> list[Call]:
    """Of a matrix, by its columns. Its further results are their means and variances."""
    return [Call(_batch_norm(out, epsilon, relu), {SOURCE: 0, SCALE: 1, SHIFT: 2} | _WITH_MOMENTS)]


def batch_norm_grad(out: Shape, *_: Shape, epsilon: float) -> list[Call]:
    """Its further results are the gradients of the scale and the shift."""
    forward, arguments = _batch_norm(out, epsilon), (*[_matrix(out)] * 3, c_float(epsilon), _AFFINE)
    backward = Primitive("batch_normalization_backward", onednn.BACKWARD, *arguments, forward.description)
    results = {SOURCE_GRAD: OUT, SCALE_GRAD: _SECOND_OUT, SHIFT_GRAD: _THIRD_OUT}
    return [Call(backward, {RESULT_GRAD: 0, SOURCE: 1, SCALE: 2, MEAN: 3, VARIANCE: 4} | results)]


def fixed_norm(out: Shape, *_: Shape, epsilon: float, relu: bool = False) -> list[Call]:
    """Batch norm by the running statistics."""
    forward = _batch_norm(out, epsilon, relu, onednn.INFERENCE, _AFFINE | onednn.GIVEN_MOMENTS)
    return [Call(forward, {SOURCE: 0, SCALE: 1, SHIFT: 2, MEAN: 3, VARIANCE: 4, RESULT: OUT})]


def by_columns(out: Shape, x: Shape, factors: Shape) -> list[Call]:
    """x * factors, which are a row."""
    product = Primitive("binary", onednn.MULTIPLY, _matrix(x), _matrix(factors), _matrix(out))
    return [Call(product, {SOURCE: 0, onednn.SECOND: 1, RESULT: OUT})]


def convolution(
    out: Shape,
    x: Shape,
    filter: Shape,
    bias: Shape | None = None,
    *,
    window: Window,
    relu: bool = False,
    half: bool = False,
    half_result: bool = False,
) -> list[Call]:
    x, wide, window = _unstrided(x, filter, window)
    forward = _convolution(x, wide, bias, out, window, half, relu, half_result)
    operands = {SOURCE: 0, WEIGHTS: SPARE, RESULT: OUT} | ({BIAS: 2} if bias else {})
    return [*_laid_out(filter, wide, forward), Call(forward, operands)]


def image_grad(
    out: Shape, gradient: Shape, filter: Shape, *, window: Window, half: bool = False, half_result: bool = False
) -> list[Call]:
    out, wide, window = _unstrided(out, filter, window)
    forward = _convolution(out, wide, None, gradient, window, half)
    layouts = _image(out, half_result), onednn.any_layout(wide, half), _image(gradient, half)
    backward = Primitive("convolution_backward_data", onednn.DIRECT, *layouts, *_sliding(window), forward.description)
    return [*_laid_out(filter, wide, backward), Call(backward, {RESULT_GRAD: 0, WEIGHTS: SPARE, SOURCE_GRAD: OUT})]


def filter_grad(out: Shape, gradient: Shape, x: Shape, *, window: Window, half: bool = False) -> list[Call]:
    x, wide, window = _unstrided(x, out, window)
    forward = _convolution(x, wide, None, gradient, window, half)
    layouts = _image(x, half), onednn.any_layout(wide), None, _image(gradient, half)
    backward = Primitive(
        "convolution_backward_weights", onednn.DIRECT, *layouts, *_sliding(window), forward.description
    )
    return [
        Call(backward, {RESULT_GRAD: 0, SOURCE: 1, WEIGHTS_GRAD: SPARE}),
        Call(Primitive("reorder", backward.layout(WEIGHTS_GRAD), _last(wide)), {SOURCE: SPARE, RESULT: _FILTER}),
        Call(Primitive("reorder", _last(out), layout(out)), {SOURCE: _FILTER, RESULT: OUT}),
    ]


KERNELS: dict[str, Callable[..., list[Call]]] = {
    kernel.__name__: kernel
    for kernel in (
        *(dense, halved, sums, relu_grad),
        *(layer_norm, layer_norm_grad, batch_norm, batch_norm_grad, fixed_norm, by_columns),
        *(convolution, image_grad, filter_grad),
    )
}
OVERWRITING = {"relu_grad"}  # these may write their result over their first operand


def _matrix(shape: Shape, flipped: int = 0, half: bool = False) -> c_void_p:
    rows, columns = math.prod(shape[:-1]), shape[-1]
    if flipped and min(rows, columns) == 1:  # oneDNN 3.6 gives zeros for a transposed column
        return layout((columns, rows), half=half)
    return layout((rows, columns), (1, 0) if flipped else None, half)


def _layer_norm(x: Shape, epsilon: float, relu: bool = False) -> Primitive:
    arguments = _matrix(x), _matrix(x), None, c_float(epsilon), _AFFINE
    return Primitive("layer_normalization_forward", onednn.FORWARD, *arguments, after=_RELU if relu else ())


def _batch_norm(
    x: Shape, epsilon: float, relu: bool = False, mode: int = onednn.FORWARD, flags: int = _AFFINE
) -> Primitive:
    arguments = _matrix(x), _matrix(x), c_float(epsilon), flags
    return Primitive("batch_normalization_forward", mode, *arguments, after=_RELU if relu else ())


def _image(shape: Shape, half: bool = False) -> c_void_p:
    return layout(shape, _CHANNELS_FIRST, half)


def _sliding(window: Window) -> list[object]:
    gaps = [dilation - 1 for dilation in window.dilations]
    return list(map(onednn.sizes, (window.strides, gaps, window.pads[:2], window.pads[2:])))


def _convolution(
    x: Shape,
    filter: Shape,
    bias: Shape | None,
    out: Shape,
    window: Window,
    half: bool,
    relu: bool = False,
    half_result: bool = False,
) -> Primitive:
    layouts = _image(x, half), onednn.any_layout(filter, half), bias and layout(out[-1:]), _image(out, half_result)
    return Primitive(
        "convolution_forward", onednn.FORWARD, onednn.DIRECT, *layouts, *_sliding(window), after=_RELU if relu else ()
    )


def _unstrided(x: Shape, filter: Shape, window: Window) -> tuple[Shape, Shape, Window]:
    """The same convolution, with each stride's pixels of a row seen as one pixel with more channels.

    With the channels last, that moves no number. oneDNN is slow with few channels, and with strides.
    """
    (down, stride), (top, left, bottom, right) = window.strides, window.pads
    if window.dilations[1] > 1 or any(size % stride for size in (x[2], filter[3], left, right)):
        return x, filter, window
    channels, pads = stride * x[3], [top, left // stride, bottom, right // stride]
    x, filter = (*x[:2], x[2] // stride, channels), (filter[0], channels, filter[2], filter[3] // stride)
    return x, filter, window._replace(strides=[down, 1], pads=pads)


def _last(filter: Shape) -> c_void_p:
    """The layout of a filter that has its input channels last."""
    return _image((filter[0], *filter[2:], filter[1]))


def _laid_out(filter: Shape, wide: Shape, reader: Primitive) -> list[Call]:
    if wide == filter:
        return [Call(Primitive("reorder", layout(filter), reader.layout(WEIGHTS)), {SOURCE: 1, RESULT: SPARE})]
    return [
        Call(Primitive("reorder", layout(filter), _last(filter)), {SOURCE: 1, RESULT: _FILTER}),
        Call(Primitive("reorder", _last(wide), reader.layout(WEIGHTS)), {SOURCE: _FILTER, RESULT: SPARE}),
    ]
