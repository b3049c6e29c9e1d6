"""Joins a subgoal to an observation, which makes an ordinary observation for the controller."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from parlkit.envs import Spaces


def meta_spaces(spaces: Spaces, subgoals: int) -> Spaces:
    """The meta-controller sees what the env shows, and its action is a subgoal's index."""
    return replace(spaces, action=Discrete(subgoals))


def controller_spaces(spaces: Spaces, subgoals: int) -> Spaces:
    """The controller sees {"state": ..., "subgoal": index}, or an image with one more channel for each subgoal."""
    layout = spaces.observations
    if not layout.image_axes:
        return replace(spaces, observation=Dict(state=spaces.observation, subgoal=Discrete(subgoals)))
    (low, high), planes = layout.pieces[0].bounds(), np.zeros((subgoals, *layout.shape[1:]))
    kind: Any = layout.dtype
    low, high = np.concatenate([low, planes]), np.concatenate([high, planes + _lit(kind)])
    return Spaces(Box(low.astype(kind), high.astype(kind), dtype=kind), spaces.action)


def with_subgoals(spaces: Spaces, subgoals: int, observations: Any, indices: np.ndarray) -> Any:
    """A batch for the controller, from one of the env's and a subgoal for each row."""
    layout = spaces.observations
    if not layout.image_axes:
        return {"state": observations, "subgoal": indices}
    planes = np.zeros((len(indices), subgoals, *layout.shape[1:]), layout.dtype)
    planes[np.arange(len(indices)), indices] = _lit(layout.dtype)
    return np.concatenate([layout.pack(observations), planes], axis=1)


def _lit(dtype: np.dtype) -> int:
    return 255 if dtype == np.uint8 else 1
