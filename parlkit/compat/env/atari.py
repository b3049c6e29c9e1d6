"""`parl.env.atari_wrappers.wrap_deepmind`: the preprocessing of Mnih et al. (2015), with no need of OpenCV."""

from collections import deque
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from parlkit.compat.env.old_gym import Env, StepResult, Wrapper
from parlkit.compat.env.rollouts import MonitorEnv
from parlkit.errors import require

_NOOP, _FIRE, _MAX_NOOPS, _STACK = 0, 1, 30, 4
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def wrap_deepmind(
    env: Env,
    dim: int = 84,
    framestack: bool = True,
    obs_format: str = "NHWC",
    test: bool = False,
    test_episodes: int = 3,
) -> Wrapper:
    """Grey (dim, dim) frames, or stacks of four. A lost life ends an episode, and rewards are signs.

    With `test`, `get_real_done()` says when `test_episodes` whole games have been played, and
    `get_eval_rewards()` gives their true scores.
    """
    require(obs_format in ("NHWC", "NCHW"), f"obs_format is NHWC or NCHW, not {obs_format!r}.")
    require(hasattr(env.unwrapped, "ale"), f"wrap_deepmind takes an Atari env, not {type(env.unwrapped).__name__}.")
    games = MonitorEnv(env)
    frames = _Frames(_Lives(games), dim, framestack, axis=0 if obs_format == "NCHW" else 2)
    return _Test(frames, games.get_episode_rewards(), test_episodes) if test else frames


class _Lives(Wrapper):
    """Skips frames, and starts games with no-ops and lives with FIRE."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._skip = 4 if "NoFrameskip" in env.spec.id else 1
        self._fires = "FIRE" in env.unwrapped.get_action_meanings()
        self._over, self._lives = True, 0

    def reset(self, **kwargs: object) -> np.ndarray:
        if self._over:
            self.env.reset(**kwargs)
            self._over = False
            for _ in range(self.unwrapped.np_random.randint(_MAX_NOOPS)):
                self._play(_NOOP, 1)
        for action in [_NOOP, _FIRE, 2] if self._fires else [_NOOP]:
            screen = self._play(action, self._skip)[0]
            if self._over:
                return self.reset()
        self._lives = self.unwrapped.ale.lives()
        return screen

    def step(self, action: object) -> StepResult:
        screen, reward, info = self._play(action, self._skip)
        before, self._lives = self._lives, self.unwrapped.ale.lives()
        return screen, np.sign(reward), self._over or 0 < self._lives < before, info

    def _play(self, action: object, frames: int) -> tuple[np.ndarray, float, dict[str, Any]]:
        screens, total = [], 0.0
        for _ in range(frames):
            screen, reward, done, info = self.env.step(action)
            screens.append(screen)
            total += reward
            if done:
                break
        self._over = self._over or done
        return np.maximum(screens[-1], screens[-min(2, len(screens))]), total, info  # sprites flicker


class _Frames(Wrapper):
    def __init__(self, env: Env, dim: int, stacked: bool, axis: int) -> None:
        super().__init__(env)
        self._rows, self._columns = (_averaging(side, dim) for side in env.observation_space.shape[:2])
        self._recent: deque[np.ndarray] = deque([np.zeros((dim, dim), np.uint8)] * _STACK, _STACK)
        self._axis = axis if stacked else None
        self.observation_space = Box(0, 255, self._observation().shape, np.uint8)

    def reset(self, **kwargs: object) -> np.ndarray:
        self._recent.extend([self._shrunk(self.env.reset(**kwargs))] * _STACK)
        return self._observation()

    def step(self, action: object) -> StepResult:
        screen, reward, done, info = self.env.step(action)
        self._recent.append(self._shrunk(screen))
        return self._observation(), reward, done, info

    def _shrunk(self, screen: np.ndarray) -> np.ndarray:
        grey = (screen.reshape(-1, 3) @ _LUMA).reshape(screen.shape[:2]) if screen.ndim == 3 else screen
        return (self._rows @ grey @ self._columns.T).round().astype(np.uint8)

    def _observation(self) -> np.ndarray:
        return self._recent[-1] if self._axis is None else np.stack(self._recent, self._axis)


def _averaging(before: int, after: int) -> np.ndarray:
    """The (after, before) matrix that makes each new pixel the mean of the area that it covers."""
    edges = np.linspace(0, before, after + 1)
    covered = (edges[:, None] - np.arange(before)).clip(0, 1)
    return (np.diff(covered, axis=0) * after / before).astype(np.float32)


class _Test(Wrapper):
    def __init__(self, env: Env, scores: list[float], games: int) -> None:
        super().__init__(env)
        self._scores, self._games, self._done, self._first = scores, games, False, 0
        self._reported: list[float] | None = None

    def reset(self, **kwargs: object) -> np.ndarray:
        obs = self.env.reset(**kwargs)
        self._done = len(self._scores) >= self._first + self._games
        if self._done:
            self._reported = self._scores[self._first : self._first + self._games]
            self._first += self._games
        return obs

    def get_real_done(self) -> bool:
        return self._done

    def get_eval_rewards(self) -> list[float] | None:
        return self._reported
