"""Normalises a set or a graph, with statistics that all its entities share."""

from collections.abc import Iterable, Iterator

import numpy as np
import paddle
from gymnasium.spaces import Box

from parlkit.agents.policy.preprocessor import Normalization, Preprocessor
from parlkit.data import State
from parlkit.envs.spaces.observations import Leaf, ObservationLayout
from parlkit.envs.spaces.sets import SetLayout
from parlkit.errors import MismatchError


class SetPreprocessor:
    """It has a `Preprocessor`'s methods. Padding adds nothing to the statistics, and comes out as 0."""

    def __init__(self, layout: SetLayout, scaling: str | Normalization) -> None:
        self.layout, self.shape = layout, layout.feature_shape
        self.tables = [(leaf, mask, Preprocessor(_of_a_row(leaf), scaling)) for leaf, mask in layout.tables()]
        self._masks = [leaf for role, leaf in layout.roles.items() if role.endswith("mask")]
        first = self.tables[0][2]
        self.mode, self.scales, self.clips = first.mode, first.scales, first.clips

    def __call__(self, packed: np.ndarray) -> np.ndarray:
        features, roles = packed.copy(), self.layout.roles
        for leaf in self._masks:
            features[:, leaf.columns] = packed[:, leaf.columns] != 0
        for leaf, mask, each in self.tables:
            rows = each(packed[:, leaf.columns].reshape(-1, leaf.space.shape[1]))
            rows = rows if mask is None else rows * features[:, mask.columns].reshape(-1, 1)
            features[:, leaf.columns] = rows.reshape(len(packed), -1)
        if "links" in roles:
            features[:, roles["links"].columns] *= features[:, roles["edge_mask"].columns].repeat(2, axis=1)
        return features

    def parts_in_paddle(self, raw: list[paddle.Tensor]) -> list[paddle.Tensor]:
        """The same for each leaf on its own, with any number of rows."""
        roles, parts = (
            self.layout.roles,
            {x.path: t.astype("float32") for x, t in zip(self.layout.leaves, raw, strict=True)},
        )
        for leaf in self._masks:
            parts[leaf.path] = (parts[leaf.path] != 0).astype("float32")
        for leaf, mask, each in self.tables:
            rows = each.numbers_in_paddle(parts[leaf.path], slice(None))
            parts[leaf.path] = rows if mask is None else rows * parts[mask.path].unsqueeze(2)
        if "links" in roles:
            parts[roles["links"].path] = parts[roles["links"].path] * parts[roles["edge_mask"].path].unsqueeze(2)
        return list(parts.values())

    def in_paddle(self, raw: list[paddle.Tensor]) -> paddle.Tensor:
        parts = zip(self.layout.leaves, self.parts_in_paddle(raw), strict=True)
        return paddle.concat([part.reshape([-1, x.columns.stop - x.columns.start]) for x, part in parts], axis=1)

    def observe(self, packed: np.ndarray) -> None:
        for each, rows in self._real_rows(packed):
            each.observe(rows)

    def follow(self, packed: np.ndarray) -> None:
        for each, rows in self._real_rows(packed) if self.mode == "robust" else ():
            each.follow(rows)

    def flush(self) -> None:
        for *_, each in self.tables:
            each.flush()

    def fit(self, batches: Iterable[np.ndarray]) -> None:
        for packed in batches:
            for each, rows in self._real_rows(packed):
                each.fit([rows])

    def get_state(self) -> State:
        return {"tables": [each.get_state() for *_, each in self.tables]}

    def set_state(self, state: State) -> None:
        saved = state.get("tables", ())
        if len(saved) != len(self.tables):
            raise MismatchError("The saved agent read its observations in another way. Build it as it was saved.")
        for (*_, each), own in zip(self.tables, saved, strict=True):
            each.set_state(own)

    def _real_rows(self, packed: np.ndarray) -> Iterator[tuple[Preprocessor, np.ndarray]]:
        for leaf, mask, each in self.tables:
            rows = packed[:, leaf.columns].reshape(-1, leaf.space.shape[1])
            rows = rows if mask is None else rows[packed[:, mask.columns].ravel() != 0]
            if len(rows):
                yield each, rows


def _of_a_row(table: Leaf) -> ObservationLayout:
    low, high = table.space.low.min(axis=0), table.space.high.max(axis=0)
    return ObservationLayout(Box(low.astype(float), high.astype(float), dtype=np.float64))
