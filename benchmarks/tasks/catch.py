"""A game of pixels that is far cheaper than Pong, for PARL's Atari examples. It has what `wrap_deepmind` asks of one.

Copy this file into the example's folder, and set its `env_name` to `catch:Catch-v0`.
"""

from types import SimpleNamespace

import gym
import numpy as np

SIDE, PIXELS, BALLS = 7, 6, 40


class Catch(gym.Env):
    """Each of 40 balls is a life. A catch with the paddle pays 1 and a miss -1, so random play gets about -29."""

    observation_space = gym.spaces.Box(0, 255, (SIDE * PIXELS, SIDE * PIXELS), np.uint8)
    action_space = gym.spaces.Discrete(3)

    def __init__(self):
        self.np_random = np.random.RandomState()
        self.ale = SimpleNamespace(lives=lambda: self.balls_left)

    def get_action_meanings(self):
        return ["NOOP", "LEFT", "RIGHT"]

    def reset(self):
        self.balls_left = BALLS
        self._drop()
        return self._screen()

    def step(self, action):
        self.paddle = min(max(self.paddle + (0, -1, 1)[action], 0), SIDE - 1)
        self.row += 1
        reward = 0
        if self.row == SIDE - 1:
            reward = 1 if self.column == self.paddle else -1
            self.balls_left -= 1
            self._drop()
        return self._screen(), reward, self.balls_left == 0, {}

    def _drop(self):
        self.row, self.column, self.paddle = 0, self.np_random.randint(SIDE), SIDE // 2

    def _screen(self):
        cells = np.zeros((SIDE, SIDE), np.uint8)
        cells[self.row, self.column] = cells[-1, self.paddle] = 255
        return cells.repeat(PIXELS, axis=0).repeat(PIXELS, axis=1)


gym.register("Catch-v0", Catch)
