"""Turns a `Sequence` or a `Graph` into arrays of one size, with masks that mark the real rows."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from parlkit.errors import UsageError, require
from parlkit.tree import Tree

USUAL_CAPACITY, EDGES_FOR_EACH = 32, 4  # entities; edges for each of those


class Padded(spaces.Dict):
    """A Sequence as `entities` and `mask`; or a Graph as `nodes`, `mask`, `links`, `edge_mask` and perhaps `edges`.

    Each entity, node and edge is a row of numbers, in which categories are one-hot.
    """

    def __init__(self, source: spaces.Sequence | spaces.Graph, capacity: int, edges: int = 0) -> None:
        if isinstance(source, spaces.Sequence):
            source = spaces.Sequence(_in_order(source.feature_space), stack=source.stack)
        else:
            source = spaces.Graph(_in_order(source.node_space), _in_order(source.edge_space))
        self.source, self.capacity, self.edges = source, capacity, edges or EDGES_FOR_EACH * capacity
        parts: dict[str, Any] = {"mask": spaces.MultiBinary(capacity)}
        if isinstance(source, spaces.Sequence):
            parts["entities"] = _table(source.feature_space, capacity)
            clashes = isinstance(source.feature_space, spaces.Dict) and source.feature_space.keys() == parts.keys()
            require(not clashes, "An entity's keys are entities and mask, as a padded set's are. Rename one.")
        else:
            parts["nodes"], parts["edge_mask"] = _table(source.node_space, capacity), spaces.MultiBinary(self.edges)
            parts["links"] = spaces.Box(0, capacity - 1, (self.edges, 2), np.int64)
            parts |= {} if source.edge_space is None else {"edges": _table(source.edge_space, self.edges)}
        super().__init__(parts)

    def pad(self, value: Any, grows: bool) -> dict[str, np.ndarray]:
        """With `grows`, what has no room is padded to a power of two, so that few sizes are ever compiled."""
        source: Any = self.source
        if isinstance(source, spaces.Sequence):
            rows = _rows(source.feature_space, value, source.stack)
            entities, mask = _with_mask(rows, self.capacity, grows, "entities", "--max_entities")
            return {"entities": entities, "mask": mask}
        require(hasattr(value, "edge_links"), f"A Graph observation is a gymnasium GraphInstance, not {value!r}.")
        nodes = _rows(source.node_space, value.nodes, True)
        links = np.asarray([] if value.edge_links is None else value.edge_links, np.int64).reshape(-1, 2)
        if len(links) and not 0 <= links.min() <= links.max() < len(nodes):
            raise UsageError(f"A graph has {len(nodes)} nodes, and a link to another. Number them from 0.")
        padded = {}
        padded["nodes"], padded["mask"] = _with_mask(nodes, self.capacity, grows, "nodes", "--max_entities")
        padded["links"], padded["edge_mask"] = _with_mask(links, self.edges, grows, "edges", "--max_edges")
        if source.edge_space is not None:
            edges = _rows(source.edge_space, () if value.edges is None else value.edges, value.edges is not None)
            require(len(edges) == len(links), "A graph's edges and edge_links differ in number. Give one of each.")
            padded["edges"] = _with_mask(edges, self.edges, grows, "edges", "--max_edges")[0]
        return padded


def padded_space(space: Any, capacity: int, edges: int) -> Any:
    """The same space, with each Sequence and Graph in it padded."""
    if isinstance(space, spaces.Sequence | spaces.Graph):
        return Padded(space, capacity or USUAL_CAPACITY, edges)
    if not _holds(space, spaces.Sequence | spaces.Graph):
        return space
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([padded_space(part, capacity, edges) for part in space.spaces])
    return spaces.Dict({key: padded_space(part, capacity, edges) for key, part in space.spaces.items()})


def has_padding(space: Any) -> bool:
    return _holds(space, Padded)


def padded(space: Any, obs: Tree, grows: bool = False) -> Tree:
    """One observation in a space from `padded_space`. A part that is padded already stays as it is."""
    if isinstance(space, Padded):
        return obs if isinstance(obs, dict) and obs.keys() == space.spaces.keys() else space.pad(obs, grows)
    if isinstance(space, spaces.Tuple):
        return tuple(padded(part, own, grows) for part, own in zip(space.spaces, obs, strict=True))
    if isinstance(space, spaces.Dict):
        return {key: padded(space.spaces.get(key), own, grows) for key, own in obs.items()}
    return obs


def unpadded(space: Any, obs: Tree) -> Tree:
    """One observation as the env gave it."""
    if isinstance(space, Padded):
        source: Any = space.source
        real = obs["mask"] != 0
        if isinstance(source, spaces.Sequence):
            return _items(source.feature_space, obs["entities"][real], source.stack)
        linked = obs["edge_mask"] != 0
        edges = None if source.edge_space is None else _items(source.edge_space, obs["edges"][linked], True)
        return spaces.GraphInstance(_items(source.node_space, obs["nodes"][real], True), edges, obs["links"][linked])
    if isinstance(space, spaces.Tuple):
        return tuple(map(unpadded, space.spaces, obs))
    if isinstance(space, spaces.Dict):
        return {key: unpadded(space.spaces.get(key), own) for key, own in obs.items()}
    return obs


def _holds(space: Any, kind: Any) -> bool:
    parts = space.spaces.values() if isinstance(space, spaces.Dict) else getattr(space, "spaces", ())
    return isinstance(space, kind) or any(_holds(part, kind) for part in parts)


def _in_order(item: Any) -> Any:
    """With each Dict's keys sorted, as they are in a saved space. Their order is that of an entity's numbers."""
    if isinstance(item, spaces.Dict):
        return spaces.Dict([(key, _in_order(item[key])) for key in sorted(item.spaces, key=str)])
    return spaces.Tuple(map(_in_order, item.spaces)) if isinstance(item, spaces.Tuple) else item


def _table(item: Any, rows: int) -> spaces.Box:
    """Its bounds take in 0, which the padding is."""
    require(item.is_np_flattenable, f"An entity of {item} has no fixed size. Give each the same numbers.")
    flat: Any = spaces.flatten_space(item)
    low, high = (np.tile(bound.astype(np.float32), (rows, 1)) for bound in (flat.low, flat.high))
    return spaces.Box(np.minimum(low, 0), np.maximum(high, 0))


def _rows(item: Any, items: Any, stacked: bool) -> np.ndarray:
    try:
        if not isinstance(item, spaces.Box):
            items = [spaces.flatten(item, one) for one in (iterate(batch_space(item), items) if stacked else items)]
        return np.asarray(items, np.float32).reshape(len(items), spaces.flatdim(item))
    except (TypeError, ValueError, KeyError, IndexError) as error:
        raise UsageError(f"An observation's entities don't fit {item} ({error}). Give what it declares.") from error


def _items(item: Any, rows: np.ndarray, stacked: bool) -> Any:
    items = tuple(spaces.unflatten(item, row) for row in rows)
    if not stacked:
        return items
    empty: Any = create_empty_array(item, len(items))
    return concatenate(item, items, empty) if items else empty


def _with_mask(rows: np.ndarray, size: int, grows: bool, what: str, flag: str) -> tuple[np.ndarray, np.ndarray]:
    count = len(rows)
    if count > size:
        require(grows, f"An observation has {count:,} {what}, and there is room for {size:,}. Raise {flag}.")
        size = 1 << (count - 1).bit_length()
    table, mask = np.zeros((size, rows.shape[1]), rows.dtype), np.zeros(size, np.int8)
    table[:count], mask[:count] = rows, 1
    return table, mask
