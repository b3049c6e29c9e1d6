"""Reads a Minari data set with Minari."""

import json
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from parlkit.data import leaves, map_batch
from parlkit.datasets import lazy
from parlkit.datasets.log import Log
from parlkit.envs import Spaces
from parlkit.errors import DamagedFileError, UsageError, import_extra, missing_extra, require

_DECODED = 4  # episodes kept at hand, of a data set that is too large for RAM


def find(path: Path) -> Path | None:
    """The data folder, from itself, from the data set's folder, or from its main file."""
    folders = (
        [path, path / "data"] if path.is_dir() else [path.parent] * (path.name in ("main_data.hdf5", "metadata.json"))
    )
    return next((folder for folder in folders if (folder / "metadata.json").is_file()), None)


def read(folder: Path) -> Log:
    minari = import_extra("minari", "minari", "A Minari data set")
    try:
        about = json.loads((folder / "metadata.json").read_bytes())
        require(
            "observation_space" in about and "action_space" in about,
            f"{folder} records no spaces, so Minari would import and run the env that it names. If you trust it, "
            "load it in Minari and save it again.",
        )
        return _log(folder, minari.MinariDataset(folder))
    except UsageError:
        raise
    except ImportError as error:
        raise missing_extra("parquet", f"{folder} is in Minari's Arrow format ({error}), and so") from error
    except (AssertionError, KeyError, ValueError, TypeError, NotImplementedError) as error:
        raise DamagedFileError(f"Minari can't read {folder}: {error!r}.") from error


def _log(folder: Path, dataset: Any) -> Log:
    """Each episode gets one more row, for its last observation."""
    spaces = Spaces(dataset.observation_space, dataset.action_space)
    spaces.observations, spaces.actions  # noqa: B018  (they refuse an unusable space)
    require(len(dataset), f"{folder} has no episodes. Give a data set that holds some steps.")
    decoded = lru_cache(_DECODED)(lambda index: leaves(dataset[index].observations))
    parts: dict[str, list[Any]] = {name: [] for name in ("actions", "rewards", "terminations", "truncations")}
    observations, size = [], 0
    for index, episode in enumerate(dataset.iterate_episodes()):
        for name, own in parts.items():
            values = np.asarray(getattr(episode, name))
            own.append(np.concatenate([values, np.zeros((1, *values.shape[1:]), values.dtype)]))
        arrays = leaves(episode.observations)
        if any(len(array) != len(episode.rewards) + 1 for array in arrays):
            raise ValueError(f"episode {index} doesn't have one more observation than it has rewards")
        size += sum(map(lazy.nbytes, arrays))
        if not lazy.fits(size):
            arrays = [
                lazy.Lazy(x.shape, x.dtype, partial(_rows, decoded, index, leaf)) for leaf, x in enumerate(arrays)
            ]
        observations.append(arrays)
    joined = map(lazy.joined, zip(*observations, strict=True))
    action, reward, terminated, truncated = map(np.concatenate, parts.values())
    number = np.repeat(np.arange(len(observations)), list(map(len, parts["rewards"])))
    notes = ["It is too large for RAM, and Minari decodes a whole episode at a time, so training will be slow."]
    return Log(
        folder,
        "Minari",
        map_batch(lambda _: next(joined), episode.observations),
        action,
        reward.reshape(len(action)),
        terminated=terminated.astype(bool),
        truncated=truncated.astype(bool),
        episode=number,
        final=np.diff(number, append=-1) != 0,
        spaces=spaces,
        origin={"env": dataset.env_spec.id} if dataset.env_spec else {},
        notes=notes * (not lazy.fits(size)),
        locate=lambda row, name, column: (
            f"episode {number[row]}, {name}, row {row - number.searchsorted(number[row])}, column {column}"
        ),
    )


def _rows(decoded: Any, episode: int, leaf: int, rows: np.ndarray) -> np.ndarray:
    return decoded(episode)[leaf][rows]
