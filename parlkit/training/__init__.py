"""The loops, evaluation, run folders, logs, checkpoints and export. It knows no algorithm by name."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from parlkit.training.evaluation import Evaluation, evaluate
    from parlkit.training.hooks import Hook
    from parlkit.training.offline import train_offline
    from parlkit.training.online import train_online
    from parlkit.training.run import Run
    from parlkit.training.settings import OfflineSettings, OnlineSettings

__all__ = [
    "Evaluation",
    "Hook",
    "OfflineSettings",
    "OnlineSettings",
    "Run",
    "evaluate",
    "train_offline",
    "train_online",
]
_HOMES = {
    "Evaluation": "evaluation",
    "Hook": "hooks",
    "OfflineSettings": "settings",
    "OnlineSettings": "settings",
    "Run": "run",
    "evaluate": "evaluation",
    "train_offline": "offline",
    "train_online": "online",
}


def __getattr__(name: str) -> Any:  # late, so that the command line can read the settings without Gymnasium
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
