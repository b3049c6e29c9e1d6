"""Tells a feature's outliers from its ordinary values, so that one bad reading can't set its scale."""

from typing import NamedTuple

import numpy as np

from parlkit.data import State

_GAP = 20  # an outlier is this many times as far from the centre as any ordinary value
_SHARE = 1 / 64  # far values that are more common than this are a new level or range
_REPEATED_SHARE = 1 / 16  # the same for one value such as -9999, which loses nothing by being clipped
_FIRST_ROWS = 64  # their median is the origin of the bins
_BINS = 256  # a float32's first byte: its sign, and its size within a factor of 4
_ROUNDING = 1e-6  # a value that is nearer than this fraction of the centre is the same value
_NOISE = 1e-12  # and so is one that is nearer than this, which is what a simulator's rounding leaves of 0


class Inliers(NamedTuple):
    """The moments of the ordinary values, for those features that have outliers."""

    features: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


class Outliers:
    """A histogram of each feature, whose bins grow geometrically and keep the moments of their values.

    No value is dropped as it arrives, so a verdict can change: the first reading may turn out to be an outlier, and far
    values that keep coming turn out to be ordinary. A feature that is constant but for its far values has no outliers.
    """

    def __init__(self, features: int, least_std: float) -> None:
        self._features, self._least_std = features, least_std
        self._first: list[np.ndarray] = []
        self._origin: np.ndarray | None = None
        self._bins = np.zeros((3, features * _BINS))  # count, mean, and sum of squared deviations
        self.inliers: Inliers | None = None
        """None while no feature has outliers."""

    def observe(self, rows: np.ndarray) -> None:
        """Add (N, features) float64 values."""
        if self._origin is None:
            self._first.append(rows)
            if sum(map(len, self._first)) < _FIRST_ROWS:
                return
            rows, self._first = np.concatenate(self._first), []
            self._origin = np.median(rows, axis=0)
        offsets = ((rows - self._origin) / 2).astype(np.float32)  # halved, so that none overflows
        bins = ((offsets.view(np.uint32) >> 24) + _BINS * np.arange(self._features)).ravel()
        (count, mean, squares), values = self._bins, rows.ravel()
        new = count[bins] == 0
        mean[bins[new]] = values[new]  # so that a constant's moments are exact
        gaps = values - mean[bins]
        np.add.at(count, bins, 1.0)  # Welford's update
        np.add.at(mean, bins, gaps / count[bins])
        np.add.at(squares, bins, gaps * (values - mean[bins]))
        self.inliers = self._find_inliers()

    def share_away(self) -> np.ndarray:
        """For each feature, the share of its values that are not exactly its first median."""
        count = self._bins[0].reshape(self._features, _BINS)
        return 1 - count[:, 0] / (count.sum(axis=1) + 1)

    def get_state(self) -> State:
        used = np.flatnonzero(self._bins[0])
        return {"first": list(self._first), "origin": self._origin, "used": used, "bins": self._bins[:, used]}

    def set_state(self, state: State) -> None:
        self._first, self._origin = list(state["first"]), state["origin"]
        self._bins[:, state["used"]] = state["bins"]
        self.inliers = None if self._origin is None else self._find_inliers()

    def _find_inliers(self) -> Inliers | None:
        bins = self._bins.reshape(3, self._features, _BINS)
        count, mean, squares = bins[:, :, bins[0].any(axis=0)]
        centre = mean[np.arange(self._features), count.argmax(axis=1), None]
        distance = np.sqrt(np.square(mean - centre) + squares / np.maximum(count, 1))
        distance *= (count > 0) & (distance > _ROUNDING * np.abs(centre) + _NOISE)

        limit = _ordinary_reach(distance, count, np.where(squares == 0, _REPEATED_SHARE, _SHARE), self._least_std)
        features = np.flatnonzero(limit < np.inf)
        if not len(features):
            return None
        kept = distance[features] <= limit[features, None]
        count, mean, squares = (part[features] * kept for part in (count, mean, squares))
        middle = np.average(mean, axis=1, weights=count)
        squares += count * np.square(mean - middle[:, None])
        return Inliers(features, middle, squares.sum(axis=1) / count.sum(axis=1))


def _ordinary_reach(distance: np.ndarray, count: np.ndarray, share: np.ndarray, least_std: float) -> np.ndarray:
    """From (features, bins) distances, counts and allowed shares, how far the ordinary values go, or infinity.

    They end at the first wide gap that has few values beyond it, and more just inside it. The second condition spares
    a long, thin tail, such as the speeds of an object that is usually at rest.
    """
    ordered = np.sort(distance, axis=1)
    inner, limit = ordered[:, :-1], np.full(len(distance), np.inf)
    features, places = np.nonzero((inner > 0) & (ordered[:, 1:] > _GAP * np.maximum(inner, least_std)))
    if len(features):
        edge, own, counts = inner[features, places, None], distance[features], count[features]
        beyond = counts.sum(axis=1, where=own > edge)
        just_inside = counts.sum(axis=1, where=(own <= edge) & (own > edge / _GAP))
        few = (counts / share[features]).sum(axis=1, where=own > edge) <= counts.sum(axis=1)
        rare = few & (beyond + 1 <= just_inside / 2)
        np.minimum.at(limit, features[rare], edge[rare, 0])
    return limit
