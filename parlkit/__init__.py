"""Reinforcement learning on PaddlePaddle, in three layers: Model, Algorithm and Agent.

Names resolve on first use, so that `parlkit --help` and the NumPy-only packages never import Paddle.

Recurring arguments:
    spaces: The env's observation and action spaces.
    source: The `EnvSource` that builds the envs.
    state: What `get_state` returned.
    weights: Arrays by name, as `get_weights` returns them.
    rng: The generator to draw with.
    gamma: The discount factor per env step, from 0 to 1.
    obs: (B, ...) preprocessed observations.
    observations: N raw observations, batched as Gymnasium batches them.
    lr: The learning rate: a number, a schedule over the count of updates, or a Paddle scheduler.
    *args: Whatever a subclass takes.
    **kwargs: Whatever a subclass takes.
"""

import os
import warnings
import zlib  # noqa: F401  (Paddle 2.6 exports parts of its own zlib, which crash one that is loaded later)

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
_FUNCTIONS = {"collect", "evaluate", "export", "load", "sweep", "train"}
__all__ = [name for name in _names if name[0].isupper() or name in _FUNCTIONS]  # `import *` brings in no package

# Our dependencies read these when they are imported, so they are set before any of them is.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
os.environ.setdefault("GLOG_minloglevel", "2")
os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
warnings.filterwarnings("ignore", message="No ccache found")
