"""A Model's whole input: each piece of each stacked observation, through its own preprocessor."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import paddle

from parlkit.agents.policy.entities import SetPreprocessor
from parlkit.agents.policy.preprocessor import Normalization, Preprocessor
from parlkit.data import State
from parlkit.envs import Spaces
from parlkit.envs.spaces.observations import part_name
from parlkit.envs.spaces.sets import SetLayout
from parlkit.errors import MismatchError, require


def input_shape(spaces: Spaces, indices: bool) -> tuple[int, ...]:
    """For one observation. `indices` is the Model's `takes_indices`."""
    if not indices:
        return tuple(np.atleast_1d(spaces.obs_dim).tolist())
    layout = spaces.observations
    require(
        not layout.numbers and spaces.options.frame_stack == 1,
        f"A Model with takes_indices needs observations that are all Discrete or MultiDiscrete, and no --frame_stack; "
        f"not {layout.space}. Drop takes_indices: a Linear layer with no bias on a one-hot input is an Embedding.",
    )
    return layout.shape if layout.space.shape != () else ()


def make_preprocessor(spaces: Spaces, scaling: str | Normalization, indices: bool) -> Any:
    shape, layout = input_shape(spaces, indices), spaces.observations
    if layout.pieces == [layout] and spaces.options.frame_stack == 1:
        return Preprocessor(layout.pieces[0], scaling, shape if indices else None)
    return Joined(spaces, scaling, shape)


class Joined:
    """It has a `Preprocessor`'s methods. The stacked observations share the statistics of each piece."""

    def __init__(self, spaces: Spaces, scaling: str | Normalization, shape: tuple[int, ...]) -> None:
        self.layout, self.shape = spaces.observations, shape
        self.pieces: list[Any] = [
            SetPreprocessor(piece, scaling) if isinstance(piece, SetLayout) else Preprocessor(piece, scaling)
            for piece in self.layout.pieces
        ]
        self.scales, self.clips = any(each.scales for each in self.pieces), any(each.clips for each in self.pieces)

    def __call__(self, stacks: np.ndarray) -> np.ndarray:
        frames = stacks.reshape(-1, *self.layout.shape)
        features = [each(packed).reshape(len(frames), -1) for each, packed in self._with_pieces(frames)]
        return (np.concatenate(features, axis=1) if features[1:] else features[0]).reshape(len(stacks), *self.shape)

    def in_paddle(self, raw: list[paddle.Tensor]) -> paddle.Tensor:
        """(N, features) of one frame."""
        tensors, features = iter(raw), []
        for each in self.pieces:
            features.append(
                each.in_paddle([next(tensors) for _ in each.layout.leaves]).reshape([-1, math.prod(each.shape)])
            )
        return paddle.concat(features, axis=1)

    def parts_in_paddle(self, raw: list[paddle.Tensor]) -> dict[str, paddle.Tensor]:
        """What `ObsParts.split` would make of those, but with sets of any size."""
        tensors, parts = iter(raw), []
        for each in self.pieces:
            own, layout = [next(tensors) for _ in each.layout.leaves], each.layout
            if isinstance(each, SetPreprocessor):
                parts += each.parts_in_paddle(own)
            else:
                whole = each.in_paddle(own)
                parts += [whole if layout.image_axes else whole[:, layout.feature_columns(x)] for x in layout.leaves]
        return {part_name(leaf.path): part for leaf, part in zip(self.layout.leaves, parts, strict=True)}

    def observe(self, packed: np.ndarray) -> None:
        """Of single frames."""
        for each, own in self._with_pieces(packed):
            each.observe(own)

    def follow(self, stacks: np.ndarray) -> None:
        for each, own in self._with_pieces(stacks.reshape(-1, *self.layout.shape)):
            each.follow(own)

    def flush(self) -> None:
        for each in self.pieces:
            each.flush()

    def fit(self, batches: Iterable[np.ndarray]) -> None:
        for packed in batches:
            for each, own in self._with_pieces(packed):
                each.fit([own])

    def get_state(self) -> State:
        return {"pieces": [each.get_state() for each in self.pieces]}

    def set_state(self, state: State) -> None:
        if len(state.get("pieces", ())) != len(self.pieces):
            raise MismatchError("The saved agent read its observations in another way. Build it as it was saved.")
        for each, own in zip(self.pieces, state["pieces"], strict=True):
            each.set_state(own)

    def _with_pieces(self, packed: np.ndarray) -> Iterable[tuple[Preprocessor, np.ndarray]]:
        return zip(self.pieces, [own for _, own in self.layout.split(packed)], strict=True)
