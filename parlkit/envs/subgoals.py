"""The subgoals that a hierarchical agent chooses among."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from parlkit.data import State
from parlkit.envs.spaces.observations import NO_BOUND, ObservationLayout
from parlkit.errors import UsageError, require
from parlkit.tree import Tree, leaves, map_tree

MAX_SUBGOALS = 1_000
Range = tuple[float, float]


class Subgoals:
    """The subgoals that h-DQN chooses among, defined by a function. `len(subgoals)` is their number, G.

    Args:
        names: Their names, or their number, at most 1,000.
        reached: `reached(obs, index)`, which says whether one raw observation reaches the subgoal with that index.
        masks: For subgoals that are objects in an image: (G, height, width) bools, true where each one is. The
            controller then sees the pursued subgoal's mask as one more channel, as in the paper.
    """

    masks: np.ndarray | None = None

    def __init__(self, names: int | Sequence[str], reached: Callable[[Any, int], bool], *, masks: Any = None) -> None:
        counted = isinstance(names, int | np.integer)
        listed = not counted and not isinstance(names, str) and hasattr(names, "__len__")
        require(counted or listed, f"Subgoals takes their number or a list of their names first, not {names!r}.")
        _check_count(names if counted else len(names))  # type: ignore[arg-type]
        require(callable(reached), f"Subgoals takes a function reached(obs, index) second, not {reached!r}.")
        self.names = list(map(str, range(names) if counted else names))  # type: ignore[arg-type]
        require(len(set(self.names)) == len(self), f"Give each subgoal a name of its own, unlike {self.names}.")
        self._reached = reached
        if masks is not None:
            self.masks = _checked_masks(np.array(masks, bool), len(self))

    def __len__(self) -> int:
        return len(self.names)

    def __str__(self) -> str:
        shown = self.names if len(self) <= 8 else [*self.names[:3], "...", self.names[-1]]
        return f"{len(self)} subgoal{'s' * (len(self) > 1)}: {'; '.join(shown)}"

    def reached(self, observations: Tree, indices: np.ndarray) -> np.ndarray:
        """(N, K) bools: whether each observation reaches each of the subgoals in its row of `indices`.

        Args:
            indices: (N, K) subgoal indices.
        """
        answers = np.zeros(indices.shape, bool)
        for row, own in enumerate(indices.tolist()):
            obs = map_tree(lambda part, row=row: part[row].copy() if part.ndim > 1 else part[row].item(), observations)
            answers[row] = [self._ask(obs, index) for index in own]
        return answers

    def holding(self, observations: Tree) -> np.ndarray:
        """(N, G) bools: whether each observation reaches each of all the subgoals."""
        return self.reached(observations, np.tile(np.arange(len(self)), (len(leaves(observations)[0]), 1)))

    def get_state(self) -> State:
        """What a saved policy records of the subgoals: their names and any masks. A function is never saved."""
        return {"names": self.names} | ({} if self.masks is None else {"masks": self.masks})

    def _ask(self, obs: Tree, index: int) -> bool:
        def fault(what: str, remedy: str) -> UsageError:
            name, seen = getattr(self._reached, "__qualname__", repr(self._reached)), " ".join(str(obs).split())[:80]
            return UsageError(f"The subgoal function {name} {what} for subgoal {self.names[index]} in {seen}. {remedy}")

        try:
            answer = self._reached(obs, index)
        except Exception as error:
            remedy = "Have it take one raw observation and a subgoal's index."
            raise fault(f"raised {type(error).__name__} ({error})", remedy) from error
        value = answer.item() if isinstance(answer, np.ndarray | np.generic) and answer.size == 1 else answer
        if not isinstance(value, int) or value not in (0, 1):
            raise fault(f"returned {' '.join(repr(answer).split())[:60]}", "Have it return True or False.")
        return bool(value)


class Regions(Subgoals):
    """Subgoals that are boxes in the observation space. They are data, so a saved policy carries them.

    Features are indices in the flattened observation: numbers before categories, and Dict keys in sorted order.

    Args:
        regions: For each name, a map from features to a value or an inclusive range: `{"top": {0: (0.4, 0.6)}}`.
    """

    def __init__(self, space: spaces.Space[Any], regions: Mapping[str, Mapping[int, float | Range]]) -> None:
        super().__init__(list(regions), lambda obs, index: False)
        self._layout = layout = _layout(space)
        self._starts = np.append(np.zeros(layout.numbers), layout.starts).astype(np.float32)
        self._regions = {name: dict(_ranges(name, region, layout)) for name, region in regions.items()}
        self._columns = np.array(sorted({feature for region in self._regions.values() for feature in region}), np.intp)
        rows = [[own.get(column, (-np.inf, np.inf)) for column in self._columns] for own in self._regions.values()]
        self._low, self._high = np.array(rows, np.float32).transpose(2, 0, 1).copy()  # each (G, columns)

    @classmethod
    def states(cls, space: spaces.Discrete) -> Regions:
        """One subgoal for each state.

        Args:
            space: A Discrete observation space.
        """
        require(isinstance(space, spaces.Discrete), f"Regions.states takes a Discrete space, not {space}.")
        return cls.grid(space, [0])

    @classmethod
    def grid(cls, space: spaces.Space[Any], features: Sequence[int], bins: int = 4) -> Regions:
        """One subgoal for each cell of a grid over some features.

        Args:
            features: The indices of the features that are the grid's axes.
        """
        layout, features = _layout(space), list(dict.fromkeys(features))
        require(features, "A grid of subgoals needs at least one feature.")
        axes = [_slices(layout, feature, bins) for feature in features]
        _check_count(math.prod(map(len, axes)))
        cells = (zip(*cell, strict=True) for cell in itertools.product(*(axis.items() for axis in axes)))
        return cls(space, {", ".join(names): dict(zip(features, ranges, strict=True)) for names, ranges in cells})

    @classmethod
    def slices(cls, space: spaces.Space[Any], bins: int = 4) -> Regions:
        """One subgoal for each slice of each feature, whatever the other features are."""
        layout = _layout(space)
        _check_count(layout.shape[0])
        each = ((feature, _slices(layout, feature, bins)) for feature in range(layout.shape[0]))
        return cls(space, {name: {feature: span} for feature, axis in each for name, span in axis.items()})

    def reached(self, observations: Tree, indices: np.ndarray) -> np.ndarray:
        values = (self._layout.pack(observations) + self._starts).take(self._columns, axis=1)[:, None]
        inside = (values >= self._low.take(indices, axis=0)) & (values <= self._high.take(indices, axis=0))
        return np.logical_and.reduce(inside, axis=2)

    def get_state(self) -> State:
        """The names and ranges, from which `from_state` rebuilds the regions."""
        regions = [[[feature, *span] for feature, span in region.items()] for region in self._regions.values()]
        return {"names": self.names, "regions": [np.array(region, float) for region in regions]}

    @classmethod
    def from_state(cls, space: spaces.Space[Any], state: State) -> Regions:
        """Rebuild saved regions."""
        regions = ({int(feature): (low, high) for feature, low, high in rows.tolist()} for rows in state["regions"])
        return cls(space, dict(zip(state["names"], regions, strict=True)))


def _check_count(count: int) -> None:
    require(count >= 1, "Give at least 1 subgoal.")
    require(
        count <= MAX_SUBGOALS,
        f"That makes {count:,} subgoals or more, and the limit is {MAX_SUBGOALS:,}. Choose fewer, with --subgoals or "
        "--subgoal_features.",
    )


def _checked_masks(masks: np.ndarray, count: int) -> np.ndarray:
    require(
        masks.ndim == 3 and len(masks) == count,
        f"The masks have shape {masks.shape}. Give ({count}, height, width): one for each subgoal.",
    )
    require(
        len({mask.tobytes() for mask in masks}) == count,
        "Two subgoals have the same mask, so the controller could not tell them apart. Give each its own.",
    )
    return masks


def _layout(space: spaces.Space[Any]) -> ObservationLayout:
    layout = ObservationLayout(space)
    require(not layout.image_axes, "An image has no features to make subgoals of. Give your own with --subgoals.")
    return layout


def _check_feature(feature: object, layout: ObservationLayout) -> None:
    require(
        isinstance(feature, int | np.integer) and 0 <= feature < layout.shape[0],
        f"A subgoal names feature {feature!r}, but those of {layout.space} are 0 to {layout.shape[0] - 1}.",
    )


def _ranges(name: str, region: Any, layout: ObservationLayout) -> list[tuple[int, Range]]:
    complaint = f"The region {name} is {region!r}. Map each of its features to a value or to (low, high)."
    require(isinstance(region, Mapping) and region, complaint)
    ranges = []
    for feature, span in region.items():
        _check_feature(feature, layout)
        try:
            low, high = np.broadcast_to(np.array(span, float), 2).tolist()
        except (TypeError, ValueError):
            raise UsageError(complaint) from None
        require(low <= high, complaint)
        ranges.append((int(feature), (low, high)))
    return ranges


def _slices(layout: ObservationLayout, feature: int, bins: int) -> dict[str, Range]:
    """A category's values; equal slices of a bounded number; or the two sides of 0, or of 1 above a lone bound."""
    _check_feature(feature, layout)
    require(bins >= 2, f"A feature needs at least 2 slices, not {bins}.")
    _check_count(bins)
    leaf = layout.leaf_at(feature)
    name = f"{leaf.name}[{feature - leaf.columns.start}]" if leaf.space.shape else leaf.name
    if not isinstance(leaf.space, spaces.Box):
        index = feature - layout.numbers
        start, count = (layout.starts[index], layout.categories[index]) if leaf.categorical else (0, 2)
        _check_count(count)
        return {f"{name} = {value}": (value, value) for value in range(start, start + count)}
    low, high = (float(bound[feature]) for bound in layout.bounds())
    if low > -NO_BOUND and high < NO_BOUND:
        cuts = np.unique(np.linspace(low, high, bins + 1)[1:-1].astype(np.float32)).tolist()
    else:
        cuts = [low + 1 if low >= 0 else high - 1 if high <= 0 else 0.0]
    shown = [f"{cut + 0:.6g}" if abs(cut) > 1e-7 * min(high - low, 1) else "0" for cut in cuts]
    names = [f"below {shown[0]}", *(f"{a} to {b}" for a, b in itertools.pairwise(shown)), f"above {shown[-1]}"]
    spans = itertools.pairwise([-np.inf, *cuts, np.inf])
    return {f"{name} {words}": span for words, span in zip(names, spans, strict=True)}
