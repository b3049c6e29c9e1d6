"""Slices and look-ups."""

import math

import numpy as np

from parlkit.engine.onnx.graph import Value
from parlkit.engine.onnx.ops.table import TABLE, along, entry, only_if, scatter_add, select, unwrapped
from parlkit.engine.tracing.program import Ref


def sliced(x: Value, starts: Value, ends: Value, axes: list[int], strides: list[int]) -> Value:
    return x.op("Slice", *(x.graph.ints(part) for part in (starts.known(), ends.known(), axes, strides)))


def positions(x: Value) -> Value:
    """Each element's index in the flattened tensor. Moved as `x` is, they say where a gradient goes."""
    return x.graph.ints(np.arange(math.prod(x.shape)).reshape(x.shape))


def scattered(x: Value, places: Value, out_grad: Value) -> Value:
    """The gradient of taking these `positions` from `x`."""
    return scatter_add((math.prod(x.shape),), places.reshape([-1]), out_grad.reshape([-1]), 0).reshape(x.shape)


def _only_index(starts: Value, axes: list[int]) -> Value:
    only_if(len(axes) == 1, "a tensor as one of several indices")
    return starts.reshape([])


@entry("slice")
def slice_(input: Value, starts: Value, ends: Value, axes: list[int], decrease_axis: list[int]) -> Value:
    if starts.constant is None and decrease_axis == axes:  # x[i], where i is a tensor
        return input.op("Gather", _only_index(starts, axes), axis=axes[0])
    part = sliced(input, starts, ends, axes, [1] * len(axes))
    return part.op("Squeeze", input.graph.ints(decrease_axis)) if decrease_axis else part


@entry("slice_grad")
def slice_grad(input: Value, out_grad: Value, starts: Value, ends: Value, axes: list[int]) -> Value:
    if starts.constant is None:
        return gather_grad(input, _only_index(starts, axes), out_grad, axes[0])
    before, sizes = [0] * len(input.shape), list(input.shape)
    for axis, start, end in zip(axes, starts.known(), ends.known(), strict=True):
        kept = range(input.shape[axis])[start:end]
        before[axis], sizes[axis] = kept.start, len(kept)
    after = [whole - skipped - size for whole, skipped, size in zip(input.shape, before, sizes, strict=True)]
    return out_grad.reshape(sizes).op("Pad", input.graph.ints(before + after))


@entry("strided_slice")
def strided_slice(x: Value, starts: Value, ends: Value, strides: Value, axes: list[int]) -> Value:
    return sliced(x, starts, ends, axes, strides.known())


@entry("strided_slice_grad")
def strided_slice_grad(x: Value, out_grad: Value, starts: Value, ends: Value, strides: Value, axes: list[int]) -> Value:
    return scattered(x, strided_slice(positions(x), starts, ends, strides, axes), out_grad)


@entry("index_select_grad")
def gather_grad(x: Value, index: Value, out_grad: Value, axis: int) -> Value:
    axis %= len(x.shape)
    shape = [*x.shape[:axis], math.prod(index.shape), *x.shape[axis + 1 :]]
    places = index.reshape(along(axis, len(shape), shape[axis])).expand(shape)
    return scatter_add(x.shape, places, out_grad.reshape(shape), axis)


@entry("gather")
def gather(x: Value, index: Value, axis: Value) -> Value:
    return x.op("Gather", index.reshape([-1]) if index.shape else index, axis=int(axis.known()[0]))


def _unpadded(rows: Value, index: Value, padding_idx: int) -> Value:
    if padding_idx == -1:
        return rows
    return select(index.op("Unsqueeze", index.graph.ints([-1])).test("Equal", padding_idx), 0, rows)


@entry("embedding")
def embedding(x: Value, weight: Value, padding_idx: int) -> Value:
    return _unpadded(weight.op("Gather", unwrapped(x)), x, padding_idx)


@entry("embedding_grad")
def embedding_grad(x: Value, weight: Value, out_grad: Value, padding_idx: int) -> Value:
    return gather_grad(weight, x, _unpadded(out_grad, x, padding_idx), 0)


def is_class(index: Value, count: int) -> Value:
    """One-hot, as bools along a new last axis. An index outside the classes fails."""
    classes = index.graph.constant(np.arange(count), index.dtype)
    return classes.op("Gather", unwrapped(index)).op("Unsqueeze", index.graph.ints([-1])).test("Equal", classes)


@entry("sequence_mask")
def sequence_mask(x: Value, result: Ref) -> Value:
    assert result.shape is not None
    only_if(result.shape[-1] >= 0, "sequence_mask with no maxlen")
    return x.op("Unsqueeze", x.graph.ints([-1])).test("Greater", np.arange(result.shape[-1]))


@entry("gather_nd")
def gather_nd(x: Value, index: Value) -> Value:
    return x.op("GatherND", index.cast(np.int64))


@entry("take_along_axis_grad")
def take_along_axis_grad(arr: Value, indices: Value, out_grad: Value, axis: int) -> Value:
    return scatter_add(arr.shape, indices, out_grad, axis)


TABLE |= {
    "one_hot": lambda x, num_classes: is_class(x, int(num_classes.known()[0])),
    "take_along_axis": lambda arr, indices, axis: arr.op("GatherElements", indices, axis=axis),
    "index_sample": lambda x, index: x.op("GatherElements", unwrapped(index), axis=1),
    "index_sample_grad": lambda x, index, out_grad: scatter_add(x.shape, index, out_grad, 1),
    "gather_grad": lambda x, index, out_grad, axis: gather_grad(x, index, out_grad, int(axis.known()[0])),
    "gather_nd_grad": lambda x, index, out_grad: scattered(x, gather_nd(positions(x), index), out_grad),
    "index_select": lambda x, index, axis: x.op("Gather", index, axis=axis),
}


def take(x: Value, axis: int, index: np.ndarray) -> Value:
    """Fixed indices along an axis."""
    only_if(x.shape[axis] >= 0, "indices along an axis of unknown size")
    shape = list(x.shape)
    shape[axis] = len(index)
    return x.op("Gather", x.graph.ints(index), axis=axis).shaped(shape)


@entry("roll")
def roll(x: Value, shifts: Value, axis: list[int]) -> Value:
    if not axis:
        return roll(x.reshape([math.prod(x.shape)]), shifts, [0]).reshape(x.shape)
    for one, shift in zip(axis, shifts.known(), strict=True):
        x = take(x, one, np.roll(np.arange(x.shape[one]), shift))
    return x


@entry("roll_grad")
def roll_grad(out_grad: Value, shifts: Value, axis: list[int]) -> Value:
    return roll(out_grad, out_grad.graph.ints([-shift for shift in shifts.known()]), axis)


@entry("flip")
def flip(x: Value, axis: list[int]) -> Value:
    starts, ends = (x.graph.ints([end] * len(axis)) for end in (-1, np.iinfo(np.int64).min))
    return sliced(x, starts, ends, axis, [-1] * len(axis))


@entry("repeat_interleave")
def repeat_interleave(x: Value, repeats: int, axis: int) -> Value:
    return take(x, axis, np.arange(x.shape[axis]).repeat(repeats))


@entry("repeat_interleave_grad")
def repeat_interleave_grad(x: Value, out_grad: Value, repeats: int, axis: int) -> Value:
    after = axis % len(x.shape) + 1
    return out_grad.reshape([*x.shape[:after], repeats, *x.shape[after:]]).reduce("Sum", [after], keep=False)


@entry("diagonal")
def diagonal(x: Value, offset: int, axis1: int, axis2: int) -> Value:
    only_if(min(x.shape) >= 0, "a diagonal of a tensor of unknown size")
    places = np.arange(math.prod(x.shape)).reshape(x.shape).diagonal(offset, axis1, axis2)
    return x.reshape([-1]).op("Gather", x.graph.ints(places))


@entry("diagonal_grad")
def diagonal_grad(x: Value, out_grad: Value, offset: int, axis1: int, axis2: int) -> Value:
    return scattered(x, diagonal(positions(x), offset, axis1, axis2), out_grad)


def _triangle(x: Value, diagonal: int, upper: int) -> Value:
    return x.op("Trilu", x.graph.ints(diagonal), upper=upper)


TABLE |= {
    "tril": lambda x, diagonal: _triangle(x, diagonal, 0),
    "tril_grad": lambda out_grad, diagonal: _triangle(out_grad, diagonal, 0),
    "triu": lambda x, diagonal: _triangle(x, diagonal, 1),
    "triu_grad": lambda out_grad, diagonal: _triangle(out_grad, diagonal, 1),
}
