"""Runs a traced program on ONNX Runtime, reading Paddle's parameters where they lie."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle

from parlkit.engine.graph import Graph
from parlkit.engine.lower import lower, placeholder
from parlkit.engine.program import NotCompilable, Program
from parlkit.engine.tensors import HostViews, on_host


def open_session(model: bytes, threads: int = 1) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # failures come back as exceptions
    # Idle threads must not spin between calls: the envs need those cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # The layout passes of the highest level are for constant weights.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class Session:
    """One program at one set of input shapes. All its buffers are bound once, by address."""

    def __init__(self, program: Program, parameters: Sequence[paddle.Tensor], threads: int) -> None:
        tensors = [tensor for tensor, _ in program.captured]
        if not on_host(tensors):
            raise NotCompilable("its weights are not contiguous tensors on the CPU")
        graph = Graph()
        inputs = {ref.key: placeholder(graph, f"input_{i}", ref) for i, ref in enumerate(program.inputs)}
        weights = {ref.key: placeholder(graph, f"weight_{i}", ref) for i, (_, ref) in enumerate(program.captured)}
        values = lower(program, graph, inputs | weights)

        outputs = {f"output_{i}": values[ref.key] for i, ref in enumerate(program.outputs)}
        if any(size < 0 for value in outputs.values() for size in value.shape):
            raise NotCompilable("the shape of its result depends on the data")
        self._inputs = [np.zeros(value.shape, value.dtype) for value in inputs.values()]
        self._outputs = [np.zeros(value.shape, value.dtype) for value in outputs.values()]
        buffers = dict(zip(outputs, self._outputs, strict=True))
        self.gradient = np.zeros(sum(math.prod(p.shape) for p in parameters), np.float32)
        start = 0
        for index, (parameter, ref) in enumerate(zip(parameters, program.gradients, strict=True)):
            part = self.gradient[start : start + math.prod(parameter.shape)].reshape(parameter.shape)
            start += part.size
            if ref is not None:  # otherwise the part stays zero
                outputs[f"gradient_{index}"], buffers[f"gradient_{index}"] = values[ref.key], part

        self._session = open_session(graph.model([*inputs.values(), *weights.values()], outputs), threads)
        self._binding = self._session.io_binding()
        for value, array in zip(inputs.values(), self._inputs, strict=True):
            self._binding.bind_input(value.name, *_location(array))
        for name, array in buffers.items():
            self._binding.bind_output(name, *_location(array))
        self._weights = HostViews(tensors)
        self._bound: list[np.ndarray] | None = None

    def run(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the outputs, and leave the flat gradient in `self.gradient`."""
        views = self._weights()
        if views is not self._bound:
            for index, view in enumerate(views):
                self._binding.bind_input(f"weight_{index}", *_location(view))
            self._bound = views
        for buffer, array in zip(self._inputs, arrays, strict=True):
            buffer[...] = array
        self._session.run_with_iobinding(self._binding)
        return [output.copy() for output in self._outputs]


def _location(array: np.ndarray) -> tuple[Any, ...]:
    return "cpu", 0, array.dtype.type, array.shape, array.ctypes.data
