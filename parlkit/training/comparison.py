"""Sets two policies side by side, on the same episodes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from parlkit.agents.controller import Actor
from parlkit.data import Step
from parlkit.envs import Envs
from parlkit.envs.infos import numbers_in
from parlkit.errors import require
from parlkit.limits import Limit
from parlkit.training.evaluation import Evaluation, play
from parlkit.training.logs.standings import aligned

_RESAMPLES = 2_000
_KEPT_STEPS = 10_000  # of each policy, for a report


class Difference(NamedTuple):
    """One measure under both policies.

    Attributes:
        measure: `return`, or a key of `info` and whether it is the mean per step or the sum per episode.
        first: its mean under the first policy.
        second: its mean under the second.
        low: the lower end of a 95% interval for `first - second`, by a bootstrap over the pairs of episodes.
        high: the upper end.
        limit: the most that it may be, or None.
    """

    measure: str
    first: float
    second: float
    low: float
    high: float
    limit: float | None = None


class Comparison(NamedTuple):
    """What `compare` returns. Print it for a table.

    Attributes:
        names: those of the two policies.
        evaluations: the episodes of each.
        differences: the return first, then each limit, and then each key of `info`.
    """

    names: tuple[str, str]
    evaluations: tuple[Evaluation, Evaluation]
    differences: list[Difference]

    def table(self) -> list[list[str]]:
        """The header, and a row for each difference."""
        rows = [["", *self.names, "difference", "95% interval", "limit"]]
        for each in self.differences:
            means = [f"{mean:.5g}{_mark(mean, each.limit)}" for mean in (each.first, each.second)]
            interval, limit = f"{each.low:+.4g} to {each.high:+.4g}", "" if each.limit is None else f"{each.limit:g}"
            rows.append([each.measure, *means, f"{each.first - each.second:+.4g}", interval, limit])
        return rows if any(each.limit is not None for each in self.differences) else [row[:-1] for row in rows]

    def verdict(self) -> str:
        """Which limits are broken, and which return is higher."""
        (first, second), gain = self.names, self.differences[0]
        sentences = [
            f"{name} breaks the limit on {each.measure}."
            for each in self.differences
            for name, mean in zip(self.names, (each.first, each.second), strict=True)
            if _mark(mean, each.limit)
        ]
        over = f"On the same {len(self.evaluations[0].episodes):,} episodes"
        if gain.low <= 0 <= gain.high:
            return " ".join([*sentences, f"{over}, neither return is clearly higher."])
        return " ".join([*sentences, f"{over}, {first if gain.low > 0 else second} has the higher return."])

    def __str__(self) -> str:
        return f"{aligned(self.table())}\n{self.verdict()}"


def compared(
    actors: dict[str, Actor], envs: Envs, episodes: int, limits: Sequence[Limit], info: Sequence[str]
) -> tuple[Comparison, list[list[Step]]]:
    """Also returns the first steps of each policy in the first env, without images or sets."""
    require(episodes >= 2, "An interval needs at least 2 episodes. Raise --episodes.")
    keys = list(dict.fromkeys([*(limit.key for limit in limits), *info]))
    (first, steps), (second, others) = (_played(actor, envs, episodes, keys) for actor in actors.values())
    count = min(len(first.episodes), len(second.episodes))
    pairs = [each.episodes[:count] for each in (first, second)]
    ones, lengths = np.ones((2, count)), np.array([[episode.length for episode in own] for own in pairs])
    differences = [_difference("return", np.array([[episode.total_reward for episode in own] for own in pairs]), ones)]
    limited = {limit.key for limit in limits if not limit.per_episode}
    measures: list[tuple[Limit, float | None]] = [(limit, limit.level) for limit in limits]
    for measure, level in measures + [(Limit(key, 0), None) for key in dict.fromkeys(info) if key not in limited]:
        totals = np.array([[(episode.totals or {})[measure.key] for episode in own] for own in pairs])
        differences.append(_difference(str(measure), totals, ones if measure.per_episode else lengths, level))
    names = list(actors)
    return Comparison((names[0], names[1]), (first, second), differences), [steps, others]


def _played(actor: Actor, envs: Envs, episodes: int, keys: Sequence[str]) -> tuple[Evaluation, list[Step]]:
    steps: list[Step] = []

    def keep(step: Step) -> None:
        if len(steps) < _KEPT_STEPS and 0 in step.env:
            row = step.select(step.env == 0)
            extras = {key: numbers_in(row, key) for key in keys}
            row = row._replace(obs=None, mask=None) if envs.spaces.has_images or envs.spaces.sets else row
            steps.append(row._replace(next_obs=None, info=None, extras=extras))

    return play(actor, envs, episodes, watch=keep, keys=keys), steps


def _difference(measure: str, totals: np.ndarray, counts: np.ndarray, limit: float | None = None) -> Difference:
    """Both arrays are (2, episodes), and a policy's mean is the ratio of their sums."""
    rng, episodes = np.random.default_rng(0), totals.shape[1]

    def means(weights: np.ndarray) -> np.ndarray:
        return (totals @ weights) / (counts @ weights)

    draws = [means(np.bincount(rng.integers(episodes, size=episodes), minlength=episodes)) for _ in range(_RESAMPLES)]
    low, high = np.percentile([first - second for first, second in draws], [2.5, 97.5]).tolist()
    first, second = means(np.ones(episodes)).tolist()
    return Difference(measure, first, second, low, high, limit)


def _mark(mean: float, limit: float | None) -> str:
    return " (over)" if limit is not None and mean > limit else ""
