"""Builds envs from a Gymnasium id or from a factory."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from gymnasium import RewardWrapper
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from parlkit.envs.atari import Atari, AtariOptions, is_atari, time_limit_of
from parlkit.envs.backends import Backend, Several, Solo, Vector
from parlkit.envs.checks import misfits
from parlkit.envs.goals import Goals
from parlkit.envs.layers import frame_stack_in
from parlkit.envs.makers import EnvFactory, call_factory, find_env, make_env
from parlkit.envs.spaces.spaces import SpaceOptions, Spaces
from parlkit.envs.stepper import TEST, TRAINING, Envs
from parlkit.envs.teams.adapter import as_one_env
from parlkit.envs.wrappers import Wrapper, adapted, unsaved_statistics, with_wrappers
from parlkit.errors import UsageError, require
from parlkit.notices import warn
from parlkit.user_code import named, value_of


class EnvSource:
    """Builds as many separate copies of an env as training and evaluation need.

    Args:
        env: A Gymnasium id, or a function that returns a new env or vector env. `module:Id-v0` imports the module
            first, and `module:function` or `file.py:function` names such a function.
        kwargs: Keyword arguments for `gymnasium.make` or that function. For Atari they go to `AtariVectorEnv`.
        atari: The preprocessing if the id is an Atari game's, or None for the defaults.
        options: How an agent reads the env's spaces. Atari's frames are stacked by `atari` instead.
        wrappers: Functions from an env to an env, such as wrappers' classes. The first is the innermost. Episodes are
            scored by the reward that the env pays under them.
        clip_rewards: Whether the rewards that an agent learns from are clipped to [-1, 1]. Atari's are by `atari`.
        single: Whether only one env may be open at a time, so that a run evaluates on its training env.
        evaluation: Other envs for a run to evaluate on.
    """

    def __init__(
        self,
        env: str | EnvFactory,
        kwargs: dict[str, Any] | None = None,
        atari: AtariOptions | None = None,
        *,
        options: SpaceOptions | None = None,
        wrappers: Sequence[Wrapper] = (),
        clip_rewards: bool = False,
        single: bool = False,
        evaluation: EnvSource | None = None,
    ) -> None:
        require(
            isinstance(env, str) or callable(env),
            "Training and evaluation need separate envs, so pass an id or a function that builds a new one.",
        )
        self.kwargs, self._atari_options = dict(kwargs or {}), atari or AtariOptions()
        found = find_env(env) if isinstance(env, str) else env
        self.spec = found if isinstance(found, EnvSpec) else None
        self.name = env if isinstance(env, str) else f"<{getattr(env, '__name__', 'factory')}>"
        self.is_atari = self.spec is not None and is_atari(self.spec, self.kwargs)
        self.is_bare = not wrappers and (self.spec is not None or isinstance(found, type))
        """Whether the envs surely have no wrappers of the user's, as those from a function may."""
        self.single, self.evaluation = single, evaluation
        self._make = partial(make_env, found) if isinstance(found, EnvSpec) else partial(call_factory, found)
        self._options, self._wrappers = options or SpaceOptions(), tuple(wrappers)
        self._clips, self._shaped = clip_rewards and not self.is_atari, True
        self._first: Any = None
        self._grows = False
        self._unsaved_statistics: str | None = None
        self.unchanged: tuple[str, ...] = ()
        """What the wrappers must leave as the env has it, because logged rows do: rewards, observations or actions."""
        self.wrappers = tuple(named(wrapper, "wrappers") for wrapper in wrappers)
        """Their names, which carry them."""
        require(
            not (self.is_atari and wrappers),
            "Atari games run in ale-py's own vector env, which takes no --wrappers. Give a factory as --env instead.",
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_first": None}  # a live env need not pickle

    @cached_property
    def spaces(self) -> Spaces:
        """One env's spaces. The first use builds and resets an env, so that its faults show before any work is done."""
        with self.open(1, seed=0, family=TEST) as envs:
            envs.reset()
            list(misfits(envs.spaces, envs.obs))  # training gives the warnings
            return envs.spaces

    @property
    def time_limit(self) -> int | None:
        """The steps after which an episode is cut off. 0 if a registered env has no limit, and None if unknown."""
        if self.spec is not None and self.is_atari:
            return time_limit_of(self.spec, self.kwargs)
        spec = getattr(self._example(), "spec", None)
        return self.kwargs.get("max_episode_steps") or (spec and (spec.max_episode_steps or 0))

    @property
    def is_vector(self) -> bool:
        """Whether the factory builds a vector env, which decides the number of envs and their processes itself."""
        return isinstance(self._example(), VectorEnv)

    @property
    def clips_rewards(self) -> bool:
        """Whether steps carry rewards that are clipped to [-1, 1]."""
        return self._atari_options.clip_rewards if self.is_atari else self._clips

    @property
    def interface(self) -> str:
        """The wrappers that may change observations or actions, by names that don't say how they were imported."""
        rewards_alone = [x for x in self._wrappers if isinstance(x, type) and issubclass(x, RewardWrapper)]
        return " ".join(name.rpartition(":")[2] for name in self.wrappers if value_of(name) not in rewards_alone)

    @property
    def unsaved_statistics(self) -> str | None:
        """Why a policy would not score again what it scores in these envs, and the remedy; or None."""
        self._example()
        return self._unsaved_statistics

    def unshaped(self) -> EnvSource:
        """A source of the same envs that pay their own rewards, with no clipping and no life-loss terminals."""
        source = copy.copy(self)
        source._first, source._clips, source._shaped = self._first, False, False
        source._atari_options = replace(self._atari_options, life_loss=False, clip_rewards=False)
        return source

    def unbounded(self) -> EnvSource:
        """A source of the same envs, one at a time, whose sets may be of any size."""
        source = copy.copy(self)
        source._first, source._grows = self._first, True
        return source

    @property
    def new_channels(self) -> int:
        """The number of an image's channels that each step adds: all, unless it is known to be a frame stack."""
        channels = self.spaces.observations.shape[0]
        if stack := frame_stack_in(self._first):
            return max(1, channels // stack.stack_size)
        return 1 if self.is_atari else channels

    @property
    def observation_names(self) -> tuple[str, ...]:
        """The env's attribute of that name, which names each number of a vector observation. Most envs have none."""
        self._example()
        return tuple(map(str, self.attribute("observation_names") or ()))

    def attribute(self, name: str) -> Any:
        """An attribute of the env or of one of its wrappers, or None if there is none.

        Args:
            name: The attribute's name.
        """
        env = getattr(self._first.unwrapped, "envs", [None])[0] if self.is_vector else self._first
        return env.get_wrapper_attr(name) if env is not None and env.has_wrapper_attr(name) else None

    def goals(self, threshold: float | None = None) -> Goals:
        """The env's goal functions, as from `Goals.of`, on a copy of the env that is kept for them."""
        spaces = self.spaces  # first, because it explains an env that can't be built
        env = self._first if self.single else self._builder()()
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
        if not self.single:  # that one has been reset, and closed
            env.reset(seed=0)
        return Goals.of(adapted(env, self._options)[0], threshold)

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
        stepper: Callable[..., Envs] = Envs,
    ) -> Envs:
        """Build new envs, which are not yet reset. Use the result in a `with` statement, which closes them.

        Args:
            size: The number of envs. A function that returns a vector env decides the number itself.
            subprocesses: Whether each env runs in a process of its own. Atari uses threads instead.
            threads: The largest number of threads that step Atari games.
            render: Whether to ask the env for RGB frames, for `Envs.render`.
            stepper: What makes the result, from the arguments of `Envs`.
        """
        try:
            backend = self._backend(size, subprocesses, threads, render)
        except UsageError:
            raise
        except Exception as error:
            if not self.kwargs and "keyword argument" not in str(error):
                raise
            reason = f"{type(error).__name__}: {str(error).partition(' was raised from')[0]}".partition("\n")[0]
            raise UsageError(f"{self.name} could not be built: {reason}. Check --env_kwargs.") from error
        backend.clips_rewards, backend.reports_own_reward = self._clips, bool(self._wrappers)
        return stepper(backend, seed, family, max_steps)

    def _example(self) -> object:
        """The first env that was built, which is closed by now."""
        self.spaces  # noqa: B018  (it builds that env)
        return self._first

    def _backend(self, size: int, subprocesses: bool, threads: int, render: bool) -> Backend:
        if self.spec is not None and self.is_atari:
            return Atari(self.spec, size, self._atari_options, self.kwargs, threads, render)
        build, alone = self._builder(render), size == 1 and not subprocesses
        if self._first is None or isinstance(self._first, VectorEnv) or alone:
            env = build()
            self._examine(env)
            try:
                backend = wrap(env, self._options, self._grows and alone)
            except UsageError:
                getattr(env, "close", lambda: None)()
                raise
            if isinstance(env, VectorEnv) or alone:
                return backend
            backend.close()
        spaces = adapted(self._first, self._options)[1]
        return (Vector.in_processes if subprocesses else Several)(
            partial(_build_member, build, self._options), spaces, size
        )

    def _builder(self, render: bool = False) -> EnvFactory:
        kwargs = self.kwargs | ({"render_mode": "rgb_array"} if render else {})
        return partial(_build, self._make, kwargs, self._options.team, self._wrappers, self._shaped, self.unchanged)

    def _examine(self, env: Any) -> None:
        """Note what a new env shows about all of them."""
        require(env is not self._first, "The env factory returns the same env twice. Build a new one each call.")
        if self._first is not None:
            if env.unwrapped is self._first.unwrapped and not self.single:
                self.single = True
                warn("The factory wraps one and the same env each time, so it is used as with --single_env.")
            return
        self._first, self._unsaved_statistics = env, unsaved_statistics(env)
        stack = frame_stack_in(env) if self._options.layout == "parts" else None
        if stack is not None and len(stack.env.observation_space.shape or ()) == 1:
            self._options = self._options._replace(layout="table")  # stacked vectors are no image


def wrap(env: Any, options: SpaceOptions, grows: bool = False) -> Backend:
    """Around an env that has been built."""
    env, spaces = adapted(as_one_env(env, options.team), options, grows)
    return Vector(env, spaces) if isinstance(env, VectorEnv) else Solo(env, spaces)


def _build(make: EnvFactory, kwargs: dict[str, Any], team: bool, *how: Any) -> Any:
    return with_wrappers(as_one_env(make(**kwargs), team), *how)


def _build_member(build: EnvFactory, options: SpaceOptions) -> Any:
    return adapted(build(), options)[0]
