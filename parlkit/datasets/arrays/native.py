"""The HDF5 file that `parlkit collect` writes: D4RL's arrays, with the spaces and the origin as attributes.

docs/formats.md describes it.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from parlkit import storage
from parlkit.data import Step
from parlkit.datasets import lazy
from parlkit.datasets.arrays import layouts
from parlkit.datasets.arrays.staged_file import StagedFile
from parlkit.datasets.log import Log
from parlkit.envs import Spaces
from parlkit.errors import DamagedFileError, RunError, UsageError, require
from parlkit.tree import leaves, map_tree, paths

MARK = "parlkit_version"
_OTHER_FORMATS = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".parquet", ".xlsx", ".npz", ".npy", ".pkl", ".gz")
_BLOCK = 1_000  # steps between writes
_CHUNK_BYTES = 64_000


class Writer:
    """Appends the steps of one env. After each block the file is whole, and a full disk leaves it so.

    With `stacks`, an observation is a stack of frames that each step shifts by one, and each frame is kept once.
    While it is `busy`, an interrupt would leave the file half written.
    """

    def __init__(self, path: Path, spaces: Spaces, origin: dict[str, Any], stacks: bool = False) -> None:
        require(not path.exists(), f"{path} exists already. Give another --out, or remove it.")
        require(
            path.suffix.lower() not in _OTHER_FORMATS,
            f"A data set is written as HDF5, and not as {path.suffix}. Give --out {path.with_suffix('.hdf5')}.",
        )
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._disk = StagedFile(path)
        except OSError as error:
            raise UsageError(f"Can't make {path}: {error}. Give another --out.") from error
        self._file = h5py.File(self._disk, "w")
        about = {"spaces": json.dumps(spaces.to_json()), "origin": json.dumps(origin)}
        self._file.attrs.update({MARK: storage.VERSION, "rows": 0, **about})
        self._path, self._absolute, self._spaces, self._stacks = path, path.absolute(), spaces, stacks
        self._waiting: list[Step] = []
        self._starting = True
        self.rows, self.busy = 0, False

    def add(self, step: Step) -> None:
        if len(step.env):
            self._waiting.append(step)
        if len(self._waiting) >= _BLOCK:
            self.busy = True
            self._flush()
            self.busy = False

    def close(self) -> None:
        self.busy = True
        try:
            self._flush()
        finally:
            self._file.close()
            self._disk.close()
            if not self.rows:  # it would only stand in the way of the next try
                self._absolute.unlink(missing_ok=True)
            self.busy = False

    def _flush(self) -> None:
        steps, self._waiting = self._waiting, []
        if not steps:
            return
        if self._is_masked(steps):
            legal = np.ones((1, self._spaces.actions.mask_size), bool)
            steps = [
                step._replace(
                    mask=legal if step.mask is None else step.mask,
                    next_mask=legal if step.next_mask is None else step.next_mask,
                )
                for step in steps
            ]
        names = ("obs", "action", "reward", "next_obs", "terminated", "truncated", "mask", "next_mask")
        block = {
            name: map_tree(lambda *rows: np.concatenate(rows), *(getattr(step, name) for step in steps))
            for name in names
            if getattr(steps[0], name) is not None
        }
        arrays = {layouts.NAMES[name][0]: array for name, array in block.items()}
        arrays["rewards"] = arrays["rewards"].astype(np.float32)
        arrays["timeouts"] &= ~arrays["terminals"]
        arrays["infos"] = {key: np.concatenate([step.extras[key] for step in steps]) for key in steps[0].extras}
        if self._stacks:
            over = arrays["terminals"] | arrays["timeouts"]
            arrays |= self._frames(arrays["observations"], arrays.pop("next_observations"), over)
        try:
            for path, array in paths(arrays):
                for key in path[1:]:
                    require("/" not in key, f"HDF5 can't hold the key {key!r}. Rename it without /.")
                self._append("/".join(path), array)
            self._commit()
            self._file.attrs.modify("rows", self.rows + len(steps))  # last, so that a kill leaves whole rows only
            self._commit()
        except (OSError, RuntimeError) as error:
            kept = f"It is whole, with its first {self.rows:,} transitions." if self.rows else "No file was left."
            raise RunError(
                f"Could not write {self._path}: {error}. {kept} Make room on the disk, or give another --out."
            ) from error
        self.rows += len(steps)

    def _commit(self) -> None:
        self._file.flush()
        self._disk.commit()

    def _is_masked(self, steps: list[Step]) -> bool:
        masked = any(step.mask is not None or step.next_mask is not None for step in steps)
        if masked and "action_masks" not in self._file and self.rows:
            for name in ("action_masks", "next_action_masks"):
                self._append(name, np.ones((self.rows, self._spaces.actions.mask_size), bool))
        return masked or "action_masks" in self._file

    def _frames(self, obs: np.ndarray, next_obs: np.ndarray, over: np.ndarray) -> dict[str, np.ndarray]:
        """A row keeps its newest frame. The rest is an episode's first stack, and the frame after its last row."""
        if not np.array_equal(obs[:, 1:], next_obs[:, :-1]):
            raise RunError("The env's observations are not stacks of frames that each step shifts by one.")
        firsts = np.append(self._starting, over[:-1])
        self._starting = bool(over[-1])
        closing = over | (np.arange(len(over)) == len(over) - 1)  # a block's last row may be the file's
        return {
            "observations": obs[:, -1:],
            "stacks/first": obs[firsts],
            "stacks/next": next_obs[closing, -1],
            "stacks/next_rows": self.rows + np.flatnonzero(closing),
        }

    def _append(self, name: str, array: np.ndarray) -> None:
        if name not in self._file:
            row = array.shape[1:]
            chunks = (max(1, _CHUNK_BYTES // (int(np.prod(row)) * array.itemsize)), *row)
            self._file.create_dataset(
                name, (0, *row), array.dtype, maxshape=(None, *row), chunks=chunks, compression="gzip", fletcher32=True
            )
        dataset = self._file[name]
        dataset.resize(len(dataset) + len(array), axis=0)
        dataset[len(dataset) - len(array) :] = array


def read(path: Path, arrays: layouts.Arrays, attributes: Mapping[str, Any], extras: Sequence[str]) -> Log:
    try:
        storage.check_version(path, int(attributes[MARK]))
        rows, origin = int(attributes["rows"]), dict(json.loads(attributes["origin"]))
        spaces = Spaces.from_json(json.loads(attributes["spaces"]))
        require(rows, f"{path} has no rows. Give a file that holds some steps.")
        found = {names[0]: arrays[names[0]] for names in layouts.NAMES.values() if names[0] in arrays}
        if any(len(array) < rows for array in leaves(found)):
            raise ValueError(f"it has fewer than its {rows:,} rows")
        found = map_tree(lambda array: array if len(array) == rows else lazy.selected(array, np.arange(rows)), found)
        log = layouts.flat(path, "parlkit", found)
        assert log.terminated is not None and log.truncated is not None
        over = log.terminated | log.truncated
        log.episode, log.spaces, log.origin = np.cumsum(over) - over, spaces, origin
        log.extras = {key: np.asarray(arrays["infos"][key])[:rows] for key in extras if f"infos/{key}" in arrays}
        if "stacks" in arrays:
            log.obs, log.next_obs = _stacks(log.obs, arrays["stacks"], log.episode)
    except UsageError:
        raise
    except (KeyError, ValueError, TypeError, IndexError, AssertionError) as error:
        raise DamagedFileError(f"{path} is damaged: {error!r}.") from error
    return log


def _stacks(newest: Any, stacks: Mapping[str, Any], episode: np.ndarray) -> tuple[lazy.Lazy, lazy.Lazy]:
    """Frames are numbered through the rows' own, then the first stacks', then those after a last row."""
    first, rows = np.asarray(stacks["first"]), np.arange(len(episode))
    depth = first.shape[1]
    own = newest[:, 0] if isinstance(newest, np.ndarray) else lazy.converted(newest, lambda frames: frames[:, 0])
    frames = lazy.joined([own, first.reshape(-1, *first.shape[2:]), stacks["next"]])
    starts = np.flatnonzero(np.diff(episode, prepend=-1))[episode]
    back = rows[:, None] - np.arange(depth)[::-1]
    before = back - starts[:, None]
    numbers = np.where(before >= 0, back, len(rows) + depth * episode[:, None] + depth - 1 + before)
    after, closing = rows + 1, np.flatnonzero(stacks["next_rows"] < len(rows))
    after[stacks["next_rows"][closing]] = len(rows) + depth * len(first) + closing
    return lazy.stacked(frames, numbers), lazy.stacked(frames, np.column_stack([numbers[:, 1:], after]))
