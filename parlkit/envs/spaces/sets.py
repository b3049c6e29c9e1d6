"""The parts of an observation that are sets or graphs, and the action that picks one of their entities."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from parlkit.data import SetParts
from parlkit.envs.spaces.actions import DiscreteActions, mask_entries
from parlkit.envs.spaces.observations import Leaf, ObservationLayout, arrays_of, part_name
from parlkit.envs.spaces.padding import Padded
from parlkit.errors import require
from parlkit.tree import Tree

Path = tuple[Any, ...]


class SetLayout(ObservationLayout):
    """One set or graph. `paths` has its arrays by the fields of `SetParts`, and `roles` has their leaves."""

    def __init__(self, space: spaces.Space[Any], name: str, paths: dict[str, Path]) -> None:
        super().__init__(space, "table", list(paths.values()))
        by_path = {leaf.path: leaf for leaf in self.leaves}
        self.name, self.roles = name, {role: by_path[path] for role, path in paths.items()}
        self.parts = SetParts(**{role: part_name(path) for role, path in paths.items()})
        self.capacity: int = self.roles["entities"].space.shape[0]

    def tables(self) -> list[tuple[Leaf, Leaf | None]]:
        """Each array of features, with its mask."""
        pairs = ("entities", "mask"), ("edges", "edge_mask")
        return [(self.roles[table], self.roles.get(mask)) for table, mask in pairs if table in self.roles]

    def array(self, role: str, observations: Tree) -> np.ndarray:
        """That array of a batch, with however many rows it has."""
        for key in self.roles[role].path:
            observations = observations[key]
        return np.asarray(observations)

    def is_resized(self, observations: Tree) -> bool:
        return any(
            self.array(role, observations).shape[1:2] != leaf.space.shape[:1] for role, leaf in self.roles.items()
        )

    def pickable(self, observations: Tree, masks: Iterable[Tree] = ()) -> np.ndarray:
        """(B, N) bools, true for the real entities that their row's mask allows. From an empty set the action is 0.

        A mask may be None, and may end with the last real entity.
        """
        if "mask" in self.roles:
            real = self.array("mask", observations) != 0
        else:
            real = np.ones(self.array("entities", observations).shape[:2], bool)
        is_empty = ~real.any(axis=1)
        for row, mask in zip(real, masks, strict=False):
            if mask is not None:
                allowed = mask_entries(mask)[: len(row)]
                require(not row[len(allowed) :].any(), "The action mask is too short. Give an entry for each entity.")
                row[: len(allowed)] &= allowed
        real[:, 0] |= is_empty
        return real


def sets_in(space: Any, tables: Sequence[str]) -> list[SetLayout]:
    """Each padded Sequence and Graph, and each Box that `tables` names as KEY or KEY:MASK_KEY."""
    found = []
    for path, part in _padded_parts(space):
        roles = {"entities" if key == "nodes" else key: (*path, key) for key in part.spaces}
        found.append(SetLayout(space, part_name(path), roles))
    taken = {leaf.path for layout in found for leaf in layout.leaves}
    arrays = {part_name(path): (path, part) for path, part in arrays_of(space) if path not in taken}
    for text in tables:
        names = dict(zip(("entities", "mask"), text.split(":", 1), strict=False))
        for name in names.values():
            require(
                name in arrays, f"--entities names {name}, and the observation has {', '.join(arrays) or 'no more'}."
            )
        table, mask = (arrays[names[role]][1] if role in names else None for role in ("entities", "mask"))
        require(
            isinstance(table, spaces.Box) and len(table.shape) == 2,
            f"--entities takes a Box with a row for each entity, and {names['entities']} is {table}. Reshape it.",
        )
        require(
            mask is None or (isinstance(mask, spaces.Box | spaces.MultiBinary) and mask.shape == table.shape[:1]),  # type: ignore[union-attr]
            f"The mask of {names['entities']} is {mask}. Make it a MultiBinary or a Box, with an entry for each row.",
        )
        found.append(SetLayout(space, names["entities"], {role: arrays.pop(name)[0] for role, name in names.items()}))
    return found


def _padded_parts(space: Any, path: Path = ()) -> Iterator[tuple[Path, Padded]]:
    if isinstance(space, Padded):
        yield path, space
    elif isinstance(space, spaces.Dict | spaces.Tuple):
        keys = sorted(space.spaces, key=str) if isinstance(space, spaces.Dict) else range(len(space))
        for key in keys:
            yield from _padded_parts(space[key], (*path, key))  # type: ignore[index]


class PickActions(DiscreteActions):
    """An index into a set, which may be larger than in training."""

    def to_env(self, indices: np.ndarray) -> np.ndarray:
        return indices.astype(np.int64, copy=False)

    def mask(self, mask: Tree) -> np.ndarray:
        """Of any length. `SetLayout.pickable` fits it to the set."""
        return mask_entries(mask)
