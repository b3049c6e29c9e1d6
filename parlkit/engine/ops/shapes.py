"""Operations that rearrange a tensor without computing anything."""

from collections.abc import Sequence

import numpy as np

from parlkit.engine.graph import Value
from parlkit.engine.ops.table import TABLE, entry, only_if, unbroadcast
from parlkit.engine.program import Ref


@entry("reshape", "flatten", "squeeze", "unsqueeze")
def reshape(x: Value, result: Ref) -> Value:
    assert result.shape is not None
    only_if(result.shape.count(-1) <= 1, "a shape with several unknown sizes")
    return x if x.shape == result.shape else x.reshape(result.shape)


@entry("reshape_grad", "flatten_grad", "squeeze_grad", "unsqueeze_grad")
def reshape_grad(x: Value, out_grad: Value) -> Value:
    return out_grad.reshape(x.shape)


@entry("expand")
def expand(x: Value, shape: Value) -> Value:
    sizes = shape.known()
    return x if tuple(sizes) == x.shape else x.expand(sizes)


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
    return x.reshape(shape).op("Tile", x.graph.ints(repeats))


@entry("tile_grad")
def tile_grad(x: Value, out_grad: Value, repeat_times: Value) -> Value:
    shape, repeats = _repeats(x, repeat_times)
    copies = out_grad.reshape([size for pair in zip(repeats, shape, strict=True) for size in pair])
    return copies.reduce("Sum", range(0, 2 * len(shape), 2)).reshape(x.shape)


def _pads(paddings: Value, mode: str, data_format: str) -> np.ndarray:
    only_if(mode == "constant" and data_format == "NCDHW", f"{mode} padding in {data_format}")
    left, right, top, bottom, front, back = paddings.known()
    return np.array([0, 0, front, top, left, 0, 0, back, bottom, right])


@entry("pad3d")
def pad3d(x: Value, paddings: Value, mode: str, data_format: str, pad_value: float) -> Value:
    return x.op("Pad", x.graph.ints(_pads(paddings, mode, data_format)), pad_value)


@entry("pad3d_grad")
def pad3d_grad(out_grad: Value, paddings: Value, mode: str, data_format: str) -> Value:
    return out_grad.op("Pad", out_grad.graph.ints(-_pads(paddings, mode, data_format)))


TABLE |= {
    "expand_grad": lambda x, out_grad: unbroadcast(out_grad, out_grad.shape, x.shape),
    "transpose": lambda x, perm: x.transpose(*(axis % len(perm) for axis in perm)),
    "transpose_grad": lambda out_grad, perm: out_grad.transpose(*np.argsort(np.mod(perm, len(perm))).tolist()),
    "concat": lambda x, axis: x[0].op("Concat", *x[1:], axis=int(axis.known()[0])),
    "stack_grad": lambda out_grad, axis: _unstack(out_grad, axis),
    "unbind": lambda input, axis: _unstack(input, axis),
}
