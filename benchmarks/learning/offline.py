"""Trains the offline algorithms on logged data, and writes the tables in docs/results/.

    python benchmarks learning.offline logs --data FOLDER    # two files from other projects; the docs say where from
    python benchmarks learning.offline light --data FOLDER   # the first of those, with a lighter penalty
    python benchmarks learning.offline expert --data FOLDER  # a third, with continuous actions
    python benchmarks learning.offline mixed                 # half random play and half an expert's
    python benchmarks learning.offline games                 # Pong, from the shipped QR-DQN policy's play

It resumes if run again, and exits with an error if a target is missed. Tuning took seeds from 100 up.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np
from processes import parlkit_command
from report import ROOT

from learning.presets import folder_of, options, run_suite
from learning.suites import SMALL_PENDULUM, Suite, Target, Task
from parlkit import datasets

LOGS = {
    "Acrobot-v1": ("coach_acrobot_dataset.csv", -130),
    "Pendulum-v1": ("sb2_expert_pendulum.npz", -175),
    "CartPole-v1": ("sb2_expert_cartpole.npz", 475),
}
EXPERTS = {
    "Taxi-v4": ["dqn", "--no_dueling", "--normalize_values=false"],
    "Pendulum-v1": ["sac", "--steps=12000", *SMALL_PENDULUM],
}
HALF, PONG, MOST_MEGABYTES = 10_000, "PongNoFrameskip-v4", 3_000


def reading(env: str, *files: Path) -> Task:
    """CQL on these files. It is judged at the end, so periodic evaluations would only cost time."""
    mean = np.nanmean(datasets.load(files, env).returns)
    flags = ["--data", *map(str, files), "--eval_every=0", "--final_episodes=1"]
    return Task("cql", env, flags=flags, facts={"Data's return": f"{mean:.4g}"})


def cloning(task: Task) -> Task:
    return task._replace(algorithm="bc")


def collected(policy: Path, out: Path, transitions: int, epsilon: float, seed: int = 0) -> Path:
    if not out.exists():
        partial = out.with_suffix(".partial")  # an interrupted collection leaves a whole but shorter file
        partial.unlink(missing_ok=True)
        flags = [f"--transitions={transitions}", f"--epsilon={epsilon}", f"--seed={seed}"]
        parlkit_command("collect", policy, "--out", partial, *flags)
        partial.rename(out)
    return out


def logged(env: str, given: argparse.Namespace) -> Task:
    if given.data is None:
        sys.exit(f"Give --data, a folder that holds {', '.join(name for name, _ in LOGS.values())}.")
    return reading(env, given.data / LOGS[env][0])


def unpenalised(task: Task) -> Task:
    return task._replace(flags=[*task.flags, "--min_q_weight=0"], variant="no penalty")


def logs(given: argparse.Namespace) -> list[Task]:
    tasks = []
    for env in ("Acrobot-v1", "CartPole-v1"):
        task = logged(env, given)
        tasks += [task._replace(targets=[Target(median, LOGS[env][1])]), cloning(task), unpenalised(task)]
    return tasks


def expert(given: argparse.Namespace) -> list[Task]:
    task = logged("Pendulum-v1", given)._replace(seeds=range(20, 30))
    target = Target(min, LOGS[task.env][1])
    learners = [task._replace(seeds=range(30, 40), targets=[target])]  # CQL was tuned on the others
    learners += [task._replace(algorithm=name, targets=[target]) for name in ("iql", "td3bc")]
    return [*learners, cloning(task)._replace(seeds=task.seeds[:3]), unpenalised(task)._replace(seeds=task.seeds[:3])]


def light(given: argparse.Namespace) -> list[Task]:
    task = logs(given)[0]
    return [task._replace(flags=[*task.flags, "--min_q_weight=0.5"], targets=(), variant="weight 0.5")]


def halves(env: str, folder: Path) -> Sequence[Path]:
    """Random play, and as many steps of an expert's."""
    run = folder / f"expert-{env}"
    if not (run / "result.json").exists():
        parlkit_command("train", *EXPERTS[env], "--env", env, "--logdir", run, "--resume")
    kinds = {"random": 1, "expert": 0}
    return [collected(run, folder / f"{kind}-{env}.hdf5", HALF, eps, seed=eps) for kind, eps in kinds.items()]


def mixed(given: argparse.Namespace) -> list[Task]:
    tasks = [reading(env, *halves(env, given.out)) for env in EXPERTS]
    return [each for task in tasks for each in (task._replace(beats_next=True), cloning(task))]


def games(given: argparse.Namespace) -> list[Task]:
    data = collected(ROOT / "examples/qrdqn/pong.safetensors", given.out / "pong.hdf5", 100_000, 0.2)
    task = reading(PONG, data)._replace(seeds=range(1), episodes=30)
    run = folder_of(task, given.out) / "trial-000" / "seed-0"
    peak = run / "megabytes.txt"
    if not peak.exists():  # on its own, so that its memory can be measured
        _, megabytes = parlkit_command("train", "cql", "--env", PONG, *task.flags, "--logdir", run, "--resume")
        peak.write_text(f"{megabytes:.0f}")
    if int(peak.read_text()) >= MOST_MEGABYTES:
        sys.exit(f"Missed: CQL took {peak.read_text()} MB, and the limit is {MOST_MEGABYTES}.")
    memory = {"Peak memory": f"{peak.read_text()} MB"}
    return [task._replace(targets=[Target(min, 15)], facts=task.facts | memory), cloning(task)]


if __name__ == "__main__":
    suites = {suite.__name__: suite for suite in (logs, light, expert, mixed, games)}
    parser = options(__doc__, suites)
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="where the other projects' files are")
    arguments = parser.parse_args()
    arguments.out /= arguments.suite
    run_suite(Suite(None, suites[arguments.suite](arguments)), arguments)
