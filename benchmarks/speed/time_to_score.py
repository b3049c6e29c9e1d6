"""Times parlkit, Stable-Baselines3 and SBX from the command to a policy with a given score, on one core.

    python benchmarks speed.time_to_score                # both envs, in about half an hour
    python benchmarks speed.time_to_score Pendulum-v1    # or one of them
    python benchmarks speed.time_to_score rltools        # Pendulum beside RLtools, in a few minutes

It resumes if run again, and writes the table once both are done. It exits with an error if the target is missed.
"""

import argparse
import json
import sys
import time
from functools import cache
from pathlib import Path
from statistics import median
from typing import NamedTuple

from peers.cases import OURS, RLTOOLS, SB3, SBX
from peers.scores import SCORES
from peers.workers import started
from report import publish

SEEDS = range(40, 43)  # which nothing else uses
LIMIT = 120.0  # seconds, after which any library is stopped
LEAST_RATIO = 3
_MODULES = {OURS: "parlkit", RLTOOLS: "rltools"}


class Timing(NamedTuple):
    seconds: float
    steps: int
    reached: bool
    compiling: float = 0.0

    def __str__(self) -> str:
        return f"{'' if self.reached else 'over '}{self.seconds:,.{1 if self.seconds < 100 else 0}f}"


def train(library: str, algorithm: str, env: str, seed: int, limit: float, venvs: Path) -> tuple[str, str]:
    """Its result as JSON, and all that it printed."""
    module = f"peers.score_on_{_MODULES.get(library, 'sb3')}"
    with started(library, ["-m", module, library, algorithm, env, seed, limit, time.time()], 1, venvs) as process:
        process.finish()
        return (process.folder / "result.json").read_text(), (process.folder / "output").read_text()


warm_up = cache(train)  # it installs the library, compiles its bytecode and fills the disk's cache


def timed(library: str, algorithm: str, env: str, seed: int, limit: float, out: Path, venvs: Path) -> Timing:
    path = out / f"{env}-{library}-{algorithm}-{seed}.json"
    if not path.exists():
        warm_up(library, algorithm, env, 0, 0, venvs)
        result, output = train(library, algorithm, env, seed, limit, venvs)
        path.with_suffix(".txt").write_text(output)
        path.write_text(result)
    timing = Timing(**json.loads(path.read_text()))
    print(f"{env}, {library}, {algorithm}, seed {seed}: {timing} s, {timing.steps:,} steps", flush=True)
    return timing


def rank(timing: Timing) -> tuple[bool, float]:
    """A run that didn't get there counts as slower than any that did."""
    return not timing.reached, timing.seconds


def middle(timings: list[Timing]) -> Timing:
    return sorted(timings, key=rank)[len(timings) // 2]


def best_of(library: str, env: str, out: Path, venvs: Path) -> tuple[str, list[Timing]]:
    """Its fastest algorithm. Each further one is stopped once it is slower than an earlier one's median."""
    tried, limit = {}, LIMIT
    for name in SCORES[env].ours if library == OURS else SCORES[env].theirs:
        tried[name] = [timed(library, name, env, seed, limit, out, venvs) for seed in SEEDS]
        limit = min(limit, middle(tried[name]).seconds) if middle(tried[name]).reached else limit
    return min(tried.items(), key=lambda each: rank(middle(each[1])))


def race(env: str, out: Path, venvs: Path) -> tuple[list[object], float]:
    """The env's row, and how many times sooner parlkit has the score than the faster peer, at the least."""
    results = [best_of(library, env, out, venvs) for library in (OURS, SB3, SBX)]
    cells = [f"{name.upper()}: {', '.join(map(str, timings))}" for name, timings in results]
    ours, *theirs = (middle(timings) for _, timings in results)
    faster = min(theirs, key=lambda each: each.seconds)
    ratio = faster.seconds / ours.seconds if ours.reached else 0.0
    return [env, f"{SCORES[env].least:,g}", *cells, f"**{'' if faster.reached else 'over '}{ratio:.1f}**"], ratio


def race_rltools(out: Path, venvs: Path) -> None:
    """It has no discrete actions or hindsight, and its defaults are for Pendulum."""
    rows = []
    for library, algorithm in (OURS, "sac"), (RLTOOLS, "SAC"), (RLTOOLS, "PPO"):
        timings = [timed(library, algorithm, "Pendulum-v1", seed, 30, out, venvs) for seed in SEEDS]
        compiling = f"{median(each.compiling for each in timings):.1f}" if library == RLTOOLS else "included"
        rows.append([library, algorithm.upper(), ", ".join(map(str, timings)), f"{middle(timings).steps:,}", compiling])
    publish("rltools-race", ["Library", "Algorithm", "Seconds", "Steps of the median run", "Seconds to compile"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("envs", nargs="*", help=f"some of {', '.join(SCORES)}")
    parser.add_argument("--out", type=Path, default=Path("runs/time_to_score"), help="where the timings go")
    parser.add_argument("--venvs", type=Path, default=Path("runs/venvs"), help="where the libraries are installed")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    if given.envs == ["rltools"]:
        sys.exit(race_rltools(given.out, given.venvs))
    races = {env: race(env, given.out, given.venvs) for env in given.envs or SCORES}
    if len(races) == len(SCORES):
        slow = [f"{env}: {LEAST_RATIO} times sooner" for env, (_, ratio) in races.items() if ratio < LEAST_RATIO]
        header = ["Env", "Score", f"{OURS}, seconds", SB3, SBX, "Times sooner than the faster"]
        publish("time-to-score", header, [row for row, _ in races.values()], slow)
