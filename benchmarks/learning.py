"""Trains each preset on several seeds, and writes the tables and curves in docs/.

    python benchmarks/learning.py dqn        # or another of the suites in suites.py

It resumes if run again, and exits with an error if a target is missed.
"""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean, median

import exact
from report import IMAGES, publish
from suites import SUITES, Suite, Task

import parlkit
from parlkit.cli import parse_settings
from parlkit.recipes.catalogue import ALGORITHMS
from parlkit.training.folder import describe
from parlkit.training.metrics import read_metrics
from parlkit.training.plotting import draw

EVALUATION_SEED = 2_000  # no run has it as its seed, so these episodes are new to every policy


def train(task: Task, folder: Path, workers: int) -> list[Path]:
    sweep = folder / "-".join([task.algorithm, task.env.rpartition("/")[2], *re.findall(r"\w+", task.variant)])
    command = [sys.executable, "-m", "parlkit", "sweep", task.algorithm, "--env", task.env, *task.flags]
    command += ["--seeds", *map(str, task.seeds), f"--workers={workers}", f"--logdir={sweep}", "--resume"]
    subprocess.run(command, check=True)
    runs = [sweep / "trial-000" / f"seed-{seed}" for seed in task.seeds]
    for seed, run in zip(task.seeds, runs, strict=True):
        now = parse_settings(ALGORITHMS[task.algorithm], ["--env", task.env, *task.flags, f"--seed={seed}"])
        if json.loads((run / "config.json").read_text())["settings"] != describe(now, {})["settings"]:
            sys.exit(f"The settings have changed since {run} was trained. Remove {sweep}, or use another --out.")
    return runs


def judge(task: Task, runs: list[Path]) -> tuple[dict[str, object], list[str]]:
    """A row of the table, and the targets that were missed."""
    agents = [parlkit.load(run) for run in runs]
    results = [json.loads((run / "result.json").read_text()) for run in runs]
    row: dict[str, object] = {
        "Env": task.env,
        "Algorithm": task.label,
        "Steps": f"{results[0]['steps']:,}",
        "Seconds": f"{median(result['seconds'] for result in results):,.0f}",
        "Seeds": f"{task.seeds[0]} to {task.seeds[-1]}" if len(task.seeds) > 1 else task.seeds[0],
    }
    if task.gap is not None:
        optimum, values = exact.value(task.env), [exact.value(task.env, agent.predict) for agent in agents]
        row |= {"Exact return of each": ", ".join(f"{value:.4f}" for value in values), "Optimum": f"{optimum:.4f}"}
        row["Target"] = f"every seed within {task.gap}"
        return row, [f"{task.env}: {value:.4f}" for value in values if value < optimum - task.gap]

    evaluations = [parlkit.evaluate(agent, task.env, task.episodes, seed=EVALUATION_SEED) for agent in agents]
    scores = [each.mean if each.success_rate is None else each.success_rate for each in evaluations]
    kind = "Return" if evaluations[0].success_rate is None else "Success"
    row |= {"Episodes": task.episodes, f"{kind} of each": ", ".join(f"{score:.4g}" for score in scores)}
    row |= {"Median": f"{median(scores):.4g}", "Mean": f"{fmean(scores):.4g}"}
    row["Target"] = ", ".join(map(str, task.targets)) or "none"
    if task.milestone is not None:
        row[f"Training return first {task.milestone:+g}"] = "; ".join(
            first_reaching(run, task.milestone) for run in runs
        )
    return row, [f"{task.env}: {target}" for target in task.targets if target.summary(scores) < target.least]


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
    rows, misses = zip(*map(judge, tasks, runs), strict=True)
    if curve:
        panels: dict[str, dict[str, list[Path]]] = {}
        for task, own in zip(tasks, runs, strict=True):
            panels.setdefault(task.env, {})[task.label] = own
        draw(panels, IMAGES / f"{arguments.suite}.png", curve)
    publish(arguments.suite, list(rows[0]), [list(row.values()) for row in rows], [m for some in misses for m in some])


if __name__ == "__main__":
    given = options(__doc__, SUITES).parse_args()
    run_suite(SUITES[given.suite], given)
