"""Traces episodes through rows that have next observations and no episode ids."""

from typing import NamedTuple

import numpy as np

from parlkit.datasets import lazy
from parlkit.tree import Tree, leaves

_DISTINCT, _IN_SEQUENCE = 0.9, 0.6  # fractions of the rows


class Trace(NamedTuple):
    episode: np.ndarray  # of each row
    interleaved: bool
    by_chance: bool  # observations recur, so two rows may match although neither led to the other


def trace(obs: Tree, next_obs: Tree, over: np.ndarray) -> Trace:
    """A row goes on from an earlier one whose next observation it starts from, unless that is `over`."""
    starts, ends = keys(obs), keys(next_obs)
    chained, going_on = ends[:-1] == starts[1:], ~over[:-1]
    by_chance = len(np.unique(ends[~over])) < _DISTINCT * (~over).sum()
    breaks = going_on & ~chained
    resumed = np.isin(starts[1:][breaks], ends[:-1][breaks]).sum()  # as when an env's rows come in blocks
    if breaks.sum() <= (1 - _IN_SEQUENCE) * going_on.sum() and (by_chance or 4 * resumed <= breaks.sum()):
        return Trace(np.append(0, np.cumsum(~(chained & going_on))), False, by_chance)
    waiting: dict[int, list[int]] = {}
    episodes, count = [], 0
    for start, end, is_over in zip(starts.tolist(), ends.tolist(), over.tolist(), strict=True):
        if waiting.get(start):
            episodes.append(waiting[start].pop())
        else:
            episodes.append(count)
            count += 1
        if not is_over:
            waiting.setdefault(end, []).append(episodes[-1])
    return Trace(np.array(episodes), True, by_chance)


def keys(observations: Tree) -> np.ndarray:
    """(N,) hashes, which are equal where the observations are."""
    arrays = leaves(observations)
    hashes: list[int] = []
    for piece in lazy.pieces(max(arrays, key=lazy.nbytes)):
        parts = [np.ascontiguousarray(array[piece]).reshape(piece.stop - piece.start, -1) for array in arrays]
        hashes += map(hash, zip(*(part.view(f"V{part[0].nbytes}")[:, 0].tolist() for part in parts), strict=True))
    return np.array(hashes)
