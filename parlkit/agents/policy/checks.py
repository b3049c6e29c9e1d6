"""Stops numbers that would poison a memory, or give a meaningless action."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from parlkit.data import Column, Extras, Step
from parlkit.envs.spaces.observations import ObservationLayout
from parlkit.errors import UsageError, require

_LARGEST = float(np.finfo(np.float32).max)
_FEW = 24  # Python adds up so many numbers faster than NumPy is called


def check_observations(layout: Any, packed: np.ndarray, clipped: bool) -> None:
    """An infinite number will do only if the normaliser clips it."""
    if type(layout) is ObservationLayout and _surely_finite(packed):
        return
    for piece, own in layout.split(packed):
        if _surely_finite(own):
            continue
        rows = own.reshape(len(own), -1)
        for row, column in np.argwhere(np.isnan(rows) if clipped and not piece.image_axes else ~np.isfinite(rows))[:1]:
            name = _name(piece, column)
            raise UsageError(f"{name} is {rows[row, column]}, so there is no action for it. Give finite observations.")


def own_columns(columns: Mapping[str, Column], step: Step, steps: int) -> Extras:
    """An algorithm's columns of a step, from its extras or else from its infos. `steps` came before it."""
    extras = {}
    for name, (shape, dtype, _) in columns.items():
        try:
            values = step.extras[name] if name in step.extras else [info[name] for info in step.info or [{}]]
            extras[name] = np.asarray(values, dtype).reshape(len(step.env), *shape)
        except KeyError:
            raise UsageError(
                f"The algorithm has a column {name}, and step {steps + 1} has no info[{name!r}]. Have the env's step "
                "give it, or put it in the Step's extras."
            ) from None
        except (TypeError, ValueError):
            raise UsageError(
                f"The column {name} holds numbers of shape {shape}, and step {steps + 1} has {values[0]!r}. Make the "
                "two agree."
            ) from None
        require(np.isfinite(extras[name]).all(), f"{name} is not finite at step {steps + 1}. Give finite numbers.")
    return extras


def _surely_finite(packed: np.ndarray) -> bool:
    """The quick test: a NaN or an infinity spreads to a sum. One that overflows is left to the full test."""
    if packed.size <= _FEW:
        return math.isfinite(sum(packed.ravel().tolist()))
    return packed.dtype.kind != "f" or math.isfinite(np.vdot(packed, packed))


def _name(layout: ObservationLayout, column: int) -> str:
    leaf = layout.leaf_at(column)
    return f"{leaf.name}[{column - leaf.columns.start}]"


def check_finite(layout: Any, steps: int, obs: np.ndarray, reward: np.ndarray, next_obs: np.ndarray) -> None:
    """The observations are packed, and `steps` came before them."""
    few = type(layout) is ObservationLayout and obs.size <= _FEW
    if few and math.hypot(*reward.tolist(), *obs.ravel().tolist(), *next_obs.ravel().tolist()) < _LARGEST:
        return
    for (piece, before), (_, after) in zip(layout.split(obs), layout.split(next_obs), strict=True):
        _check_piece(piece, steps, before, reward, after)


def _check_piece(
    layout: ObservationLayout, steps: int, obs: np.ndarray, reward: np.ndarray, next_obs: np.ndarray
) -> None:
    if math.hypot(*reward.tolist()) < _LARGEST and _surely_finite(obs) and _surely_finite(next_obs):
        return
    for field, rows in {"obs": obs, "reward": reward, "next_obs": next_obs}.items():
        for row, column in np.argwhere(~(np.abs(rows.reshape(len(rows), -1)) <= _LARGEST))[:1]:
            value = rows[row].reshape(-1)[column]
            name = field if field == "reward" else field[:-3] + _name(layout, column)
            raise UsageError(
                f"The env's {name} is {value} at step {steps + row + 1}. Make the env return finite "
                "numbers that fit in float32."
            )
