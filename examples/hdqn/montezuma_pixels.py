"""The first room of Montezuma's Revenge from pixels, with objects on the screen as subgoals, as in h-DQN's paper.

From the repository's root:

    parlkit train hdqn --env examples.hdqn.montezuma_pixels:MontezumaPixels-v0 \\
        --config examples/hdqn/montezuma_pixels.toml

The game, its actions and its rewards are those of montezuma.py. The networks and the subgoals see only the screen.
The subgoals hold a function, so to open the run again, give `--subgoals examples.hdqn.montezuma_pixels:SUBGOALS`.
"""

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from examples.hdqn.montezuma import ACTIONS, FRAMES, MontezumaRoom
from parlkit.envs import Subgoals

# The room is cut from the screen, and shrunk to the brightest red in each square of 4 by 4 pixels.
TOP, LEFT, HEIGHT, WIDTH, SQUARE = 52, 8, 32, 36, 4
PLAYER, GOLD = range(200, 229), 232  # their reds

OBJECTS = {  # top, bottom, left and right on the screen
    "middle ladder": (132, 136, 76, 84),
    "right ledge": (132, 136, 128, 144),
    "right ladder": (176, 180, 128, 144),
    "left ladder": (176, 180, 16, 32),
    "left ledge": (132, 136, 16, 32),
    "right doorstep": (88, 92, 124, 136),
    "key": (96, 116, 12, 20),
    "right door": (52, 92, 136, 140),
}
PLACES = [
    np.s_[(top - TOP) // SQUARE : (bottom - TOP) // SQUARE, (left - LEFT) // SQUARE : (right - LEFT) // SQUARE]
    for top, bottom, left, right in OBJECTS.values()
]
VANISHING = [name in ("key", "right door") for name in OBJECTS]
MASKS = np.zeros((len(OBJECTS), HEIGHT, WIDTH), bool)
for mask, place in zip(MASKS, PLACES, strict=True):
    mask[place] = True


def reached(frames: np.ndarray, index: int) -> bool:
    """The paper's internal critic: the player touches the object. The key and the door vanish at that."""
    reds = frames[-1][PLACES[index]].ravel().tolist()
    return GOLD not in reds if VANISHING[index] else any(red in PLAYER for red in reds)


SUBGOALS = Subgoals(list(OBJECTS), reached, masks=MASKS)


class MontezumaPixels(MontezumaRoom):
    """It observes the last two frames."""

    subgoals = SUBGOALS

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        self.observation_space = Box(0, 255, (2, HEIGHT, WIDTH), np.uint8)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        self.previous = None
        return super().reset(seed=seed)

    def observe(self, before: list[int], opened: bool) -> np.ndarray:
        for _ in range(FRAMES * opened):  # a door vanishes a little after it has paid
            self.ale.act(ACTIONS[0])
        reds = self.ale.getScreenRGB()[TOP : TOP + HEIGHT * SQUARE, LEFT : LEFT + WIDTH * SQUARE, 0]
        frame = reds.reshape(HEIGHT, SQUARE, -1).max(axis=1).reshape(HEIGHT, WIDTH, SQUARE).max(axis=2)
        frames, self.previous = [frame if self.previous is None else self.previous, frame], frame
        return np.stack(frames)


gymnasium.register("MontezumaPixels-v0", MontezumaPixels, max_episode_steps=500)
