"""A key and a door in the four rooms of Sutton, Precup and Singh (1999), registered as parlkit/KeyDoor-v0."""

import gymnasium
import numpy as np
from gymnasium import spaces

from parlkit.envs.builtin.pictures import AGENT, FLOOR, GOLD, GREEN, WALL, cells
from parlkit.envs.subgoals import Regions

_MAP = """
#############
#.....#.....#
#.....#.....#
#...........#
#.....#.....#
#.....#.....#
##.####.....#
#.....###.###
#.....#.....#
#.....#.....#
#...........#
#.....#.....#
#############
"""
WALLS = np.array([[cell == "#" for cell in line] for line in _MAP.split()])
KEY, DOOR = (11, 11), (1, 1)
DOORWAYS = {"north doorway": (3, 6), "east doorway": (7, 9), "south doorway": (10, 6), "west doorway": (6, 2)}
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))  # up, right, down, left
SLIP = 0.1


class KeyDoor(gymnasium.Env):
    """Fetch the key from the bottom-right corner to the door in the top-left one, which pays 1 and ends the episode.

    The observation is (row, column, whether it holds the key). The agent starts anywhere in the top-left room. One
    move in ten slips, and goes one of the other three ways.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 8}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.observation_space, self.action_space = spaces.MultiDiscrete([*WALLS.shape, 2]), spaces.Discrete(4)
        places = sorted((DOORWAYS | {"key": KEY, "door": DOOR}).items())  # by name, so their order says nothing
        self.subgoals = Regions(self.observation_space, {name: dict(enumerate(cell)) for name, cell in places})

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[np.ndarray, dict[str, object]]:
        super().reset(seed=seed)
        self._cell, self._key = tuple(self.np_random.integers(1, 6, size=2).tolist()), False
        return np.array([*self._cell, self._key]), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, object]]:
        if self.np_random.random() < SLIP:
            action = (action + int(self.np_random.integers(1, 4))) % 4
        target = self._cell[0] + MOVES[action][0], self._cell[1] + MOVES[action][1]
        self._cell = self._cell if WALLS[target] else target
        self._key |= self._cell == KEY
        opened = self._key and self._cell == DOOR
        return np.array([*self._cell, self._key]), float(opened), opened, False, {"is_success": opened}

    def render(self) -> np.ndarray | None:
        """The door is green, and the key gold. The agent is blue, and gold once it holds the key."""
        colours = np.where(WALLS[..., None], WALL, FLOOR)
        colours[DOOR], colours[KEY] = GREEN, FLOOR if self._key else GOLD
        colours[self._cell] = GOLD if self._key else AGENT
        return cells(colours)
