"""Summaries over seeds, as Agarwal et al. (2021) advise for RL."""

from collections.abc import Sequence

import numpy as np


def interquartile_mean(scores: Sequence[float] | np.ndarray) -> np.ndarray:
    """The mean along the last axis, without the lowest and the highest quarter (rounded down)."""
    ordered = np.sort(scores, axis=-1)
    cut = ordered.shape[-1] // 4
    return ordered[..., cut : ordered.shape[-1] - cut].mean(axis=-1)


def bootstrap_interval(scores: Sequence[float], resamples: int = 10_000) -> tuple[float, float]:
    """A 95% percentile interval for the interquartile mean. With few seeds it is too narrow."""
    draws = np.random.default_rng(0).choice(np.sort(scores), (resamples, len(scores)))
    low, high = np.percentile(interquartile_mean(draws), [2.5, 97.5])
    return float(low), float(high)
