"""A case's matrix products and env steps alone, one after the other.

Each product is done by NumPy or by ONNX Runtime, whichever is faster for its shape, on operands that stay in the cache.
"""

import timeit
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from parlkit.engine.graph import Graph, Value
from parlkit.engine.runtime import open_session
from peers import envs, products
from peers.pacing import Pacer


@cache
def fastest(shape: products.Shape, cores: int) -> Callable[[], object]:
    m, k, n = shape
    x, y, out = np.ones((m, k), np.float32), np.ones((k, n), np.float32), np.ones((m, n), np.float32)
    ways = [partial(np.matmul, x, y, out), _on_onnx_runtime(x, y, out, cores)]
    return min(ways, key=lambda way: min(timeit.repeat(way, number=2, repeat=5)))


def _on_onnx_runtime(x: np.ndarray, y: np.ndarray, out: np.ndarray, cores: int) -> Callable[[], object]:
    from onnxruntime import OrtValue  # after parlkit has turned its telemetry off

    graph = Graph()
    left, right = Value(graph, "x", x.dtype, x.shape), Value(graph, "y", y.dtype, y.shape)
    session = open_session(graph.model([left, right], {"out": left.op("MatMul", right).shaped(out.shape)}), cores)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_cpu_input("y", y)
    binding.bind_ortvalue_output("out", OrtValue.ortvalue_from_numpy(out))
    binding.arrays = x, y, out  # it holds only their addresses
    return partial(session.run_with_iobinding, binding)


def main() -> None:
    pacer = Pacer()
    case, env = pacer.case, envs.make(pacer.case.env)
    updating, acting = ([fastest(shape, pacer.cores) for shape in shapes] for shapes in products.of_case(case, env))
    if case.algorithm == "predict":
        work = acting * case.every
    else:
        stepping = [] if case.offline else [*acting, partial(next, envs.random_play(env))]
        work = updating * case.updates + stepping * case.every
    pacer.repeat(lambda: [call() for call in work], counts_as=case.every)


if __name__ == "__main__":
    main()
