"""Keeps a policy within its limits, by a price on each cost that rises while the limit is near (a Lagrange multiplier).

Everything is measured in the spread of the rewards and of the cost, so there is no gain to tune.
"""

import math
from collections.abc import Sequence

import numpy as np

from parlkit.data import State, Step
from parlkit.datasets import Dataset
from parlkit.envs import Episode
from parlkit.envs.infos import numbers_in
from parlkit.limits import Limit
from parlkit.training.evaluation import Evaluation
from parlkit.training.hooks import Hook
from parlkit.training.run import Run

_EVERY = 100  # steps between two moves of the prices
_FIRST = 2.0  # a price at the start, in spreads of the reward for each spread of the cost
_CAUTION = 0.05  # the aim lies this many spreads of the cost below the limit
_GAIN, _FOR_STEPS = 0.04, 10_000  # of the price's logarithm at each move, in a run of so many steps
_ERRORS = -0.5, 4.0  # a price rises up to eight times as fast as it falls
_LOG_RANGE = -7.0, 5.0
_LEAST_WINDOW = 5  # moves
_RECENT_EPISODES = 20  # whose mean length turns a limit on episodes into one on steps


class Prices(Hook):
    """A run's hook. Its arrays have a column for the reward, and then one for each limit.

    Attributes:
        guided: whether the latest step was a controller's. It then says nothing about the policy.
    """

    guided = False

    def __init__(self, limits: Sequence[Limit]) -> None:
        self.limits, columns = limits, 1 + len(limits)
        self._count, self._episodes, self._length = 0, 0, 0.0
        self._mean, self._squares, self._lowest = np.zeros(columns), np.zeros(columns), np.full(columns, np.inf)
        self._logs = np.full(len(limits), math.log(_FIRST))
        self._waiting: list[np.ndarray] = []
        self._own = np.zeros((1, columns))  # for each recent move: the policy's own steps, and their summed costs
        self._unchecked = np.zeros(columns)  # the same since the latest evaluation

    def costs(self, step: Step) -> np.ndarray:
        """(N, limits)."""
        return np.stack([numbers_in(step, limit.key) for limit in self.limits], axis=1).astype(float)

    def levels(self) -> np.ndarray:
        """Each limit for the mean over steps. The first episode counts as being as long as the run so far."""
        return np.array([limit.per_step(self._length or self._count or 1) for limit in self.limits])

    def take_log(self, data: Dataset, rewards: np.ndarray) -> None:
        """Start the statistics from logged data, with its rewards as the agent gets them."""
        self._take(np.column_stack([rewards, *(data.extras[limit.key] for limit in self.limits)]).astype(float))
        self._length = len(data) / len(data.returns)

    def _take(self, rows: np.ndarray) -> None:
        gap, share = rows.mean(axis=0) - self._mean, len(rows) / (self._count + len(rows))
        self._squares = self._squares + len(rows) * rows.var(axis=0) + self._count * share * gap**2
        self._mean, self._count = self._mean + share * gap, self._count + len(rows)
        self._lowest = np.minimum(self._lowest, rows.min(axis=0))

    def _doubt(self, evaluation: Evaluation) -> float:
        """How far it comes within two standard errors of a limit, in spreads of the cost, or else 0.

        That is by its own steps, or by those pooled with the policy's training steps since the one before.
        """
        steps, spreads = sum(episode.length for episode in evaluation.episodes), self._spreads()
        rates = np.array([evaluation.mean_of(limit.key) for limit in self.limits])
        pooled = (self._unchecked[1:] + steps * rates) / (self._unchecked[0] + steps)
        self._unchecked = np.zeros_like(self._unchecked)
        safe = np.maximum(self.levels() - 2 * spreads / math.sqrt(steps), self._aims())
        over = np.divide(np.maximum(rates, pooled) - safe, spreads, out=np.zeros_like(safe), where=spreads > 0)
        return max(0.0, float(over.max()))

    def on_start(self, run: Run) -> None:
        run._scores.doubt = self._doubt
        self._publish(run)

    def on_step(self, run: Run, step: Step) -> None:
        if not len(step.env):
            return
        costs = self.costs(step)
        self._waiting.append(np.column_stack([step.reward, costs]))
        if not self.guided and run.steps > run.settings.warmup:
            self._own[-1] += (sums := np.array([len(costs), *costs.sum(axis=0)]))
            self._unchecked = self._unchecked + sums
        if moves := run.steps // _EVERY - (run.steps - len(costs)) // _EVERY:
            self._take(np.concatenate(self._waiting))
            self._waiting, steps = [], run.settings.steps
            if (sums := self._own.sum(axis=0))[0]:
                self._move(sums[1:] / sums[0], moves * _GAIN * math.sqrt(min(1, _FOR_STEPS / steps)))
            kept = max(_LEAST_WINDOW, steps // _FOR_STEPS) - 1
            self._own = np.vstack([self._own[-kept:], np.zeros_like(sums)])
            self._publish(run)

    def on_episode(self, run: Run, episode: Episode) -> None:
        self._episodes += 1
        self._length += (episode.length - self._length) / min(self._episodes, _RECENT_EPISODES)

    def on_evaluation(self, run: Run, evaluation: Evaluation) -> None:
        """Offline, evaluations are all that shows what the policy costs."""
        if run.settings.unit == "updates":
            share = run.settings.eval_every / run.settings.updates
            rates = np.array([evaluation.mean_of(limit.key) for limit in self.limits])
            self._move(rates, min(0.5, share * _GAIN * _FOR_STEPS / _EVERY))
            self._publish(run)

    def on_log(self, run: Run) -> None:
        own = self._own.sum(axis=0)
        for index, limit in enumerate(self.limits):
            run.log(curve("train/price", limit), self._reward_unit() * self._prices()[index])
            if own[0]:
                length = (self._length or self._count) if limit.per_episode else 1
                run.log(curve("train/limit", limit), length * own[1 + index] / own[0])

    def get_state(self) -> State:
        counts = [self._count, self._episodes, self._length]
        arrays = [self._mean, self._squares, self._lowest, self._logs, self._own, self._unchecked]
        return {"counts": counts, "arrays": arrays, "waiting": list(self._waiting)}

    def set_state(self, state: State) -> None:
        self._count, self._episodes, self._length = state["counts"]
        self._mean, self._squares, self._lowest, self._logs, self._own, self._unchecked = map(np.array, state["arrays"])
        self._waiting = list(state["waiting"])

    def _reward_unit(self) -> float:
        return math.sqrt(self._squares[0] / max(1, self._count)) or abs(self._mean[0]) or 1.0

    def _spreads(self) -> np.ndarray:
        """The standard deviation that each cost would have at its limit. It is 0 for one that has never varied.

        A rare cost's variance grows as its mean does, so what has been seen is scaled to the limit.
        """
        variance, lowest = self._squares[1:] / max(1, self._count), self._lowest[1:]
        room, reached = self.levels() - lowest, self._mean[1:] - lowest
        return np.sqrt(variance * np.divide(room, reached, out=np.ones_like(room), where=(room > 0) & (reached > 0)))

    def _prices(self) -> np.ndarray:
        spreads = self._spreads()
        return np.divide(np.exp(self._logs), spreads, out=np.zeros_like(spreads), where=spreads > 0)

    def _aims(self) -> np.ndarray:
        levels = self.levels()
        return levels - np.minimum(_CAUTION * self._spreads(), np.maximum(levels - self._lowest[1:], 0) / 2)

    def _move(self, rates: np.ndarray, gain: float) -> None:
        unit = _CAUTION * self._spreads()
        errors = np.divide(rates - self._aims(), unit, out=np.zeros_like(unit), where=unit > 0)
        self._logs = (self._logs + gain * errors.clip(*_ERRORS)).clip(*_LOG_RANGE)

    def _publish(self, run: Run) -> None:
        prices = dict.fromkeys((limit.key for limit in self.limits), 0.0)
        for limit, price in zip(self.limits, self._prices().tolist(), strict=True):
            prices[limit.key] += price
        run.agent._set_prices(prices, self._reward_unit())


def curve(prefix: str, limit: Limit) -> str:
    return " ".join(f"{prefix}/{limit}".split())
