"""Reads a Minari data set with Minari."""

import json
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Text

from parlkit.datasets import lazy
from parlkit.datasets.log import Log
from parlkit.datasets.spaces import text_keys
from parlkit.envs import Spaces
from parlkit.envs.infos import looked_up
from parlkit.envs.masks import MASK
from parlkit.envs.spaces.actions import flattened
from parlkit.envs.spaces.observations import only_declared
from parlkit.errors import DamagedFileError, UsageError, import_extra, missing_extra, require
from parlkit.tree import leaves, map_tree, take

_DECODED = 4  # episodes kept at hand, of a data set that is too large for RAM


def find(path: Path) -> Path | None:
    """The data folder, from itself, from the data set's folder, or from its main file."""
    is_main_file = path.is_file() and path.name in ("main_data.hdf5", "metadata.json")
    folders = [path.parent] if is_main_file else [path, path / "data"]
    return next((folder for folder in folders if (folder / "metadata.json").is_file()), None)


def read(folder: Path, extras: Sequence[str] = ()) -> Log:
    """Minari's storage reads it. Its `MinariDataset` would refuse any stamp but those of the releases that it knows."""
    minari = import_extra("minari", "minari", "A Minari data set")
    from minari.dataset.minari_storage import MinariStorage

    about: dict[str, Any] = {}
    try:
        about = dict(json.loads((folder / "metadata.json").read_bytes()))
        require(
            "observation_space" in about and "action_space" in about,
            f"{folder} records no spaces, so Minari would import and run the env that it names. If you trust it, "
            "load it in Minari and save it again.",
        )
        log = _log(folder, MinariStorage.read(folder), extras)
        log.origin = {"env": json.loads(about["env_spec"])["id"]} if about.get("env_spec") else {}
        return log
    except UsageError:
        raise
    except ImportError as error:
        raise missing_extra("parquet", f"{folder} is in Minari's Arrow format ({error}), and so") from error
    except (AssertionError, KeyError, ValueError, TypeError, NotImplementedError, OSError) as error:
        writer = about.get("minari_version", minari.__version__)
        remedy = "" if writer in minari.supported_dataset_versions else f" Install Minari {writer}, which wrote it."
        raise DamagedFileError(f"Minari {minari.__version__} can't read {folder}: {error!r}.{remedy}") from error


def _log(folder: Path, storage: Any, extras: Sequence[str]) -> Log:
    """Each episode gets one more row, for its last observation."""
    texts = text_keys(storage.observation_space)
    spaces = Spaces(_without_text(storage.observation_space), storage.action_space)
    spaces.observations, spaces.actions  # noqa: B018  (they refuse an unusable space)
    require(storage.total_episodes, f"{folder} has no episodes. Give a data set that holds some steps.")

    def observed(episode: dict[str, Any]) -> Any:
        return only_declared(spaces.observation, episode["observations"])

    decoded = lru_cache(_DECODED)(lambda index: leaves(observed(next(iter(storage.get_episodes([index]))))))
    parts: dict[str, list[Any]] = {name: [] for name in ("actions", "rewards", "terminations", "truncations")}
    observations, offered, size = [], [], 0
    infos: dict[str, list[Any]] = {key: [] for key in extras}
    for index, episode in enumerate(storage.get_episodes(range(storage.total_episodes))):
        episode["actions"] = flattened(episode["actions"], spaces.actions.nesting)
        for name, own in parts.items():
            values = np.asarray(episode[name])
            own.append(np.concatenate([values, np.zeros((1, *values.shape[1:]), values.dtype)]))
        arrays = leaves(observed(episode))
        if any(len(array) != len(episode["rewards"]) + 1 for array in arrays):
            raise ValueError(f"episode {index} doesn't have one more observation than it has rewards")
        size += sum(map(lazy.nbytes, arrays))
        if not lazy.fits(size):
            arrays = [
                lazy.Lazy(x.shape, x.dtype, partial(_rows, decoded, index, leaf)) for leaf, x in enumerate(arrays)
            ]
        observations.append(arrays)
        offered.append(_as_arrays((episode.get("infos") or {}).get(MASK)))
        for key, own in infos.items():
            if (found := looked_up(episode.get("infos"), key)) is not None:  # its first may be the reset's
                own.append(np.append(np.ravel(found)[-len(episode["rewards"]) :], 0))
    joined = map(lazy.joined, zip(*observations, strict=True))
    action, reward, terminated, truncated = map(np.concatenate, parts.values())
    lengths = list(map(len, parts["rewards"]))
    number = np.repeat(np.arange(len(observations)), lengths)
    log = Log(
        folder,
        "Minari",
        map_tree(lambda _: next(joined), observed(episode)),
        action,
        reward.reshape(len(action)),
        terminated=terminated.astype(bool),
        truncated=truncated.astype(bool),
        episode=number,
        final=np.diff(number, append=-1) != 0,
        spaces=spaces,
        text_keys=texts,
        extras={key: np.concatenate(own) for key, own in infos.items() if sum(map(len, own)) == len(action)},
        locate=lambda row, name, column: (
            f"episode {number[row]}, {name}, row {row - number.searchsorted(number[row])}, column {column}"
        ),
    )
    _add_masks(log, offered, lengths)
    if texts:
        log.notes.append(f"The observation's text is left out: {', '.join(texts)}.")
    if not lazy.fits(size):
        log.notes.append(
            "It is too large for RAM, and Minari decodes a whole episode at a time, so training will be slow."
        )
    return log


def _add_masks(log: Log, offered: list[Any], lengths: list[int]) -> None:
    """Minari's collector keeps an info for each observation. Other writers keep one for each step, or none."""
    sample = next((mask for mask in offered if mask is not None), None)
    if sample is None:
        return

    def padded(length: int, array: np.ndarray) -> np.ndarray:
        log.masks_may_be_late |= 0 < len(array) < length
        return np.concatenate([array != 0, np.ones((length - len(array), *array.shape[1:]), bool)])

    episodes = [
        map_tree(partial(padded, length), take(sample, slice(0)) if mask is None else mask)
        for mask, length in zip(offered, lengths, strict=True)
    ]
    log.mask, log.masks_found_in = map_tree(lambda *each: np.concatenate(each), *episodes), f"the infos' {MASK}"


def _as_arrays(info: Any) -> Any:
    """An episode's values of one key of the infos. Minari numbers a tuple's parts, and gives them back as a dict."""
    if isinstance(info, np.ndarray) and info.dtype == object:  # from Arrow, before Minari 0.6: a dict for each step
        info = {key: np.stack([step[key] for step in info]) for key in info[0]}
    if not isinstance(info, dict):
        return info
    parts = {key.removeprefix("_index_"): _as_arrays(part) for key, part in info.items()}
    return tuple(parts[key] for key in sorted(parts, key=int)) if all(map(str.isdecimal, parts)) else parts


def _without_text(space: Any) -> Any:
    if not isinstance(space, Dict):
        return space
    return Dict({key: _without_text(part) for key, part in space.spaces.items() if not isinstance(part, Text)})


def _rows(decoded: Any, episode: int, leaf: int, rows: np.ndarray) -> np.ndarray:
    return decoded(episode)[leaf][rows]
