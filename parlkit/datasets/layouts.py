"""The layouts of named arrays that other libraries write. docs/datasets.md lists them."""

from collections.abc import Mapping
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from parlkit.data import leaves, map_batch
from parlkit.datasets import lazy
from parlkit.datasets.log import Log
from parlkit.errors import DamagedFileError, UsageError, require

Arrays = Mapping[str, Any]
NAMES = {
    "obs": ("observations", "obs", "observation", "states"),
    "action": ("actions", "action"),
    "reward": ("rewards", "reward"),
    "next_obs": ("next_observations", "next_obs", "next_observation", "next_states"),
    "terminated": ("terminals", "terminations", "terminated"),
    "truncated": ("timeouts", "truncations", "truncated"),
    "done": ("done", "dones", "terminal", "episode_terminals"),
    "mask": ("action_masks",),
    "next_mask": ("next_action_masks",),
}


def read(path: Path, arrays: Arrays) -> Log:
    if "num_episodes" in arrays:
        return _d3rlpy(path, arrays)
    if "episode_starts" in arrays:
        return _stable_baselines(path, arrays)
    if "other" in arrays:
        return _parl(path, arrays)
    known = {"episode_terminals": "d3rlpy 1", "observations": "D4RL", "done": "DI-engine"}
    return flat(path, next((layout for key, layout in known.items() if key in arrays), "named arrays"), arrays)


def flat(path: Path, layout: str, arrays: Arrays) -> Log:
    """Arrays with a row for each step, under any of their usual names."""
    names = {role: name for role, usual in NAMES.items() for name in reversed(usual) if name in arrays}
    for role in ("obs", "action", "reward"):
        require(
            role in names,
            f"{path} has no array named {' or '.join(NAMES[role][:2])}; it has {', '.join(list(arrays)[:12])}. "
            "Save observations, actions, rewards and terminals under those names.",
        )
    found = {role: arrays[name] for role, name in names.items()}
    sizes = {names[role]: {part.shape[:1] for part in leaves(array)} for role, array in found.items()}
    if len(set().union(*sizes.values())) != 1 or any(size == {()} for size in sizes.values()):
        listed = ", ".join(f"{name} {'/'.join(str(sum(each)) for each in size)}" for name, size in sizes.items())
        raise UsageError(f"The arrays in {path} differ in length ({listed}). Give each a row for every step.")
    for role in found.keys() - {"obs", "next_obs"}:
        require(
            not isinstance(found[role], dict) and lazy.fits(lazy.nbytes(found[role]) // 4),
            f"In {path}, {names[role]} is a group, or too large for RAM. Save it as one array, or split the file.",
        )
        found[role] = np.asarray(found[role])
    require(len(found["action"]), f"{path} has no rows. Give a file that holds some steps.")
    log = Log(path, layout, **found)
    log.locate = lambda row, role, column: f"{names[role]}, row {row}, column {column} (counting from 0)"
    log.reward = log.reward.reshape(len(log), -1)
    if log.reward.shape[1] == 1:
        log.reward = log.reward[:, 0]
    else:
        require(
            layout == "DI-engine" and log.next_obs is not None,
            f"{path} has {log.reward.shape[1]} rewards in a row. Sum them into one.",
        )
    for role in found.keys() & {"terminated", "truncated", "done", "mask", "next_mask"}:
        flags = found[role].reshape(len(log), -1)
        for row, column in np.argwhere((flags != 0) & (flags != 1))[:1]:
            raise log.fault(row, role, column, f"{flags[row, column]} is neither 0 nor 1. Fix that row.")
        require("mask" in role or flags.shape[1] == 1, f"In {path}, {names[role]} must have one value in a row.")
        setattr(log, role, flags.astype(bool) if "mask" in role else flags[:, 0].astype(bool))
    if layout == "d3rlpy 1" and log.terminated is not None and log.done is not None:
        log.truncated = log.done & ~log.terminated
    return log


def _stable_baselines(path: Path, arrays: Arrays) -> Log:
    log = flat(path, "Stable-Baselines expert data", arrays)
    starts = np.asarray(arrays["episode_starts"]).reshape(-1).astype(bool)
    require(len(starts) == len(log), f"In {path}, episode_starts must have one value for each step.")
    log.episode, log.starts_midway = np.cumsum(starts), not starts[0]
    log.ends_midway = "episode_returns" in arrays and arrays["episode_returns"].size < starts.sum()
    return log


def _parl(path: Path, arrays: Arrays) -> Log:
    """A ring at its full capacity. Once it has wrapped, the oldest row is at the write position."""
    found = {name: arrays[name] for name in ("obs", "action", "reward", "terminal", "next_obs") if name in arrays}
    other = np.asarray(arrays["other"]).reshape(-1)
    capacity = min((sum(array.shape[:1]) for array in found.values()), default=0)
    if len(other) != 2 or not 0 <= other[1] <= other[0] <= capacity:
        raise DamagedFileError(f"{path} is damaged: its size and position, {other[:2]}, don't fit {capacity:,} rows.")
    size, position = other.astype(int).tolist()
    rows = (np.arange(size) + (position if size == capacity else 0)) % max(1, size)
    log = flat(path, "PARL replay memory", {name: lazy.selected(array, rows) for name, array in found.items()})
    log.starts_midway, locate = size == capacity and position % size != 0, log.locate
    log.locate = lambda row, role, column: locate(rows[row], role, column)
    return log


def _d3rlpy(path: Path, arrays: Arrays) -> Log:
    def observations(episode: int) -> Any:
        if f"observations_{episode}" in arrays:
            return arrays[f"observations_{episode}"]
        names = takewhile(arrays.__contains__, (f"observations_{episode}_{part}" for part in count()))
        return tuple(arrays[name] for name in names) or arrays[f"observations_{episode}"]

    try:
        episodes = range(int(arrays["num_episodes"]))
        require(episodes, f"{path} has no episodes. Give a file that holds some steps.")
        parts = {name: [arrays[f"{name}_{episode}"] for episode in episodes] for name in ("actions", "rewards")}
        parts["observations"] = list(map(observations, episodes))
        terminated = [bool(arrays[f"terminated_{episode}"]) for episode in episodes]
        joined = {name: map_batch(lambda *each: lazy.joined(each), *own) for name, own in parts.items()}
    except UsageError:
        raise
    except (KeyError, ValueError, TypeError) as error:
        raise DamagedFileError(f"{path} is not a whole d3rlpy data set: {error}.") from error
    log = flat(path, "d3rlpy 2", joined)
    log.episode = np.repeat(episodes, list(map(len, parts["actions"])))
    last = np.diff(log.episode, append=-1) != 0
    log.terminated = last & np.array(terminated)[log.episode]
    log.truncated = last & ~log.terminated
    return log
