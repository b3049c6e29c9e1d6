"""Typed settings, presets, the wiring of a run from them, and `load`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from parlkit.recipes.loading import load
    from parlkit.recipes.parts import (
        action_noise,
        actor_critic,
        actor_learning_rate,
        engine,
        env_source,
        epsilon_greedy,
        learning_rate,
        priorities,
        q_model,
        replay_memory,
        scaling,
    )
    from parlkit.recipes.resolving import resolve
    from parlkit.recipes.settings import DDPGSettings, DQNSettings, QRDQNSettings, SACSettings, TD3Settings
    from parlkit.recipes.wiring import train

__all__ = [
    "DDPGSettings",
    "DQNSettings",
    "QRDQNSettings",
    "SACSettings",
    "TD3Settings",
    "action_noise",
    "actor_critic",
    "actor_learning_rate",
    "engine",
    "env_source",
    "epsilon_greedy",
    "learning_rate",
    "load",
    "priorities",
    "q_model",
    "replay_memory",
    "resolve",
    "scaling",
    "train",
]
_HOMES = {"load": "loading", "resolve": "resolving", "train": "wiring"}


def __getattr__(name: str) -> Any:  # late, so that the command line can read the settings without Paddle
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = _HOMES.get(name, "settings" if name.endswith("Settings") else "parts")
    return getattr(importlib.import_module(f"{__name__}.{home}"), name)
