"""Actions that are a Tuple or a Dict, which the library keeps as one flat row."""

import math
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from gymnasium import spaces

from parlkit.envs.spaces.observations import arrays_of, part_at
from parlkit.tree import Tree


class Nesting:
    """The row holds the arrays one after another, with a Dict's keys sorted."""

    def __init__(self, space: spaces.Tuple | spaces.Dict) -> None:
        self._space, self.parts = space, list(arrays_of(space))
        ends = accumulate((math.prod(part.shape or ()) for _, part in self.parts), initial=0)
        self.columns = {path: slice(*span) for (path, _), span in zip(self.parts, pairwise(ends), strict=True)}

    def flat(self, actions: Tree) -> np.ndarray:
        """(N, size) from a nested batch."""
        arrays = [np.reshape(part_at(actions, path), (-1, math.prod(part.shape))) for path, part in self.parts]
        return np.concatenate(arrays, axis=1)

    def nested(self, rows: np.ndarray) -> Tree:
        """A batch, as Gymnasium batches the space."""
        return self._built(self._space, (), lambda part, at: rows[:, at].reshape(-1, *part.shape).astype(part.dtype))

    def one(self, row: np.ndarray) -> Tree:
        """One env's action."""

        def value(part: Any, at: slice) -> Any:
            if isinstance(part, spaces.Discrete):
                return int(row.item(at.start))
            return row[at].reshape(part.shape).astype(part.dtype)

        return self._built(self._space, (), value)

    def _built(self, space: Any, path: tuple[Any, ...], value: Any) -> Any:
        if path in self.columns:
            return value(space, self.columns[path])
        if isinstance(space, spaces.Dict):
            return {key: self._built(part, (*path, key), value) for key, part in space.spaces.items()}
        return tuple(self._built(part, (*path, index), value) for index, part in enumerate(space.spaces))
