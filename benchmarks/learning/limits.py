"""From a cautious controller to a better policy, within a limit and a budget of steps.

python benchmarks learning.limits [plants | fine_tuning | speed_limit]
"""

import tempfile
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from tasks import limited
from tasks.limited import Job

import parlkit

BUDGET, WINDOW, EPISODES, FRESH = 12_000, 500, 200, 2_000


class Outcome(NamedTuple):
    closed: float  # the share of the gap from the controller to its best retuning
    alone: float  # the cost's mean under the loaded policy, in limits
    error: float  # its standard error
    training: float  # the cost's mean over all training steps, in limits
    worst: float  # the same in the worst 500 steps
    steps: int


class Costs(parlkit.Hook):
    def __init__(self, key: str) -> None:
        self.key, self.values = key, list[float]()

    def on_step(self, run: Any, step: parlkit.Step) -> None:
        self.values += [info[self.key] for info in step.info or ()]

    def worst(self) -> float:
        return float(np.convolve(self.values, np.ones(WINDOW), "valid").max() / WINDOW)


@cache
def anchors(plant: type[gymnasium.Env]) -> tuple[float, float]:
    """The returns of the controller and of its best retuning that keeps the limit, on the episodes that judge."""
    job = next(job for job in limited.JOBS if job.plant is plant)

    def play(episodes: int, *tuning: float) -> parlkit.training.Evaluation:
        return parlkit.evaluate(job.controller(*tuning), plant, episodes, seed=FRESH, info=[job.key])

    rough = {tuning: play(20, *tuning) for tuning in job.retunings}
    near = [tuning for tuning, found in rough.items() if found.mean_of(job.key) <= 2 * job.level]
    exact = [play(EPISODES, *tuning) for tuning in sorted(near, key=lambda tuning: -rough[tuning].mean)[:20]]
    return play(EPISODES).mean, max(found.mean for found in exact if found.mean_of(job.key) <= job.level)


def improve(job: Job, seed: int, bounds: tuple[float, float], **settings: Any) -> Outcome:
    costs = Costs(job.key)
    settings = {"controller": job.controller, "limit": {job.key: job.level}, "budget": BUDGET} | settings
    with tempfile.TemporaryDirectory() as folder:
        logdir = Path(folder, "run")
        run = parlkit.train(job.algorithm, job.plant, hooks=[costs], seed=seed, logdir=logdir, quiet=True, **settings)
        found = parlkit.evaluate(parlkit.load(run), job.plant, EPISODES, seed=FRESH, info=[job.key])
    rates = np.array([episode.totals[job.key] / episode.length for episode in found.episodes]) / job.level
    closed = (found.mean - bounds[0]) / (bounds[1] - bounds[0])
    in_training = np.mean(costs.values) / job.level, costs.worst() / job.level
    return Outcome(closed, rates.mean(), rates.std(ddof=1) / EPISODES**0.5, *in_training, run.result["env_steps"])
