"""Turns a traced program into ONNX, one table entry for each operation."""

import inspect
from dataclasses import replace
from typing import Any

from parlkit.engine.onnx.draws import Draws, random_entry
from parlkit.engine.onnx.graph import Graph, Value
from parlkit.engine.onnx.ops import TABLE
from parlkit.engine.source import line_of_operation
from parlkit.engine.tracing.program import NotCompilable, Op, Program, Ref


def lower(program: Program, graph: Graph, sources: dict[int, Value], draws: Draws | None = None) -> dict[int, Any]:
    """Add `program` to `graph`. `sources` and the result map the keys of its refs to values.

    Its random operations become inputs, which are added to `draws`.
    """
    values: dict[int, Any] = dict(sources)
    for op in program.ops:
        inputs = {name: ref and values.get(ref.key) for name, ref in op.inputs.items()}
        try:
            results = _results(op, inputs, graph, draws)
        except NotCompilable as reason:
            reason.where = reason.where or line_of_operation(op.attributes)
            raise
        # An entry may leave out trailing results that only Paddle's own kernels read.
        for ref, value in zip(op.outputs, results, strict=False):
            if ref is not None and value is not None:
                values[ref.key] = value if ref.shape is None else _typed(value, ref)
    return values


def placeholder(graph: Graph, name: str, ref: Ref) -> Value:
    assert ref.shape is not None and ref.dtype is not None
    return Value(graph, name, ref.dtype, ref.shape)


def _typed(value: Value, ref: Ref) -> Value:
    assert ref.shape is not None
    return replace(value.cast(ref.dtype), shape=ref.shape)


def _results(op: Op, inputs: dict[str, Any], graph: Graph, draws: Draws | None) -> tuple[Any, ...]:
    if op.kind == "builtin.combine":
        return (list(inputs.values()),)
    if op.kind == "builtin.split":
        return tuple(inputs["0"])
    if op.kind == "builtin.slice":
        return (inputs["0"][op.attributes["index"]],)
    entry = random_entry(op)
    if entry and draws is None:
        raise NotCompilable("it draws random numbers")
    entry = entry or TABLE.get(op.kind)
    if entry is None:
        raise NotCompilable(f"the compiler has no entry for the operation {op.kind}")
    offered = {**op.attributes, **inputs, "graph": graph, "result": op.outputs[0], "attributes": op.attributes}
    offered["draws"] = draws
    results = entry(**{name: offered[name] for name in inspect.signature(entry).parameters if name in offered})
    return results if isinstance(results, tuple) else (results,)
