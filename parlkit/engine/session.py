"""Runs a traced program on ONNX Runtime, reading Paddle's parameters where they lie."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import paddle

from parlkit.engine.graph import Graph
from parlkit.engine.lower import lower, placeholder
from parlkit.engine.program import NotCompilable, Program
from parlkit.engine.tensors import HostViews, on_host


@cache
def _share_scratch_memory() -> None:
    """Sessions that take turns in the same memory find more of it in the cache."""
    import onnxruntime as ort

    place = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
    with suppress(RuntimeError):  # the program has already set up its own
        ort.create_and_register_allocator(place, ort.OrtArenaCfg({}))


def open_session(model: bytes, threads: int = 1) -> Any:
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
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class Session:
    """One program at one set of input shapes. All its buffers are bound once, by address."""

    def __init__(
        self, program: Program, arguments: Sequence[Any], parameters: Sequence[paddle.Tensor], threads: int
    ) -> None:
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
        arrays = [np.zeros(value.shape, value.dtype) for value in inputs.values()]
        unused = iter(arrays)
        self._slots: list[Any] = [(None,) * 3 if x is None else (next(unused), x.shape, x.dtype) for x in arguments]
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
        for value, array in zip(inputs.values(), arrays, strict=True):
            self._binding.bind_input(value.name, *_location(array))
        for name, array in buffers.items():
            self._binding.bind_output(name, *_location(array))
        self._weights = HostViews(tensors)
        self._bound: list[np.ndarray] | None = None

    def load(self, arguments: Sequence[Any]) -> bool:
        """Copy in the arguments, if they are arrays like those that it was made for."""
        if len(arguments) != len(self._slots):
            return False
        for given, (buffer, shape, dtype) in zip(arguments, self._slots):  # noqa: B905  (checked, and strict is slow)
            if type(given) is np.ndarray and given.shape == shape and given.dtype == dtype:
                buffer[...] = given
            elif given is not None or buffer is not None:
                return False
        return True

    def run(self, steady: bool = False) -> list[np.ndarray]:
        """Return the outputs for what was loaded, and leave the flat gradient in `self.gradient`.

        `steady` says that no weight can have moved in memory since the last run.
        """
        if not steady and (views := self._weights()) is not self._bound:
            for index, view in enumerate(views):
                self._binding.bind_input(f"weight_{index}", *_location(view))
            self._bound = views
        self._session.run_with_iobinding(self._binding)
        return list(map(np.ndarray.copy, self._outputs))


def _location(array: np.ndarray) -> tuple[Any, ...]:
    return "cpu", 0, array.dtype.type, array.shape, array.ctypes.data
