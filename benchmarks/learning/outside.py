"""Trains on other people's envs with flags alone, and writes the table in docs/results/.

    python benchmarks learning.outside

It installs MiniGrid, highway-env and MinAtar in a venv of its own, and runs there. It resumes if run again.
"""

import argparse
import os
import sys
from pathlib import Path

from peers.venvs import OUTSIDE, python_of
from report import publish

from learning.presets import judge, random_return, train
from learning.suites import WITHOUT_NORMALIZED_VALUES, Target, Task

_JUDGED_ONCE = " --eval_every 0 --final_episodes 1"


def task(algorithm: str, env: str, flags: str, seeds: int, episodes: int, *targets: Target) -> Task:
    return Task(
        algorithm,
        env,
        targets,
        range(seeds),
        episodes,
        (flags + _JUDGED_ONCE).split() + WITHOUT_NORMALIZED_VALUES[algorithm],
        facts={"Flags": f"`{flags}`"},
    )


TASKS = [
    task(
        "dqn",
        "minigrid:MiniGrid-Empty-5x5-v0",
        "--drop_keys mission --steps 10000 --gamma 0.9 --epsilon_steps 5000 --normalize running",
        3,
        100,
        Target(min, 0.9),
    ),
    task("dqn", "highway_env:highway-fast-v0", "--steps 6000 --gamma 0.8 --update_every 1 --warmup 200", 1, 30),
    task("dqn", "minatar.gym:MinAtar/Breakout-v1", "--steps 100000 --hidden 128", 1, 100),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"), help="where the runs and the venv go")
    parser.add_argument("--workers", type=int, default=2, help="runs at a time")
    given = parser.parse_args()
    python = python_of(OUTSIDE, given.out)
    if Path(sys.prefix) != python.parents[1]:
        os.execv(python, [python, *sys.argv])

    rows, misses = [], []
    for each in TASKS:
        verdict = judge(each, train(each, given.out, given.workers))
        shared = [verdict.row[name] for name in ("Env", "Algorithm", "Flags", "Seeds", "Episodes", "Return of each")]
        rows.append([*shared, f"{random_return(each.env, each.episodes):.2f}"])
        misses += verdict.misses
    header = ["Env", "Algorithm", "Flags", "Seeds", "Episodes", "Return of each", "Of random actions"]
    publish("outside", header, rows, misses)


if __name__ == "__main__":
    main()
