"""Runs a traced program, reading Paddle's parameters where they lie."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle

from parlkit.engine.onednn.stages import Staged
from parlkit.engine.onnx.draws import Draws
from parlkit.engine.onnx.graph import Graph, Value
from parlkit.engine.onnx.lower import lower, placeholder
from parlkit.engine.onnx.runtime import Compiled
from parlkit.engine.tensors import HostViews, cpu_generator, numpy_dtype, on_host
from parlkit.engine.tracing.program import NotCompilable, Program
from parlkit.engine.trees import Inputs

_FEW = 24  # Python adds up so many numbers faster than NumPy is called
_copy = np.ndarray.copy


class Session:
    """One program at one set of input shapes. All its buffers are bound once, by address.

    It runs on ONNX Runtime, or with `fuse`, has its large layers on oneDNN. With `half` too, their products are in
    bfloat16, and it keeps a float32 form for audits.
    """

    def __init__(
        self,
        program: Program,
        arguments: Inputs,
        parameters: Sequence[paddle.Tensor],
        threads: int,
        fuse: bool = False,
        half: bool = False,
    ) -> None:
        # A tensor with gaps, such as a column of another, is copied in at each run. The rest are read where they lie.
        self._captured = program.captured
        copied = [(tensor, ref) for tensor, ref in program.captured if not tensor.is_contiguous()]
        lying = [(tensor, ref) for tensor, ref in program.captured if tensor.is_contiguous()]
        self._weights = HostViews([tensor for tensor, _ in lying])
        if not self.fits():
            raise NotCompilable("its weights are not on the CPU")
        if copied and program.writes:
            raise NotCompilable("it writes in place, and holds a view of a tensor (clone that)")
        graph = Graph()
        inputs = {ref.key: placeholder(graph, f"input_{i}", ref) for i, ref in enumerate(program.inputs)}
        weights = {ref.key: placeholder(graph, f"weight_{i}", ref) for i, (_, ref) in enumerate(lying)}
        copies = {ref.key: placeholder(graph, f"copy_{i}", ref) for i, (_, ref) in enumerate(copied)}
        draws = Draws(graph)
        values = lower(program, graph, inputs | weights | copies, draws)

        results = [*program.outputs, *(ref for _, ref in program.writes)]
        outputs = {f"output_{i}": values[ref.key] for i, ref in enumerate(results)}
        if any(size < 0 for value in outputs.values() for size in value.shape):
            raise NotCompilable("the shape of its result depends on the data")
        self._floats, buffers = _side_by_side(outputs)
        self._outputs = list(buffers.values())[: len(program.outputs)]
        self._new_values = list(buffers.values())[len(program.outputs) :]
        self.gradient = np.zeros(sum(math.prod(p.shape) for p in parameters), np.float32)
        start = 0
        for index, (parameter, ref) in enumerate(zip(parameters, program.gradients, strict=True)):
            part = self.gradient[start : start + math.prod(parameter.shape)].reshape(parameter.shape)
            start += part.size
            if ref is not None:  # otherwise the part stays zero
                outputs[f"gradient_{index}"], buffers[f"gradient_{index}"] = values[ref.key], part

        given = [*inputs.values(), *copies.values(), *(value for value, _ in draws.inputs)]
        buffers |= {value.name: np.zeros(value.shape, value.dtype) for value in given}
        unused = (buffers[value.name] for value in inputs.values())
        self._slots: list[Any] = [(None,) * 3 if x is None else (next(unused), x.shape, x.dtype) for x in arguments]
        self._draws = [(buffers[value.name], draw) for value, draw in draws.inputs]
        self._copies = [(buffers[copies[ref.key].name], tensor) for tensor, ref in copied]
        sources, nodes = [*given, *weights.values()], graph.nodes(outputs)
        self._codes = [(Staged if fuse else Compiled)(graph, nodes, sources, outputs, threads)]
        if half:
            self._codes.append(Staged(graph, nodes, sources, outputs, threads, half=True))
        self.half = half
        self._arrays = buffers
        self.views: list[np.ndarray] | None = None
        self.draws_random = bool(self._draws)
        self.written = [tensor for tensor, _ in program.writes]
        self._written: list[np.ndarray] = []  # views of them
        self._old_values: list[np.ndarray] = []
        self._old_generator: object = None

    def fits(self) -> bool:
        """Whether the tensors that it reads are still laid out as they were traced."""
        return on_host(self._weights.tensors) and all(
            tuple(tensor.shape) == ref.shape and numpy_dtype(tensor.dtype) == ref.dtype
            for tensor, ref in self._captured
        )

    def load(self, arguments: Sequence[object]) -> bool:
        """Copy in the arguments, if they are arrays like those that it was made for."""
        if len(arguments) != len(self._slots):
            return False
        for given, (buffer, shape, dtype) in zip(arguments, self._slots):  # noqa: B905  (checked, and strict is slow)
            if type(given) is np.ndarray and given.shape == shape and given.dtype == dtype:
                buffer[...] = given
            elif given is not None or buffer is not None:
                return False
        return True

    def run(self, steady: bool = False, in_float32: bool = False) -> list[np.ndarray]:
        """Return the outputs for what was loaded, and leave the flat gradient in `self.gradient`.

        It draws the program's random numbers, and updates the tensors that it writes. `steady` says that no
        weight can have moved in memory since the last run.
        """
        if self._draws or self._written:
            self._old_generator, self._old_values = None, []
        if not steady and (views := self._weights()) is not self.views:
            self._bind(views)
        if self._draws:
            self._old_generator = cpu_generator().get_state()
            for buffer, draw in self._draws:
                buffer[...] = draw().numpy()
        for buffer, tensor in self._copies:
            buffer[...] = tensor.numpy()
        self._calls[0 if in_float32 else -1]()
        if self._written:
            self._old_values = [*map(_copy, self._written)]
            for view, new in zip(self._written, self._new_values, strict=True):
                view[...] = new
        return [*map(_copy, self._outputs)]

    def undo(self) -> None:
        """Take back the draws and the writes of the last run, even if it raised."""
        if self._old_generator is not None:
            cpu_generator().set_state(self._old_generator)
        for view, old in zip(self._written, self._old_values, strict=False):
            view[...] = old
        self._old_generator, self._old_values = None, []

    def finite(self) -> bool:
        """Whether the last run's outputs and writes were all finite."""
        for floats in self._floats:
            total = sum(floats.tolist()) if len(floats) <= _FEW else np.vdot(floats, floats)  # which can overflow
            if not math.isfinite(total) and not np.isfinite(floats).all():
                return False
        return True

    def has_nan(self) -> bool:
        return any(np.isnan(floats).any() for floats in self._floats)

    def _bind(self, views: list[np.ndarray]) -> None:
        if not self.fits():
            raise NotCompilable("a tensor that it holds has another shape or dtype now")
        by_tensor = dict(zip(map(id, self._weights.tensors), views, strict=True))
        self._written = [by_tensor[id(tensor)] for tensor in self.written]
        if any(view is not other and np.may_share_memory(view, other) for view in self._written for other in views):
            raise NotCompilable("it writes in place to a tensor whose memory another one shares")
        arrays = self._arrays | {f"weight_{i}": view for i, view in enumerate(views)}
        self._calls = [code.bound(arrays) for code in self._codes]
        self.views = views


def _side_by_side(values: dict[str, Value]) -> tuple[list[np.ndarray], dict[str, np.ndarray]]:
    """An array for each value. Those of one float dtype are parts of one flat array, which is quick to check."""
    sizes = {name: math.prod(value.shape) for name, value in values.items()}
    dtypes = {value.dtype for value in values.values()}
    flats = {dtype: np.zeros(sum(sizes[x] for x in values if values[x].dtype == dtype), dtype) for dtype in dtypes}
    rests, arrays = dict(flats), {}
    for name, value in values.items():
        part, rests[value.dtype] = np.split(rests[value.dtype], [sizes[name]])
        arrays[name] = part.reshape(value.shape)
    return [flat for dtype, flat in flats.items() if dtype.kind == "f"], arrays
