"""Opens graphs on ONNX Runtime, and binds them to arrays."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np

from parlkit.engine.onnx.graph import Graph, Node, Value
from parlkit.engine.tracing.program import NotCompilable

Arrays = Mapping[str, np.ndarray]


@cache
def _share_scratch_memory() -> None:
    """Sessions that take turns in the same memory find more of it in the cache."""
    import onnxruntime as ort

    place = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
    with suppress(RuntimeError):  # the program has already set up its own
        ort.create_and_register_allocator(place, ort.OrtArenaCfg({}))


def open_session(model: bytes, threads: int = 1, optimize: bool = True) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED  # ours, in which values are used while warm
    _share_scratch_memory()
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.log_severity_level = 4  # failures come back as exceptions
    # Idle threads must not spin between calls: the envs need those cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # The layout passes of the highest level are for constant weights.
    levels = onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_EXTENDED if optimize else levels.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def inferred(graph: Graph, nodes: Sequence[Node], inputs: Sequence[Value]) -> dict[str, Value]:
    """Every value that `nodes` write, with its shape."""
    nodes = [node._replace(kind=node.kind.removesuffix("OrEqual")) for node in nodes]  # 1.23 infers no shape for those
    model = graph.model(inputs, {}, nodes, also=[name for node in nodes for name in node.writes])
    found = open_session(model, optimize=False).get_outputs()
    if not all(isinstance(size, int) for each in found for size in each.shape):
        raise NotCompilable("a shape in it depends on the data")
    names = {"float": "float32", "double": "float64"}
    kinds = [each.type.removeprefix("tensor(").removesuffix(")") for each in found]
    return {
        each.name: Value(graph, each.name, np.dtype(names.get(kind, kind)), tuple(each.shape))
        for each, kind in zip(found, kinds, strict=True)
    }


class Compiled:
    """Nodes that run as one call of ONNX Runtime."""

    def __init__(
        self, graph: Graph, nodes: Sequence[Node], inputs: Sequence[Value], outputs: dict[str, Value], threads: int
    ) -> None:
        self._session = open_session(graph.model(inputs, outputs, nodes), threads)
        self._inputs, self._outputs = [value.name for value in inputs], list(outputs)

    def bound(self, arrays: Arrays) -> Callable[[], None]:
        """A function that runs them on the memory of these arrays, which the caller keeps alive."""
        binding = self._session.io_binding()
        for bind, names in (binding.bind_input, self._inputs), (binding.bind_output, self._outputs):
            for name in names:
                bind(name, "cpu", 0, arrays[name].dtype.type, arrays[name].shape, arrays[name].ctypes.data)
        return partial(self._session.run_with_iobinding, binding)
