"""The scores that every library trains for, and the check that times it until its policy has one."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from peers import envs

Policy = Callable[[Any], np.ndarray]  # greedy actions for a batch of raw observations
EVALUATION_SEED, AT_ONCE = 2_000, 5
GROWTH, LEAST_GAP = 0.1, 0.5  # a check comes when the time has grown by this share, and by these seconds


class Score(NamedTuple):
    least: float  # a mean return
    episodes: int
    promising: float  # a check goes on only while its episodes so far average this
    ours: dict[str, int]  # the algorithms, and the length of a run of each
    theirs: tuple[str, ...]


SCORES = {
    "MountainCar-v0": Score(-110, 100, -125, {"dqn": 100_000}, ("DQN",)),
    "Pendulum-v1": Score(-170, 100, -280, {"sac": 15_000}, ("SAC", "PPO")),
}


class Stopwatch:
    """Reads LIBRARY ALGORITHM ENV SEED LIMIT START from the command line. It stands still during the checks."""

    def __init__(self) -> None:
        self.library, self.algorithm, self.env = sys.argv[1:4]
        self.seed, self._limit, self._start = int(sys.argv[4]), float(sys.argv[5]), float(sys.argv[6])
        self._score, self._due = SCORES[self.env], 0.0
        self._envs: Any = None
        self._result: dict[str, Any] = {}
        self._compiling = 0.0

    def leave_out(self, compiling: float) -> None:
        """The seconds that it took to compile C++ are reported apart."""
        self._start, self._compiling = self._start + compiling, compiling

    def goes_on(self, steps: int, policy: Policy, last: bool = False) -> bool:
        """Call it after each step. It is false once the policy has the score, or the time is up."""
        seconds = time.time() - self._start
        if seconds < self._due and not last:
            return True
        print(f"After {seconds:.1f} s and {steps:,} steps:", end=" ", file=sys.stderr)
        self._result = {"seconds": seconds, "steps": steps, "reached": self.has_the_score(policy)}
        self._start, self._due = time.time() - seconds, min(seconds + max(GROWTH * seconds, LEAST_GAP), self._limit)
        return not self._result["reached"] and seconds < self._limit

    def has_the_score(self, policy: Policy) -> bool:
        """Every check of every library has the same episodes, which no run trains on."""
        self._envs = self._envs or gymnasium.vector.SyncVectorEnv([lambda: envs.make(self.env)] * AT_ONCE)
        scores: list[float] = []
        while len(scores) < self._score.episodes and (not scores or fmean(scores) >= self._score.promising):
            obs, _ = self._envs.reset(seed=EVALUATION_SEED + len(scores))
            totals, going = np.zeros(AT_ONCE), np.ones(AT_ONCE, bool)
            while going.any():
                obs, reward, terminated, truncated, _ = self._envs.step(policy(obs))
                totals = np.where(going, totals + reward, totals)
                going &= ~(terminated | truncated)
            scores += totals.tolist()
        print(f"{fmean(scores):.4g} over {len(scores)} episodes", file=sys.stderr)
        return fmean(scores) >= self._score.least

    @property
    def reached(self) -> bool:
        return self._result["reached"]

    def report(self) -> None:
        Path("result.json").write_text(json.dumps(self._result | {"compiling": self._compiling}))
