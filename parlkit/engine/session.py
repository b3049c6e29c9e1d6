"""Runs a traced program, reading Paddle's parameters where they lie."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle

from parlkit.engine.graph import Graph
from parlkit.engine.lower import lower, placeholder
from parlkit.engine.program import NotCompilable, Program
from parlkit.engine.runtime import Compiled
from parlkit.engine.stages import Staged
from parlkit.engine.tensors import HostViews, on_host


class Session:
    """One program at one set of input shapes. All its buffers are bound once, by address.

    It runs on ONNX Runtime, or with `fuse`, has its large layers on oneDNN.
    """

    def __init__(
        self,
        program: Program,
        arguments: Sequence[Any],
        parameters: Sequence[paddle.Tensor],
        threads: int,
        fuse: bool = False,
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

        sources, nodes = [*inputs.values(), *weights.values()], graph.nodes(outputs)
        self._code = (Staged if fuse else Compiled)(graph, nodes, sources, outputs, threads)
        self._arrays = buffers | {value.name: array for value, array in zip(inputs.values(), arrays, strict=True)}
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
            self._call = self._code.bound(self._arrays | {f"weight_{i}": view for i, view in enumerate(views)})
            self._bound = views
        self._call()
        return list(map(np.ndarray.copy, self._outputs))
