"""Trains MAPPO, MADDPG and QMIX with their defaults on two tasks of mpe2, beside a random and a hand-written policy.

    python benchmarks/teams.py

It resumes if run again, and exits with an error if a target is missed.
"""

import argparse
import json
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np
import particles
from learning import EVALUATION_SEED, train
from report import IMAGES, publish
from suites import UNSEEN, Task

import parlkit
from parlkit.training.plots import draw

EPISODES, LEAST_SHARE, MOST_SECONDS = 500, 0.9, 1_200
SEEDS = UNSEEN[:3]
TeamPolicy = Callable[[dict[str, np.ndarray]], dict[str, Any]]


class Game(NamedTuple):
    module: str
    algorithms: tuple[str, ...]
    by_hand: particles.Policy
    least: float  # the median return must reach this, and also LEAST_SHARE of the way from random to `by_hand`
    options: dict[str, Any]  # of the env that judges; training has none

    @property
    def name(self) -> str:
        return ", ".join([self.module, *(f"judged with {key}={value}" for key, value in self.options.items())])

    def mean_return(self, policy: TeamPolicy) -> float:
        """The sum of the agents' returns in PettingZoo's own loop. Every policy gets the same episodes."""
        env, total = import_module(f"mpe2.{self.module}").parallel_env(**self.options), 0.0
        for episode in range(EPISODES):
            obs, _ = env.reset(seed=EVALUATION_SEED + episode)
            while env.agents:
                obs, rewards, *_ = env.step(policy(obs))
                total += sum(rewards.values())
        return total / EPISODES

    def baselines(self) -> tuple[float, float]:
        """The returns of uniform actions, and of the hand-written policy."""
        env, rng = import_module(f"mpe2.{self.module}").parallel_env(), np.random.default_rng(EVALUATION_SEED)
        return (
            self.mean_return(lambda obs: {name: rng.integers(env.action_space(name).n) for name in obs}),
            self.mean_return(lambda obs: {name: self.by_hand(name, own) for name, own in obs.items()}),
        )


GAMES = [
    Game("simple_speaker_listener_v4", ("mappo", "maddpg"), particles.speak_and_listen, -25, {}),
    Game("simple_spread_v4", ("mappo", "qmix"), particles.spread, -60, {}),
    Game("simple_spread_v4", ("mappo", "qmix"), particles.spread, -60, {"local_ratio": 0}),  # as PARL builds it
]


def main(out: Path, workers: int) -> None:
    rows, misses = [], []
    panels: dict[str, dict[str, list[Path]]] = {}
    for game in GAMES:
        random, by_hand = game.baselines()
        target = max(game.least, random + LEAST_SHARE * (by_hand - random))
        for algorithm in game.algorithms:
            task = Task(algorithm, f"mpe2.{game.module}:parallel_env", seeds=SEEDS, variant=game.module)
            runs = panels.setdefault(game.module, {})[algorithm] = train(task, out, workers)
            returns = [game.mean_return(parlkit.load(run).predict) for run in runs]
            results = [json.loads((run / "result.json").read_text()) for run in runs]
            seconds = [result["seconds"] for result in results]
            each, share = ", ".join(f"{one:.1f}" for one in returns), (median(returns) - random) / (by_hand - random)
            scores = [f"{random:.1f}", f"{by_hand:.1f}", each, f"{share:.2f}", f"median {target:.1f}"]
            rows.append([game.name, algorithm, f"{results[0]['steps']:,}", f"{fmean(seconds) / 60:.1f}", *scores])
            misses += [f"{game.name}, {algorithm}: the return"] * (median(returns) < target)
            misses += [f"{game.name}, {algorithm}: the time"] * (max(seconds) > MOST_SECONDS)
    draw(panels, IMAGES / "teams.png", "eval/return")
    header = ["Env", "Algorithm", "Steps", "Minutes", "Random", "Hand-written", "Return of each seed"]
    publish("teams", [*header, "Median's share of the way", "Target"], rows, misses)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"), help="where the runs go")
    parser.add_argument("--workers", type=int, default=2, help="runs at a time")
    given = parser.parse_args()
    main(given.out, given.workers)
