"""Runs a large graph in stages: its fused layers on oneDNN, and the nodes between them on ONNX Runtime."""

from collections.abc import Callable, Sequence

import numpy as np

from parlkit.engine.onednn import library as onednn
from parlkit.engine.onednn.fusion import fused, is_fused
from parlkit.engine.onednn.kernels import KERNELS, OUTS, OVERWRITING, SPARES
from parlkit.engine.onednn.openmp import Threads
from parlkit.engine.onednn.precision import in_bfloat16
from parlkit.engine.onednn.schedule import scheduled
from parlkit.engine.onednn.scratch import Scratch
from parlkit.engine.onnx.graph import Graph, Node, Value
from parlkit.engine.onnx.runtime import Arrays, Compiled, inferred
from parlkit.engine.tracing.program import Program

_LEAST_MULTIPLICATIONS = 2**22  # in the forward pass, below which the calls cost more than the kernels save


def worth_fusing(program: Program) -> bool:
    return program.multiplications() >= _LEAST_MULTIPLICATIONS and onednn.available()


class NothingToFuse(Exception):
    """Its products are all of kinds that stay on ONNX Runtime."""


class Staged:
    """Stands for a `Compiled` of the same nodes. With `half`, its large products are in bfloat16."""

    def __init__(
        self,
        graph: Graph,
        nodes: Sequence[Node],
        inputs: Sequence[Value],
        outputs: dict[str, Value],
        threads: int,
        half: bool = False,
    ) -> None:
        values = inferred(graph, nodes, inputs) | {value.name: value for value in (*inputs, *graph.constants)}
        nodes = _written_in_place(fused(graph, nodes, values, outputs), outputs)
        stages = scheduled(in_bfloat16(nodes, values, outputs) if half else nodes)
        if not any(is_fused(stage[0]) for stage in stages):
            raise NothingToFuse
        last_read = {name: index for index, stage in enumerate(stages) for node in stage for name in node.reads}
        self._threads, self._scratch = threads, Scratch()
        self._arrays = {value.name: value.constant for value in graph.constants if value.constant is not None}
        self._stages: list[_Kernel | Compiled] = []
        for index, stage in enumerate(stages):
            written = [name for node in stage for name in node.writes]
            reads = [name for name in dict.fromkeys(x for node in stage for x in node.reads) if name not in written]
            writes = {name: values[name] for name in written if name in outputs or last_read.get(name, 0) > index}
            spent = [name for name in reads if last_read[name] == index]
            if is_fused(stage[0]):  # it needs room even for the results that nothing reads
                spent += [name for name in written if name not in writes]
                writes = {name: values[name] for name in written}
            over = reads[0] if stage[0].kind in OVERWRITING and reads[0] in spent else None
            for name in [name for name in writes if name not in outputs]:
                self._arrays[name] = self._scratch.place(values[name], over)
            if is_fused(stage[0]):
                with Threads(threads):
                    self._stages += _kernels(stage[0], values, self._scratch)
            else:
                given = [values[name] for name in reads if values[name].constant is None]
                self._stages.append(Compiled(graph, stage, given, writes, threads=1))
            for name in spent:
                self._scratch.release(name)

    def bound(self, arrays: Arrays) -> Callable[[], None]:
        with Threads(self._threads):
            calls = [stage.bound({**self._arrays, **arrays}) for stage in self._stages]

        def run() -> None:
            with self._scratch.lock, Threads(self._threads):
                for call in calls:
                    call()

        return run


class _Kernel:
    """A primitive, with the name or the scratch memory that each of its roles takes."""

    def __init__(self, primitive: onednn.Primitive, operands: dict[int, str | np.ndarray]) -> None:
        self._primitive, self._operands = primitive, operands

    def bound(self, arrays: Arrays) -> Callable[[], None]:
        return onednn.Bound(
            self._primitive, {role: arrays[x] if isinstance(x, str) else x for role, x in self._operands.items()}
        )


def _kernels(node: Node, values: dict[str, Value], scratch: Scratch) -> list[_Kernel]:
    calls = KERNELS[node.kind](*(values[name].shape for name in (*node.writes, *node.reads)), **node.attributes)
    uses = [(at, primitive.nbytes(role)) for primitive, operands in calls for role, at in operands.items()]
    sizes = [max((size for at, size in uses if at == spare), default=0) for spare in SPARES]
    work, *spares = scratch.borrow(max(call.primitive.nbytes(onednn.SCRATCH) for call in calls), *sizes)
    places: dict[int, str | np.ndarray] = dict(enumerate(node.reads))
    places |= [*zip(OUTS, node.writes, strict=False), *zip(SPARES, spares, strict=True)]
    return [
        _Kernel(primitive, {onednn.SCRATCH: work, **{role: places[at] for role, at in operands.items()}})
        for primitive, operands in calls
    ]


def _written_in_place(nodes: list[Node], outputs: dict[str, Value]) -> list[Node]:
    """Each output is an Identity's copy of a value. A fused node that gives such a value writes the output instead."""
    results = {name for node in nodes if is_fused(node) for name in node.writes}
    names = {node.reads[0]: node.writes[0] for node in nodes if node.writes[0] in outputs and node.reads[0] in results}
    return [
        node._replace(reads=[names.get(x, x) for x in node.reads], writes=[names.get(x, x) for x in node.writes])
        for node in nodes
        if node.writes[0] not in names.values()
    ]
