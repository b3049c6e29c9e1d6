"""Typed settings, presets, the wiring of a run from them, and `load`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from parlkit.recipes.estimating import Estimating, estimate
    from parlkit.recipes.hierarchy import level_memories, level_models, levels, subgoals
    from parlkit.recipes.loading import load
    from parlkit.recipes.logged_data import dataset, logged_memory
    from parlkit.recipes.offline_settings import BCSettings, CQLSettings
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
    from parlkit.recipes.settings import (
        DDPGSettings,
        DQNSettings,
        HDQNSettings,
        QRDQNSettings,
        SACSettings,
        TD3Settings,
    )
    from parlkit.recipes.wiring import train

__all__ = [
    "BCSettings",
    "CQLSettings",
    "DDPGSettings",
    "DQNSettings",
    "Estimating",
    "HDQNSettings",
    "QRDQNSettings",
    "SACSettings",
    "TD3Settings",
    "action_noise",
    "actor_critic",
    "actor_learning_rate",
    "dataset",
    "engine",
    "env_source",
    "epsilon_greedy",
    "estimate",
    "learning_rate",
    "level_memories",
    "level_models",
    "levels",
    "load",
    "logged_memory",
    "priorities",
    "q_model",
    "replay_memory",
    "resolve",
    "scaling",
    "subgoals",
    "train",
]
_HOMES = {"load": "loading", "resolve": "resolving", "train": "wiring"}
_HOMES |= {
    "Estimating": "estimating",
    "estimate": "estimating",
    "dataset": "logged_data",
    "logged_memory": "logged_data",
}
_HOMES |= {"BCSettings": "offline_settings", "CQLSettings": "offline_settings"}
_HOMES |= dict.fromkeys(["level_memories", "level_models", "levels", "subgoals"], "hierarchy")


def __getattr__(name: str) -> Any:  # late, so that the command line can read the settings without Paddle
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = _HOMES.get(name, "settings" if name.endswith("Settings") else "parts")
    return getattr(importlib.import_module(f"{__name__}.{home}"), name)
