"""Describes a data set's arrays in words, for the report that `parlkit inspect` prints."""

import numpy as np

from parlkit.envs.action_layouts import ActionLayout
from parlkit.envs.actions import DiscreteActions

_MAX_LISTED = 18  # actions, or their dimensions


def spread(values: np.ndarray) -> str:
    return f"mean {values.mean(dtype=float):.5g}, from {values.min():.5g} to {values.max():.5g}"


def one_line(space: object) -> str:
    return " ".join(str(space).split())


def coverage(actions: ActionLayout, logged: np.ndarray, names: tuple[str, ...] = ()) -> str:
    """The frequency of each discrete action, or the range and standard deviation of each continuous dimension."""
    if isinstance(actions, DiscreteActions):
        frequencies = zip(names or actions.table.tolist(), _counts(actions, logged) / len(logged), strict=True)
        return _listed([f"{action}: {frequency:.1%}" for action, frequency in frequencies])
    columns = logged.reshape(len(logged), -1).T
    return _listed([f"{own.min():.4g} to {own.max():.4g} (standard deviation {own.std():.3g})" for own in columns])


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
    return ", ".join(items[:_MAX_LISTED]) + f" and {len(items) - _MAX_LISTED:,} more" * (len(items) > _MAX_LISTED)
