"""Gives the large products of a fused graph bfloat16 operands. Weights and sums stay float32."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from parlkit.engine.onnx.graph import Node, Value, pruned

_HALF = np.dtype(np.uint16)
_LEAST_WIDTH = 64  # of a dense layer's input and output. Rounding a narrower one's operands costs more than it saves
_ROUNDED = {"dense": 2, "convolution": 1, "image_grad": 1, "filter_grad": 2}  # how many of the first operands


def in_bfloat16(nodes: Sequence[Node], values: dict[str, Value], outputs: Collection[str]) -> list[Node]:
    """Each operand is rounded once, however many products read it. The new values are added to `values`."""
    heads = _heads(nodes)
    products = {node.writes[0] for node in nodes if node.kind in _ROUNDED and _is_wide(node, values)} - heads
    inner = _between_convolutions(nodes, products, outputs)
    values |= {name: replace(values[name], dtype=_HALF) for name in inner}
    rounded, result = {name: name for name in inner}, []
    transposes = {node.writes[0]: node for node in nodes if node.kind == "Transpose"}
    for node in nodes:
        if node.writes[0] in products or not inner.isdisjoint(node.reads):
            count = _ROUNDED.get(node.kind, len(node.reads))
            for name in node.reads[:count]:
                if name not in rounded:
                    rounded[name] = f"{name}_half"
                    values[rounded[name]] = replace(values[name], name=rounded[name], dtype=_HALF, constant=None)
                    source = transposes.get(name) or Node("", [name], [], {})  # one pass does both
                    result.append(source._replace(kind="halved", writes=[rounded[name]]))
            reads = [*(rounded[name] for name in node.reads[:count]), *node.reads[count:]]
            writes_half = {"half_result": True} if node.writes[0] in inner & products else {}
            node = node._replace(reads=reads, attributes=node.attributes | {"half": True} | writes_half)
        result.append(node)
    return pruned(result, outputs)


def _between_convolutions(nodes: Sequence[Node], products: set[str], outputs: Collection[str]) -> set[str]:
    """The images and their gradients that would be rounded as soon as they were written, and so are written rounded."""
    kinds = {node.writes[0]: node.kind for node in nodes if node.writes[0] not in outputs}
    inner = {name for name, kind in kinds.items() if kind in ("convolution", "image_grad") and name in products}
    inner |= {name for name, kind in kinds.items() if kind == "relu_grad"}
    for node in nodes:
        if node.kind not in ("relu_grad", "sums"):
            inner -= set(node.reads[_ROUNDED[node.kind] :] if node.writes[0] in products else node.reads)
    groups = [{*node.reads, *node.writes} for node in nodes if node.kind == "relu_grad"]
    while mixed := [group for group in groups if group & inner and group - inner]:  # its arrays share one type
        inner -= set.union(*mixed)
    return inner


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
