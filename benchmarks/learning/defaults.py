"""Trains the defaults on the suite in tasks/suite.py, and writes the tables in docs/results/.

    python benchmarks learning.defaults suite    # beside Stable-Baselines3's defaults, in a venv of its own
    python benchmarks learning.defaults units    # the same plants in other units
    python benchmarks learning.defaults plants   # PPO on the plants
    python benchmarks learning.defaults fishery  # DQN on one of them, with more seeds

It needs `pip install MinAtar==1.0.15`. It resumes if run again, and exits with an error if a target is missed.
"""

import argparse
import json
import subprocess
from pathlib import Path
from statistics import median

from peers.cases import SB3
from peers.venvs import python_of
from report import publish
from tasks.suite import HELD_OUT_PLANTS, PROBLEMS, Problem, anchors, mean_return, normalized

import parlkit
from learning.presets import options, train
from learning.suites import SUITES, UNSEEN, Task, by_default
from parlkit.training.logs.statistics import bootstrap_interval, interquartile_mean

SEEDS, ON_PLANTS, MOST_CHANGE, PPO_STEPS = UNSEEN[:3], 0.95, 0.05, 200_000
OTHER_UNITS = {"Subsidy": "rewards + 1,000", "OtherScale": "observations / 1,000 + 5"}


def flags_of(problem: Problem) -> list[str]:
    flags = ["--eval_every=0", "--final_episodes=1", "--env_kwargs", json.dumps(problem.env_kwargs)]
    return flags + [f"--wrappers=tasks.plants:{problem.wrapper}"] * bool(problem.wrapper)


def task_of(problem: Problem) -> Task:
    """One that learning/presets.py runs too is shared with it."""
    flags = flags_of(problem)
    own = by_default(problem.algorithm, problem.env, problem.steps, flags=flags, seeds=SEEDS, variant=problem.wrapper)
    others = (task for suite in SUITES.values() for task in suite.tasks if not (task.variant or problem.wrapper))
    return next((task for task in others if task[:2] == own[:2] and task.flags == own.flags[:2]), own)


def returns_of(problem: Problem, given: argparse.Namespace) -> list[float]:
    runs = train(task_of(problem), given.out, given.workers)[: len(SEEDS)]
    return [mean_return(problem.make_env(), parlkit.load(run).predict) for run in runs]


def score_of_sb3(problem: Problem, out: Path) -> float:
    result = out / "sb3" / f"{problem.algorithm}-{problem.name.replace(' ', '-')}.txt"
    if not result.exists():
        result.parent.mkdir(exist_ok=True)
        script = ["-m", "peers.defaults_on_sb3", str(PROBLEMS.index(problem)), result]
        subprocess.run([python_of(SB3, out), *script], check=True)
    return normalized(problem, float(result.read_text()))


def summary(scores: list[float]) -> list[str]:
    low, high = bootstrap_interval(scores)
    return [f"{interquartile_mean(scores):.2f} ({low:.2f} to {high:.2f})", f"{min(scores):.2f}"]


def listed(scores: list[float]) -> str:
    return ", ".join(f"{score:.3f}" for score in scores)


def suite(given: argparse.Namespace) -> None:
    returns = {problem: returns_of(problem, given) for problem in PROBLEMS}
    ours = {problem: [normalized(problem, value) for value in values] for problem, values in returns.items()}
    theirs = {problem: score_of_sb3(problem, given.out) for problem in PROBLEMS if problem.has_baseline}

    header = ["Env", "Algorithm", "Steps", "Returns that score 0 and 1", "Median return", "RL Zoo's", "Score of each"]
    totals = []
    for name, held_out in (("tuned-on", False), ("held-out", True)):
        problems = [problem for problem in PROBLEMS if problem.held_out == held_out]
        rows = [
            [
                problem.name,
                problem.algorithm,
                f"{problem.steps:,}",
                " and ".join(f"{anchor:,.6g}" for anchor in anchors(problem)),
                f"{median(returns[problem]):,.6g}",
                problem.zoo or "",
                listed(ours[problem]),
                listed([theirs[problem]]) if problem in theirs else "not run",
            ]
            for problem in problems
        ]
        publish(name, [*header, SB3], rows)
        groups = {name.replace("-", " "): problems}
        if (shared := [problem for problem in problems if problem in theirs]) != problems:
            groups["those of them that both ran"] = shared
        for title, group in groups.items():
            peer = summary([theirs[problem] for problem in group]) if group == shared else ["", ""]
            totals.append([title, len(group), *summary([score for problem in group for score in ours[problem]]), *peer])

    plants = [problem for problem in PROBLEMS if problem.held_out and problem.reference is None]
    misses = [f"{each.name}, {each.algorithm}" for each in plants if median(ours[each]) < ON_PLANTS]
    header = ["Tasks", "Count", "parlkit", "Its worst run", SB3, "Its worst run"]
    publish("defaults", header, totals, misses)


def units(given: argparse.Namespace) -> None:
    rows, misses = [], []
    for problem in PROBLEMS:
        if (problem.algorithm, problem.name) not in [("dqn", "Stock"), ("sac", "Heating")]:
            continue
        medians = []
        for wrapper, words in {"": "its own", **OTHER_UNITS}.items():
            changed = problem._replace(wrapper=wrapper)
            scores = [normalized(changed, value) for value in returns_of(changed, given)]
            medians.append(median(scores))
            rows.append([problem.name, problem.algorithm, words, listed(scores), listed(medians[-1:])])
            misses += [f"{problem.name} with {words}"] * (abs(medians[-1] - medians[0]) >= MOST_CHANGE)
    publish("units", ["Env", "Algorithm", "Units", "Score of each", "Median"], rows, misses)


def fishery(given: argparse.Namespace) -> None:
    """DQN on the plant where a few wrong actions in a row ruin an episode."""
    problem = next(each for each in PROBLEMS if (each.algorithm, each.name) == ("dqn", "Fishery"))
    scores = scores_of(problem, train(task_of(problem)._replace(seeds=UNSEEN), given.out, given.workers))
    rows = [[problem.name, problem.algorithm, f"{problem.steps:,}", listed(scores)]]
    publish("fishery", ["Env", "Algorithm", "Steps", "Score of each"], rows, ["Fishery"] * (min(scores) < ON_PLANTS))


def scores_of(problem: Problem, runs: list[Path]) -> list[float]:
    return [normalized(problem, mean_return(problem.make_env(), parlkit.load(run).predict)) for run in runs]


def plants(given: argparse.Namespace) -> None:
    rows, misses = [], []
    for problem in [problem for problem in PROBLEMS if problem.reference is None]:
        control = "continuous" if problem.env_kwargs else "discrete"
        task = by_default("ppo", problem.env, PPO_STEPS, flags=flags_of(problem), seeds=SEEDS, variant=control)
        runs = train(task, given.out, given.workers)
        scores = scores_of(problem, runs)
        name = f"{problem.name} (held out)" if problem.name in HELD_OUT_PLANTS else problem.name
        rows.append([name, control, listed(scores), seconds_of(runs)])
        misses += [f"{problem.name}, {control}"] * (median(scores) < ON_PLANTS)
    publish("plants", ["Plant", "Control", "Score of each", "Seconds"], rows, misses)


def seconds_of(runs: list[Path]) -> str:
    return f"{median(json.loads((run / 'result.json').read_text())['seconds'] for run in runs):.0f}"


if __name__ == "__main__":
    arguments = options(__doc__, ["suite", "units", "plants", "fishery"]).parse_args()
    {"suite": suite, "units": units, "plants": plants, "fishery": fishery}[arguments.suite](arguments)
