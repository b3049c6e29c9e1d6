"""A case's matrix products and env steps alone, one after the other.

Each product is done by oneDNN, ONNX Runtime or NumPy, whichever is fastest for its shape, on operands that stay in the
cache. Only oneDNN gets a second core, because the others' threads would fight its own.
"""

import time
import timeit
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from parlkit.engine.onednn import kernels
from parlkit.engine.onednn import library as onednn
from parlkit.engine.onednn.openmp import Threads
from parlkit.engine.onednn.scratch import aligned
from parlkit.engine.onnx.graph import Graph, Value
from parlkit.engine.onnx.runtime import open_session
from peers import envs, products
from peers.pacing import Pacer

_THREADED_BY_NUMPY = 2**13  # multiplications
_TRIAL_SECONDS = 0.5  # for each shape: in a shorter trial, one busy moment would choose a slow way and flatter us


@cache
def fastest(shape: products.Shape, cores: int) -> Callable[[], object]:
    m, k, n = shape
    x, y, out = _ones(m, k), _ones(k, n), _ones(m, n)
    ways = [_on_onednn(x, y, out), _on_onnx_runtime(x, y, out)]
    if cores == 1 or m * k * n < _THREADED_BY_NUMPY:
        ways.append(partial(np.matmul, x, y, out))
    rounds, end = [], time.perf_counter() + _TRIAL_SECONDS
    while len(rounds) < 5 or time.perf_counter() < end:
        rounds.append([min(timeit.repeat(way, number=1, repeat=3)) for way in ways])
    return ways[np.min(rounds, axis=0).argmin()]


def _ones(rows: int, columns: int) -> np.ndarray:
    """They start on a cache line, as the engine's do."""
    matrix = aligned(4 * rows * columns).view(np.float32).reshape(rows, columns)
    matrix[...] = 1
    return matrix


def _on_onednn(x: np.ndarray, y: np.ndarray, out: np.ndarray) -> Callable[[], object]:
    product = kernels.dense(out.shape, x.shape, y.shape)[0].primitive
    work = np.zeros(product.nbytes(onednn.SCRATCH), np.uint8)
    return onednn.Bound(product, {onednn.SOURCE: x, onednn.WEIGHTS: y, onednn.RESULT: out, onednn.SCRATCH: work})


def _on_onnx_runtime(x: np.ndarray, y: np.ndarray, out: np.ndarray) -> Callable[[], object]:
    from onnxruntime import OrtValue  # after parlkit has turned its telemetry off

    graph = Graph()
    left, right = Value(graph, "x", x.dtype, x.shape), Value(graph, "y", y.dtype, y.shape)
    session = open_session(graph.model([left, right], {"out": left.op("MatMul", right).shaped(out.shape)}))
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_cpu_input("y", y)
    binding.bind_ortvalue_output("out", OrtValue.ortvalue_from_numpy(out))
    binding.arrays = x, y, out  # it holds only their addresses
    return partial(session.run_with_iobinding, binding)


def main(pacer: Pacer) -> None:
    case, env = pacer.case, envs.make(pacer.case.env)
    updating, acting = ([fastest(shape, pacer.cores) for shape in shapes] for shapes in products.of_case(case, env))
    if case.algorithm == "predict":
        work = acting * case.every
    else:
        stepping = [] if case.offline else [*acting, partial(next, envs.random_play(env))]
        work = updating * case.updates + stepping * case.every
    pacer.repeat(lambda: [call() for call in work], counts_as=case.every)


if __name__ == "__main__":
    paced = Pacer()
    with Threads(paced.cores):
        main(paced)
