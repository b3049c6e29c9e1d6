"""Stacks each observation with those before it in its episode."""

import numpy as np

from parlkit.data import State


class FrameStack:
    """Packed observations are joined along their first axis, oldest first. An episode's first one fills the stack."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._before: dict[int, np.ndarray] = {}  # for each env, all of its next stack but the newest

    def stacked(self, packed: np.ndarray) -> np.ndarray:
        """For envs 0 to N - 1. It remembers nothing."""
        return np.stack([self._with(env, newest) for env, newest in enumerate(packed)])

    def push(self, packed: np.ndarray) -> np.ndarray:
        """The same, and these observations then come before the next."""
        stacks = self.stacked(packed)
        self._before.update(enumerate(stacks[:, packed.shape[1] :]))
        return stacks

    def transitions(
        self, envs: list[int], obs: np.ndarray, next_obs: np.ndarray, ended: list[bool]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The stacks before and after each row, in order. An env may have several rows."""
        before, after = [], []
        for env, now, then, last in zip(envs, obs, next_obs, ended, strict=True):
            before.append(self._with(env, now))
            self._before[env] = before[-1][len(now) :]
            after.append(self._with(env, then))
            if last:
                del self._before[env]
        return np.stack(before), np.stack(after)

    def reset(self, env: int | None = None) -> None:
        """Start an episode in one env, or in all."""
        self._before = {other: frames for other, frames in self._before.items() if env not in (None, other)}

    def get_state(self) -> State:
        return {"before": [[env, frames] for env, frames in sorted(self._before.items())]}

    def set_state(self, state: State) -> None:
        self._before = {env: frames.copy() for env, frames in state["before"]}

    def _with(self, env: int, newest: np.ndarray) -> np.ndarray:
        return np.concatenate([self._before[env], newest] if env in self._before else [newest] * self._size)
