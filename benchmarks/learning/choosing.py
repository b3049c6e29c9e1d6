"""Sweeps the offline algorithms with no env, and then sets their estimates beside their true returns.

    python benchmarks learning.choosing --data FOLDER   # the folder is that of offline.py

It makes the data of locomotion.py first. It resumes if run again, and exits with an error if a target is missed.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import gymnasium
import numpy as np
import pandas as pd
from report import publish

import parlkit
from learning import locomotion
from learning.offline import LOGS
from learning.presets import EVALUATION_SEED, random_return
from parlkit import datasets
from parlkit.offline.selection import CLONING

SEEDS = range(25, 28)  # seeds 20 to 22 showed the need for IQL's `max_weight`
LEAST_WINS, MOST_BELOW_CLONING, LEAST_ON_ACROBOT = 5, 5, -120


class Logged(NamedTuple):
    env: str
    kind: str
    files: list[Path]
    expert: float  # the return that scores 100
    episodes: int  # by which a policy is judged

    @property
    def name(self) -> str:
        return f"{self.env}, {self.kind}"


class Outcome(NamedTuple):
    data: Logged
    random: float
    returns: dict[str, list[float]]  # each algorithm's, by seed
    estimates: dict[str, list[float]]
    recommended: str
    recommended_return: float
    beats_the_log: bool

    def score(self, value: float) -> float:
        return 100 * (value - self.random) / (self.data.expert - self.random)

    def mean_score(self, algorithm: str) -> float:
        return self.score(fmean(self.returns[algorithm]))

    @property
    def rank_correlation(self) -> float:
        """Spearman's, over every run."""
        ranks = (pd.Series(np.ravel(list(each.values()))).rank() for each in (self.estimates, self.returns))
        return float(np.corrcoef(*ranks)[0, 1])


def true_return(run: Path, env: str, episodes: int) -> float:
    return parlkit.evaluate(parlkit.load(run), env, episodes, seed=EVALUATION_SEED).mean


def locomotion_sets(out: Path) -> Iterator[Logged]:
    for env in locomotion.ENVS:
        expert = true_return(locomotion.made(env, out) / "expert", env, 20)
        for kind in locomotion.SETS:
            yield Logged(env, kind, locomotion.files_of(env, kind, out), expert, 20)


def other_sets(folder: Path) -> Iterator[Logged]:
    acrobot, pendulum = (folder / LOGS[env][0] for env in ("Acrobot-v1", "Pendulum-v1"))
    yield Logged("Acrobot-v1", "Coach's", [acrobot], gymnasium.spec("Acrobot-v1").reward_threshold, 100)
    yield Logged("Pendulum-v1", "expert", [pendulum], mean_return([pendulum]), 100)


def mean_return(files: list[Path]) -> float:
    return float(np.nanmean(datasets.load(files).returns))


def swept(data: Logged, out: Path, workers: int) -> Outcome:
    folder = out / "choosing" / f"{data.env}-{data.files[-1].stem}"
    files = list(map(str, data.files))
    standings = parlkit.sweep("offline", data=files, seeds=SEEDS, workers=workers, logdir=folder, resume=True)
    true = {run: true_return(run, data.env, data.episodes) for standing in standings for run in standing.runs}
    (chosen,) = (standing for standing in standings if standing.recommended)
    return Outcome(
        data,
        random_return(data.env),
        {standing.algorithm: [true[run] for run in standing.runs] for standing in standings},
        {standing.algorithm: list(standing.scores.values()) for standing in standings},
        chosen.algorithm,
        true[chosen.recommended],
        json.loads((folder / "recommendation.json").read_text())["beats_the_log"],
    )


def publish_scores(outcomes: list[Outcome]) -> list[str]:
    algorithms, rows = sorted(outcomes[0].returns), []
    for outcome in outcomes:
        each = {name: ", ".join(f"{outcome.score(one):.0f}" for one in outcome.returns[name]) for name in algorithms}
        cells = [f"**{outcome.mean_score(name):.1f}** ({each[name]})" for name in algorithms]
        scale = f"{outcome.random:.0f} and {outcome.data.expert:.0f}"
        rows.append([outcome.data.name, scale, f"{outcome.score(mean_return(outcome.data.files)):.1f}", *cells])
    wins = {name: sum(each.mean_score(name) > each.mean_score(CLONING) for each in outcomes) for name in algorithms}
    rows.append(["Sets on which it beats cloning", "", "", *("" if name == CLONING else wins[name] for name in wins)])
    publish("locomotion", ["Data", "Returns that score 0 and 100", "The data's", *algorithms], rows)
    return [f"no algorithm beats cloning on {LEAST_WINS} sets"] * (max(wins.values()) < LEAST_WINS)


def publish_choices(outcomes: list[Outcome], misses: list[str]) -> None:
    rows = []
    for outcome in outcomes:
        best = max(outcome.returns, key=outcome.mean_score)
        score, clone = outcome.score(outcome.recommended_return), outcome.mean_score(CLONING)
        chosen = outcome.recommended if outcome.beats_the_log else "none, so the clone"
        figures = [f"{outcome.recommended_return:.4g}", f"{score:.1f}", f"{clone:.1f}"]
        figures += [f"{outcome.mean_score(best):.1f}, {best}", f"{outcome.rank_correlation:.2f}"]
        rows.append([outcome.data.name, chosen, *figures])
        if score < clone - MOST_BELOW_CLONING:
            misses.append(f"{outcome.data.name}: the recommended policy is well below cloning")
        if outcome.data.env == "Acrobot-v1" and outcome.recommended_return < LEAST_ON_ACROBOT:
            misses.append(f"Acrobot's recommended policy is below {LEAST_ON_ACROBOT}")
    header = ["Data", "Recommended", "Its return", "Its score", "Cloning's", "The best algorithm's", "Rank correlation"]
    publish("choices", header, rows, misses)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER", help="where other projects' logs are")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"), help="where the runs go")
    parser.add_argument("--workers", type=int, default=2, help="runs at a time")
    given = parser.parse_args()
    others = [swept(data, given.out, given.workers) for data in other_sets(given.data)]
    robots = [swept(data, given.out, given.workers) for data in locomotion_sets(given.out)]
    publish_choices(others + robots, publish_scores(robots))
