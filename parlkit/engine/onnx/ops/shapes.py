"""Operations that rearrange a tensor without computing anything."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from parlkit.engine.onnx.graph import Value
from parlkit.engine.onnx.ops.indexing import positions, scattered, take
from parlkit.engine.onnx.ops.table import TABLE, entry, only_if, unbroadcast
from parlkit.engine.tracing.program import Ref


@entry("reshape", "flatten")
def reshape(x: Value, result: Ref, shape: Value | None = None) -> Value:
    assert result.shape is not None
    if result.shape.count(-1) > 1 and shape is not None:
        return x.op("Reshape", shape.cast(np.int64))  # 0 and -1 mean the same in ONNX
    only_if(result.shape.count(-1) <= 1, "a shape with several unknown sizes")
    return x if x.shape == result.shape and -1 not in x.shape else x.reshape(result.shape)


@entry("squeeze")
def squeeze(x: Value, result: Ref, axis: Value) -> Value:
    assert result.shape is not None
    return x.op("Squeeze", x.graph.ints(axis.known())) if result.shape.count(-1) > 1 else reshape(x, result)


@entry("unsqueeze")
def unsqueeze(x: Value, result: Ref, axis: Value) -> Value:
    assert result.shape is not None
    return x.op("Unsqueeze", x.graph.ints(axis.known())) if result.shape.count(-1) > 1 else reshape(x, result)


@entry("reshape_grad", "flatten_grad", "squeeze_grad", "unsqueeze_grad")
def reshape_grad(x: Value, out_grad: Value) -> Value:
    return out_grad.reshape(x.shape)


@entry("expand")
def expand(x: Value, shape: Value) -> Value:
    if shape.constant is None:
        return x.op("Expand", shape.cast(np.int64).op("Abs"))  # Paddle's -1, which keeps a size, is ONNX's 1
    sizes = shape.known()
    return x if tuple(sizes) == x.shape else x.expand(sizes)


def _expand_as(x: Value, y: Value) -> Value:
    return x.op("Expand", y.op("Shape")) if -1 in y.shape else x.expand(y.shape)


@entry("broadcast_tensors")
def broadcast_tensors(input: list[Value]) -> list[Value]:
    return [reduce(lambda x, y: x.op("Expand", y.op("Shape")), input, each) for each in input]


def split_into(x: Value, sizes: Sequence[int], axis: int) -> list[Value]:
    return x.graph.node("Split", [x, x.graph.ints(sizes)], results=len(sizes), axis=axis)


def _unstack(x: Value, axis: int) -> list[Value]:
    return [part.op("Squeeze", x.graph.ints([axis])) for part in split_into(x, [1] * x.shape[axis], axis)]


@entry("split")
def split(x: Value, sections: Value, axis: Value) -> list[Value]:
    sizes, along = sections.known(), int(axis.known()[0])
    rest = x.shape[along] - sum(size for size in sizes if size >= 0)
    return split_into(x, [rest if size < 0 else size for size in sizes], along)


@entry("split_with_num")
def split_with_num(x: Value, axis: Value, num: int) -> list[Value]:
    along = int(axis.known()[0])
    return split_into(x, [x.shape[along] // num] * num, along)


@entry("concat_grad")
def concat_grad(x: list[Value], out_grad: Value, axis: Value) -> list[Value]:
    along = int(axis.known()[0])
    return split_into(out_grad, [part.shape[along] for part in x], along)


@entry("stack")
def stack(x: list[Value], axis: int) -> Value:
    first, *rest = (part.op("Unsqueeze", part.graph.ints([axis])) for part in x)
    return first.op("Concat", *rest, axis=axis)


def _repeats(x: Value, repeat_times: Value) -> tuple[list[int], list[int]]:
    """The input's shape and the repeats, padded to the same rank."""
    repeats = repeat_times.known()
    extra = len(repeats) - len(x.shape)
    return [1] * extra + list(x.shape), [1] * -extra + repeats


@entry("tile")
def tile(x: Value, repeat_times: Value) -> Value:
    shape, repeats = _repeats(x, repeat_times)
    return (x if tuple(shape) == x.shape else x.reshape(shape)).op("Tile", x.graph.ints(repeats))


@entry("tile_grad")
def tile_grad(x: Value, out_grad: Value, repeat_times: Value) -> Value:
    shape, repeats = _repeats(x, repeat_times)
    copies = out_grad.reshape([size for pair in zip(repeats, shape, strict=True) for size in pair])
    return copies.reduce("Sum", range(0, 2 * len(shape), 2)).reshape(x.shape)


def _pads(paddings: Value, data_format: str) -> np.ndarray:
    left, right, top, bottom, front, back = paddings.known()
    if data_format == "NCDHW":
        return np.array([0, 0, front, top, left, 0, 0, back, bottom, right])
    return np.array([0, front, top, left, 0, 0, back, bottom, right, 0])


@entry("pad3d")
def pad3d(x: Value, paddings: Value, mode: str, data_format: str, pad_value: float) -> Value:
    pads = _pads(paddings, data_format)
    if mode == "constant":
        return x.op("Pad", x.graph.ints(pads), pad_value)
    how: Any = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}[mode]
    for axis, widths in enumerate(pads.reshape(2, -1).T):
        if widths.any():
            x = take(x, axis, np.pad(np.arange(x.shape[axis]), widths, how))
    return x


@entry("pad3d_grad")
def pad3d_grad(x: Value, out_grad: Value, paddings: Value, mode: str, data_format: str) -> Value:
    if mode == "constant":
        return out_grad.op("Pad", x.graph.ints(-_pads(paddings, data_format)))
    return scattered(x, pad3d(positions(x), paddings, mode, data_format, 0), out_grad)


@entry("pad")
def pad(x: Value, paddings: list[int], pad_value: Value) -> Value:
    return x.op("Pad", x.graph.ints(paddings[::2] + paddings[1::2]), pad_value.cast(x.dtype).reshape([]))


@entry("pad_grad")
def pad_grad(out_grad: Value, paddings: list[int]) -> Value:
    return out_grad.op("Pad", out_grad.graph.ints(np.negative(paddings[::2] + paddings[1::2])))


@entry("shape64")
def shape(input: Value) -> Value:
    return input.graph.node("Shape", [input], dtype=np.int64)[0]


TABLE |= {
    "expand_as": _expand_as,
    "expand_as_grad": lambda x, out_grad: unbroadcast(out_grad, out_grad.shape, x.shape),
    "unstack": lambda x, axis: _unstack(x, axis),
    "unstack_grad": lambda out_grad, axis: stack(out_grad, axis),
    "expand_grad": lambda x, out_grad: unbroadcast(out_grad, out_grad.shape, x.shape),
    "transpose": lambda x, perm: x.transpose(*(axis % len(perm) for axis in perm)),
    "transpose_grad": lambda out_grad, perm: out_grad.transpose(*np.argsort(np.mod(perm, len(perm))).tolist()),
    "concat": lambda x, axis: x[0].op("Concat", *x[1:], axis=int(axis.known()[0])),
    "stack_grad": lambda out_grad, axis: _unstack(out_grad, axis),
    "unbind": lambda input, axis: _unstack(input, axis),
}
