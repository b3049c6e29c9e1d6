"""Turns packed observations into a network's input: scaled numbers and one-hot categories."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import paddle
from gymnasium.spaces import MultiBinary

from parlkit.agents.policy.outliers import Outliers
from parlkit.data import State
from parlkit.envs.spaces.observations import NO_BOUND, ObservationLayout
from parlkit.errors import MismatchError, require

MODES = ("auto", "none", "bounds", "running", "sparse", "robust")
_BOUNDS_RADIUS = 2.0  # bounded features are mapped to [-2, 2]
_FOLD_EVERY = 64  # observations are folded into the statistics in groups, which is much cheaper
_SETTLED, _FOLD_LATER = 4_096, 256  # and in larger ones, after so many that the statistics hardly move
_REMEMBERED_ROWS = 500_000  # robust statistics are moving averages over about this many
_BACKGROUND_FRAMES = 8_000  # an image's statistics are fixed after this many
_CONTRAST = 16  # a centred image is scaled so that the declared range spans this many units


@dataclass(frozen=True)
class Normalization:
    """How observations are normalised. Each number of each key has statistics of its own.

    - `none`: they stay as they are.
    - `bounds`: from the declared bounds to [-2, 2], or for an image to [0, 1]. Unbounded numbers stay as they are.
    - `running`: (x - mean) / std, by running statistics, and 0 for a number that has never varied. An image loses
      its mean frame, which leaves what moves.
    - `sparse`: as `running`, but if a number is away from one value in a share p < 1/2 of the steps, as a contact force
      is from 0, its std is divided by sqrt(2 p). Its rare values are then not huge. An image is as in `auto`.
    - `robust`: asinh(2 (x - median) / mean absolute deviation), which resolves small differences near the median and
      compresses large ones. With a replay memory, the statistics are those of recent batches. An image is as in `auto`.
    - `auto`: `bounds` for a bounded image, and else `running`.

    The statistics of `running` and `robust` leave out a number's outliers. That and the limits don't apply to images.

    Args:
        mode: one of those six.
        clip: normalised numbers are clipped to this many standard deviations.
        raw_clip: raw numbers are first clipped to +/- this, in the env's units.
        least_std: a lower bound on std, so that a number which seldom moves is not blown up.
        goal_offset: whether the place of `achieved_goal` holds `desired_goal - achieved_goal`, which is then normalised
            as the rest is. It applies where both are Boxes of one shape.
    """

    mode: str = "auto"
    clip: float = 10.0
    raw_clip: float | None = None
    least_std: float = 0.0
    goal_offset: bool = False

    def __post_init__(self) -> None:
        require(self.mode in MODES, f"There is no normalisation {self.mode!r}. Choose from: {', '.join(MODES)}.")
        positive = self.clip > 0 and self.least_std >= 0 and (self.raw_clip is None or self.raw_clip > 0)
        require(positive, f"The limits of a Normalization must be positive, unlike those of {self}.")


class Preprocessor:
    """input = clip((packed - shift) * scale), with shift and scale as `scaling` has them.

    Categories are one-hot. With `indices`, which is then the input's shape, they are the places of those ones.
    """

    def __init__(
        self, layout: ObservationLayout, scaling: str | Normalization = "auto", indices: tuple[int, ...] | None = None
    ) -> None:
        self.indices, self.shape = indices is not None, layout.feature_shape if indices is None else indices
        scaling = Normalization(scaling) if isinstance(scaling, str) else scaling
        mode, self._least_std = scaling.mode, scaling.least_std
        self.layout, self._image = layout, bool(layout.image_axes)
        self._goals = layout.goal_columns if scaling.goal_offset else None
        low, high = layout.bounds()
        if self._goals:
            achieved, desired = self._goals
            low[achieved], high[achieved] = low[desired] - high[achieved], high[desired] - low[achieved]
        bounded = (low > -NO_BOUND) & (high < NO_BOUND) & (low < high)
        low, high = np.where(bounded, low, 0), np.where(bounded, high, 1)
        chosen = mode != "auto" and not (mode in ("sparse", "robust") and self._image)
        self.mode = mode if chosen else "bounds" if self._image and bounded.all() else "running"
        self._range = high - low if bounded.all() else None
        self._scaled = np.ones(low.shape, bool)
        for leaf in layout.leaves:
            if isinstance(leaf.space, MultiBinary):
                self._scaled[leaf.columns] = False
        self._running = self.mode in ("running", "sparse", "robust") and bool(self._scaled.any())
        self._robust, self._follows_batches = self._running and self.mode == "robust", False
        self.scales, self.clips = bool(self._scaled.any()), self._running and not self._image
        self._clip: float | None = scaling.clip if self.clips else None
        self._lowest, self._highest = (np.array(x, np.float32) for x in (-scaling.clip, scaling.clip))  # beats floats
        self._raw_clip: float | None = scaling.raw_clip if self.clips else None

        self.shift, self.scale = np.zeros(low.shape, np.float32), np.ones(low.shape, np.float32)
        if self.mode != "none" and self._image:
            self._set(low, 1 / (high - low))
        elif self.mode == "bounds":
            self._set(np.where(bounded, (low + high) / 2, 0), np.where(bounded, 2 * _BOUNDS_RADIUS / (high - low), 1))
        self._count, self._mean, self._variance = 0, np.zeros(low.shape), np.zeros(low.shape)
        self._waiting: list[np.ndarray] = []
        self._outliers = self._new_outliers()
        self._scale_of_constants = 0.0  # a number that has never varied has no unit to go by, and is left out
        self._offsets = layout.numbers + np.cumsum(layout.categories) - layout.categories

    @property
    def pieces(self) -> list["Preprocessor"]:
        return [self]

    def __call__(self, packed: np.ndarray) -> np.ndarray:
        """(N, *shape): float32, or with `indices` int64."""
        if self.indices:
            return (packed.astype(np.int64) + self._offsets).reshape(len(packed), *self.shape)
        if self._goals:
            packed = self._with_goal_offset(packed)
        if not len(self._offsets):
            return self._numbers(packed)
        count = self.layout.numbers
        features = np.zeros((len(packed), *self.layout.feature_shape), np.float32)
        if count:
            features[:, :count] = self._numbers(packed[:, :count])
        features[np.arange(len(packed))[:, None], packed[:, count:].astype(np.intp) + self._offsets] = 1
        return features

    def in_paddle(self, raw: list[paddle.Tensor]) -> paddle.Tensor:
        """Packing and `__call__` as Paddle operations on one raw batch for each leaf, for export."""
        layout, parts = self.layout, []
        if self.indices:
            parts = [
                x.astype("int64").reshape([-1, math.prod(leaf.space.shape)])
                for leaf, x in zip(layout.leaves, raw, strict=True)
            ]
            return (paddle.concat(parts, axis=1) + paddle.assign(self._offsets - layout.starts)).reshape(
                [-1, *self.shape]
            )
        if layout.image_axes:
            image = raw[0].astype("float32").transpose(list(layout.image_axes)).reshape([-1, *layout.shape])
            return (image - paddle.assign(self.shift)) * paddle.assign(self.scale)
        flats = {
            leaf.columns.start: tensor.astype("float32").reshape([-1, math.prod(leaf.space.shape)])
            for leaf, tensor in zip(layout.leaves, raw, strict=True)
        }
        if self._goals:
            achieved, desired = (columns.start for columns in self._goals)
            flats[achieved] = flats[desired] - flats[achieved]
        for leaf in layout.leaves:
            columns, flat = leaf.columns, flats[leaf.columns.start]
            if leaf.categorical:
                for column in range(columns.start, columns.stop):
                    index, at = column - layout.numbers, column - columns.start
                    values = (layout.starts[index] + np.arange(layout.categories[index])).astype(np.float32)
                    parts.append((flat[:, at : at + 1] == paddle.assign(values)).astype("float32"))
            else:
                parts.append(self.numbers_in_paddle(flat, columns))
        return paddle.concat(parts, axis=1)

    def numbers_in_paddle(self, numbers: paddle.Tensor, columns: slice) -> paddle.Tensor:
        centred = _clipped(numbers, self._raw_clip) - paddle.assign(self.shift[columns])
        scaled = centred * paddle.assign(self.scale[columns])
        return _clipped(scaled.asinh() if self._robust else scaled, self._clip)

    def observe(self, packed: np.ndarray) -> None:
        """Add training observations to the running statistics."""
        if not self._running or (self._image and self._count >= _BACKGROUND_FRAMES):
            return
        self._waiting.append(self._observed(packed).copy())
        group = _FOLD_EVERY if self._image or self._count < _SETTLED else _FOLD_LATER
        if len(self._waiting) >= min(group, self._count):
            self.flush()

    def follow(self, packed: np.ndarray) -> None:
        """Take robust statistics from training batches such as this one, and no longer from `observe`."""
        if self._robust:
            if not self._follows_batches:
                self.flush()
            self._fold(_clipped(self._observed(packed).astype(float), self._raw_clip))
            self._follows_batches = True

    def flush(self) -> None:
        """Bring the statistics up to date with all that has been observed."""
        if self._waiting:
            self._take(np.concatenate(self._waiting, dtype=float))
            self._waiting.clear()

    def fit(self, pieces: Iterable[np.ndarray]) -> None:
        """Take the running statistics from all these packed observations at once."""
        for packed in pieces if self._running else ():
            self._take(self._observed(packed).astype(float))

    def get_state(self) -> State:
        moments = {"mean": self._mean, "variance": self._variance, "waiting": list(self._waiting)}
        scaling = {"mode": self.mode, "shift": self.shift, "scale": self.scale, "count": self._count}
        scaling["scale_of_constants"] = self._scale_of_constants
        scaling |= {"goal_offset": True} if self._goals else {}
        scaling |= {"follows_batches": True} if self._follows_batches else {}
        moments |= {"outliers": self._outliers.get_state()} if self._outliers else {}
        return scaling | (moments if self._count else {})

    def set_state(self, state: State) -> None:
        if "mode" not in state:
            raise MismatchError("The saved agent read its observations in another way. Build it as it was saved.")
        if {state["mode"], self.mode} == {"running", "sparse"}:  # they keep the same statistics
            self.mode = state["mode"]
        if state["mode"] != self.mode or state["shift"].shape != self.shift.shape:
            raise MismatchError(
                f"The saved agent has normalize={state['mode']!r} over {state['shift'].shape} numbers, and this "
                f"one {self.mode!r} over {self.shift.shape}. Build it as it was saved."
            )
        self.shift, self.scale = state["shift"].copy(), state["scale"].copy()
        self._goals = self.layout.goal_columns if state.get("goal_offset") else None  # the weights expect it so
        self._count, self._waiting = state["count"], list(state.get("waiting", ()))
        self._follows_batches = state.get("follows_batches", False)
        self._scale_of_constants = state["scale_of_constants"]
        if self._count:
            self._mean, self._variance = state["mean"].copy(), state["variance"].copy()
        self._outliers = self._new_outliers()
        if self._outliers and self._count:
            self._outliers.set_state(state["outliers"])

    def _new_outliers(self) -> Outliers | None:
        return Outliers(len(self.shift), self._least_std) if self.clips else None

    def _observed(self, packed: np.ndarray) -> np.ndarray:
        """What the statistics are of."""
        return packed if self._image else self._with_goal_offset(packed)[:, : self.layout.numbers]

    def _with_goal_offset(self, packed: np.ndarray) -> np.ndarray:
        if not self._goals:
            return packed
        (achieved, desired), packed = self._goals, packed.copy()
        packed[:, achieved] = packed[:, desired] - packed[:, achieved]
        return packed

    def _numbers(self, packed: np.ndarray) -> np.ndarray:
        if self.mode == "none":
            return packed.astype(np.float32, copy=False)
        if len(packed) == 1 and packed.dtype == np.float32 and self._raw_clip is None:
            numbers = ((packed[0] - self.shift) * self.scale)[None]  # broadcasting costs more than one row does
        else:
            numbers = _clipped(packed, self._raw_clip).astype(np.float32)
            numbers -= self.shift
            numbers *= self.scale
        if self._robust:
            np.arcsinh(numbers, out=numbers)
        if self._clip is not None:
            np.minimum(np.maximum(numbers, self._lowest, out=numbers), self._highest, out=numbers)
        return numbers

    def _take(self, rows: np.ndarray) -> None:
        rows = _clipped(rows, self._raw_clip)
        if self._outliers:
            self._outliers.observe(rows)
        if not self._follows_batches:
            self._fold(rows)

    def _fold(self, rows: np.ndarray) -> None:
        if self._robust:  # the median and half of the mean absolute deviation stand for the mean and std
            share = len(rows) / (min(self._count, _REMEMBERED_ROWS) + len(rows))
            ordered = np.sort(np.ascontiguousarray(rows.T))  # faster than np.median
            median = (ordered[:, (len(rows) - 1) // 2] + ordered[:, len(rows) // 2]) / 2
            self._mean = self._mean + share * (median - self._mean)
            deviation = np.abs(rows - self._mean).mean(axis=0)
            self._variance = ((1 - share) * np.sqrt(self._variance) + share * deviation / 2) ** 2
        else:  # Chan's parallel update
            share, gap = len(rows) / (self._count + len(rows)), rows.mean(axis=0) - self._mean
            self._mean = self._mean + share * gap
            self._variance = (1 - share) * self._variance + share * rows.var(axis=0) + share * (1 - share) * gap**2
        self._count += len(rows)
        if self._image and self._range is not None:
            self._set(self._mean, _CONTRAST / self._range)
            return
        mean, variance = self._without_outliers()
        if self._robust:  # a moving average must not keep an outlier that it took in before that was known
            self._mean, self._variance = mean, variance
        std = np.sqrt(np.full_like(variance, variance.mean()) if self._image else variance)
        if self.mode == "sparse" and self._outliers:
            std /= np.sqrt(np.minimum(2 * self._outliers.share_away(), 1))
        std = np.maximum(std, self._least_std)
        varies = std > 1e-7 * np.abs(mean) + 1e-30  # by more than float32's rounding
        self._set(mean, np.where(varies, 1 / np.where(varies, std, 1), self._scale_of_constants))

    def _without_outliers(self) -> tuple[np.ndarray, np.ndarray]:
        if self._outliers is None or self._outliers.inliers is None:
            return self._mean, self._variance
        (features, middle, spread), mean, variance = self._outliers.inliers, self._mean.copy(), self._variance.copy()
        if self._robust:  # a median is within one std of the mean, and a mean absolute deviation is at most the std
            mean[features] = mean[features].clip(middle - np.sqrt(spread), middle + np.sqrt(spread))
            variance[features] = np.minimum(variance[features], spread / 4)
        else:
            mean[features], variance[features] = middle, spread
        return mean, variance

    def _set(self, shift: np.ndarray, scale: np.ndarray) -> None:
        self.shift = np.where(self._scaled, shift, 0).astype(np.float32)
        self.scale = np.where(self._scaled, scale, 1).astype(np.float32)


def _clipped(values: Any, limit: float | None) -> Any:
    return values if limit is None else values.clip(-float(limit), float(limit))
