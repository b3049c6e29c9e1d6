"""Finds values that lie far from all the others, such as the -9999 that a logger writes for a failed sensor."""

import numpy as np

_FEWEST_VALUES = 20
_TAIL, _GAP = 0.05, 5.0  # for a report: the share of the values at each end that may be outliers, and how far off
_RARE, _WIDE_GAP = 0.01, 20.0  # the same, for those that are left out of a statistic
_MOST_CODES = 3
_CONSTANT_SPREAD = 20  # a column that hardly ever changes is taken to vary by this many times its value, or 1


def among(values: np.ndarray, tail: float = _TAIL, gap: float = _GAP) -> np.ndarray:
    """(N,) whether each value lies beyond an empty stretch that is `gap` times as wide as the range before it.

    So a long tail has no outliers, however far it reaches.
    """
    if len(values) < _FEWEST_VALUES:
        return np.zeros(len(values), bool)
    rising = np.sort(values).astype(float)
    return (values > _highest_usual(rising, tail, gap)) | (values < -_highest_usual(-rising[::-1], tail, gap))


def glitches(values: np.ndarray) -> np.ndarray:
    """(N,) the outliers that are so rare and so far off that no bound or scale should follow them.

    Far values of many sizes are no codes for a fault, but something that seldom happens.
    """
    far = among(values, _RARE, _WIDE_GAP)
    return far if len(np.unique(values[far])) <= _MOST_CODES else np.zeros_like(far)


def _highest_usual(rising: np.ndarray, tail: float, gap: float) -> float:
    count = max(1, int(tail * len(rising)))
    bottom, top = rising[count], rising[-count - 1 :]
    spread = top[:-1] - bottom
    if top[0] == bottom:
        spread = np.maximum(spread, _CONSTANT_SPREAD * max(1.0, abs(bottom)))
    return float(top[np.append(np.diff(top) > gap * spread, True).argmax()])
