"""Trains MAPPO, MADDPG and QMIX on tasks that pay at the end, and on two tasks of mpe2.

    python benchmarks learning.teams late
    python benchmarks learning.teams particles

It resumes if run again, and exits with an error if a target is missed.
"""

import json
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from report import IMAGES, publish
from tasks import late_rewards, particles

import parlkit
from learning.presets import EVALUATION_SEED, options, train
from learning.suites import UNSEEN, Task
from parlkit.training.logs.plots import draw

LEAST_SHARE = 0.9  # of the way from random actions to the hand-written policy, or to the best one
SEEDS, ONE_SEED = UNSEEN[:3], UNSEEN[:1]
TeamPolicy = Callable[[dict[str, np.ndarray]], dict[str, Any]]


class Trial(NamedTuple):
    """An algorithm on a task of mpe2."""

    module: str
    algorithm: str
    preset: str
    seeds: range
    has_target: bool = True
    steps: int | None = None  # if fewer than the preset's

    @property
    def task(self) -> Task:
        env, flags = f"mpe2.{self.module}:parallel_env", [f"--preset={self.preset}"]
        flags += [f"--steps={self.steps}"] if self.steps else []
        return Task(self.algorithm, env, seeds=self.seeds, flags=flags, variant=f"{self.module} {self.preset}")


SPREAD, SPEAKER = "simple_spread_v4", "simple_speaker_listener_v4"
BY_HAND = {SPREAD: particles.spread, SPEAKER: particles.speak_and_listen}
TRIALS = [
    Trial(SPREAD, "mappo", "dense", SEEDS[:2]),
    Trial(SPREAD, "qmix", "dense", ONE_SEED),
    Trial(SPREAD, "mappo", "default", ONE_SEED, has_target=False, steps=500_000),
    Trial(SPREAD, "qmix", "default", ONE_SEED, has_target=False, steps=250_000),
    Trial(SPEAKER, "maddpg", "default", ONE_SEED, steps=100_000),
]
LATE_STEPS = {"Invest": 40_000, "Sacrifice": 12_000, "Wager": 12_000, "Couriers": 60_000}


def mean_return(env: Any, policy: TeamPolicy, episodes: int) -> float:
    """The sum of the agents' returns in PettingZoo's own loop. Every policy gets the same episodes."""
    total = 0.0
    for episode in range(episodes):
        obs, _ = env.reset(seed=EVALUATION_SEED + episode)
        while env.agents:
            obs, rewards, *_ = env.step(policy({name: obs[name] for name in env.agents}))
            total += sum(rewards.values())
    return total / episodes


def at_random(env: Any) -> TeamPolicy:
    rng = np.random.default_rng(EVALUATION_SEED)
    return lambda obs: {name: rng.integers(env.action_space(name).n) for name in obs}


def by_hand(module: str) -> TeamPolicy:
    return lambda obs: {name: BY_HAND[module](name, own) for name, own in obs.items()}


def late_task(game: str, algorithm: str) -> Task:
    return Task(algorithm, f"tasks.late_rewards:{game}", seeds=SEEDS, flags=[f"--steps={LATE_STEPS[game]}"])


def late(out: Path, workers: int) -> None:
    rows, misses, algorithms = [], [], ("mappo", "maddpg", "qmix")
    for game, steps in LATE_STEPS.items():
        env = getattr(late_rewards, game)()
        random = mean_return(env, at_random(env), 500)
        rows.append([game, f"{steps:,}", f"{random:.1f}", env.best])
        for algorithm in algorithms:
            runs = train(late_task(game, algorithm), out, workers)
            returns = [mean_return(env, parlkit.load(run).predict, 100) for run in runs]
            rows[-1].append(", ".join(f"{one:.1f}" for one in returns))
            if median(returns) < random + LEAST_SHARE * (env.best - random):
                misses.append(f"{game}, {algorithm}")
    publish("late-rewards", ["Task", "Steps", "Random", "Best", *algorithms], rows, misses)


def on_particles(out: Path, workers: int) -> None:
    rows, misses, episodes = [], [], 500
    panels: dict[str, dict[str, list[Path]]] = {}
    for module in BY_HAND:
        env = import_module(f"mpe2.{module}").parallel_env()
        random, written = (mean_return(env, policy, episodes) for policy in (at_random(env), by_hand(module)))
        for trial in [trial for trial in TRIALS if trial.module == module]:
            runs = train(trial.task, out, workers)
            panels.setdefault(module, {})[f"{trial.algorithm}, {trial.preset}"] = runs
            returns = [mean_return(env, parlkit.load(run).predict, episodes) for run in runs]
            steps = json.loads((runs[0] / "result.json").read_text())["steps"]
            each, share = ", ".join(f"{one:.1f}" for one in returns), (median(returns) - random) / (written - random)
            scores = f"{random:.1f}", f"{written:.1f}", each, f"{share:.2f}"
            rows.append([module, trial.algorithm, trial.preset, f"{steps:,}", *scores])
            if trial.has_target and share < LEAST_SHARE:
                misses.append(f"{module}, {trial.algorithm}, {trial.preset}")
    draw({SPREAD: panels[SPREAD]}, IMAGES / "teams.png", "eval/return")
    header = ["Env", "Algorithm", "Preset", "Steps", "Random", "Hand-written", "Return of each seed"]
    publish("teams", [*header, "Median's share of the way"], rows, misses)


if __name__ == "__main__":
    SUITES = {"late": late, "particles": on_particles}
    given = options(__doc__, SUITES).parse_args()
    SUITES[given.suite](given.out, given.workers)
