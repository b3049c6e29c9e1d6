"""Joins a subgoal to an observation, which makes an ordinary observation for the controller."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from parlkit.envs import Spaces
from parlkit.errors import require


def meta_spaces(spaces: Spaces, subgoals: int) -> Spaces:
    """The meta-controller sees what the env shows, and its action is a subgoal's index."""
    above = replace(spaces, action=Discrete(subgoals))
    vars(above)["shows_mask"] = False  # a mask in the observation is of the env's actions
    return above


def controller_spaces(spaces: Spaces, subgoals: int, masks: np.ndarray | None = None) -> Spaces:
    """The controller sees {"state": ..., "subgoal": index}, or an image with more channels.

    That is one channel for the pursued subgoal's mask, or without `masks` a channel for each subgoal.
    """
    layout = spaces.observations
    if masks is not None:
        require(
            layout.image_axes and masks.shape[1:] == layout.shape[1:],
            f"The subgoals' masks are {masks.shape[1]} by {masks.shape[2]}, but the observation is {layout.space}. "
            "Give masks of an image's height and width, or none.",
        )
    if not layout.image_axes:
        tables = [":".join(map(_under_state, text.split(":"))) for text in spaces.options.entities]
        options = spaces.options._replace(entities=tuple(tables))
        return replace(spaces, observation=Dict(state=spaces.observation, subgoal=Discrete(subgoals)), options=options)
    (low, high), planes = layout.pieces[0].bounds(), np.zeros((subgoals if masks is None else 1, *layout.shape[1:]))
    kind: Any = layout.dtype
    low, high = np.concatenate([low, planes]), np.concatenate([high, planes + _lit(kind)])
    return Spaces(Box(low.astype(kind), high.astype(kind), dtype=kind), spaces.action)


def with_subgoals(
    spaces: Spaces, subgoals: int, masks: np.ndarray | None, observations: Any, indices: np.ndarray
) -> Any:
    """A batch for the controller, from one of the env's and a subgoal for each row."""
    layout = spaces.observations
    if not layout.image_axes:
        return {"state": observations, "subgoal": indices}
    if masks is None:
        planes = np.zeros((len(indices), subgoals, *layout.shape[1:]), layout.dtype)
        planes[np.arange(len(indices)), indices] = 1
    else:
        planes = masks[indices, None].astype(layout.dtype)
    return np.concatenate([layout.pack(observations), planes * _lit(layout.dtype)], axis=1)


def _under_state(name: str) -> str:
    return "state" if name == "obs" else f"state.{name}"


def _lit(dtype: np.dtype) -> int:
    return 255 if dtype == np.uint8 else 1
