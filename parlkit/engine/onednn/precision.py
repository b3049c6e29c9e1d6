"""Gives the large products of a fused graph bfloat16 operands. Weights, sums and results stay float32."""

from collections.abc import Sequence

import numpy as np

from parlkit.engine.onnx.graph import Node, Value

_LEAST_WIDTH = 64  # of a dense layer's input and output. Rounding a narrower one's operands costs more than it saves
_ROUNDED = {"dense": 2, "convolution": 1, "image_grad": 1, "filter_grad": 2}  # how many of the first operands


def in_bfloat16(nodes: Sequence[Node], values: dict[str, Value]) -> list[Node]:
    """Each operand is rounded once, however many products read it. The new values are added to `values`."""
    heads, rounded, result = _heads(nodes), dict[str, str](), []
    for node in nodes:
        if node.kind in _ROUNDED and node.writes[0] not in heads and _is_wide(node, values):
            count = _ROUNDED[node.kind]
            for name in node.reads[:count]:
                if name not in rounded:
                    rounded[name], value = f"{name}_half", values[name]
                    values[rounded[name]] = Value(value.graph, rounded[name], np.dtype(np.uint16), value.shape)
                    result.append(Node("halved", [name], [rounded[name]], {}))
            reads = [*(rounded[name] for name in node.reads[:count]), *node.reads[count:]]
            node = node._replace(reads=reads, attributes=node.attributes | {"half": True})
        result.append(node)
    return result


def _is_wide(node: Node, values: dict[str, Value]) -> bool:
    if node.kind != "dense":
        return True
    is_weight_gradient = node.attributes["flip"][0]
    return min(values[node.writes[0] if is_weight_gradient else node.reads[1]].shape) >= _LEAST_WIDTH


def _heads(nodes: Sequence[Node]) -> set[str]:
    """The results of the forward layers that no later layer builds on, such as Q-values, whose gaps are small."""
    heads, built_on = set[str](), set[str]()
    for node in reversed(nodes):
        flipped = any(node.attributes.get("flip", ())) or any(map(node.attributes.get, ("transA", "transB")))
        is_layer = node.kind in ("dense", "convolution", "MatMul", "Gemm") and not flipped
        is_needed = not built_on.isdisjoint(node.writes)
        if is_layer and not is_needed:
            heads.add(node.writes[0])
        if is_layer or is_needed:
            built_on.update(node.reads)
    return heads
