"""Finds the episodes whose last reward is a payout: one that is unlike the rewards of other steps."""

import numpy as np

_FEWEST_REWARDS = 20  # with fewer to compare with, none is called unusual
_WINDOW, _SHORTEST_WINDOW = 10, 4  # an episode's last steps, among which the very last may stand out
_STANDS_OUT = 1.5  # times as far from the window's median as any other reward in it
_STANDARD_ERRORS = 3


def unlike(rewards: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether each reward lies outside the range of the others, by more than the width of that range."""
    if len(others) < _FEWEST_REWARDS:
        return np.zeros(len(rewards), bool)
    low, high = float(others.min()), float(others.max())
    return (rewards < 2 * low - high) | (rewards > 2 * high - low)


def paying(rewards: np.ndarray, last: np.ndarray, cut: np.ndarray, ended: np.ndarray) -> np.ndarray:
    """Which of the episodes that seem to be `cut` end with a payout.

    Where the task pays at that step, they all do, even if some are paid nothing: to keep only the paid ones would
    flatter the last step. Where a few happen to reach a goal just as their time is up, only those do.

    Args:
        rewards: (N,) for each row, episode after episode.
        last: (N,) whether the row is its episode's last.
        cut: (E,) the episodes in question.
        ended: (E,) those that are known to end in a terminal.
    """
    if not cut.any():
        return cut
    ends = np.flatnonzero(last)
    lengths = np.diff(ends, prepend=-1)
    usual_length = int(np.median(lengths[cut]))
    just_shorter = ended & (lengths < usual_length) & (lengths >= usual_length - _WINDOW)
    by_chance = np.bincount(lengths[just_shorter], minlength=1).max()  # so many reach a goal at any one step
    unusual = cut & unlike(rewards[ends], rewards[~last])
    if unusual.sum() > 1 and unusual.sum() > by_chance + _STANDARD_ERRORS * np.sqrt(2 * by_chance):
        return cut
    window = min(_WINDOW, usual_length)
    if window < _SHORTEST_WINDOW:
        return unusual
    *before, at_the_end = _standouts(rewards[ends[cut & (lengths >= window), None] - np.arange(window)[::-1]])
    elsewhere = max(by_chance, *before)
    return cut if at_the_end > elsewhere + _STANDARD_ERRORS * np.sqrt(at_the_end + elsewhere) else unusual


def _standouts(windows: np.ndarray) -> np.ndarray:
    """For each column, the number of rows in which its reward stands out. A steady trend has none that does."""
    distances = np.abs(windows - np.median(windows, axis=1, keepdims=True))
    second, first = np.sort(distances, axis=1)[:, -2:].T
    return np.bincount(distances.argmax(axis=1)[first > _STANDS_OUT * second], minlength=windows.shape[1])
