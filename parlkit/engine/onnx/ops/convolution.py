"""Two-dimensional convolution, which Paddle's one-dimensional layers use too.

ONNX Runtime convolves image by image, and has no weight gradient. For a batch we gather all patches
into one matrix instead, with the batch as the innermost axis so that the gather copies whole runs.
The forward pass and the weight gradient are then one large matrix product each, and share the patches.
A matrix too large for the cache is made and used in bands of output rows.
"""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from parlkit.engine.onnx.graph import Value
from parlkit.engine.onnx.ops.shapes import split_into
from parlkit.engine.onnx.ops.table import entry, only_if
from parlkit.engine.tracing.program import Ref

_LEAST_BATCH_FOR_PATCHES = 16  # below it the runs are too short, and ONNX Runtime's own Conv is faster
_MOST_IN_ONE_PIECE, _BAND = 2**20, 2**18  # numbers in the patches


class Window(NamedTuple):
    """How a kernel slides over an image, in the names of ONNX's attributes."""

    kernel_shape: list[int]
    strides: list[int]
    dilations: list[int]
    pads: list[int]  # top, left, bottom, right

    def leftover(self, x: Value, out: Value) -> list[int]:
        """The rows and columns at the far edges that no window reaches."""
        return [
            x.shape[2 + i] + self.pads[i] + self.pads[2 + i] - 1
            - (out.shape[2 + i] - 1) * self.strides[i] - (self.kernel_shape[i] - 1) * self.dilations[i]
            for i in (0, 1)
        ]  # fmt: skip


def sliding(x: Value, kernel: Any, strides: list[int], dilations: list[int], paddings: list[int], how: str) -> Window:
    if how == "SAME":
        only_if(dilations == [1, 1], "a dilated convolution with SAME padding")
        totals = [max(0, (-(-n // s) - 1) * s + k - n) for n, k, s in zip(x.shape[2:], kernel, strides, strict=True)]
        pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    elif how == "VALID":
        pads = [0] * 4
    else:
        pads = paddings * 2 if len(paddings) == 2 else paddings[::2] + paddings[1::2]
    return Window(list(kernel), strides, dilations, pads)


def _patches(x: Value, window: Window, out_shape: Any) -> Iterator[Value]:
    """(channels * kernel places, output places * batch), for each band. Each is gathered only as it is wanted."""
    batch, channels, height, width = x.shape
    top, left, bottom, right = window.pads
    image = x.transpose(1, 2, 3, 0)
    if any(window.pads):
        image = image.op("Pad", x.graph.ints([0, top, left, 0, 0, bottom, right, 0]))
    rows, columns = (
        np.arange(window.kernel_shape[i])[:, None] * window.dilations[i]
        + np.arange(out_shape[2 + i]) * window.strides[i]
        for i in (0, 1)
    )
    places = rows[:, None, :, None] * (left + width + right) + columns[None, :, None, :]
    pixels = image.reshape([channels, (top + height + bottom) * (left + width + right), batch])
    size, depth = channels * places.size * batch, channels * math.prod(window.kernel_shape)
    bands = np.array_split(places, 1 if size <= _MOST_IN_ONE_PIECE else min(size // _BAND, out_shape[2]), axis=2)
    for band in bands:
        yield pixels.op("Gather", x.graph.ints(band.reshape(-1)), axis=1).reshape([depth, band[0, 0].size * batch])


def channels_first(x: Value, attributes: dict[str, Any]) -> Value:
    return _reordered(x, (0, 3, 1, 2)) if attributes["data_format"] == "NHWC" else x


def as_given(image: Value, attributes: dict[str, Any]) -> Value:
    """Undoes `channels_first`."""
    return image.transpose(0, 2, 3, 1) if attributes["data_format"] == "NHWC" else image


def _reordered(x: Value, order: tuple[int, ...]) -> Value:
    return x.transpose(*order).shaped([x.shape[axis] for axis in order])


def _window(x: Value, filter: Value, attributes: dict[str, Any]) -> Window:
    names = "strides", "dilations", "paddings", "padding_algorithm"
    return sliding(x, filter.shape[2:], *(attributes[name] for name in names))


def _convolved(x: Value, filter: Value, window: Window, groups: int, shape: Sequence[int]) -> Value:
    if groups > 1:
        return x.op("Conv", filter, group=groups, **window._asdict())
    if x.shape[0] < _LEAST_BATCH_FOR_PATCHES:
        return x.op("Conv", filter, **window._asdict()).meaning("convolution", x, filter, window=window)
    kernels = filter.reshape([filter.shape[0], -1])
    first, *rest = (kernels.op("MatMul", band) for band in _patches(x, window, shape))
    product = first.op("Concat", *rest, axis=1) if rest else first
    image = product.reshape([*shape[1:], shape[0]]).transpose(3, 0, 1, 2)
    return image.meaning("convolution", x, filter, window=window)


def _spread(out: Value, filter: Value, window: Window, groups: int, x: Value) -> Value:
    """The transpose of the convolution that takes an image like `x` to one like `out`."""
    image = out.op("ConvTranspose", filter, group=groups, output_padding=window.leftover(x, out), **window._asdict())
    return image if groups > 1 else image.meaning("image_grad", out, filter, window=window)


def _filter_grad(x: Value, filter: Value, out_grad: Value, window: Window, groups: int) -> Value:
    gradient = out_grad.transpose(1, 2, 3, 0).reshape([filter.shape[0], -1])
    bands = list(_patches(x, window, out_grad.shape))
    parts = split_into(gradient, [band.shape[1] for band in bands], 1) if len(bands) > 1 else [gradient]
    pairs = zip(bands, parts, strict=True)
    if groups == 1:
        transposed = reduce(add, (band.op("Gemm", part, transB=1) for band, part in pairs))
        return transposed.transpose(1, 0).reshape(filter.shape).meaning("filter_grad", out_grad, x, window=window)
    grouped = ([each.reshape([groups, -1, band.shape[1]]) for each in (band, part)] for band, part in pairs)
    return reduce(add, (part.op("MatMul", band.transpose(0, 2, 1)) for band, part in grouped)).reshape(filter.shape)


def _result(x: Value, result: Ref, attributes: dict[str, Any]) -> Value:
    """A stand-in that has the result's shape, with its channels first."""
    return channels_first(x.shaped(result.shape or ()), attributes)


@entry("conv2d", "depthwise_conv2d")
def conv2d(input: Value, filter: Value, groups: int, attributes: dict[str, Any], result: Ref) -> Value:
    x, shape = channels_first(input, attributes), _result(input, result, attributes).shape
    return as_given(_convolved(x, filter, _window(x, filter, attributes), groups, shape), attributes)


@entry("conv2d_grad", "depthwise_conv2d_grad")
def conv2d_grad(
    input: Value, filter: Value, out_grad: Value, groups: int, attributes: dict[str, Any]
) -> tuple[Value, Value]:
    x, gradient = channels_first(input, attributes), channels_first(out_grad, attributes)
    window = _window(x, filter, attributes)
    return as_given(_spread(gradient, filter, window, groups, x), attributes), _filter_grad(
        x, filter, gradient, window, groups
    )


@entry("conv2d_transpose", "depthwise_conv2d_transpose")
def conv2d_transpose(x: Value, filter: Value, groups: int, attributes: dict[str, Any], result: Ref) -> Value:
    only_if(attributes["padding_algorithm"] != "SAME", "a transposed convolution with SAME padding")
    out = _result(x, result, attributes)
    return as_given(
        _spread(channels_first(x, attributes), filter, _window(out, filter, attributes), groups, out), attributes
    )


@entry("conv2d_transpose_grad", "depthwise_conv2d_transpose_grad")
def conv2d_transpose_grad(
    x: Value, filter: Value, out_grad: Value, groups: int, attributes: dict[str, Any]
) -> tuple[Value, Value]:
    x, gradient = channels_first(x, attributes), channels_first(out_grad, attributes)
    window = _window(gradient, filter, attributes)
    return as_given(_convolved(gradient, filter, window, groups, x.shape), attributes), _filter_grad(
        gradient, filter, x, window, groups
    )
