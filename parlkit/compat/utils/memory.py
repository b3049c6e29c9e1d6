"""PARL's replay memory: a ring of public arrays, and its .npz file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from parlkit import storage
from parlkit.datasets.arrays.archives import npz_arrays
from parlkit.errors import require
from parlkit.ram import check_fits

_FIELDS = ("obs", "action", "reward", "next_obs", "terminal")
_D4RL = ("observations", "actions", "rewards", "next_observations", "terminals")


class ReplayMemory:
    """PARL's replay memory. Batches are drawn with NumPy's global generator, as PARL's are.

    Args:
        max_size: The number of transitions that it holds.
        obs_dim: The number of features in an observation, or its shape.
        act_dim: The number of continuous action dimensions, or 0 for discrete actions.
    """

    _curr_size: int
    _curr_pos: int

    def __init__(self, max_size: int, obs_dim: int | tuple[int, ...], act_dim: int) -> None:
        require(max_size >= 1, f"A replay memory needs room for at least 1 transition, not {max_size}.")
        self.obs_dim, self.act_dim = obs_dim, act_dim
        self._allocate(int(max_size))

    def __len__(self) -> int:
        return self._curr_size

    def size(self) -> int:
        return self._curr_size

    def append(self, obs: ArrayLike, act: ArrayLike, reward: ArrayLike, next_obs: ArrayLike, terminal: bool) -> None:
        row = slice(self._curr_pos, self._curr_pos + 1)  # a slice takes an array of one number for a number
        self.obs[row], self.action[row], self.reward[row] = obs, act, reward
        self.next_obs[row], self.terminal[row] = next_obs, terminal
        self._curr_size, self._curr_pos = min(self._curr_size + 1, self.max_size), row.stop % self.max_size

    def make_index(self, batch_size: int) -> np.ndarray:
        require(self._curr_size, "The replay memory is empty. Append to it before you sample.")
        return np.random.randint(self._curr_size, size=batch_size)

    def sample_batch_by_index(self, batch_idx: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(getattr(self, name)[batch_idx] for name in _FIELDS)

    def sample_batch(self, batch_size: int) -> tuple[np.ndarray, ...]:
        return self.sample_batch_by_index(self.make_index(batch_size))

    def load_from_d4rl(self, dataset: Mapping[str, Any]) -> None:
        """Hold just what `d4rl.qlearning_dataset` gave. The memory grows if that doesn't fit."""
        columns = self._checked(dataset, _D4RL, "The data set")
        self._fill(columns, np.arange(len(columns[0])), max(self.max_size, len(columns[0])))

    def save(self, pathname: str | os.PathLike[str]) -> None:
        """Write an .npz file. As in PARL, that ending is added if the name lacks it."""
        with storage.replacing(_npz(pathname)) as partial, partial.open("wb") as file:
            other = np.array([self._curr_size, self._curr_pos], np.int32)
            np.savez(file, other=other, **{name: getattr(self, name) for name in _FIELDS})

    def load(self, pathname: str | os.PathLike[str]) -> None:
        """Hold what the file does, or as much of the newest as fits."""
        path = Path(pathname) if Path(pathname).exists() else _npz(pathname)
        require(path.is_file(), f"There is no file {pathname}. Check the path.")
        with npz_arrays(path) as arrays:
            columns = self._checked(arrays, _FIELDS, str(path))
            other = np.ravel(arrays.get("other", ()))
            whole = len(other) == 2 and all(0 <= number <= len(columns[0]) for number in other)
            require(whole, f"{path} has no size and position under 'other'. Give a file from ReplayMemory.save.")
            size, position = map(int, other)
            self._fill(columns, np.roll(np.arange(size), -position)[-self.max_size :], self.max_size)

    def _allocate(self, size: int) -> None:
        shape = np.atleast_1d(self.obs_dim).tolist()
        check_fits(size, size * (8 * int(np.prod(shape)) + 4 * max(1, self.act_dim) + 5))
        self.obs, self.next_obs = (np.zeros((size, *shape), np.float32) for _ in range(2))
        self.action = np.zeros((size, self.act_dim), np.float32) if self.act_dim else np.zeros(size, np.int32)
        self.reward, self.terminal = np.zeros(size, np.float32), np.zeros(size, bool)
        self.max_size, self._curr_size, self._curr_pos = size, 0, 0

    def _checked(self, arrays: Mapping[str, Any], names: tuple[str, ...], origin: str) -> list[Any]:
        missing = [name for name in names if name not in arrays]
        require(not missing, f"{origin} has no {' or '.join(missing)}. It needs all of {', '.join(names)}.")
        columns = [np.asarray(column) if isinstance(column := arrays[name], list) else column for name in names]
        for name, field, column in zip(names, _FIELDS, columns, strict=True):
            row = getattr(self, field).shape[1:]
            require(
                column.shape and column.shape[:1] == columns[0].shape[:1] and column.shape[1:] in (row, (*row, 1)),
                f"{origin} has {name} of shape {column.shape}, and this memory's rows are {row}. "
                "Build it with the data's obs_dim and act_dim.",
            )
        return columns

    def _fill(self, columns: list[Any], rows: np.ndarray, size: int) -> None:
        self._allocate(size)
        for name, column in zip(_FIELDS, columns, strict=True):
            room = getattr(self, name)[: len(rows)]
            room[...] = column[rows].reshape(room.shape)
        self._curr_size, self._curr_pos = len(rows), len(rows) % size


def _npz(pathname: str | os.PathLike[str]) -> Path:
    return Path(os.fspath(pathname).removesuffix(".npz") + ".npz")
