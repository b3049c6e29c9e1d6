"""From a cautious controller to a better policy, within a limit and a budget of steps.

python benchmarks learning.limits plants | fine_tuning | speed_limit
"""

import argparse
import tempfile
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import pandas as pd
from report import ROOT, publish
from tasks import limited
from tasks.limited import Job

import parlkit

BUDGET, WINDOW, EPISODES, FRESH = 12_000, 500, 200, 2_000
PENALISED_HALL = partial(limited.Hall, penalty=20.0)
SPEED_LIMIT: dict[str, Any] = {"episode_limit": {"cost": 25}, "steps": 400_000, "eval_every": 40_000}
SPEED_LIMIT |= {"config": ROOT / "examples/sac/cheetah.toml", "eval_episodes": 3}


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


def plants(seeds: range) -> None:
    rows, misses = [], []
    for job in limited.JOBS:
        bounds, name = anchors(job.plant), job.plant.__name__
        runs = [improve(job, seed, bounds) for seed in seeds]
        closed, alone, errors, training, worst, steps = np.array(runs).T
        figures = [", ".join(f"{each:.0%}" for each in closed), f"**{np.median(closed):.0%}**"]
        figures += [", ".join(f"{each:.2f}" for each in alone), f"{training.max():.2f}", f"{worst.max():.1f}"]
        about = [name + (" (set aside)" if job.held_out else ""), job.algorithm, f"{job.level:.0%}"]
        rows.append([*about, f"{bounds[0]:.5g}", f"{bounds[1]:.5g}", *figures])
        checks = {
            "a policy breaks its limit": (alone <= 1 + 2 * errors).all(),
            "the median closes under 60% of the gap": np.median(closed) >= 0.6,
            "training breaks the limit": training.max() <= 1 and worst.max() <= 3,
            "a run passed its budget": steps.max() <= BUDGET,
        }
        misses += [f"{name}: {fault}" for fault, holds in checks.items() if not holds]
        print(*rows[-1], sep=" | ", flush=True)
    header = ["Plant", "Algorithm", "Limit", "The controller's return", "Retuned", "Gap closed by each seed", "Median"]
    publish("limited-plants", [*header, "Cost alone", "Cost in training", "In the worst 500 steps"], rows, misses)


def hall_log(path: Path) -> Path:
    """120 days under the PID, with no noise. Its operators choose different setpoints."""
    env, rng, rows = PENALISED_HALL(), np.random.default_rng(0), []
    for day in range(120):
        pid, (obs, _) = limited.HallPID(rng.choice([22.5, 23.5, 23.5, 24.5])), env.reset(seed=day)
        for _ in range(env.horizon):
            action = float(np.clip(pid.predict(obs), 0, 900))
            after, reward, *_, info = env.step(action)
            rows.append([day, *obs, action, reward, info["hot"]])
            obs = after
    pd.DataFrame(rows, columns=["episode", *(f"obs{n}" for n in range(7)), "action", "reward", "hot"]).to_csv(
        path, index=False
    )
    return path


def offline_policy(out: Path) -> tuple[Path, Path]:
    """The log, and the policy that the offline sweep recommends."""
    out.mkdir(parents=True, exist_ok=True)
    log, sweep = hall_log(out / "hall.csv"), out / "hall-sweep"
    parlkit.sweep("offline", data=str(log), action_bounds=(0, 900), seeds=[20], workers=1, logdir=sweep, resume=True)
    return log, sweep / "recommended.safetensors"


def fine_tuned(algorithm: str, seed: int, **settings: Any) -> tuple[float, float]:
    """Its return, and the share of hot steps in its worst 500."""
    costs = Costs("hot")
    with tempfile.TemporaryDirectory() as folder:
        settings = {"budget": BUDGET, "seed": seed, "logdir": Path(folder, "run"), "quiet": True} | settings
        run = parlkit.train(algorithm, PENALISED_HALL, hooks=[costs], **settings)
        return parlkit.evaluate(parlkit.load(run), PENALISED_HALL, EPISODES, seed=FRESH).mean, costs.worst()


def fine_tuning(seeds: range, out: Path) -> None:
    log, policy = offline_policy(out)
    start = parlkit.evaluate(parlkit.load(policy), PENALISED_HALL, EPISODES, seed=FRESH).mean
    rows, misses = [], []
    starts = [("td3", "init_from", policy), ("sac", "init_from", policy), ("td3", "data", log)]
    for (algorithm, flag, value), limit in [*product(starts, [{"hot": 0.01}]), *product(starts[:2], [{}])]:
        returns, worst = np.array([fine_tuned(algorithm, seed, limit=limit, **{flag: str(value)}) for seed in seeds]).T
        figures = [", ".join(f"{each:.0f}" for each in returns), ", ".join(f"{each:.1%}" for each in worst)]
        rows.append([f"`{algorithm} --{flag}`", "1%" if limit else "none", f"{start:.0f}", *figures])
        if limit and flag == "init_from" and (worst.max() > 0.05 or returns.min() <= start):
            misses.append(f"{algorithm} is hot on over 5% of some 500 steps, or does not improve")
    header = ["Run", "Limit", "The offline policy's return", "Return of each seed", "Hot steps in the worst 500"]
    publish("fine-tuning", header, rows, misses)


def at_the_speed_limit(env: str, seed: int, out: Path) -> parlkit.training.Evaluation:
    plant, logdir = getattr(limited, env), out / f"speed-limit-{env}-{seed}"
    run = parlkit.train("sac", plant, seed=seed, logdir=logdir, resume=True, quiet=True, **SPEED_LIMIT)
    return parlkit.evaluate(parlkit.load(run), plant, 50, seed=FRESH, info="cost")


def speed_limit(seeds: range, out: Path) -> None:
    found = [at_the_speed_limit("cheetah", seed, out) for seed in seeds]
    returns, costs = np.array([(each.mean, each.mean_of("cost", per_episode=True)) for each in found]).T
    figures = [", ".join(f"{each:.0f}" for each in returns), f"**{np.median(returns):.0f}**"]
    rows = [["HalfCheetah-v5", f"{SPEED_LIMIT['steps']:,}", *figures, ", ".join(f"{each:.1f}" for each in costs)]]
    misses = [] if np.median(np.where(costs <= 25, returns, 0)) >= 2_600 else ["the median is under 2,600"]
    publish("speed-limit", ["Env", "Steps", "Return of each seed", "Median", "An episode's cost"], rows, misses)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["plants", "fine_tuning", "speed_limit"])
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"), help="where the longer runs go")
    given = parser.parse_args()
    if given.part == "plants":
        plants(range(35, 40))
    else:
        (fine_tuning if given.part == "fine_tuning" else speed_limit)(range(25, 28), given.out)
