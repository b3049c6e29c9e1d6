"""Off-policy reinforcement learning on PaddlePaddle, in three layers: Model, Algorithm and Agent.

Names resolve on first use, so that `parlkit --help` and the NumPy-only packages never import Paddle.
"""

import importlib
import os
import warnings
import zlib  # noqa: F401  (Paddle 2.6 exports parts of its own zlib, which crash one that is loaded later)
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from parlkit.agents import Agent
    from parlkit.algorithms import Algorithm
    from parlkit.data import Batch, Step
    from parlkit.distributed import train
    from parlkit.envs import Spaces
    from parlkit.errors import UsageError
    from parlkit.models import Model
    from parlkit.recipes import load
    from parlkit.training import Hook, evaluate

__version__ = "0.1.0"
__all__ = [
    "Agent",
    "Algorithm",
    "Batch",
    "Hook",
    "Model",
    "Spaces",
    "Step",
    "UsageError",
    "evaluate",
    "load",
    "train",
]

_HOMES = {
    "Agent": "agents",
    "Algorithm": "algorithms",
    "Batch": "data",
    "Hook": "training",
    "Model": "models",
    "Spaces": "envs",
    "Step": "data",
    "UsageError": "errors",
    "evaluate": "training",
    "load": "recipes",
    "train": "distributed",
}
_PACKAGES = {
    "agents",
    "algorithms",
    "compat",
    "datasets",
    "distributed",
    "engine",
    "envs",
    "models",
    "recipes",
    "replay",
    "schedules",
    "training",
}

# Our dependencies read these when they are imported, so they are set before any of them is.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
os.environ.setdefault("GLOG_minloglevel", "2")
os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
warnings.filterwarnings("ignore", message="No ccache found")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"parlkit.{_HOMES[name]}"), name)
    if name in _PACKAGES:
        return importlib.import_module(f"parlkit.{name}")
    raise AttributeError(f"module 'parlkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_PACKAGES])
