"""Trains RLtools for a score, with its default settings, which were made for Pendulum."""

import numpy as np

from peers import envs
from peers.on_rltools import compiled
from peers.scores import Stopwatch

SETTINGS = {"SAC": {"STEP_LIMIT": 30_000}, "PPO": {"TOTAL_STEP_LIMIT": 1_000_000, "EPISODE_STEP_LIMIT": 200}}
STEPS_PER_CALL = {"SAC": 1, "PPO": 64 * 64}

if __name__ == "__main__":
    watch = Stopwatch()
    start, seconds = compiled(watch.algorithm, watch.env, **SETTINGS[watch.algorithm])
    watch.leave_out(seconds)
    run, high = start(watch.seed), envs.make(watch.env).action_space.high

    def policy(observations: np.ndarray) -> np.ndarray:
        return high * np.array([run.action(obs) for obs in observations]).clip(-1, 1)

    steps, last = 0, False
    while not last:
        steps, last = steps + STEPS_PER_CALL[watch.algorithm], run.step()
        last |= not watch.goes_on(steps, policy, last)
    watch.report()
