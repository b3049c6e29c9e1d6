"""Describes a data set's arrays in words, for the report that `parlkit inspect` prints."""

from collections.abc import Iterator

import numpy as np

from parlkit.datasets import lazy, outliers
from parlkit.envs.spaces.action_layouts import ActionLayout
from parlkit.envs.spaces.actions import DiscreteActions
from parlkit.envs.spaces.observations import arrays_of, image_axes, part_at
from parlkit.tree import Tree

_MAX_LISTED = 18  # actions, or their dimensions
_MOST_COLUMNS = 100  # of an observation; further ones are listed only if they have outliers
_MOST_BYTES = 256_000_000  # of an array that is described; of a larger one, evenly spaced rows are


def spread(values: np.ndarray) -> str:
    return f"mean {values.mean(dtype=float):.5g}, from {values.min():.5g} to {values.max():.5g}"


def outliers_among(values: np.ndarray) -> str:
    """A clause about them, or nothing if there are none."""
    far = outliers.among(values)
    if not far.any():
        return ""
    shown, rest = np.unique(values[far]), values[~far]
    listed = ", ".join(f"{value:.6g}" for value in shown[:3]) + (", ..." if len(shown) > 3 else "")
    count = "1 outlier" if far.sum() == 1 else f"{far.sum():,} outliers"
    return f"; {count} ({listed}), and the rest from {rest.min():.5g} to {rest.max():.5g}"


def columns(space: object, obs: Tree, next_obs: Tree, cut: np.ndarray, names: tuple[str, ...]) -> list[str]:
    """The range and the outliers of each of the observation's numbers. `next_obs` counts in the rows that are `cut`."""
    lines, unlisted = [], 0
    for place, (name, values, remark) in enumerate(_columns(space, obs, next_obs, cut)):
        far = outliers_among(values)
        if far or place < _MOST_COLUMNS:
            lines.append(f"{names[place] if names else name}: {spread(values)}{far}{remark}")
        else:
            unlisted += 1
    return [*lines, f"and {unlisted:,} more, which have no outliers"] if unlisted else lines


def _columns(space: object, obs: Tree, next_obs: Tree, cut: np.ndarray) -> Iterator[tuple[str, np.ndarray, str]]:
    """An image is one column."""
    for path, part in arrays_of(space):
        now, then, name = part_at(obs, path), part_at(next_obs, path), ".".join(map(str, ("obs", *path)))
        is_image = image_axes(part, "parts") is not None
        stride = 1 + lazy.nbytes(now) // (_MOST_BYTES // 32 if is_image else _MOST_BYTES)
        values = np.concatenate([now[::stride], then[np.flatnonzero(cut)[::stride]]])
        remark = f", in one row of every {stride:,}" if stride > 1 else ""
        if is_image or values[0].size == 1:
            yield name, values.ravel(), remark
        else:
            for index in np.ndindex(values.shape[1:]):
                yield f"{name}{list(index)}", values[(slice(None), *index)], remark


def one_line(space: object) -> str:
    return " ".join(str(space).split())


def coverage(actions: ActionLayout, logged: np.ndarray, names: tuple[str, ...] = ()) -> str:
    """The frequency of each discrete action, or the range and standard deviation of each continuous dimension."""
    if isinstance(actions, DiscreteActions):
        frequencies = zip(names or actions.table.tolist(), _counts(actions, logged) / len(logged), strict=True)
        return _listed([f"{action}: {frequency:.1%}" for action, frequency in frequencies])
    dimensions = logged.reshape(len(logged), -1).T
    return _listed(
        [
            f"{own.min():.4g} to {own.max():.4g} (standard deviation {own.std():.3g}{outliers_among(own)})"
            for own in dimensions
        ]
    )


def unseen_actions(actions: ActionLayout, logged: np.ndarray) -> list[str]:
    """A warning if some discrete actions were never logged."""
    if not isinstance(actions, DiscreteActions) or not len(unseen := actions.table[_counts(actions, logged) == 0]):
        return []
    return [
        f"{len(unseen):,} of the {actions.size:,} actions never appear in the data "
        f"({_listed([str(action.tolist()) for action in unseen])}), so nothing can be learned about them."
    ]


def constant_reward(reward: np.ndarray, terminal: np.ndarray) -> list[str]:
    """A warning if every policy has the same return. With terminals, a constant reward still favours some lengths."""
    if np.ptp(reward) == 0 and (not reward.any() or not terminal.any()):
        return [f"Every reward is {reward.flat[0]:g}, so no action looks better than another."]
    return []


def _counts(actions: DiscreteActions, logged: np.ndarray) -> np.ndarray:
    return np.bincount(actions.from_env(logged), minlength=actions.size)


def _listed(items: list[str]) -> str:
    shown, more = ", ".join(items[:_MAX_LISTED]), len(items) - _MAX_LISTED
    return f"{shown} and {more:,} more" if more > 0 else shown
