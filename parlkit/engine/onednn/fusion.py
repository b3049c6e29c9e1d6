"""Rewrites a graph's large layers as fused nodes, for oneDNN. The choice depends on shapes alone."""

import math
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from parlkit.engine.onednn.kernels import KERNELS
from parlkit.engine.onnx.graph import Graph, Node, Value, pruned

_LEAST_NUMBERS = 2**12  # in a node's largest array
_LEAST_COLUMNS = 16  # of a product. ONNX Runtime is the faster at a narrow head
_LEAST_TIME_STEPS = 6  # uses of a weight, one after another, that mark a recurrent layer
_TO_LAST, _TO_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


def fused(graph: Graph, nodes: Sequence[Node], values: dict[str, Value], outputs: Collection[str]) -> list[Node]:
    """`values` has every value that `nodes` read or write, with its shape. The new ones are added to it."""
    rewriter = _Rewriter(graph, nodes, values)
    for node in nodes:
        rewriter.add(node)
    return pruned(rewriter.nodes, outputs)


def _is_recurrent(nodes: Sequence[Node]) -> bool:
    """Whether a weight is applied to its own results again and again."""
    products = [node for node in nodes if node.kind in ("MatMul", "Gemm")]
    for weight, count in Counter(node.reads[1] for node in products).items():
        if count >= _LEAST_TIME_STEPS:
            uses, depths = {node.writes[0] for node in products if node.reads[1] == weight}, dict[str, int]()
            for node in nodes:
                depth = max((depths.get(name, 0) for name in node.reads), default=0) + (node.writes[0] in uses)
                depths |= dict.fromkeys(node.writes, depth)
            if max(depths.values()) >= _LEAST_TIME_STEPS:
                return True
    return False


class _Rewriter:
    """Each value keeps its name, and gets a better node where there is one. What is then unread can be pruned."""

    def __init__(self, graph: Graph, nodes: Sequence[Node], values: dict[str, Value]) -> None:
        self._graph, self._values = graph, values
        self._readers = Counter(name for node in nodes for name in node.reads)
        self._layers: dict[str, Node] = {}  # the nodes that may yet take in a bias or a ReLU
        self._twins: dict[str, str] = {}  # for an image, the name of its twin with the channels last
        self._further: set[str] = set()  # what fused nodes write beside their first results
        self._moments: dict[str, list[str]] = {}  # for the input of a layer norm, the names of its mean and variance
        self._recurrent = _is_recurrent(nodes)
        self.nodes: list[Node] = []

    def add(self, node: Node) -> None:
        name = node.writes[0]
        if name in self._further:
            return
        meant = self._graph.meanings.get(name, node)
        if meant.kind == "layer_norm_grad" and not all(map(self._values.get, meant.writes)):
            meant = meant._replace(writes=meant.writes[:1])  # as for a critic, in the actor's loss
        better = self._is_large(meant) and self._better(meant, self._values[name].shape)
        if not better:
            self.nodes.append(node)
            return
        if better.kind in ("dense", "convolution", "layer_norm", "batch_norm", "fixed_norm"):
            self._layers[name] = better
        on_twins = better.kind == "relu_grad" and better.reads != meant.reads
        if on_twins or better.kind in ("convolution", "image_grad"):
            self.nodes.append(better._replace(writes=[self._twin(name)]))
            self.nodes.append(Node("Transpose", [self._twins[name]], [name], {"perm": _TO_FIRST}))
        elif meant.kind == "Relu" and better.writes[1:]:  # in the layer's place, where its other results are in time
            self.nodes[self.nodes.index(self._layers[meant.reads[0]])] = better._replace(
                writes=[name, *better.writes[1:]]
            )
        else:
            self.nodes.append(better._replace(writes=[name, *better.writes[1:]]))
            self._further.update(better.writes[1:])

    def _is_large(self, node: Node) -> bool:
        values = [self._values.get(name) for name in (*node.reads, *node.writes)]
        sizes = [math.prod(value.shape) for value in values if value and value.dtype == np.float32]
        return len(sizes) == len(values) and min(sizes) > 0 and max(sizes) >= _LEAST_NUMBERS

    def _better(self, node: Node, shape: tuple[int, ...]) -> Node | None:
        """The fused node, if there is one, for a result of `shape`."""
        first, *others = node.reads
        match node.kind:
            case "MatMul" | "Gemm" | "column_sums" if self._recurrent:
                return None  # changing libraries twice at each time step costs more than oneDNN saves
            case "relu_grad" if self._recurrent and others[0] not in self._twins:
                return None
            case "MatMul" | "Gemm":
                ranks = [len(self._values[name].shape) for name in node.reads]
                flip = [node.attributes.get(name, 0) for name in ("transA", "transB")]
                is_one_row = math.prod(shape[:-1]) == 1 and not any(flip)  # ONNX Runtime reads its weights in order
                suits = ranks[0] >= 2 and ranks[1] == 2 and shape[-1] >= _LEAST_COLUMNS and not is_one_row
                return Node("dense", node.reads, [], {"flip": flip}) if suits else None
            case "Add" if layer := self._unfinished(first):
                per_unit = (1, shape[1], 1, 1) if layer.kind == "convolution" else shape[-1:]
                is_bias = [self._values[name].shape for name in node.reads] == [shape, per_unit]
                return layer._replace(reads=[*layer.reads, *others]) if is_bias and len(layer.reads) == 2 else None
            case "Relu" if layer := self._unfinished(first):
                return layer._replace(attributes=layer.attributes | {"relu": True})
            case "relu_grad" if all(self._values[name].shape == shape for name in node.reads):
                last = others[0] in self._twins
                return node._replace(reads=list(map(self._channels_last, node.reads))) if last else node
            case "layer_norm" if not self._recurrent:
                moments = self._moments[first] = [f"{node.writes[0]}_{name}" for name in ("mean", "variance")]
                self._values |= {name: Value(self._graph, name, np.dtype(np.float32), shape[:-1]) for name in moments}
                return node._replace(writes=[*node.writes, *moments])
            case "layer_norm_grad" if others[0] in self._moments:
                return node._replace(reads=[*node.reads, *self._moments[others[0]]])
            case "batch_norm" | "batch_norm_grad" | "fixed_norm" | "by_columns":
                return node
            case "convolution" | "image_grad":
                return node._replace(reads=[self._channels_last(first), *others])
            case "filter_grad":
                return node._replace(reads=list(map(self._channels_last, node.reads)))
            case "channel_sums":
                return self._sums(self._twins[first]) if first in self._twins else None
            case "column_sums":
                return self._sums(first) if shape[-1] >= _LEAST_COLUMNS else None
        return None

    def _unfinished(self, name: str) -> Node | None:
        """The layer that gives `name`, if its one reader may become a part of it."""
        layer = self._layers.get(name)
        return layer if layer and self._readers[name] == 1 and not layer.attributes.get("relu") else None

    def _sums(self, name: str) -> Node:
        ones = self._graph.constant(np.ones((1, math.prod(self._values[name].shape[:-1]))), np.float32)
        self._values[ones.name] = ones
        return Node("sums", [ones.name, name], [], {})

    def _channels_last(self, name: str) -> str:
        if name not in self._twins:
            self.nodes.append(Node("Transpose", [name], [self._twin(name)], {"perm": _TO_LAST}))
        return self._twins[name]

    def _twin(self, name: str) -> str:
        value, twin = self._values[name], self._twins.setdefault(name, f"{name}_last")
        self._values[twin] = Value(self._graph, twin, value.dtype, tuple(value.shape[axis] for axis in _TO_LAST))
        return twin


def is_fused(node: Node) -> bool:
    return node.kind in KERNELS
