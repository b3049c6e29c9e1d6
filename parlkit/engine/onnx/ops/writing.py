"""Copies of a tensor with some of its elements replaced."""

import math
from typing import Any

import numpy as np

from parlkit.engine.onnx.graph import Value
from parlkit.engine.onnx.ops.indexing import positions
from parlkit.engine.onnx.ops.table import entry, only_if, select, unbroadcast


@entry("put_along_axis")
def put_along_axis(arr: Value, indices: Value, values: Value, axis: int, reduce: str, include_self: bool) -> Value:
    only_if(
        reduce in ("assign", "add") and include_self, f"put_along_axis with reduce={reduce!r} or without include_self"
    )
    only_if(values.shape == indices.shape, "put_along_axis with more values than indices")
    return arr.op("ScatterElements", indices, values, axis=axis, reduction="add" if reduce == "add" else "none")


@entry("put_along_axis_grad")
def put_along_axis_grad(indices: Value, out_grad: Value, axis: int, reduce: str) -> tuple[Value, Value]:
    taken = out_grad.op("GatherElements", indices, axis=axis)
    if reduce == "add":
        return out_grad, taken
    graph = out_grad.graph
    turns = graph.ints(np.arange(np.prod(indices.shape)).reshape(indices.shape))
    last = graph.ints(np.full(out_grad.shape, -1)).op("ScatterElements", indices, turns, axis=axis)
    lasting = last.op("GatherElements", indices, axis=axis).test("Equal", turns)  # the last write to a place wins
    return select(last.test("Less", 0), out_grad, 0), select(lasting, taken, 0)


def _written(x: Value, places: Value, values: Value, reduction: str = "none") -> Value:
    """`x` with `values` at these `positions`."""
    spread = values.cast(x.dtype).expand(places.shape).reshape([-1])
    return x.reshape([-1]).op("ScatterElements", places.reshape([-1]), spread, reduction=reduction).reshape(x.shape)


def _read(x: Value, places: Value) -> Value:
    return x.reshape([-1]).op("Gather", places)


def _slice_places(x: Value, bounds: list[Value], attributes: dict[str, Any]) -> Value:
    """The positions in `x[slices]`, from their starts, ends and steps."""
    only_if(min(x.shape) >= 0, "assignment into a tensor of unknown size")
    only_if(not attributes["none_axes"], "assignment to a slice with None in it")
    slices = dict(zip(attributes["axes"], map(slice, *(bound.known() for bound in bounds)), strict=True))
    places = np.arange(math.prod(x.shape)).reshape(x.shape)[
        tuple(slices.get(at, slice(None)) for at in range(len(x.shape)))
    ]
    return x.graph.ints(places.squeeze(tuple(attributes["decrease_axes"])))


@entry("set_value_")
def set_value(x: Value, starts: Value, ends: Value, steps: Value, attributes: dict[str, Any]) -> Value:
    values = x.graph.constant(np.reshape(attributes["values"], attributes["shape"]), x.dtype)
    return _written(x, _slice_places(x, [starts, ends, steps], attributes), values)


@entry("set_value_with_tensor", "set_value_with_tensor_")
def set_slice(x: Value, values: Value, starts: Value, ends: Value, steps: Value, attributes: dict[str, Any]) -> Value:
    return _written(x, _slice_places(x, [starts, ends, steps], attributes), values)


@entry("set_value_with_tensor_grad")
def set_slice_grad(
    values: Value, out_grad: Value, starts: Value, ends: Value, steps: Value, attributes: dict[str, Any]
) -> tuple[Value, Value]:
    places = _slice_places(out_grad, [starts, ends, steps], attributes)
    rest = _written(out_grad, places, out_grad.graph.constant(0, out_grad.dtype))
    return rest, unbroadcast(_read(out_grad, places), places.shape, values.shape)


def _mask(x: Value, indices: list[Value], value: Value, accumulate: bool) -> Value | None:
    """For `x[mask] = number`, the mask, in a shape that broadcasts. None for integer indices."""
    if all(index.dtype.kind != "b" for index in indices):
        return None
    only_if(
        len(indices) == math.prod(value.shape) == 1 and not accumulate,
        "assignment of a tensor under a mask (paddle.where compiles)",
    )
    return indices[0].reshape([*indices[0].shape, *[1] * (len(x.shape) - len(indices[0].shape))])


def _index_places(x: Value, indices: list[Value]) -> Value:
    shape = np.broadcast_shapes(*(index.shape for index in indices))
    first, *rest = (index.cast(np.int64).expand(shape).reshape([*shape, 1]) for index in indices)
    return positions(x).op("GatherND", first.op("Concat", *rest, axis=-1)).shaped(shape + x.shape[len(indices) :])


@entry("index_put")
def index_put(x: Value, indices: list[Value], value: Value, accumulate: bool) -> Value:
    if mask := _mask(x, indices, value, accumulate):
        return select(mask, value.cast(x.dtype).reshape([]), x)
    return _written(x, _index_places(x, indices), value, "add" if accumulate else "none")


@entry("index_put_grad")
def index_put_grad(
    x: Value, indices: list[Value], value: Value, out_grad: Value, accumulate: bool
) -> tuple[Value, Value]:
    if mask := _mask(x, indices, value, accumulate):
        return select(mask, 0, out_grad), unbroadcast(select(mask, out_grad, 0), x.shape, ()).reshape(value.shape)
    places = _index_places(x, indices)
    rest = out_grad if accumulate else _written(out_grad, places, x.graph.constant(0, x.dtype))
    return rest, unbroadcast(_read(out_grad, places), places.shape, value.shape)
