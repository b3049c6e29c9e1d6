"""Writes a function as a self-contained ONNX model that takes any batch size."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from parlkit.engine.onnx.graph import Graph, Value
from parlkit.engine.onnx.lower import lower, placeholder
from parlkit.engine.tracing.program import NotCompilable, Program
from parlkit.engine.tracing.trace import Spec, trace


def to_onnx(
    fn: Callable[..., object], inputs: dict[str, Spec], output: str | list[str], row_by_row: bool = False
) -> bytes:
    """`inputs` gives each input's shape without the batch axis. `fn` returns a tensor for each `output`.

    Code that does arithmetic on the batch size can be traced at a fixed size only. With `row_by_row`
    it is traced at size 1, and the model loops over its batch.
    """
    size, outputs = 1 if row_by_row else -1, [output] if isinstance(output, str) else output
    program = trace(fn, [((size, *shape), dtype) for shape, dtype in inputs.values()])
    graph = Graph()
    batched = [Value(graph, name, dtype, (-1, *shape)) for name, (shape, dtype) in inputs.items()]
    if not row_by_row:
        return graph.model(batched, dict(zip(outputs, _inline(program, graph, batched), strict=True)))
    body = Graph()
    rows = [placeholder(body, f"row_{index}", ref) for index, ref in enumerate(program.inputs)]
    results = _inline(program, body, rows)
    scanned = [value.op("Unsqueeze", graph.ints([1])) for value in batched]
    loop = _prefixed(body.proto(rows, {f"result_{index}": result for index, result in enumerate(results)}))
    stacks = graph.node("Scan", scanned, len(results), body=loop, num_scan_inputs=len(rows))
    joined = {
        name: replace(stack.op("Squeeze", graph.ints([1])), dtype=result.dtype, shape=(-1, *result.shape[1:]))
        for name, stack, result in zip(outputs, stacks, results, strict=True)
    }
    return graph.model(batched, joined)


def _inline(program: Program, graph: Graph, inputs: list[Value]) -> list[Value]:
    sources = {ref.key: value for ref, value in zip(program.inputs, inputs, strict=True)}
    sources |= {ref.key: graph.constant(tensor.numpy(), ref.dtype) for tensor, ref in program.captured}
    try:
        values = lower(program, graph, sources)
        return [values[output.key] for output in program.outputs]
    except ValueError as error:
        raise NotCompilable(f"it needs a fixed batch size ({error})") from error


def _prefixed(graph: Any) -> Any:
    """ONNX wants the names in a loop's body to differ from those outside it."""
    for message in (*graph.input, *graph.output, *graph.initializer, *graph.node):
        message.name = f"loop_{message.name}"
    for node in graph.node:
        node.input[:] = [f"loop_{name}" for name in node.input]
        node.output[:] = [f"loop_{name}" for name in node.output]
    return graph
