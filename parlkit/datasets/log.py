"""What a reader found in a file, before anything is assumed about it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from parlkit.envs import Spaces
from parlkit.errors import UsageError


@dataclass
class Log:
    """N rows, one for each step. A field that the file lacks is None."""

    path: Path
    layout: str
    obs: Any  # an array, lazy or not, or a dict or tuple of them
    action: np.ndarray
    reward: np.ndarray  # (N,), or (N, n) where next_obs lies up to n steps ahead
    next_obs: Any = None
    terminated: np.ndarray | None = None
    truncated: np.ndarray | None = None
    done: np.ndarray | None = None  # the episode is over, and the file doesn't say in which of those ways
    episode: np.ndarray | None = None  # if given, each episode's rows are together and in order
    final: np.ndarray | None = None  # rows that hold nothing but an episode's last observation
    skipped: np.ndarray | None = None  # how many of the episode's steps are missing after each row
    mask: np.ndarray | None = None
    next_mask: np.ndarray | None = None
    starts_midway: bool = False  # the first episode has lost its beginning
    ends_midway: bool = False  # the last is known to be unfinished
    is_table: bool = False  # its columns were chosen by name
    spaces: Spaces | None = None
    origin: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    locate: Callable[[int, str, int], str] = field(
        default=lambda row, name, column: f"{name}, row {row}, column {column} (counting from 0)"
    )

    def __len__(self) -> int:
        return len(self.action)

    @property
    def acted(self) -> np.ndarray:
        """The rows that have an action and a reward."""
        return np.arange(len(self)) if self.final is None else np.flatnonzero(~self.final)

    def fault(self, row: int, name: str, column: int, complaint: str) -> UsageError:
        return UsageError(f"{self.path}, {self.locate(row, name, column)}: {complaint}")
