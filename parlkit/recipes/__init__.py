"""Typed settings, presets, the wiring of a run from them, and `load`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from parlkit.recipes.loading import load
    from parlkit.recipes.parts import engine, env_source, epsilon_greedy, learning_rate, q_model, replay_memory
    from parlkit.recipes.resolving import resolve
    from parlkit.recipes.settings import DQNSettings, QRDQNSettings
    from parlkit.recipes.wiring import train

_HOMES = {
    "DQNSettings": "settings",
    "QRDQNSettings": "settings",
    "engine": "parts",
    "env_source": "parts",
    "epsilon_greedy": "parts",
    "learning_rate": "parts",
    "load": "loading",
    "q_model": "parts",
    "replay_memory": "parts",
    "resolve": "resolving",
    "train": "wiring",
}
__all__ = [
    "DQNSettings",
    "QRDQNSettings",
    "engine",
    "env_source",
    "epsilon_greedy",
    "learning_rate",
    "load",
    "q_model",
    "replay_memory",
    "resolve",
    "train",
]


def __getattr__(name: str) -> Any:  # late, so that the command line can read the settings without Paddle
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
