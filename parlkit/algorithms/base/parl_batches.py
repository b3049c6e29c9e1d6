"""Checks the arguments of PARL's `learn` and `predict`, and makes a Batch of them."""

import numpy as np

from parlkit.data import Batch
from parlkit.engine.tensors import Array, as_array
from parlkit.errors import require
from parlkit.models import Model


def model_input(model: Model, obs: Array) -> np.ndarray:
    """Observations in the dtype that this model takes."""
    return as_array(obs).astype(np.int64 if model.takes_indices else np.float32, copy=False)


def per_row(values: Array, name: str, size: int) -> np.ndarray:
    """(B,) from (B,) or (B, 1). Anything else is refused, so that nothing can broadcast to (B, B)."""
    array = as_array(values)
    require(
        array.shape in ((size,), (size, 1)),
        f"{name} has shape {array.shape}. For a batch of {size} observations, give ({size},) or ({size}, 1).",
    )
    return array.reshape(size)


def parl_batch(
    model: Model,
    obs: Array,
    action: np.ndarray,
    reward: Array,
    next_obs: Array,
    terminal: Array,
    gamma: float | np.ndarray,
) -> Batch:
    """The Batch that the arguments of PARL's `learn` stand for."""
    obs, next_obs, size = model_input(model, obs), model_input(model, next_obs), len(action)
    require(obs.shape == next_obs.shape, f"obs has shape {obs.shape} and next_obs {next_obs.shape}. Make them equal.")
    discount = gamma * (1 - per_row(terminal, "terminal", size).astype(np.float32))
    return Batch(obs, action, per_row(reward, "reward", size).astype(np.float32), discount.astype(np.float32), next_obs)
