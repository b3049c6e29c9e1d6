"""Cuts nodes into stages, in an order that uses values while they are still in the cache."""

import math
from collections.abc import Iterator, Sequence

from parlkit.engine.onednn.fusion import is_fused
from parlkit.engine.onnx.graph import Node


def scheduled(nodes: Sequence[Node]) -> list[list[Node]]:
    """A stage is one fused node, or any number of the others.

    Each kind in turn does all that it can, so that the stages on ONNX Runtime, in which other threads idle, are few.
    """
    stages: list[list[Node]] = []
    while nodes:
        fused, nodes = _possible(nodes, fused=True)
        others, nodes = _possible(nodes, fused=False)
        stages += [[node] for node in _branch_by_branch(fused)]
        if others:
            stages.append(others)
    return stages


def _possible(nodes: Sequence[Node], fused: bool) -> tuple[list[Node], list[Node]]:
    """The nodes of this kind that need none of the other kind, and the rest."""
    now, later, unwritten = [], [], set[str]()
    for node in nodes:
        if is_fused(node) == fused and unwritten.isdisjoint(node.reads):
            now.append(node)
        else:
            later.append(node)
            unwritten.update(node.writes)
    return now, later


def _branch_by_branch(nodes: list[Node]) -> Iterator[Node]:
    """Paddle's backward pass takes twin networks a layer at a time. Here the newest value's readers go first, and
    among them the dead ends, such as a weight's gradient.
    """
    ages: dict[str, int] = {}
    while nodes:
        unwritten = {name for node in nodes for name in node.writes}
        read = {name for node in nodes for name in node.reads}
        ready = [node for node in nodes if unwritten.isdisjoint(node.reads)]
        node = min(ready, key=lambda each: (min(ages.get(x, math.inf) for x in each.reads), each.writes[0] in read))
        nodes.remove(node)
        ages[node.writes[0]] = len(nodes)
        yield node
