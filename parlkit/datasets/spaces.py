"""Infers a data set's spaces, and checks and converts each log's values to fit them."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Space, Text, Tuple

from parlkit.datasets import lazy, masks, outliers
from parlkit.datasets.log import Log
from parlkit.envs import Spaces
from parlkit.envs.spaces.actions import DiscreteActions, choices_of
from parlkit.envs.spaces.observations import arrays_of
from parlkit.errors import UsageError, require
from parlkit.tree import Tree, leaves, map_tree

_MAX_GUESSED_ACTIONS = 1_000
_LARGEST = float(np.finfo(np.float32).max)
_ROUNDING = 1e-4  # the fraction of its range by which a continuous action may pass a bound
_Test = Callable[[np.ndarray], np.ndarray]


def check_finite(log: Log) -> None:
    for name in ("obs", "next_obs", "action", "reward"):
        for array in leaves(getattr(log, name)):
            if array.dtype.kind == "f":
                _check(log, name, array, lambda x: np.abs(x) <= _LARGEST, "is not a finite float32. Fix that row.")


def observation_space(obs: Tree) -> Space[Any]:
    """With nothing declared, observations are unbounded numbers, or uint8 pixels."""
    if isinstance(obs, dict):
        return Dict({key: observation_space(part) for key, part in obs.items()})
    if isinstance(obs, tuple):
        return Tuple(list(map(observation_space, obs)))
    if obs.dtype == np.uint8 and obs.ndim > 2:
        return Box(0, 255, obs.shape[1:], np.uint8)
    return Box(-np.inf, np.inf, obs.shape[1:] or (1,), np.float32)


def action_space(logs: Sequence[Log], kind: str, count: int | None, bounds: Sequence[float]) -> Space[Any]:
    """The space that the user declared, with whatever they left out taken from the logged actions."""
    parts = [log.action.reshape(len(log), -1)[log.acted] for log in logs]
    require(len({part.shape[1] for part in parts}) == 1, "The files' actions differ in size. Give files of one env.")
    actions, notes = np.concatenate(parts).astype(float), logs[0].notes
    if not count and not bounds:
        actions = _without_glitches(logs, actions)
    low, high, width = actions.min(axis=0), actions.max(axis=0), actions.shape[1]
    kind = "discrete" if count else "continuous" if bounds else kind
    if kind == "auto":
        whole = bool((actions == actions.round()).all())
        few = np.log(high - low + 1).sum() <= math.log(_MAX_GUESSED_ACTIONS)
        kind, other = ("discrete", "continuous") if whole and few else ("continuous", "discrete")
        why = "not all whole numbers" if not whole else "whole numbers" if few else "spread widely"
        remedy = f" If not, give --actions {other}." if whole else ""
        notes.append(f"Actions are assumed {kind}, because they are {why}.{remedy}")
    if kind == "discrete":
        if count:
            return Discrete(count) if width == 1 else MultiDiscrete([count] * width)
        require(np.abs([low, high]).max() < 2**31, "The actions are too large to be discrete. Number them from 0.")
        sizes, starts = (high - low + 1).astype(int), low.astype(int)
        if width == 1 and 0 <= low[0] <= high[0] < (entries := max(map(masks.width, logs))):
            return Discrete(entries)
        notes.append("Actions are assumed to span no more than the logged ones. If not, give --env or --num_actions.")
        return Discrete(int(sizes[0]), start=int(starts[0])) if width == 1 else MultiDiscrete(sizes, start=starts)
    if bounds:
        require(
            len(bounds) in (2, 2 * width) and all(np.less(bounds[::2], bounds[1::2])),
            f"--action_bounds takes LOW HIGH once, or for each of the {width} dimensions, each LOW below its HIGH.",
        )
        low, high = np.resize(bounds[::2], width), np.resize(bounds[1::2], width)
    else:
        notes.append("Actions are assumed to span no more than the logged ones. If not, give --env or --action_bounds.")
    return Box(low.astype(np.float32), high.astype(np.float32))


def _without_glitches(logs: Sequence[Log], actions: np.ndarray) -> np.ndarray:
    """Clip the logs' actions, and these copies of them, to the range of the usual ones.

    One -9999 would otherwise set a bound, and leave all the other actions in a sliver of the range.
    """
    usual = [own[~outliers.glitches(own)] for own in actions.T]
    usual = [rest if np.ptp(rest) else own for rest, own in zip(usual, actions.T, strict=True)]  # seldom used, or off
    low, high = np.array([[own.min(), own.max()] for own in usual]).T
    for log in logs:
        own = log.action.reshape(len(log), -1)
        rows, columns = ((own < low) | (own > high))[log.acted].nonzero()
        if len(rows):
            row, column = log.acted[rows[0]], columns[0]
            log.doubts.append(
                f"{len(rows):,} actions lie far from the others, and are clipped to their range. The first is "
                f"{own[row, column]:.6g}, in {log.locate(row, 'action', column)}. To keep them, give --action_bounds "
                "or --num_actions."
            )
            log.action = own.clip(low, high)
    return actions.clip(low, high)


def conform(log: Log, spaces: Spaces) -> None:
    """Give the log's observations and actions the shapes and types of `spaces`, or say where they don't fit."""
    _follow_keys(log, spaces)
    for key in spaces.options.drop_keys:
        log.obs, log.next_obs = _without(log.obs, key), _without(log.next_obs, key)
    log.obs = _observations(log, "obs", log.obs, spaces.observation)
    if log.next_obs is not None:
        log.next_obs = _observations(log, "next_obs", log.next_obs, spaces.observation)
    space = spaces.actions.space
    require(
        math.prod(log.action.shape[1:]) == math.prod(space.shape),
        f"{log.path} has {math.prod(log.action.shape[1:])} numbers in an action, which doesn't fit {space}. "
        "Give the env that the data came from.",
    )
    action = log.action.reshape(len(log), *space.shape)
    low, high = _limits(space)
    if log.final is not None:
        action = np.where(log.final.reshape(-1, *[1] * len(space.shape)), low, action)
    complaint = f"is not an action in {space}. Fix that row, or declare the right actions."
    if isinstance(spaces.actions, DiscreteActions):
        _check(log, "action", action, partial(_is_category, low, high), complaint)
    else:
        slack = _ROUNDING * (high - low) + 1e-7 * np.maximum(abs(low), abs(high))
        _check(log, "action", action, lambda x: (x >= low - slack) & (x <= high + slack), complaint)
    log.action = action.clip(low, high).astype(space.dtype)
    masks.conform(log, spaces)


def _follow_keys(log: Log, spaces: Spaces) -> None:
    """Columns that are named for a Dict's keys go by those names, and not by their order."""
    nesting = spaces.actions.nesting
    keys = {
        "obs": _names(spaces.observation),
        "action": [".".join(map(str, x)) for x, _ in nesting.parts] if nesting else [],
    }
    for role, widths in log.fields.items():
        if sorted(widths) == sorted(keys[role]):
            own = dict(
                zip(widths, np.split(np.arange(sum(widths.values())), np.cumsum([*widths.values()])), strict=False)
            )
            columns = np.concatenate([own[key] for key in keys[role]])
            for name in [name for name in (role, f"next_{role}") if getattr(log, name, None) is not None]:
                setattr(log, name, getattr(log, name)[:, columns])


def _without(obs: Tree, key: str) -> Tree:
    """A dot in the key leads into a nested dict."""
    if not isinstance(obs, dict):
        return obs
    kept = {name: part for name, part in obs.items() if name != key}
    return {
        name: _without(part, key[len(name) + 1 :]) if key.startswith(f"{name}.") else part
        for name, part in kept.items()
    }


def text_keys(space: object) -> tuple[str, ...]:
    """The keys of a Dict observation that hold text, which no network reads. A dot leads into a nested Dict."""
    paths = [path for path, part in arrays_of(space) if isinstance(part, Text)]
    return tuple(".".join(path) for path in paths if path and all(isinstance(key, str) for key in path))


def _names(space: object, prefix: str = "") -> list[str]:
    """Of a Dict's arrays, dotted, and in its own order."""
    if not isinstance(space, Dict):
        return [prefix[:-1]] if prefix else []
    return [name for key, part in space.spaces.items() for name in _names(part, f"{prefix}{key}.")]


def _observations(log: Log, name: str, obs: Any, space: Any) -> Any:
    misfit = UsageError(
        f"{log.path} has observations of shape {map_tree(lambda array: array.shape[1:], obs)}, which don't fit "
        f"{space}. Give the env that the data came from."
    )
    if isinstance(space, Dict | Tuple):
        parts = dict(space.spaces) if isinstance(space, Dict) else dict(enumerate(space.spaces))
        if not isinstance(obs, dict | tuple):  # columns, in the space's own order
            ends = np.cumsum([_size(part) for part in parts.values()])
            if obs.shape[1:] != (ends[-1],):
                raise misfit
            obs = dict(zip(parts, np.split(np.asarray(obs), ends[:-1], axis=1), strict=True))
        given = {str(key): part for key, part in (obs.items() if isinstance(obs, dict) else enumerate(obs))}
        if given.keys() != set(map(str, parts)):
            raise misfit
        fitted = {key: _observations(log, name, given[str(key)], part) for key, part in parts.items()}
        return fitted if isinstance(space, Dict) else tuple(fitted.values())
    if isinstance(obs, dict | tuple) or _squeezed(obs.shape[1:]) not in (_squeezed(space.shape), (_size(space),)):
        raise misfit
    scale = 1
    if not isinstance(space, Box):
        _check(log, name, obs, partial(_is_category, *map(np.ravel, _limits(space))), f"is not in {space}.", flat=True)
    elif space.dtype == np.uint8 and obs.dtype != np.uint8:
        if obs.dtype.kind == "f" and obs[np.linspace(0, len(obs) - 1, 64).astype(int)].max() <= 1 < space.high.max():
            scale = 255
            if name == "obs":
                log.notes.append("Pixels are floats up to 1, and are scaled to the env's 0 to 255.")
        _check(log, name, obs, lambda x: (x >= 0) & (x <= 255 / scale), f"is not a pixel of {space}.")
    dtype = np.dtype(np.float32 if space.dtype.kind == "f" else space.dtype)
    if obs.dtype == dtype and obs.shape[1:] == space.shape:
        return obs
    rounded = obs.dtype.kind == "f" and dtype.kind != "f"
    return lazy.converted(
        obs, lambda x: ((scale * x).round() if rounded else x).astype(dtype).reshape(-1, *space.shape)
    )


def _check(log: Log, name: str, array: lazy.Rows, is_valid: _Test, complaint: str, flat: bool = False) -> None:
    for piece in lazy.pieces(array):
        values = array[piece]
        rows = values.reshape(len(values), -1)
        valid = is_valid(rows if flat else values).reshape(rows.shape)
        if not valid.all():
            row, column = np.unravel_index(valid.argmin(), rows.shape)
            raise log.fault(piece.start + int(row), name, int(column), f"{rows[row, column]:.9g} {complaint}")


def _is_category(low: np.ndarray, high: np.ndarray, values: np.ndarray) -> np.ndarray:
    return (values >= low) & (values <= high) & (values == np.floor(values))


def _limits(space: Any) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(space, Box):
        return space.low.astype(float), space.high.astype(float)
    starts, counts = choices_of(space)
    return starts, starts + counts - 1


def _size(space: object) -> int:
    return sum(math.prod(part.shape) for _, part in arrays_of(space))


def _squeezed(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1) or (1,)
