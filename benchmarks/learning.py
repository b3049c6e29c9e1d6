"""Trains each preset on several seeds, and writes the tables and curves in docs/.

    python benchmarks/learning.py dqn        # or qrdqn, tabular, pong, breakout

It resumes if run again. The presets were tuned on seeds from 100 up, so those are never reported.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

import exact
from report import IMAGES, publish

import parlkit
from parlkit.training.plotting import draw

EVALUATION_SEED = 2_000  # no run has it as its seed, so these episodes are new to every policy


class Target(NamedTuple):
    summary: Callable[[Sequence[float]], float]
    least: float

    def __str__(self) -> str:
        name = {min: "every seed", fmean: "mean", median: "median"}[self.summary]
        return f"{name} {self.least:g}"


class Task(NamedTuple):
    algorithm: str
    env: str
    seeds: int
    targets: Sequence[Target] = ()
    episodes: int = 100
    flags: Sequence[str] = ()
    gap: float | None = None  # the most by which any seed's exact value may fall short of the optimum


SUITES = {
    "dqn": [
        Task("dqn", "MountainCar-v0", 10, [Target(min, -110), Target(fmean, -103)]),
        Task("dqn", "CartPole-v1", 5, [Target(median, 475)]),
        Task("dqn", "Acrobot-v1", 5, [Target(median, -85)]),
        Task("dqn", "LunarLander-v3", 5, [Target(median, 200)]),
    ],
    "qrdqn": [
        Task("qrdqn", "MountainCar-v0", 5, [Target(median, -110)]),
        Task("qrdqn", "CartPole-v1", 5, [Target(median, 475)]),
        Task("qrdqn", "Acrobot-v1", 5, [Target(median, -85)]),
    ],
    "tabular": [
        Task("dqn", "Taxi-v4", 3, episodes=1_000, gap=0.25),
        Task("dqn", "Blackjack-v1", 3, episodes=20_000, gap=0.015),
        Task("dqn", "FrozenLake-v1", 3, episodes=1_000, gap=0.05),
    ],
    "pong": [Task("qrdqn", "PongNoFrameskip-v4", 2, [Target(min, 18)], episodes=30)],
    "breakout": [Task("qrdqn", "BreakoutNoFrameskip-v4", 1, episodes=30, flags=["--steps", "1400000"])],
}


def train(task: Task, folder: Path, workers: int) -> list[Path]:
    sweep = folder / f"{task.algorithm}-{task.env}"
    command = [sys.executable, "-m", "parlkit", "sweep", task.algorithm, "--env", task.env, *task.flags]
    command += ["--seeds", *map(str, range(task.seeds)), f"--workers={workers}", f"--logdir={sweep}", "--resume"]
    subprocess.run(command, check=True)
    return [sweep / "trial-000" / f"seed-{seed}" for seed in range(task.seeds)]


def judge(task: Task, runs: list[Path]) -> tuple[dict[str, object], list[str]]:
    """A row of the table, and the targets that were missed."""
    agents = [parlkit.load(run) for run in runs]
    scores = [parlkit.evaluate(agent, task.env, task.episodes, seed=EVALUATION_SEED).mean for agent in agents]
    results = [json.loads((run / "result.json").read_text()) for run in runs]
    row: dict[str, object] = {
        "Env": task.env,
        "Steps": f"{results[0]['steps']:,}",
        "Seconds": round(median(result["seconds"] for result in results)),
        "Episodes": f"{task.episodes:,}",
        "Return of seed 0, 1, ...": ", ".join(f"{score:.4g}" for score in scores),
    }
    if task.gap is None:
        row |= {"Median": f"{median(scores):.4g}", "Mean": f"{fmean(scores):.4g}"}
        row["Target"] = ", ".join(map(str, task.targets)) or "none"
        return row, [f"{task.env}: {target}" for target in task.targets if target.summary(scores) < target.least]
    optimum, values = exact.value(task.env), [exact.value(task.env, agent.predict) for agent in agents]
    row |= {"Exact value": ", ".join(f"{value:.4f}" for value in values), "Optimum": f"{optimum:.4f}"}
    row["Target"] = f"every seed within {task.gap}"
    return row, [f"{task.env}: {value:.4f}" for value in values if value < optimum - task.gap]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"), help="where the runs go")
    parser.add_argument("--workers", type=int, default=2, help="runs at a time")
    arguments = parser.parse_args()
    tasks = SUITES[arguments.suite]
    runs = [train(task, arguments.out, arguments.workers) for task in tasks]
    rows, misses = zip(*map(judge, tasks, runs), strict=True)
    if arguments.suite != "tabular":
        panels = {task.env: {task.algorithm: own} for task, own in zip(tasks, runs, strict=True)}
        draw(panels, IMAGES / f"{arguments.suite}.png")
    publish(arguments.suite, list(rows[0]), [list(row.values()) for row in rows], [m for some in misses for m in some])


if __name__ == "__main__":
    main()
