"""The layouts of named arrays that other libraries write. docs/datasets.md lists them."""

import fnmatch
from collections import ChainMap
from collections.abc import Mapping, Sequence
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from parlkit.datasets import lazy
from parlkit.datasets.log import Log
from parlkit.datasets.reading import Reading
from parlkit.datasets.tables.columns import CLONING_NEEDS_NONE, Naming, by_number
from parlkit.errors import DamagedFileError, UsageError, require
from parlkit.tree import leaves, map_tree

Arrays = Mapping[str, Any]
NAMES = {
    "obs": ("observations", "obs", "observation", "states"),
    "action": ("actions", "action", "acts"),
    "reward": ("rewards", "reward", "rews"),
    "next_obs": ("next_observations", "next_obs", "next_observation", "next_states"),
    "terminated": ("terminals", "terminations", "terminated"),
    "truncated": ("timeouts", "truncations", "truncated"),
    "done": ("done", "dones", "terminal", "episode_terminals"),
    "mask": ("action_masks", "action_mask"),
    "next_mask": ("next_action_masks", "next_action_mask"),
}
# Arrays that may hold masks. With one number in a row, `masks` is 1 - terminal instead.
_PERHAPS_MASKS = ("infos/action_mask", "infos/action_masks", "info/action_mask", "avail_actions", "masks", "mask")


def read(path: Path, arrays: Arrays, reading: Reading) -> Log:
    if "num_episodes" in arrays:
        return _d3rlpy(path, arrays)
    if "other" in arrays:
        return _parl(path, arrays)
    arrays, names = _renamed(path, arrays, reading.columns)
    if "episode_starts" in arrays:
        log = _stable_baselines(path, arrays, names, reading.needs_rewards)
    elif "indices" in arrays and "acts" in arrays:
        log = _imitation(path, arrays, names, reading.needs_rewards)
    else:
        known = {"episode_terminals": "d3rlpy 1", "observations": "D4RL", "done": "DI-engine"}
        layout = next((layout for key, layout in known.items() if key in arrays), "named arrays")
        log = flat(path, layout, arrays, names, reading.needs_rewards)
    if log.mask is None and "mask" not in names:
        _find_masks(log, arrays)
    _find_extras(log, arrays, reading.extras)
    if "version" not in arrays and ("discrete_action" in arrays or "episode_terminals" in arrays):
        log.late_rewards = "discrete_action" in arrays  # which d3rlpy itself always wrote
    log.options |= {"columns"} if names else set()
    for role in [role for role in reading.columns if names and role not in names]:
        log.doubts.append(f"--columns {role} has no effect on it. Its arrays are {', '.join(list(arrays)[:12])}.")
    return log


def _find_extras(log: Log, arrays: Arrays, keys: Sequence[str]) -> None:
    """Each is an array of that name, or one among the infos, with one number in each row."""
    rows = len(log)
    for key in keys:
        for name in [name for name in (key, f"infos/{key}", f"info/{key}") if name in arrays][:1]:
            fits = getattr(arrays[name], "shape", None) in ((rows,), (rows, 1))
            require(fits, f"In {log.path}, {name} must have one number for each of its {rows:,} rows.")
            log.extras[key] = np.asarray(arrays[name]).reshape(rows)


def _find_masks(log: Log, arrays: Arrays) -> None:
    for name in [name for name in _PERHAPS_MASKS if name in arrays]:
        shape: tuple[int, ...] = getattr(array := arrays[name], "shape", ())
        if len(shape) == 2 and shape[0] == len(log) and shape[1] > 1:
            log.mask, log.masks_found_in = np.asarray(array), f"the array {name}"
            log.masks_may_be_late = name.startswith("info")
            return


def _renamed(path: Path, arrays: Arrays, columns: Mapping[str, Any]) -> tuple[Arrays, dict[str, str | None]]:
    """The array that `--columns` gives each role, if the file has it. Several are joined into one."""
    names, joined = dict[str, str | None](), {}
    for role, wanted in Naming(columns).given.items():
        found = [name for each in wanted for name in sorted(fnmatch.filter(arrays, each.strip()), key=by_number)]
        if len(found) >= len(wanted) and (role in NAMES or role == "episode"):
            names[role] = ",".join(found) or None
        if len(found) > 1:
            parts = [arrays[name] for name in found]
            require(
                all(getattr(part, "ndim", 0) for part in parts) and len(set(map(len, parts))) == 1,
                f"In {path}, {' and '.join(found)} are not arrays of one length. Give each a row for every step.",
            )
            joined[",".join(found)] = np.hstack([np.asarray(part).reshape(len(part), -1) for part in parts])
    return ChainMap(joined, arrays), names  # type: ignore[arg-type]


def flat(
    path: Path, layout: str, arrays: Arrays, given: Mapping[str, str | None] | None = None, needs_rewards: bool = True
) -> Log:
    """Arrays with a row for each step, under the `given` names or else any of their usual ones."""
    names = _names(arrays, given or {})
    for role in ("obs", "action", *["reward"] * needs_rewards):
        require(
            role in names,
            f"{path} has no array named {' or '.join(NAMES[role][:2])}; it has {', '.join(list(arrays)[:12])}. "
            f"Name it, as in: --columns {role}=NAME" + CLONING_NEEDS_NONE * (role == "reward"),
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
    found.setdefault("reward", np.zeros(len(found["action"])))
    log = Log(path, layout, **found, has_rewards="reward" in names)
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
    if log.episode is not None:
        starts = np.diff(log.episode.reshape(len(log), -1), axis=0, prepend=np.nan).any(axis=1)
        require(
            2 * (starts.sum() - len(np.unique(log.episode, axis=0))) < len(log) / 2,
            f"In {path}, the rows of several episodes are mixed. Sort them by {names['episode']}, or save a table.",
        )
        log.episode = np.cumsum(starts)
    if layout == "d3rlpy 1" and log.terminated is not None and log.done is not None:
        log.truncated = log.done & ~log.terminated
    return log


def _names(arrays: Arrays, given: Mapping[str, str | None]) -> dict[str, str]:
    free = set(arrays) - set(given.values())
    usual = {role: name for role, own in NAMES.items() for name in reversed(own) if name in free}
    return {role: name for role, name in {**usual, **given}.items() if name}


def _imitation(path: Path, arrays: Arrays, given: Mapping[str, str | None], needs_rewards: bool) -> Log:
    """Episodes lie one after another, each with one more observation than actions. `indices` splits the actions."""
    names = _names(arrays, given)
    ends = np.append(np.asarray(arrays["indices"], int), len(arrays[names["action"]]))
    ended = np.asarray(arrays["terminal"], bool) if "terminal" in arrays else np.ones(len(ends), bool)
    fits = "obs" in names and len(arrays[names["obs"]]) == ends[-1] + len(ends) and ended.shape == ends.shape
    if not fits or (np.diff(ends, prepend=0) < 0).any():
        raise DamagedFileError(f"{path} is damaged: its indices don't fit its observations, actions and terminals.")
    steps = {name: np.insert(arrays[name], ends, 0, axis=0) for name in map(names.get, ("action", "reward")) if name}
    final = np.insert(np.zeros(ends[-1], bool), ends, True)
    episode = np.cumsum(final) - final
    steps |= {names["obs"]: arrays[names["obs"]], "terminal": final & ended[episode]}
    log = flat(path, "imitation", steps, given, needs_rewards)
    log.episode, log.final = episode, final
    return log


def _stable_baselines(path: Path, arrays: Arrays, given: Mapping[str, str | None], needs_rewards: bool) -> Log:
    log = flat(path, "Stable-Baselines expert data", arrays, given, needs_rewards)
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
        joined = {name: map_tree(lambda *each: lazy.joined(each), *own) for name, own in parts.items()}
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
