"""The bit-flipping task of Andrychowicz et al. (2017), registered as parlkit/BitFlip-v0."""

import gymnasium
import numpy as np
from gymnasium import spaces

from parlkit.envs.builtin.pictures import cells
from parlkit.envs.infos import Info
from parlkit.errors import require


class BitFlip(gymnasium.Env):
    """Turn a random string of `bits` bits into another, one flip a step, within `bits` steps.

    Every step pays -1 but the one that reaches the goal, which pays 0 and ends the episode.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, bits: int = 20, render_mode: str | None = None) -> None:
        require(isinstance(bits, int) and 1 <= bits <= 1_000, f"bits must be from 1 to 1,000, not {bits!r}.")
        self.bits, self.render_mode = bits, render_mode
        keys = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = spaces.Dict({key: spaces.MultiBinary(bits) for key in keys})
        self.action_space = spaces.Discrete(bits)

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[dict[str, np.ndarray], Info]:
        super().reset(seed=seed)
        self._state = self._goal = self.np_random.integers(2, size=self.bits, dtype=np.int8)
        while np.array_equal(self._state, self._goal):
            self._goal = self.np_random.integers(2, size=self.bits, dtype=np.int8)
        self._time = 0
        return self._observe(), {}

    def step(self, action: int) -> tuple[dict[str, np.ndarray], float, bool, bool, Info]:
        self._state[action] ^= 1
        self._time += 1
        done = bool(self.compute_terminated(self._state, self._goal, {}))
        return self._observe(), done - 1.0, done, self._time >= self.bits and not done, {"is_success": done}

    def compute_reward(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: object) -> np.ndarray:
        return self.compute_terminated(achieved_goal, desired_goal, info) - 1.0

    def compute_terminated(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: object) -> np.ndarray:
        return (achieved_goal == desired_goal).all(axis=-1)

    def render(self) -> np.ndarray | None:
        """The string above its goal. Bits that differ are red."""
        picture = np.repeat(np.array([60, 235], np.uint8)[np.stack([self._state, self._goal])][..., None], 3, axis=2)
        picture[0, self._state != self._goal, 1:] //= 3
        return cells(picture)

    def _observe(self) -> dict[str, np.ndarray]:
        return {
            "observation": self._state.copy(),
            "achieved_goal": self._state.copy(),
            "desired_goal": self._goal.copy(),
        }
