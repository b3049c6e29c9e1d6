"""The first room of Montezuma's Revenge, with observations and subgoals read from the console's RAM.

From the repository's root:

    parlkit train hdqn --env examples.hdqn.montezuma:MontezumaRoom-v0 --config examples/hdqn/montezuma.toml

The rewards are the game's: 100 for the key, and 300 for a door. An episode ends at a door or with the last life.
"""

import ale_py
import gymnasium
import numpy as np
from ale_py import roms
from gymnasium.spaces import Discrete, MultiDiscrete

from parlkit.envs import Regions

ACTIONS = [getattr(ale_py.Action, name) for name in ("NOOP", "UP", "RIGHT", "LEFT", "DOWN", "RIGHTFIRE", "LEFTFIRE")]
FRAMES, MOST_NOOPS, DOOR_REWARD = 6, 30, 300
X, Y, SKULL, DYING, INVENTORY, JUMP = 42, 43, 47, 55, 65, 86  # addresses
CELL, FLOOR = 3, 147  # a cell's side, and the lowest y

# Column, row, the way the player is moving, the phase of a jump, the skull's place and way, the key, and a door.
SPACE = MultiDiscrete([52, 37, 3, 6, 13, 2, 2, 2])


def near(x: int, y: int) -> dict:
    """Standing or hanging within a cell of this point."""
    return {0: (x // CELL - 1, x // CELL + 1), 1: (y - FLOOR) // CELL, 3: 0}


PLACES = {
    "middle ladder": near(77, 192),
    "right ledge": near(133, 192),
    "right ladder": near(133, 148),
    "left ladder": near(21, 148),
    "left ledge": near(21, 192),
    "right door": near(127, 235),
    "key": {6: 1},
    "door opened": {7: 1},
}


class MontezumaRoom(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 60 // FRAMES}
    subgoals = Regions(SPACE, PLACES)

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode, self.observation_space, self.action_space = render_mode, SPACE, Discrete(len(ACTIONS))
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self.ale = ale_py.ALEInterface()
        self.ale.setFloat("repeat_action_probability", 0.0)
        self.ale.loadROM(roms.get_rom_path("montezuma_revenge"))
        self.start = self.ale.cloneState()

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.ale.restoreState(self.start)
        for _ in range(self.np_random.integers(MOST_NOOPS) + 1):
            self.ale.act(ale_py.Action.NOOP)
        return self.observe(self.ram(), opened=False), {}

    def step(self, action: int) -> tuple:
        before = self.ram()
        reward = sum(self.ale.act(ACTIONS[action]) for _ in range(FRAMES))
        while self.ram()[DYING] and not self.ale.game_over():  # no action counts until the next life begins
            reward += self.ale.act(ale_py.Action.NOOP)
        opened = reward >= DOOR_REWARD
        return self.observe(before, opened), reward, opened or self.ale.game_over(), False, {}

    def render(self) -> np.ndarray:
        return self.ale.getScreenRGB()

    def ram(self) -> list[int]:
        return self.ale.getRAM().tolist()

    def observe(self, before: list[int], opened: bool) -> np.ndarray:
        ram = self.ram()
        player = [ram[X] // CELL, (ram[Y] - FLOOR) // CELL, np.sign(ram[X] - before[X]) + 1]
        jump = 0 if ram[JUMP] == 255 else 1 + ram[JUMP] // 4
        skull = [(ram[SKULL] - 22) // 4, ram[SKULL] > before[SKULL]]
        return np.clip([*player, jump, *skull, ram[INVENTORY] > 0, opened], 0, SPACE.nvec - 1)


gymnasium.register("MontezumaRoom-v0", MontezumaRoom, max_episode_steps=500)
