"""Envs that wait in each step, as a simulator or a robot would."""

import time

import gymnasium


class Waiting(gymnasium.Wrapper):
    def __init__(self, name: str, seconds: float) -> None:
        super().__init__(gymnasium.make(name))
        self.seconds = seconds

    def step(self, action):
        time.sleep(self.seconds)
        return self.env.step(action)


gymnasium.register("SlowPendulum-v0", lambda: Waiting("Pendulum-v1", 0.005), max_episode_steps=200)
