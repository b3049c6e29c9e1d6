"""Trains parlkit for a score, on its defaults with no preset, and without its own evaluations."""

import sys
from typing import Any

import parlkit
from peers.scores import SCORES, Stopwatch


class UntilReached(parlkit.Hook):
    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch = stopwatch

    def on_step(self, run: Any, step: Any) -> None:
        last = run.steps >= run.settings.steps
        if not self._stopwatch.goes_on(run.steps, run.agent.act, last):
            run.stop()


if __name__ == "__main__":
    watch = Stopwatch()
    unjudged = {"eval_every": 0, "final_episodes": 1}
    options = unjudged | {"preset": "default", "steps": SCORES[watch.env].ours[watch.algorithm]}
    run = parlkit.train(watch.algorithm, watch.env, seed=watch.seed, hooks=[UntilReached(watch)], **options)
    if watch.reached and not watch.has_the_score(parlkit.load(run).act):
        sys.exit("The saved policy doesn't have the score that the agent had.")
    watch.report()
