"""Slices and look-ups."""

import math

import numpy as np

from parlkit.engine.graph import Value
from parlkit.engine.ops.table import TABLE, entry, only_if
from parlkit.engine.program import Ref


def scatter_add(shape: tuple[int, ...], indices: Value, updates: Value, axis: int) -> Value:
    zeros = updates.graph.constant(0, updates.dtype).expand(shape)
    return zeros.op("ScatterElements", indices, updates, axis=axis, reduction="add")


def _slice(x: Value, starts: Value, ends: Value, axes: list[int], strides: list[int]) -> Value:
    only_if(min(strides) > 0, "a slice with a negative step")
    return x.op("Slice", *(x.graph.ints(part) for part in (starts.known(), ends.known(), axes, strides)))


@entry("slice")
def slice_(input: Value, starts: Value, ends: Value, axes: list[int], decrease_axis: list[int], result: Ref) -> Value:
    sliced = _slice(input, starts, ends, axes, [1] * len(axes))
    return sliced.reshape(result.shape or ()) if decrease_axis else sliced


@entry("slice_grad")
def slice_grad(input: Value, out_grad: Value, starts: Value, ends: Value, axes: list[int]) -> Value:
    before, sizes = [0] * len(input.shape), list(input.shape)
    for axis, start, end in zip(axes, starts.known(), ends.known(), strict=True):
        kept = range(input.shape[axis])[start:end]
        before[axis], sizes[axis] = kept.start, len(kept)
    after = [whole - skipped - size for whole, skipped, size in zip(input.shape, before, sizes, strict=True)]
    return out_grad.reshape(sizes).op("Pad", input.graph.ints(before + after))


@entry("strided_slice_grad")
def strided_slice_grad(x: Value, out_grad: Value, starts: Value, ends: Value, strides: Value, axes: list[int]) -> Value:
    size = math.prod(x.shape)
    places = _slice(x.graph.ints(np.arange(size).reshape(x.shape)), starts, ends, axes, strides.known())
    return scatter_add((size,), places.reshape([-1]), out_grad.reshape([-1]), 0).reshape(x.shape)


def _gather_grad(x: Value, index: Value, out_grad: Value, axis: int) -> Value:
    axis %= len(x.shape)
    shape = [*x.shape[:axis], math.prod(index.shape), *x.shape[axis + 1 :]]
    places = index.reshape([size if at == axis else 1 for at, size in enumerate(shape)]).expand(shape)
    return scatter_add(x.shape, places, out_grad.reshape(shape), axis)


@entry("gather")
def gather(x: Value, index: Value, axis: Value) -> Value:
    return x.op("Gather", index.reshape([-1]) if index.shape else index, axis=int(axis.known()[0]))


@entry("embedding")
def embedding(x: Value, weight: Value, padding_idx: int) -> Value:
    only_if(padding_idx == -1, "an embedding with padding_idx")
    return weight.op("Gather", x)


@entry("one_hot")
def one_hot(x: Value, num_classes: Value) -> Value:
    classes = x.graph.constant(np.arange(int(num_classes.known()[0])), x.dtype)
    return x.op("Unsqueeze", x.graph.ints([-1])).test("Equal", classes).cast(np.float32)


TABLE |= {
    "strided_slice": lambda x, starts, ends, strides, axes: _slice(x, starts, ends, axes, strides.known()),
    "take_along_axis": lambda arr, indices, axis: arr.op("GatherElements", indices, axis=axis),
    "take_along_axis_grad": lambda arr, indices, out_grad, axis: scatter_add(arr.shape, indices, out_grad, axis),
    "gather_grad": lambda x, index, out_grad, axis: _gather_grad(x, index, out_grad, int(axis.known()[0])),
    "index_select": lambda x, index, axis: x.op("Gather", index, axis=axis),
    "index_select_grad": _gather_grad,
    "embedding_grad": lambda x, weight, out_grad: _gather_grad(weight, x, out_grad, 0),
}
