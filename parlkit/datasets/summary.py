"""What `parlkit inspect` prints."""

import numpy as np

from parlkit.datasets.dataset import Dataset
from parlkit.envs.actions import DiscreteActions

_LISTED = 18  # actions, or their dimensions


def summary(data: Dataset) -> str:
    lengths, whole = np.diff(data.bounds), np.isfinite(data.returns)
    ended = data.terminal[data.bounds[1:] - 1]
    lines = [("File", source) for source in data.sources]
    lines.append(("Transitions", f"{len(data):,}, with {data.dropped:,} rows dropped"))
    if data.length is None:
        counts = f"{(whole & ended).sum():,} ended, {(whole & ~ended).sum():,} cut off, {(~whole).sum():,} incomplete"
        lines.append(("Episodes", f"{len(lengths):,}: {counts}"))
    if whole.any():
        lines += [("Returns", _spread(data.returns[whole])), ("Lengths", _spread(lengths[whole]))]
    lines += [("Rewards", _spread(data.reward)), ("Observations", _one_line(data.spaces.observation))]
    lines += [("Actions", _one_line(data.spaces.action) + ", with masks" * (data.mask is not None))]
    lines += [("Coverage", _coverage(data)), *(("Note", note) for note in data.notes)]
    lines += [("Warning", warning) for warning in concerns(data)]
    return "\n".join(f"{label + ':':<14}{text}" for label, text in lines)


def concerns(data: Dataset) -> list[str]:
    """What in the data limits any policy learned from it."""
    found, actions = [], data.spaces.actions
    if isinstance(actions, DiscreteActions) and len(unseen := actions.table[_counts(data) == 0]):
        found.append(
            f"{len(unseen):,} of the {actions.size:,} actions never appear in the data "
            f"({_listed([str(action.tolist()) for action in unseen])}), so nothing can be learned about them."
        )
    if np.ptp(data.reward) == 0 and (not data.reward.any() or not data.terminal.any()):
        found.append(f"Every reward is {data.reward.flat[0]:g}, so no action looks better than another.")
    return found


def _counts(data: Dataset) -> np.ndarray:
    return np.bincount(data.spaces.actions.from_env(data.action), minlength=data.spaces.act_dim)


def _coverage(data: Dataset) -> str:
    actions = data.spaces.actions
    if isinstance(actions, DiscreteActions):
        shares = zip(actions.table.tolist(), _counts(data) / len(data), strict=True)
        return _listed([f"{action}: {share:.1%}" for action, share in shares])
    columns = data.action.reshape(len(data), -1).T
    return _listed([f"{own.min():.4g} to {own.max():.4g} (deviation {own.std():.3g})" for own in columns])


def _listed(items: list[str]) -> str:
    return ", ".join(items[:_LISTED]) + f" and {len(items) - _LISTED:,} more" * (len(items) > _LISTED)


def _spread(values: np.ndarray) -> str:
    return f"mean {values.mean(dtype=float):.5g}, from {values.min():.5g} to {values.max():.5g}"


def _one_line(space: object) -> str:
    return " ".join(str(space).split())
