"""The parts of `parl.env` with which on-policy programs collect: several envs, episodes' scores and normalisation."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers.utils import RunningMeanStd

from parlkit.compat.env.old_gym import Env, StepResult, Wrapper
from parlkit.compat.env.wrappers import with_old_calls


class VectorEnv:
    """Steps a list of envs, and gives lists. An env that is done is reset, and gives its new first observation."""

    def __init__(self, envs: Sequence[Env | gymnasium.Env]) -> None:
        self.envs, self.envs_num = list(map(with_old_calls, envs)), len(envs)

    def reset(self) -> list[Any]:
        return [env.reset() for env in self.envs]

    def step(self, actions: Iterable[object]) -> tuple[list[Any], ...]:
        rows = []
        for env, action in zip(self.envs, actions, strict=True):
            obs, reward, done, info = env.step(action)
            rows.append((env.reset() if done else obs, reward, done, info))
        return tuple(map(list, zip(*rows, strict=True)))


class MonitorEnv(Wrapper):
    """Keeps each episode's return and length, and puts them in its last step's `info["episode"]`."""

    def __init__(self, env: Env | gymnasium.Env) -> None:
        super().__init__(with_old_calls(env))
        self._returns: list[float] = []
        self._lengths: list[int] = []
        self._running, self._return, self._length, self._steps, self._reported = False, 0.0, 0, 0, 0
        self._started = time.monotonic()

    def reset(self, **kwargs: Any) -> Any:
        self._running, self._return, self._length = True, 0.0, 0
        return self.env.reset(**kwargs)

    def step(self, action: object) -> StepResult:
        obs, reward, done, info = self.env.step(action)
        self._return, self._length, self._steps = self._return + reward, self._length + 1, self._steps + 1
        if done and self._running:
            self._running = False
            self._returns.append(self._return)
            self._lengths.append(self._length)
            info = {**info, "episode": {"r": self._return, "l": self._length, "t": time.monotonic() - self._started}}
        return obs, reward, done, info

    def get_episode_rewards(self) -> list[float]:
        return self._returns

    def get_episode_lengths(self) -> list[int]:
        return self._lengths

    def get_total_steps(self) -> int:
        return self._steps

    def next_episode_results(self) -> Iterator[tuple[float, int]]:
        """The return and the length of each episode that has ended since the last call."""
        first, self._reported = self._reported, len(self._returns)
        return zip(self._returns[first:], self._lengths[first:], strict=True)


class VecNormalizeEnv(Wrapper):
    """Standardises observations, and divides rewards by the standard deviation of the discounted return."""

    def __init__(
        self,
        env: Env | gymnasium.Env,
        ob: bool = True,
        ret: bool = True,
        clipob: float = 10.0,
        cliprew: float = 10.0,
        gamma: float = 0.99,
        epsilon: float = 1e-8,
    ) -> None:
        super().__init__(with_old_calls(env))
        self.ob_rms = RunningMeanStd(shape=self.observation_space.shape) if ob else None
        self.ret_rms = RunningMeanStd() if ret else None
        self.clipob, self.cliprew, self.gamma, self.epsilon = clipob, cliprew, gamma, epsilon
        self.training, self._return = True, 0.0

    def reset(self, **kwargs: Any) -> Any:
        self._return = 0.0
        return self._standardized(self.env.reset(**kwargs))

    def step(self, action: object) -> StepResult:
        obs, reward, done, info = self.env.step(action)
        if self.ret_rms is not None:
            self._return = self.gamma * self._return + reward
            self.ret_rms.update(np.array([self._return]))
            reward = np.clip(reward / np.sqrt(self.ret_rms.var + self.epsilon), -self.cliprew, self.cliprew)
        at_limit = {"bad_transition": True} if info.get("TimeLimit.truncated") else {}
        return self._standardized(obs), reward, done, info | at_limit

    def get_ob_rms(self) -> RunningMeanStd | None:
        return self.ob_rms

    def set_ob_rms(self, ob_rms: RunningMeanStd | None) -> None:
        self.ob_rms = ob_rms

    def train(self) -> None:
        self.training = True

    def eval(self) -> None:
        self.training = False

    def _standardized(self, obs: np.ndarray) -> np.ndarray:
        if self.ob_rms is None:
            return obs
        if self.training:
            self.ob_rms.update(obs[None])
        return ((obs - self.ob_rms.mean) / np.sqrt(self.ob_rms.var + self.epsilon)).clip(-self.clipob, self.clipob)


def wrap_rms(
    env: Env | gymnasium.Env, gamma: float | None, test: bool = False, ob_rms: RunningMeanStd | None = None
) -> VecNormalizeEnv:
    """With `test`, rewards stay as they are, and observations are standardised by a training env's `ob_rms`."""
    env = VecNormalizeEnv(MonitorEnv(env), ret=not test, gamma=0.99 if gamma is None else gamma)
    if test:
        env.eval()
        env.set_ob_rms(ob_rms)
    return env


def get_wrapper_by_cls(env: object, cls: type) -> object:
    """The outermost wrapper of that class, or None."""
    while isinstance(env, Wrapper) and not isinstance(env, cls):
        env = env.env
    return env if isinstance(env, cls) else None


def get_ob_rms(env: object) -> RunningMeanStd | None:
    return getattr(get_wrapper_by_cls(env, VecNormalizeEnv), "ob_rms", None)
