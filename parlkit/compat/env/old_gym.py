"""The classes of gym before 0.26: `seed` is a method, `reset` gives the observation, and `step` has one `done`."""

from __future__ import annotations

import copy
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from parlkit.errors import require

StepResult = tuple[Any, Any, bool, dict[str, Any]]  # the observation, the reward, `done` and the info


class Discrete(spaces.Discrete):
    """Its `n` is a Python int, which programs assert."""

    def __init__(self, n: int, *args: Any, **kwargs: Any) -> None:
        super().__init__(n, *args, **kwargs)
        self.n: Any = int(n)


class _AnyBox(type):
    def __instancecheck__(cls, space: object) -> bool:
        return isinstance(space, spaces.Box) if cls is Box else super().__instancecheck__(space)


class Box(spaces.Box, metaclass=_AnyBox):
    """It contains floats of any precision. Any of Gymnasium's Boxes counts as one."""

    def contains(self, x: object) -> bool:
        values = np.asarray(x)
        return super().contains(values.astype(self.dtype) if values.dtype.kind == self.low.dtype.kind == "f" else x)


def old_space(space: Any) -> Any:
    if type(space) is spaces.Box:
        return Box(space.low, space.high, dtype=space.low.dtype.type)
    if isinstance(space, spaces.Discrete):
        return Discrete(int(space.n), start=space.start)
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(map(old_space, space))
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, old_space(part)) for key, part in space.items()])
    return space


def np_random(seed: int | None = None) -> tuple[np.random.RandomState, int]:
    sequence = np.random.SeedSequence(seed)
    return np.random.RandomState(np.random.MT19937(sequence)), sequence.entropy  # type: ignore[return-value]


class Env:
    metadata: dict[str, object] = {"render.modes": []}  # noqa: RUF012
    reward_range = (-np.inf, np.inf)
    spec: Any = None
    action_space: Any = None
    observation_space: Any = None

    def reset(self) -> Any:
        raise NotImplementedError

    def step(self, action: object) -> StepResult:
        raise NotImplementedError

    def render(self, mode: str = "human") -> object:
        raise NotImplementedError

    def seed(self, seed: int | None = None) -> list[int]:
        return []

    def close(self) -> None:
        pass

    @property
    def unwrapped(self) -> Any:
        return self

    def __enter__(self) -> Env:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class GoalEnv(Env):
    """Its observation is a Dict of `observation`, `achieved_goal` and `desired_goal`."""

    def reset(self) -> Any:
        lacks = {"observation", "achieved_goal", "desired_goal"} - {*getattr(self.observation_space, "spaces", ())}
        require(not lacks, f"A GoalEnv's observation is a Dict. Add {', '.join(sorted(lacks))} to it.")

    def compute_reward(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: object) -> ArrayLike:
        raise NotImplementedError


class Wrapper(Env):
    """Whatever it lacks comes from the env inside."""

    def __init__(self, env: Env) -> None:
        self.env = env
        for name in ("action_space", "observation_space", "reward_range", "metadata", "spec"):
            setattr(self, name, getattr(env, name, getattr(Env, name)))

    def __getattr__(self, name: str) -> Any:
        if name == "env" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.env, name)

    def reset(self, **kwargs: Any) -> Any:
        return self.env.reset(**kwargs)

    def step(self, action: object) -> StepResult:
        return self.env.step(action)

    def render(self, mode: str = "human", **kwargs: object) -> object:
        return self.env.render(mode, **kwargs)

    def seed(self, seed: int | None = None) -> list[int]:
        return self.env.seed(seed)

    def close(self) -> None:
        self.env.close()

    @property
    def unwrapped(self) -> Any:
        return self.env.unwrapped


class ObservationWrapper(Wrapper):
    def reset(self, **kwargs: Any) -> Any:
        return self.observation(self.env.reset(**kwargs))

    def step(self, action: object) -> StepResult:
        obs, reward, done, info = self.env.step(action)
        return self.observation(obs), reward, done, info


class RewardWrapper(Wrapper):
    def step(self, action: object) -> StepResult:
        obs, reward, done, info = self.env.step(action)
        return obs, self.reward(reward), done, info


class ActionWrapper(Wrapper):
    def step(self, action: object) -> StepResult:
        return self.env.step(self.action(action))


class TimeLimit(Wrapper):
    def __init__(self, env: Env, max_episode_steps: int | None = None) -> None:
        super().__init__(env)
        self._max_episode_steps, self._elapsed_steps = max_episode_steps or env.spec.max_episode_steps, 0

    def reset(self, **kwargs: Any) -> Any:
        self._elapsed_steps = 0
        return self.env.reset(**kwargs)

    def step(self, action: object) -> StepResult:
        obs, reward, done, info = self.env.step(action)
        self._elapsed_steps += 1
        if self._elapsed_steps >= self._max_episode_steps:
            return obs, reward, True, {**info, "TimeLimit.truncated": not done}
        return obs, reward, done, info


class Adapted(Env):
    """A Gymnasium env behind the old calls. Other attributes, such as `state`, are read and set on that env."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        own = {"_env": env, "_seed": None, "np_random": np_random()[0], "spec": copy.copy(env.spec)}
        own |= {"action_space": old_space(env.action_space), "observation_space": old_space(env.observation_space)}
        vars(self).update(own, metadata={**env.metadata, "render.modes": env.metadata.get("render_modes", [])})

    def __getattr__(self, name: str) -> Any:
        if name == "_env" or name.startswith("__"):
            raise AttributeError(name)
        return self._env.get_wrapper_attr(name)

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self) or not self._env.has_wrapper_attr(name) or hasattr(Env, name):
            vars(self)[name] = value
        else:
            self._env.set_wrapper_attr(name, value)

    def seed(self, seed: int | None = None) -> list[int]:
        """It takes effect at the next reset, and later episodes go on from there."""
        self.np_random, entropy = np_random(seed)
        self._seed: int | None = int(entropy) if seed is not None else int(entropy) % 2**31
        return [self._seed]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        seed, self._seed = self._seed if seed is None else seed, None
        return self._env.reset(seed=seed, options=options)[0]

    def step(self, action: object) -> StepResult:
        if isinstance(self._env.action_space, spaces.Discrete):
            action = np.asarray(action).item()  # it may be a tensor, or an array of one number
        obs, reward, terminated, truncated, info = self._env.step(action)
        if truncated:
            info = {**info, "TimeLimit.truncated": not terminated}
        return obs, reward, bool(terminated or truncated), info

    def render(self, mode: str = "human") -> object:
        inner = self._env.unwrapped
        before, inner.render_mode = inner.render_mode, mode
        try:
            return inner.render()
        finally:
            inner.render_mode = before

    def close(self) -> None:
        self._env.close()
