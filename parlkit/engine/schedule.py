"""Cuts nodes into stages, in an order that uses values while they are still in the cache."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

from parlkit.engine.fusion import is_fused
from parlkit.engine.graph import Node


def scheduled(nodes: Sequence[Node]) -> list[list[Node]]:
    """A stage is one fused node, or any number of the others."""
    stages: list[list[Node]] = []
    for fused, run in groupby(_postponed(nodes), is_fused):
        stages += [[node] for node in _branch_by_branch(list(run))] if fused else [list(run)]
    return stages


def _postponed(nodes: Sequence[Node]) -> Iterator[Node]:
    """Nodes that aren't fused wait until a fused one needs them, so that their stages are few."""
    waiting: list[Node] = []
    for node in nodes:
        if not is_fused(node):
            waiting.append(node)
            continue
        if any(name in node.reads for earlier in waiting for name in earlier.writes):
            yield from waiting
            waiting = []
        yield node
    yield from waiting


def _branch_by_branch(nodes: list[Node]) -> Iterator[Node]:
    """Paddle's backward pass takes twin networks a layer at a time. Here the newest value's readers go first, and
    among them the dead ends, such as a weight's gradient.
    """
    ages: dict[str, int] = {}
    while nodes:
        unwritten, read = {node.writes[0] for node in nodes}, {name for node in nodes for name in node.reads}
        ready = [node for node in nodes if unwritten.isdisjoint(node.reads)]
        node = min(ready, key=lambda each: (min(ages.get(x, math.inf) for x in each.reads), each.writes[0] in read))
        nodes.remove(node)
        ages[node.writes[0]] = len(nodes)
        yield node
