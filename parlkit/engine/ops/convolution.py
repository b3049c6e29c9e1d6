"""Two-dimensional convolution and pooling.

ONNX Runtime convolves image by image, and has no weight gradient. For a batch we gather all patches
into one matrix instead, with the batch as the innermost axis so that the gather copies whole runs.
The forward pass and the weight gradient are then one large matrix product each, and share the patches.
A matrix too large for the cache is made and used in bands of output rows.
"""

import math
from collections.abc import Iterator
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from parlkit.engine.graph import Value
from parlkit.engine.ops.indexing import scatter_add
from parlkit.engine.ops.shapes import split_into
from parlkit.engine.ops.table import entry, only_if
from parlkit.engine.program import Ref

_LEAST_BATCH_FOR_PATCHES = 16  # below it the runs are too short, and ONNX Runtime's own Conv is faster
_MOST_IN_ONE_PIECE, _BAND = 2**20, 2**18  # numbers in the patches


class _Window(NamedTuple):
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


def _window(x: Value, kernel: Any, strides: list[int], dilations: list[int], paddings: list[int], how: str) -> _Window:
    if how == "SAME":
        only_if(dilations == [1, 1], "a dilated convolution with SAME padding")
        totals = [max(0, (-(-n // s) - 1) * s + k - n) for n, k, s in zip(x.shape[2:], kernel, strides, strict=True)]
        pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    elif how == "VALID":
        pads = [0] * 4
    else:
        pads = paddings * 2 if len(paddings) == 2 else paddings[::2] + paddings[1::2]
    return _Window(list(kernel), strides, dilations, pads)


def _patches(x: Value, window: _Window, out_shape: Any) -> Iterator[Value]:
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


@entry("conv2d")
def conv2d(
    input: Value,
    filter: Value,
    strides: list[int],
    dilations: list[int],
    paddings: list[int],
    padding_algorithm: str,
    groups: int,
    data_format: str,
    result: Ref,
) -> Value:
    only_if(groups == 1 and data_format == "NCHW", "a grouped or channels-last convolution")
    window = _window(input, filter.shape[2:], strides, dilations, paddings, padding_algorithm)
    if input.shape[0] < _LEAST_BATCH_FOR_PATCHES:
        return input.op("Conv", filter, **window._asdict()).meaning("convolution", input, filter, window=window)
    assert result.shape is not None
    kernels = filter.reshape([filter.shape[0], -1])
    first, *rest = (kernels.op("MatMul", band) for band in _patches(input, window, result.shape))
    product = first.op("Concat", *rest, axis=1) if rest else first
    image = product.reshape([*result.shape[1:], result.shape[0]]).transpose(3, 0, 1, 2)
    return image.meaning("convolution", input, filter, window=window)


@entry("conv2d_grad")
def conv2d_grad(
    input: Value,
    filter: Value,
    out_grad: Value,
    strides: list[int],
    dilations: list[int],
    paddings: list[int],
    padding_algorithm: str,
) -> tuple[Value, Value]:
    window = _window(input, filter.shape[2:], strides, dilations, paddings, padding_algorithm)
    gradient = out_grad.transpose(1, 2, 3, 0).reshape([filter.shape[0], -1])
    bands = list(_patches(input, window, out_grad.shape))
    parts = split_into(gradient, [band.shape[1] for band in bands], 1) if len(bands) > 1 else [gradient]
    transposed = reduce(add, (band.op("Gemm", part, transB=1) for band, part in zip(bands, parts, strict=True)))
    spread = out_grad.op("ConvTranspose", filter, output_padding=window.leftover(input, out_grad), **window._asdict())
    return (
        spread.meaning("image_grad", out_grad, filter, window=window),
        transposed.transpose(1, 0).reshape(filter.shape).meaning("filter_grad", out_grad, input, window=window),
    )


def _pool_window(x: Value, kernel_size: Value, attributes: dict[str, Any]) -> _Window:
    kernel, strides = kernel_size.known(), attributes["strides"]
    only_if(attributes["data_format"] == "NCHW" and not attributes["ceil_mode"], "channels-last or ceil_mode pooling")
    if attributes["adaptive"]:
        only_if(x.shape[2] % kernel[0] == x.shape[3] % kernel[1] == 0, "adaptive pooling into uneven cells")
        kernel = strides = [x.shape[2] // kernel[0], x.shape[3] // kernel[1]]
    window = _window(x, kernel, strides, [1, 1], attributes["paddings"], attributes["padding_algorithm"])
    only_if(attributes["pooling_type"] == "max" or not any(window.pads), "average pooling with padding")
    return window


@entry("pool2d")
def pool2d(x: Value, kernel_size: Value, attributes: dict[str, Any]) -> Value:
    window = _pool_window(x, kernel_size, attributes)
    kind = "MaxPool" if attributes["pooling_type"] == "max" else "AveragePool"
    return x.op(kind, kernel_shape=window.kernel_shape, strides=window.strides, pads=window.pads)


@entry("pool2d_grad")
def pool2d_grad(x: Value, out_grad: Value, kernel_size: Value, attributes: dict[str, Any]) -> Value:
    window = _pool_window(x, kernel_size, attributes)
    if attributes["pooling_type"] == "max":
        winners = x.graph.node("MaxPool", [x], results=2, **window._asdict())[1]
        return scatter_add((math.prod(x.shape),), winners.reshape([-1]), out_grad.reshape([-1]), 0).reshape(x.shape)
    shares = np.full([1, 1, *window.kernel_shape], 1 / math.prod(window.kernel_shape))
    planes = out_grad.reshape([-1, 1, *out_grad.shape[2:]])
    spread = planes.op("ConvTranspose", shares, output_padding=window.leftover(x, out_grad), **window._asdict())
    return spread.reshape(x.shape)
