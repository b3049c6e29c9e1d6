"""A data set of transitions, in the env's own units."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from parlkit.data import Extras, Step
from parlkit.datasets import lazy, summary
from parlkit.envs import Spaces
from parlkit.tree import Tree, leaves, map_tree, take


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """N logged transitions, episode after episode, in the env's own units. `datasets.load` makes one.

    `len(data)` is N, and `str(data)` is the report that `parlkit inspect` prints. Observations are batched as Gymnasium
    batches them. Large ones stay on the disk, and are read when they are indexed.

    Attributes:
        spaces: The observation and action spaces.
        obs: N raw observations.
        action: (N, ...) actions, in the action space.
        reward: (N,) rewards, or (N, n) from a file of n-step windows.
        next_obs: N raw observations, one step or `length` steps later. At a terminal that has none in the file, `obs`.
        terminal: (N,) bools, true where the episode reached a terminal state.
        truncated: (N,) bools, true at the last row of every other episode.
        length: (N,) the number of steps in each window, or None if the rows are single steps.
        mask: (N, A) bools, true for the actions that are legal in `obs`. None if all are.
        next_mask: (N, A) the same for `next_obs`.
        returns: Each episode's undiscounted return, dropped rows included. NaN if the file lacks part of the episode.
        dropped: The number of rows in the files that gave no transition.
        notes: Each assumption that was made in reading.
        sources: Each file's name, layout and origin.
        doubts: Each place where a file can be read in two ways, with the way that was taken and the flag for the other.
        has_rewards: Whether the files have rewards. Where one has none, they are 0.
        column_names: For a table, the name of each of the observation's numbers. Otherwise it is empty.
        origins: For each file, what it records of where it came from, such as its env. Most record nothing.
        extras: The further (N,) columns that `load` was asked for, by name.
    """

    spaces: Spaces
    obs: Tree
    action: np.ndarray
    reward: np.ndarray
    next_obs: Tree
    terminal: np.ndarray
    truncated: np.ndarray
    length: np.ndarray | None
    mask: np.ndarray | None
    next_mask: np.ndarray | None
    returns: np.ndarray
    dropped: int
    notes: tuple[str, ...]
    sources: tuple[str, ...]
    doubts: tuple[str, ...] = ()
    has_rewards: bool = True
    column_names: tuple[str, ...] = ()
    origins: tuple[dict[str, Any], ...] = ()
    extras: Extras = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.action)

    def __str__(self) -> str:
        lengths, whole = np.diff(self.bounds), np.isfinite(self.returns)
        ended = self.terminal[self.bounds[1:] - 1]
        lines = [("File", source) for source in self.sources]
        dropped = "1 row" if self.dropped == 1 else f"{self.dropped:,} rows"
        lines.append(("Transitions", f"{len(self):,}, with {dropped} dropped"))
        if self.length is None:
            counts = f"{(whole & ended).sum():,} ended, {(whole & ~ended).sum():,} cut off"
            lines.append(("Episodes", f"{len(lengths):,}: {counts}, {(~whole).sum():,} incomplete"))
        if whole.any():
            if self.has_rewards:
                lines.append(("Returns", summary.spread(self.returns[whole])))
            lines.append(("Lengths", summary.spread(lengths[whole])))
        rewards = summary.spread(self.reward) + summary.outliers_among(self.reward.ravel())
        columns = summary.columns(self.spaces.observation, self.obs, self.next_obs, self.truncated, self.column_names)
        lines += [
            ("Rewards", rewards if self.has_rewards else "none, so only cloning can learn from it"),
            ("Observations", f"\n{'':<16}".join([summary.one_line(self.spaces.observation), *columns])),
            ("Actions", summary.one_line(self.spaces.action) + ("" if self.mask is None else ", with masks")),
            ("Coverage", summary.coverage(self.spaces.actions, self.action, self.spaces.action_names)),
            *(("Note", note) for note in self.notes),
            *(("Warning", warning) for warning in (*self.doubts, *concerns(self))),
        ]
        return "\n".join(f"{label + ':':<14}{text}" for label, text in lines)

    @cached_property
    def bounds(self) -> np.ndarray:
        """The episodes' boundaries: episode i is the rows `bounds[i]:bounds[i + 1]`."""
        return np.append(0, np.flatnonzero(self.terminal | self.truncated) + 1)

    @cached_property
    def fingerprint(self) -> int:
        """A checksum of the actions, rewards and ends, and of a sample of the observations."""
        sample = np.linspace(0, len(self) - 1, 256).astype(int)
        observed = [part[sample] for part in leaves(self.obs)]
        checksum = 0
        for array in (self.action, self.reward, self.terminal, self.truncated, *observed):
            checksum = zlib.crc32(np.ascontiguousarray(array, np.float32).data, checksum)
        return checksum

    def held_out(self, share: float) -> np.ndarray:
        """The indices of evenly spaced complete episodes, for validation. At least one episode is left to learn from.

        Args:
            share: The fraction of the complete episodes to hold out, from 0 to 1. The count is rounded up.
        """
        whole = np.flatnonzero(np.isfinite(self.returns))
        count = min(int(np.ceil(share * len(whole))), len(self.returns) - 1)
        return whole[((np.arange(count) + 0.5) * len(whole) / max(1, count)).astype(int)]

    def rows_of(self, episodes: np.ndarray) -> np.ndarray:
        """The indices of all rows in these episodes, in ascending order.

        Args:
            episodes: Episode indices.
        """
        return np.flatnonzero(np.isin(np.arange(len(self.returns)), episodes).repeat(np.diff(self.bounds)))

    def steps(self, rows: np.ndarray | None = None) -> Iterator[Step]:
        """Iterate over rows as the steps of one env, many rows to a `Step`, so that RAM use stays small.

        Args:
            rows: Row indices, or None for all rows.
        """
        rows = np.arange(len(self)) if rows is None else rows
        for piece in lazy.pieces(rows, 8 * sum(map(lazy.nbytes, leaves(self.obs))) // len(self)):
            at = rows[piece]
            obs, next_obs, mask, next_mask = take((self.obs, self.next_obs, self.mask, self.next_mask), at)
            ends, env = (self.terminal[at], self.truncated[at]), np.zeros(len(at), np.int64)
            step = Step(obs, self.action[at], self.reward[at], next_obs, *ends, env, mask, next_mask)
            yield step._replace(extras=take(self.extras, at))


def concerns(data: Dataset) -> list[str]:
    """Warnings about what in the data limits any policy learned from it."""
    unseen = summary.unseen_actions(data.spaces.actions, data.action)
    return unseen + summary.constant_reward(data.reward, data.terminal) if data.has_rewards else unseen


def join(parts: Sequence[Dataset]) -> Dataset:
    """The episodes of data sets that have the same spaces, one after another."""
    if len(parts) == 1:
        return parts[0]

    def column(name: str) -> Tree:
        own = [getattr(part, name) for part in parts]
        given = next((array for array in own if array is not None), None)
        if given is None:
            return None
        filled = [  # all actions legal, or windows of one step
            np.ones((len(part), *given.shape[1:]), given.dtype) if array is None else array
            for part, array in zip(parts, own, strict=True)
        ]
        return map_tree(lambda *arrays: lazy.joined(arrays), *filled)

    names = ("obs", "action", "reward", "next_obs", "terminal", "truncated", "length", "mask", "next_mask", "returns")
    return Dataset(
        parts[0].spaces,
        **{name: column(name) for name in names},
        extras={key: np.concatenate([part.extras[key] for part in parts]) for key in parts[0].extras},
        dropped=sum(part.dropped for part in parts),
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        sources=tuple(source for part in parts for source in part.sources),
        doubts=tuple(doubt for part in parts for doubt in part.doubts),
        has_rewards=all(part.has_rewards for part in parts),
        column_names=parts[0].column_names,
        origins=tuple(origin for part in parts for origin in part.origins),
    )
