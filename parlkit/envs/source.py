"""Builds envs from a Gymnasium id or from a factory."""

from __future__ import annotations

import contextlib
import copy
import difflib
import importlib.util
import io
import os
import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv
from gymnasium.wrappers import FrameStackObservation

from parlkit import user_code
from parlkit.envs.atari import MAX_STEPS, Atari, AtariOptions, is_atari
from parlkit.envs.backends import Backend, Solo, Vector
from parlkit.envs.goals import Goals
from parlkit.envs.spaces import OLD_API, Spaces
from parlkit.envs.stepper import TRAINING, Envs
from parlkit.errors import UsageError, missing_extra, require

EnvFactory = Callable[..., Any]
_ROBOTS = ("Fetch", "Hand", "Adroit", "AntMaze", "PointMaze", "FrankaKitchen")  # of gymnasium-robotics


class EnvSource:
    """Builds as many separate copies of an env as training and evaluation need.

    Args:
        env: A Gymnasium id, or a function that returns a new env or vector env. `module:Id-v0` imports the module.
        kwargs: Keyword arguments for `gymnasium.make` or that function. For Atari they go to `AtariVectorEnv`.
        atari: The preprocessing if the id is an Atari game's, or None for the defaults.
    """

    def __init__(
        self, env: str | EnvFactory, kwargs: dict[str, Any] | None = None, atari: AtariOptions | None = None
    ) -> None:
        require(
            isinstance(env, str) or callable(env),
            "Training and evaluation need separate envs, so pass an id or a function that builds a new one.",
        )
        self.kwargs, self._atari_options = dict(kwargs or {}), atari or AtariOptions()
        self.spec = find_spec(env) if isinstance(env, str) else None
        self.name = env if isinstance(env, str) else f"<{getattr(env, '__name__', 'factory')}>"
        self.is_atari = self.spec is not None and is_atari(self.spec)
        self._make = partial(make_env, self.spec) if isinstance(env, str) else env
        self._first: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_first": None}  # a live env need not pickle

    @cached_property
    def spaces(self) -> Spaces:
        """One env's spaces. The first use builds and resets an env, so that its faults show before any work is done."""
        with self.open(1, seed=0) as envs:
            envs.spaces.actions  # noqa: B018  (it refuses an unusable space)
            envs.reset()
            envs.spaces.observations.pack(envs.obs)
            return envs.spaces

    @property
    def time_limit(self) -> int | None:
        """The steps after which an episode is cut off. 0 if a registered env has no limit, and None if unknown."""
        if self.is_atari:
            return MAX_STEPS
        self.spaces  # noqa: B018  (it builds the first env)
        spec = getattr(self._first, "spec", None)
        return spec and (spec.max_episode_steps or 0)

    @property
    def is_vector(self) -> bool:
        """Whether the factory builds a vector env, which decides the number of envs and their processes itself."""
        self.spaces  # noqa: B018  (it builds the first env)
        return isinstance(self._first, VectorEnv)

    @property
    def clips_rewards(self) -> bool:
        """Whether steps carry rewards that are clipped to [-1, 1], which is only so for Atari."""
        return self.is_atari and self._atari_options.clip_rewards

    def unshaped(self) -> EnvSource:
        """A source of the same envs without Atari's reward clipping and life-loss terminals."""
        source = copy.copy(self)
        source._first = self._first
        source._atari_options = replace(self._atari_options, life_loss=False, clip_rewards=False)
        return source

    @property
    def new_channels(self) -> int:
        """The number of an image's channels that each step adds: all, unless it is known to be a frame stack."""
        channels, env = self.spaces.observations.shape[0], self._first
        while isinstance(env, gymnasium.Wrapper):
            if isinstance(env, FrameStackObservation):  # a wrapper around it may have mixed the channels
                return channels // env.stack_size if env.observation_space == self.spaces.observation else channels
            env = env.env
        return 1 if self.is_atari else channels

    def attribute(self, name: str) -> Any:
        """An attribute of the env or of one of its wrappers, or None if there is none.

        Args:
            name: The attribute's name.
        """
        self.spaces  # noqa: B018  (it builds the first env)
        env = getattr(self._first.unwrapped, "envs", [None])[0] if isinstance(self._first, VectorEnv) else self._first
        return env.get_wrapper_attr(name) if env is not None and env.has_wrapper_attr(name) else None

    def goals(self, threshold: float | None = None) -> Goals:
        """The env's goal functions, as from `Goals.of`, on a separate copy of the env.

        Args:
            threshold: If given, the sparse reward of `Goals.within` replaces the env's `compute_reward`.
        """
        spaces = self.spaces  # first, because it explains an env that can't be built
        env = self._make(**self.kwargs)
        if isinstance(env, VectorEnv):
            members = getattr(env.unwrapped, "envs", None)
            if not members:
                env.close()
                if threshold is not None:
                    return Goals.within(spaces, threshold)
                raise UsageError(
                    "Hindsight can't reach compute_reward inside this vector env. Have the factory build one env "
                    "and use --num_envs, or give --goal_threshold DISTANCE."
                )
            env = members[0]
        env.reset(seed=0)
        return Goals.of(env, threshold)

    def open(
        self,
        size: int = 1,
        *,
        seed: int,
        family: int = TRAINING,
        subprocesses: bool = False,
        threads: int = 1,
        max_steps: int | None = None,
        render: bool = False,
    ) -> Envs:
        """Build new envs, which are not yet reset. Use the result in a `with` statement, which closes them.

        Args:
            size: The number of envs. A function that returns a vector env decides the number itself.
            seed: The seed from which the seeds of all resets are derived.
            family: One of four disjoint sets of reset seeds: 0 for training, 1 validation, 2 test and 3 collection.
            subprocesses: Whether each env runs in a process of its own. Atari uses threads instead.
            threads: The largest number of threads that step Atari games.
            max_steps: The length in steps at which an episode is ended if the env has not ended it, or None.
            render: Whether an env that is built from an id can draw RGB frames, for `Envs.render`.
        """
        try:
            return Envs(self._backend(size, subprocesses, threads, render), seed, family, max_steps)
        except UsageError:
            raise
        except Exception as error:
            if not self.kwargs and "keyword argument" not in str(error):
                raise
            reason = f"{type(error).__name__}: {str(error).partition(' was raised from')[0]}".partition("\n")[0]
            raise UsageError(f"{self.name} could not be built: {reason}. Check --env_kwargs.") from error

    def _backend(self, size: int, subprocesses: bool, threads: int, render: bool) -> Backend:
        if self.spec is not None and self.is_atari:
            return Atari(self.spec, size, self._atari_options, self.kwargs, threads, render)
        make = partial(self._make, **self.kwargs | ({"render_mode": "rgb_array"} if render and self.spec else {}))
        if self._first is None or isinstance(self._first, VectorEnv) or (size == 1 and not subprocesses):
            env = make()
            require(env is not self._first, "The env factory returns the same env twice. Build a new one each call.")
            self._first = env if self._first is None else self._first
            backend = wrap(env)
            if isinstance(env, VectorEnv) or (size == 1 and not subprocesses):
                return backend
            backend.close()
        return Vector.build(make, size, subprocesses)


def wrap(env: Any) -> Backend:
    return Vector(env) if isinstance(env, VectorEnv) else Solo(env)


def find_spec(name: str) -> EnvSpec:
    module, _, env_id = name.rpartition(":")
    if module:
        user_code.import_module(module)
    if env_id not in gymnasium.registry:
        importlib.import_module("ale_py")  # registers the Atari ids
    if env_id not in gymnasium.registry:
        _register_robots(env_id)
    versions = [spec for spec in gymnasium.registry.values() if spec.id.rpartition("-v")[0] == env_id]
    if env_id not in gymnasium.registry and not versions:
        known = {known.lower(): known for known in gymnasium.registry}
        close = difflib.get_close_matches(env_id.lower(), known, n=1, cutoff=0.7)
        hint = f"Did you mean {known[close[0]]}?" if close else "For your own env, use module:Id-v0."
        raise UsageError(f"There is no env {env_id!r}. {hint}")
    return gymnasium.registry.get(env_id) or max(versions, key=lambda spec: spec.version or 0)


def _register_robots(env_id: str) -> None:
    try:
        with contextlib.redirect_stderr(io.StringIO()):  # it prints a notice about other tasks
            importlib.import_module("gymnasium_robotics")
    except ImportError as error:
        if env_id.startswith(_ROBOTS):
            raise missing_extra("robotics", env_id) from error


def make_env(spec: Any, **kwargs: Any) -> gymnasium.Env[Any, Any]:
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
