"""What a reader found in a file, before anything is assumed about it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from parlkit.envs import Spaces
from parlkit.errors import UsageError
from parlkit.tree import Tree


@dataclass
class Log:
    """N rows, one for each step. A field that the file lacks is None."""

    path: Path
    layout: str
    obs: Tree  # an array, lazy or not, or a dict or tuple of them
    action: np.ndarray
    reward: np.ndarray  # (N,), or (N, n) where next_obs lies up to n steps ahead
    next_obs: Tree = None
    terminated: np.ndarray | None = None
    truncated: np.ndarray | None = None
    done: np.ndarray | None = None  # the episode is over, and the file doesn't say in which of those ways
    episode: np.ndarray | None = None  # if given, each episode's rows are together and in order
    final: np.ndarray | None = None  # rows that hold nothing but an episode's last observation
    cut: np.ndarray | None = None  # without `episode`: rows after which another log begins
    discarded: np.ndarray | None = None  # rows that give no transition
    skipped: np.ndarray | None = None  # how many of the episode's steps are missing after each row
    mask: Tree = None  # (N, A), or nested as an env's may be
    next_mask: Tree = None
    masks_found_in: str = ""  # the place, if it is not meant for masks alone: they may not fit, or have been ignored
    masks_may_be_late: bool = False  # a row's info may be what its step returned, and so be of the next observation
    starts_midway: bool = False  # the first episode has lost its beginning
    ends_midway: bool = False  # the last is known to be unfinished
    has_rewards: bool = True  # if not, they are 0
    late_rewards: bool | None = None  # whether each is likely to lie in the row after its action; None without doubt
    action_words: tuple[str, ...] = ()  # if given, an action is a place among these
    extras: dict[str, np.ndarray] = field(default_factory=dict)  # (N,) numbers that were asked for by name
    fields: dict[str, dict[str, int]] = field(default_factory=dict)  # for obs and action: each column's name and width
    column_names: tuple[str, ...] = ()  # of a table: one for each of the observation's numbers
    options: set[str] = field(default_factory=set)  # those of a `Reading` that apply to it
    spaces: Spaces | None = None
    text_keys: tuple[str, ...] = ()  # those of the recorded observation that `obs` and `spaces` leave out
    origin: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # how it was read, where it can be read in two ways
    locate: Callable[[int, str, int], str] = field(
        default=lambda row, name, column: f"{name}, row {row}, column {column} (counting from 0)"
    )

    def __len__(self) -> int:
        return len(self.action)

    @property
    def acted(self) -> np.ndarray:
        """The rows that have an action and a reward."""
        idle = [rows for rows in (self.final, self.discarded) if rows is not None]
        return np.flatnonzero(~np.logical_or.reduce([np.zeros(len(self), bool), *idle]))

    def flags(self) -> list[np.ndarray]:
        """`terminated`, `truncated` and `done`, with none set where the file lacks one."""
        given = self.terminated, self.truncated, self.done
        return [np.zeros(len(self), bool) if flag is None else flag for flag in given]

    def fault(self, row: int, name: str, column: int, complaint: str) -> UsageError:
        return UsageError(f"{self.path}, {self.locate(row, name, column)}: {complaint}")
