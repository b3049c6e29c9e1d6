"""Trains parlkit for a score, with its tuned settings, and without its own evaluations."""

import sys
from pathlib import Path
from typing import Any

import parlkit
from peers.scores import Stopwatch

EXAMPLES = Path(__file__).parents[2] / "examples"
TUNED = {
    "LunarLander-v3": {"config": EXAMPLES / "ppo/lunar_lander.toml"},
    "Hopper-v5": {"preset": "mujoco"},
    "HalfCheetah-v5": {"config": EXAMPLES / "sac/cheetah.toml"},
}


class UntilReached(parlkit.Hook):
    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch = stopwatch

    def on_step(self, run: Any, step: Any) -> None:
        last = run.steps >= run.settings.steps
        if not self._stopwatch.goes_on(run.steps, run.agent.act, last):
            run.stop()


if __name__ == "__main__":
    watch = Stopwatch()
    unjudged = {"eval_every": 0, "final_episodes": 1} | TUNED.get(watch.env, {})
    unjudged |= {"bins": 0} if watch.algorithm == "sac" else {}  # categorical critics save steps, and not time
    run = parlkit.train(watch.algorithm, watch.env, seed=watch.seed, hooks=[UntilReached(watch)], **unjudged)
    if watch.reached and not watch.has_the_score(parlkit.load(run).act):
        sys.exit("The saved policy doesn't have the score that the agent had.")
    watch.report()
