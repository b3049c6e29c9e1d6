"""Observations with images or sets among their parts: each of those is a piece, and the rest is one vector."""

import math
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from gymnasium import spaces

from parlkit.envs.spaces.observations import GOAL_KEYS, Leaf, ObservationLayout, image_axes, walk
from parlkit.envs.spaces.sets import SetLayout
from parlkit.tree import Tree

_GOALS = [(key,) for key in GOAL_KEYS]  # hindsight swaps these as numbers


class PartsLayout:
    """An observation is packed as the bytes of its pieces, one after another: the vector, each image, and each set."""

    image_axes = None
    dtype = np.dtype(np.uint8)

    def __init__(self, space: spaces.Space[Any], images: list[tuple[Any, ...]], sets: list[SetLayout]) -> None:
        self.space = space
        apart = [*images, *(leaf.path for piece in sets for leaf in piece.leaves)]
        others = [path for path, _ in walk(space) if path not in apart]
        self.pieces = [ObservationLayout(space, "table", others)] if others else []
        self.pieces += [ObservationLayout(space, "parts", [path]) for path in images]
        self.pieces += sets
        self.leaves: list[Leaf] = [leaf for piece in self.pieces for leaf in piece.leaves]
        ends = list(accumulate((math.prod(piece.shape) * piece.dtype.itemsize for piece in self.pieces), initial=0))
        self._spans = [slice(*span) for span in pairwise(ends)]
        self.shape: tuple[int, ...] = (1, ends[-1])  # one frame, for a memory that stores each once
        self.feature_shape: tuple[int, ...] = (sum(math.prod(piece.feature_shape) for piece in self.pieces),)
        self.numbers = sum(piece.numbers for piece in self.pieces)

    def pack(self, observations: Tree) -> np.ndarray:
        """(N, *shape) from a batch of raw observations."""
        packed = [np.ascontiguousarray(piece.pack(observations)) for piece in self.pieces]
        return np.concatenate([each.reshape(len(each), 1, -1).view(np.uint8) for each in packed], axis=2)

    def split(self, packed: np.ndarray) -> list[tuple[ObservationLayout, np.ndarray]]:
        """Each piece, with a view of it in these packed observations."""
        return [
            (piece, packed[:, 0, span].view(piece.dtype).reshape(len(packed), *piece.shape))
            for piece, span in zip(self.pieces, self._spans, strict=True)
        ]


def observation_layout(space: spaces.Space[Any], layout: str, sets: list[SetLayout]) -> ObservationLayout | PartsLayout:
    nested = layout == "parts" and isinstance(space, spaces.Dict | spaces.Tuple)
    tables = [*_GOALS, *(leaf.path for piece in sets for leaf in piece.leaves)]
    images = [path for path, part in walk(space) if image_axes(part, layout) and path not in tables] if nested else []
    return PartsLayout(space, images, sets) if images or sets else ObservationLayout(space, layout)
