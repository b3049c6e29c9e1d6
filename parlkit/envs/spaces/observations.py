"""Packs an observation of any supported space into the one array that memories store."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from parlkit.errors import UsageError, require
from parlkit.tree import Tree

MAX_FEATURES = 100_000  # of a flat network input, one-hot categories included
NO_BOUND = 1e30  # a declared bound beyond this, such as the largest float32, means "none"
GOAL_KEYS = ("achieved_goal", "desired_goal")
_MIN_IMAGE_SIDE = 16  # a smaller matrix is a table of features
_FEW = 32  # Python compares so many numbers sooner than NumPy is called


class Leaf(NamedTuple):
    """One array in a possibly nested observation."""

    path: tuple[Any, ...]
    space: Any
    columns: slice  # its place in a packed row

    @property
    def name(self) -> str:
        return ".".join(map(str, ("obs", *self.path)))

    @property
    def categorical(self) -> bool:
        return _categorical(self.space)

    def read(self, observations: Tree) -> np.ndarray:
        """This leaf's part of a batch of raw observations."""
        try:
            for key in self.path:
                observations = observations[key]
            array = np.asarray(observations)
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise UsageError(f"The observation has no array {self.name}. Give what its space declares.") from error
        shape = self.space.shape
        if array.shape[1:] != shape:
            require(
                array.size == math.prod(shape) and len(shape) <= 1,
                f"{self.name} has shape {array.shape[1:]}, but its space declares {shape}. Make the two agree.",
            )
            return array.reshape(1, *shape)
        return array


class ObservationLayout:
    """An image is packed as (channels, height, width), and anything else as a float32 row.

    In a row the numbers come first, then the categories, counted from 0. Dict keys are sorted. `layout` is as in
    `SpaceOptions`. With `only`, it covers just the arrays at those paths.
    """

    def __init__(self, space: spaces.Space[Any], layout: str = "flat", only: Sequence[Any] | None = None) -> None:
        self.space = space
        self.leaves: list[Leaf] = []
        width = 0
        arrays = [(path, part) for path, part in walk(space) if only is None or path in only]
        for path, part in sorted(arrays, key=lambda found: _categorical(found[1])):
            self.leaves.append(Leaf(path, part, slice(width, width + math.prod(part.shape))))
            width = self.leaves[-1].columns.stop
        require(width, f"The observation space {space} is empty. Give the agent something to observe.")
        alone = arrays[0][1] if only else space
        self.image_axes = image_axes(alone, layout)
        """For an image, the order of axes that puts a batch's channels first; else None."""
        categorical = [leaf.space for leaf in self.leaves if leaf.categorical]
        self.categories = np.array([n for part in categorical for n in _counts(part)], np.int64)
        self.starts = np.array([start for part in categorical for start in np.ravel(part.start)], np.int64)
        self._counts, self._shifts = self.categories.tolist(), bool(self.starts.any())
        self.numbers = width - len(self.categories)
        self.dtype = np.dtype(np.uint8 if self.image_axes and alone.dtype == np.uint8 else np.float32)
        if self.image_axes:
            *channels, height, breadth = (self.leaves[0].space.shape[axis - 1] for axis in self.image_axes[1:])
            self.shape: tuple[int, ...] = (math.prod(channels), height, breadth)
            self.feature_shape: tuple[int, ...] = self.shape
        else:
            self.shape, self.feature_shape = (width,), (self.numbers + sum(self.categories.tolist()),)
        as_is = isinstance(space, spaces.Box) and space.shape == self.shape and self.image_axes in (None, (0, 1, 2, 3))
        self._packed_as_is = self.shape if as_is else None

    def pack(self, observations: Tree) -> np.ndarray:
        """(N, *shape) from a batch of raw observations. It may share their memory."""
        is_array = type(observations) is np.ndarray
        if is_array and observations.shape[1:] == self._packed_as_is and observations.dtype == self.dtype:
            return observations
        if self.image_axes:
            return self._channels_first(self.leaves[0].read(observations))
        parts = [self._cast(leaf.read(observations)) for leaf in self.leaves]
        if len(parts) == 1:
            packed = parts[0].reshape(-1, *self.shape)
        else:
            packed = np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)
        if len(self.categories):
            if self._shifts:
                packed = packed.copy()
                packed[:, self.numbers :] -= self.starts
            if (column := self._first_outside(packed[:, self.numbers :])) is not None:
                leaf = self.leaf_at(self.numbers + column)
                raise UsageError(f"{leaf.name} is {leaf.read(observations)}, outside {leaf.space}. Widen the space.")
        return packed

    def _first_outside(self, indices: np.ndarray) -> int | None:
        """The first column of categories with a value that its space lacks."""
        if indices.size > _FEW:
            inside = ((indices >= 0) & (indices < self.categories)).all(axis=0)
            return None if inside.all() else int(inside.argmin())
        for row in indices.tolist():
            for column, count in enumerate(self._counts):
                if not 0 <= row[column] < count:
                    return column
        return None

    @property
    def pieces(self) -> list["ObservationLayout"]:
        """It is all one piece, unlike a `PartsLayout`."""
        return [self]

    def split(self, packed: np.ndarray) -> list[tuple["ObservationLayout", np.ndarray]]:
        return [(self, packed)]

    @property
    def goal_columns(self) -> tuple[slice, slice] | None:
        """The places of the achieved and the desired goal in a row, if they are Boxes of one shape."""
        boxes = {leaf.path: leaf for leaf in self.leaves if isinstance(leaf.space, spaces.Box)}
        achieved, desired = (boxes.get((key,)) for key in GOAL_KEYS)
        alike = achieved and desired and achieved.space.shape == desired.space.shape
        return (achieved.columns, desired.columns) if achieved and desired and alike else None

    def feature_columns(self, leaf: Leaf) -> slice:
        """The leaf's place in a network's input."""
        if not leaf.categorical:
            return leaf.columns
        ends = self.numbers + np.append(0, np.cumsum(self.categories))
        return slice(int(ends[leaf.columns.start - self.numbers]), int(ends[leaf.columns.stop - self.numbers]))

    def unpack(self, leaf: Leaf, columns: np.ndarray) -> np.ndarray:
        """A batch of the leaf's raw values, from its columns of packed rows."""
        values = columns.reshape(-1, *leaf.space.shape)
        return (values + leaf.space.start if leaf.categorical else values).astype(leaf.space.dtype)

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The declared low and high of each packed number."""
        if self.image_axes:
            space = self.leaves[0].space
            low, high = (self._channels_first(bound[None])[0].astype(float) for bound in (space.low, space.high))
            return low, high
        low, high = np.zeros(self.numbers), np.ones(self.numbers)
        for leaf in self.leaves:
            if isinstance(leaf.space, spaces.Box):
                low[leaf.columns], high[leaf.columns] = leaf.space.low.reshape(-1), leaf.space.high.reshape(-1)
        return low, high

    def leaf_at(self, column: int) -> Leaf:
        return next(leaf for leaf in self.leaves if column < leaf.columns.stop)

    def _channels_first(self, images: np.ndarray) -> np.ndarray:
        return self._cast(images.transpose(self.image_axes)).reshape(-1, *self.shape)

    def _cast(self, array: np.ndarray) -> np.ndarray:
        if array.dtype == self.dtype:
            return array
        if array.dtype.kind in "iub":
            return array.astype(self.dtype)
        try:
            with np.errstate(over="ignore"):  # it becomes inf, which the agent reports by field and step
                return array.astype(self.dtype)
        except (ValueError, TypeError) as error:
            raise UsageError(f"The observation is not numbers ({error}). Give what its space declares.") from error


def _categorical(space: object) -> bool:
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete)


def _counts(space: spaces.Discrete | spaces.MultiDiscrete) -> np.ndarray:
    return np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)


def arrays_of(space: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """The path and the space of all that is not itself a Dict or a Tuple."""
    if isinstance(space, spaces.Dict):
        for key in sorted(space.spaces, key=str):
            yield from arrays_of(space[key], (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from arrays_of(part, (*path, index))
    else:
        yield path, space


def part_name(path: tuple[Any, ...]) -> str:
    return ".".join(map(str, path)) or "obs"


def part_at(batch: Tree, path: tuple[Any, ...]) -> Tree:
    """The part of a batch at one of the paths from `arrays_of`."""
    for key in path:
        batch = batch[key]
    return batch


def only_declared(space: object, obs: Tree) -> Tree:
    """An observation, or a batch, without the keys that this space lacks."""
    if not isinstance(space, spaces.Dict):
        return obs
    return {key: only_declared(part, obs[key]) for key, part in space.spaces.items()}


def walk(space: Any) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """The same for an observation, whose parts must be numbers."""
    for path, part in arrays_of(space):
        if not isinstance(part, spaces.Box | spaces.MultiBinary) and not _categorical(part):
            in_dict = path and all(isinstance(key, str) for key in path)
            remedy = f"Leave it out with --drop_keys {'.'.join(path)}, or wrap" if in_dict else "Wrap"
            raise UsageError(
                f"parlkit can't observe {part}. {remedy} the env so that it gives Gymnasium's Box, Discrete, "
                "MultiDiscrete, MultiBinary, Sequence or Graph, or a Tuple or Dict of those."
            )
        yield path, part


def image_axes(space: Any, layout: str) -> tuple[int, ...] | None:
    shape = space.shape if isinstance(space, spaces.Box) and layout != "table" else ()
    if len(shape) == 2 and min(shape) >= _MIN_IMAGE_SIDE:
        bounded = (space.low > -NO_BOUND).all() and (space.high < NO_BOUND).all()
        return (0, 1, 2) if bounded or layout == "flat" else None
    if len(shape) == 3:
        first, middle, last = shape
        channels_last = middle != last and (first == middle or last < first)
        return (0, 3, 1, 2) if channels_last else (0, 1, 2, 3)
    if len(shape) == 4:  # a stack of frames, each with channels
        return (0, 1, 4, 2, 3) if shape[3] < shape[1] or shape[3] <= 4 else (0, 1, 2, 3, 4)
    return None
