"""Turns an env's name into a function that builds it."""

import contextlib
import difflib
import importlib.util
import inspect
import io
import os
import pkgutil
import re
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import TimeLimit

from parlkit import user_code
from parlkit.envs.spaces.spaces import OLD_API
from parlkit.envs.teams.adapter import as_one_env
from parlkit.errors import UsageError, missing_extra, require

EnvFactory = Callable[..., Any]
_ZOO = ("atari/", "butterfly/", "classic/", "sisl/")  # the families in PettingZoo's registry
_ROBOTS = ("Fetch", "Hand", "Adroit", "AntMaze", "PointMaze", "FrankaKitchen")  # of gymnasium-robotics


def find_env(name: str) -> EnvSpec | EnvFactory:
    """`Id-v0`; or after `module:` or `file.py:`, an id that it registers, or else a function or class of its own."""
    where, _, env_id = name.rpartition(":")
    if where.startswith("mpe2.") and not importlib.util.find_spec("mpe2"):
        raise missing_extra("pettingzoo", name)
    if where.startswith("mpe2.") and not importlib.util.find_spec(where):
        modules = pkgutil.iter_modules(importlib.import_module("mpe2").__path__)
        tasks = ", ".join(each.name for each in modules if "_v" in each.name)
        raise UsageError(f"The installed mpe2 has no {where}. It has {tasks}. Its newest tasks need Python 3.11.")
    module = user_code.import_named(where, "--env") if where else None
    if env_id not in gymnasium.registry and callable(factory := getattr(module, env_id, None)):
        return _latest(env_id) or factory
    if not _latest(env_id) and callable(register := getattr(module, "register_envs", None)):
        register()  # as MinAtar asks for
    return _in_pettingzoo(env_id) or find_spec(env_id)


def _in_pettingzoo(env_id: str) -> EnvFactory | None:
    """The factory for an id of PettingZoo's registry, such as sisl/pursuit-v6. Older versions have no registry."""
    if _latest(env_id) or not ("/" in env_id or "pettingzoo" in sys.modules):
        return None
    if not importlib.util.find_spec("pettingzoo"):
        if env_id.startswith(_ZOO):
            raise missing_extra("pettingzoo", env_id)
        return None
    pettingzoo, env_id = importlib.import_module("pettingzoo"), re.sub(r"_v(\d+)$", r"-v\1", env_id)
    specs = {**getattr(pettingzoo, "aec_registry", {}), **getattr(pettingzoo, "parallel_registry", {})}
    if spec := specs.get(env_id):
        return partial(_make_in_pettingzoo, spec)
    if env_id.startswith(_ZOO):
        known = ", ".join(difflib.get_close_matches(env_id, specs))
        raise UsageError(f"PettingZoo has no env {env_id!r}. Try {known or 'module:env or module:parallel_env'}.")
    return None


def _make_in_pettingzoo(spec: Any, max_episode_steps: int | None = None, **kwargs: Any) -> Any:
    """`call_factory` applies the time limit."""
    try:
        return spec.make(**kwargs)
    except ImportError as error:
        raise UsageError(f"{spec.id} can't be built: {error}. Install what it needs, or choose another.") from error


def find_spec(env_id: str) -> EnvSpec:
    if env_id not in gymnasium.registry:
        importlib.import_module("ale_py")  # registers the Atari ids
    if env_id not in gymnasium.registry:
        _register_robots(env_id)
    if not (spec := _latest(env_id)):
        known = {known.lower(): known for known in gymnasium.registry}
        close = difflib.get_close_matches(env_id.lower(), known, n=1, cutoff=0.7)
        hint = f"Did you mean {known[close[0]]}?" if close else "For your own env, use module:Id-v0 or module:function."
        raise UsageError(f"There is no env {env_id!r}. {hint}")
    return spec


def _latest(env_id: str) -> EnvSpec | None:
    versions = [spec for spec in gymnasium.registry.values() if spec.id.rpartition("-v")[0] == env_id]
    return gymnasium.registry.get(env_id) or max(versions, key=lambda spec: spec.version or 0, default=None)


def call_factory(factory: EnvFactory, **kwargs: Any) -> Any:
    """It gets `max_episode_steps` and `render_mode` only if it takes them. The former is a time limit in any case."""
    limit = kwargs.get("max_episode_steps")
    if kwargs.keys() & {"max_episode_steps", "render_mode"}:
        parameters = inspect.signature(factory).parameters
        if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            kwargs = {
                k: v for k, v in kwargs.items() if k in parameters or k not in ("max_episode_steps", "render_mode")
            }
    env = as_one_env(factory(**kwargs))
    if limit is None or isinstance(env, gymnasium.Env):
        return env if limit is None else TimeLimit(env, limit)
    require(
        "max_episode_steps" in kwargs, "A vector env can't be given max_episode_steps. Set its limit in the factory."
    )
    return env


def _register_robots(env_id: str) -> None:
    try:
        with contextlib.redirect_stderr(io.StringIO()):  # it prints a notice about other tasks
            importlib.import_module("gymnasium_robotics")
    except ImportError as error:
        if env_id.startswith(_ROBOTS):
            raise missing_extra("robotics", env_id) from error


def make_env(spec: Any, **kwargs: Any) -> gymnasium.Env:
    if str(spec.entry_point).startswith("gymnasium_robotics"):
        _register_robots(spec.id)  # a worker process has not imported it yet
    if "render_mode" in kwargs and sys.platform == "linux" and "DISPLAY" not in os.environ:
        os.environ.setdefault("MUJOCO_GL", "egl")  # MuJoCo's default needs a screen
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            return gymnasium.make(spec, disable_env_checker=True, **kwargs)
    except ImportError as error:
        raise UsageError(f"{spec.id} can't be built: {error}. Install what it needs, or choose another.") from error
    except gymnasium.error.DependencyNotInstalled as error:
        if "box2d" in str(spec.entry_point):
            raise missing_extra("box2d", spec.id) from error
        if "mujoco" in str(error).lower() and not importlib.util.find_spec("mujoco"):
            raise missing_extra("robotics", spec.id) from error
        raise UsageError(f"{spec.id} needs another package: {error}") from error
    except TypeError as error:
        if "must inherit from the gymnasium.Env" not in str(error) and "Gym is incompatible" not in str(error):
            raise
        raise UsageError(f"{spec.id} is not a Gymnasium env. {OLD_API}") from error
