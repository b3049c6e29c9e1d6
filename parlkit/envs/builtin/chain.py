"""The stochastic decision process of Kulkarni et al. (2016), registered as parlkit/StochasticChain-v0."""

import gymnasium
import numpy as np
from gymnasium import spaces

from parlkit.envs.builtin.pictures import AGENT, FLOOR, GOLD, GREEN, cells

FIRST, START, LAST = 1, 2, 6
LEFT, RIGHT = range(2)


class StochasticChain(gymnasium.Env):
    """States 1 to 6, from 2. Left always works. Right works half the time, and otherwise goes left.

    State 1 ends the episode, and pays 1 if state 6 was visited, else 0.01. The agent sees its state alone.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.observation_space, self.action_space = spaces.Discrete(LAST, start=FIRST), spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[int, dict[str, object]]:
        super().reset(seed=seed)
        self._state, self._visited = START, False
        return self._state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, object]]:
        works = action == RIGHT and self.np_random.random() < 0.5
        self._state = min(self._state + 1, LAST) if works else self._state - 1
        self._visited |= self._state == LAST
        ended = self._state == FIRST
        return self._state, ended * (1.0 if self._visited else 0.01), ended, False, {}

    def render(self) -> np.ndarray | None:
        """The agent is blue, the end green, and state 6 gold until it has been visited."""
        colours = np.array([[GREEN, *[FLOOR] * (LAST - 2), FLOOR if self._visited else GOLD]])
        colours[0, self._state - FIRST] = AGENT
        return cells(colours, 48)
