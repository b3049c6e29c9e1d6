"""A replay memory for stacked frames, which stores each frame once."""

from collections.abc import Mapping

import numpy as np

from parlkit.data import Column, State
from parlkit.envs import Spaces
from parlkit.errors import require
from parlkit.replay.memory import Arrays, ReplayMemory
from parlkit.replay.priorities import Priorities


class FrameMemory(ReplayMemory):
    """A replay memory for images, which stores each frame of a frame stack once.

    A frame is one channel. Rows hold the serial numbers of their frames, which lie in a ring buffer of their own. The
    overlap between consecutive stacks is checked by comparing pixels, so any images are stored correctly.

    An episode's first observation takes extra frames, for which the ring has 2% to spare. If episodes are so short that
    this runs out, the oldest rows are no longer drawn.

    Args:
        new_channels: The number of channels that each step adds: 1 for a stack of grey frames, or None for all.
    """

    def __init__(
        self, capacity: int, n_step: int = 1, priorities: Priorities | None = None, *, new_channels: int | None = None
    ) -> None:
        super().__init__(capacity, n_step, priorities)
        require(new_channels is None or new_channels >= 1, f"new_channels must be at least 1, not {new_channels}.")
        self._new_channels = new_channels
        self._written = 0
        self._latest: dict[int, list[int]] = {}  # the frames of each env's last observation

    def intact(self, rows: np.ndarray) -> np.ndarray:
        """(B,) bools, true for the rows whose frames have not been overwritten."""
        return self._arrays["obs"][rows, 0] >= self._written - len(self._arrays["frames"])

    def get_state(self) -> State:
        latest = [[env, list(serials)] for env, serials in self._latest.items()]
        return {**super().get_state(), "written": self._written, "latest": latest}

    def set_state(self, state: State) -> None:
        self._written, self._latest = state["written"], {env: list(serials) for env, serials in state["latest"]}
        super().set_state(state)

    def _layout_for(self, spaces: Spaces, columns: Mapping[str, Column]) -> Arrays:
        layout = spaces.observations
        require(spaces.has_images, f"A FrameMemory holds images, not {layout.space}. Use a ReplayMemory.")
        stack, *frame = spaces._stored_shape
        serials = ((self.capacity, stack), np.int64)
        frames = (
            ((self.capacity + self.capacity // 50) * (self._new_channels or stack) + 4 * stack, *frame),
            layout.dtype,
        )
        return {**super()._layout_for(spaces, columns), "obs": serials, "next_obs": serials, "frames": frames}

    def _filled(self, name: str) -> int:
        return min(self._written, len(self._arrays[name])) if name == "frames" else len(self)

    def _stored(self, env: int, obs: np.ndarray, next_obs: np.ndarray) -> tuple[list[int], list[int]]:
        serials = self._latest.get(env)
        oldest_safe = self._written + len(obs) - len(self._arrays["frames"])
        if not serials or serials[0] < oldest_safe or self._restored(np.array(serials)).tobytes() != obs.tobytes():
            serials = self._write(obs)
        new = self._new_channels or len(obs)
        shifted = obs[new:].tobytes() == next_obs[:-new].tobytes()
        self._latest[env] = serials[new:] + self._write(next_obs[-new:]) if shifted else self._write(next_obs)
        return serials, self._latest[env]

    def _write(self, stack: np.ndarray) -> list[int]:
        ring, serials = self._arrays["frames"], []
        for index, frame in enumerate(stack):
            if not index or not np.array_equal(frame, stack[index - 1]):  # a first stack repeats its padding
                ring[self._written % len(ring)] = frame
                self._written += 1
            serials.append(self._written - 1)
        return serials

    def _restored(self, stored: np.ndarray) -> np.ndarray:
        frames = self._arrays["frames"]
        return frames.take(stored % len(frames), axis=0)

    def _draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        rows = super()._draw(size, rng)
        while (lost := ~self.intact(rows)).any():  # it ends, because the newest row is always intact
            if self.priorities:
                self.priorities.exclude(rows[lost])
            rows[lost] = super()._draw(int(lost.sum()), rng)
        return rows
