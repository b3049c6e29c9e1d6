"""Looks into an env that has been built: at its wrappers, and at what they hold."""

from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorWrapper
from gymnasium.wrappers import FrameStackObservation

_UNFROZEN = "update_running_mean"


def layers_of(env: Any) -> Iterator[Any]:
    """Its wrappers from the outermost, and then the env inside them."""
    while isinstance(env, gymnasium.Wrapper | VectorWrapper):
        yield env
        env = env.env
    yield env


def has_attribute(env: Any, name: str) -> bool:
    """Whether the env, one of its wrappers, or a member of a vector env has it."""
    *_, inner = layers = list(layers_of(env))
    if isinstance(inner, SyncVectorEnv | AsyncVectorEnv) and inner.call("has_wrapper_attr", name)[0]:
        return True
    return any(hasattr(layer, name) for layer in layers)


def has_running_statistics(env: Any, name: str) -> bool:
    """`name` is what Gymnasium's normalising wrappers, and the many copies of them, call theirs."""
    *_, inner = layers = list(layers_of(env))
    if isinstance(inner, SyncVectorEnv):
        layers += layers_of(inner.envs[0])
    elif isinstance(inner, AsyncVectorEnv) and has_attribute(inner, name):
        return not has_attribute(inner, _UNFROZEN) or inner.get_attr(_UNFROZEN)[0]
    return any(hasattr(layer, name) and getattr(layer, _UNFROZEN, True) for layer in layers)


def frame_stack_in(env: Any) -> Any:
    """The env's own `FrameStackObservation`, unless a wrapper around that has changed the space."""
    stack = next((layer for layer in layers_of(env) if isinstance(layer, FrameStackObservation)), None)
    return stack if stack is not None and stack.observation_space == env.observation_space else None
