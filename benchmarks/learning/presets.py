"""Trains each preset on several seeds, and writes the tables and curves in docs/.

    python benchmarks learning.presets dqn        # or another of the suites in suites.py

It resumes if run again, and exits with an error if a target is missed.
"""

import argparse
import json
import re
import sys
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

import gymnasium
from processes import parlkit_command
from report import IMAGES, publish

import parlkit
from learning import exact
from learning.suites import SUITES, Suite, Task
from parlkit.cli import parse_settings
from parlkit.envs.makers import find_env
from parlkit.recipes.registry import BUILT_IN
from parlkit.training.logs.metrics import read_metrics
from parlkit.training.logs.plots import draw
from parlkit.training.saving.config import recorded_settings

EVALUATION_SEED = 2_000  # no run has it as its seed, so these episodes are new to every policy


class Verdict(NamedTuple):
    row: dict[str, object]
    scores: list[float]
    misses: list[str]


def folder_of(task: Task, out: Path) -> Path:
    return out / "-".join([task.algorithm, re.split("[/:]", task.env)[-1], *re.findall(r"\w+", task.variant)])


def train(task: Task, out: Path, workers: int) -> list[Path]:
    sweep = folder_of(task, out)
    command = ["sweep", task.algorithm, "--env", task.env, *task.flags, "--seeds", *task.seeds]
    parlkit_command(*command, f"--workers={workers}", f"--logdir={sweep}", "--resume")
    runs = [sweep / "trial-000" / f"seed-{seed}" for seed in task.seeds]
    for seed, run in zip(task.seeds, runs, strict=True):
        now = parse_settings(BUILT_IN[task.algorithm], ["--env", task.env, *task.flags, f"--seed={seed}"])
        then = type(now)(**json.loads((run / "config.json").read_text())["settings"])
        if recorded_settings(then) != recorded_settings(now):
            sys.exit(f"The settings have changed since {run} was trained. Remove {sweep}, or use another --out.")
    return runs


def judge(task: Task, runs: list[Path]) -> Verdict:
    agents = [parlkit.load(run, subgoals=task.subgoals) for run in runs]
    results = [json.loads((run / "result.json").read_text()) for run in runs]
    row: dict[str, object] = {
        "Env": task.env,
        "Algorithm": task.label,
        BUILT_IN[task.algorithm].unit.title(): f"{results[0]['steps']:,}",
        "Seconds": f"{median(result['seconds'] for result in results):,.0f}",
        "Seeds": f"{task.seeds[0]} to {task.seeds[-1]}" if len(task.seeds) > 1 else task.seeds[0],
        **task.facts,
    }
    if task.gap is not None:
        optimum, values = exact.value(task.env), [exact.value(task.env, agent.predict) for agent in agents]
        row |= {"Exact return of each": ", ".join(f"{value:.4f}" for value in values), "Optimum": f"{optimum:.4f}"}
        row["Target"] = f"every seed within {task.gap}"
        return Verdict(row, values, [f"{task.env}: {value:.4f}" for value in values if value < optimum - task.gap])

    evaluations = [parlkit.evaluate(agent, task.env, task.episodes, seed=EVALUATION_SEED) for agent in agents]
    scores = [each.mean if each.success_rate is None else each.success_rate for each in evaluations]
    kind = "Return" if evaluations[0].success_rate is None else "Success"
    row |= {"Episodes": task.episodes, f"{kind} of each": ", ".join(f"{score:.4g}" for score in scores)}
    if len(scores) > 1:
        row |= {"Median": f"{median(scores):.4g}", "Mean": f"{fmean(scores):.4g}"}
    row["Target"] = ", ".join([*map(str, task.targets), *["every seed above the next row's"] * task.beats_next])
    if task.last_steps:
        row["Training return at the end"] = ", ".join(f"{late_return(run, task.last_steps):.4g}" for run in runs)
    if task.milestone is not None:
        row[f"Training return first {task.milestone:+g}"] = "; ".join(
            first_reaching(run, task.milestone) for run in runs
        )
    missed = [target for target in task.targets if target.summary(scores) < target.least]
    return Verdict(row, scores, [f"{task.env}, {task.label}: {target}" for target in missed])


def random_return(name: str, episodes: int = 100) -> float:
    """The mean return of uniform actions."""
    scores = []
    with gymnasium.make(find_env(name)) as env:
        env.action_space.seed(EVALUATION_SEED)
        for episode in range(episodes):
            env.reset(seed=EVALUATION_SEED + episode)
            total, ended = 0.0, False
            while not ended:
                _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
                total, ended = total + reward, terminated or truncated
            scores.append(total)
    return fmean(scores)


def late_return(run: Path, steps: int) -> float:
    """The mean of the logged training returns over the run's last `steps`."""
    rows = [row for row in read_metrics(run / "metrics.csv") if "train/return" in row]
    return fmean(row["train/return"] for row in rows if row["step"] > rows[-1]["step"] - steps)


def first_reaching(run: Path, level: float) -> str:
    rows = [row for row in read_metrics(run / "metrics.csv") if row.get("train/return", level - 1) >= level]
    return f"{rows[0]['step']:,} steps, {rows[0]['time/seconds'] / 60:.0f} min" if rows else "never"


def options(description: str | None, suites: Iterable[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", choices=list(suites))
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"), help="where the runs go")
    parser.add_argument("--workers", type=int, default=2, help="runs at a time")
    return parser


def run_suite(suite: Suite, arguments: argparse.Namespace) -> None:
    curve, tasks = suite
    runs = [train(task, arguments.out, arguments.workers) for task in tasks]
    verdicts = list(map(judge, tasks, runs))
    misses = [miss for verdict in verdicts for miss in verdict.misses]
    for task, (own, other) in zip(tasks, pairwise(verdicts), strict=False):
        if task.beats_next and min(own.scores) <= max(other.scores):
            misses.append(f"{task.env}: {task.label} is not clearly ahead")
    if curve:
        panels: dict[str, dict[str, list[Path]]] = {}
        for task, own in zip(tasks, runs, strict=True):
            panels.setdefault(task.env, {})[task.label] = own
        draw(panels, IMAGES / f"{arguments.suite}.png", curve)
    header = list(verdicts[0].row)
    publish(arguments.suite, header, [[verdict.row.get(name, "") for name in header] for verdict in verdicts], misses)


if __name__ == "__main__":
    parser = options(__doc__, SUITES)
    parser.add_argument("--seeds", type=int, metavar="N", help="only the first N seeds of each task")
    given = parser.parse_args()
    curve, tasks = SUITES[given.suite]
    run_suite(Suite(curve, [task._replace(seeds=task.seeds[: given.seeds]) for task in tasks]), given)
