"""Finds out, from the returns of training episodes, who plays against whom."""

from collections.abc import Mapping, Sequence

import numpy as np

_ENOUGH = 100  # episodes
_ROUNDING = 1e-6

Side = tuple[str, ...]


class Sides:
    """Agents that always have the same return are on one side. `returns` has the first episodes that paid anyone."""

    def __init__(self, names: Sequence[str] = (), returns: Sequence[Sequence[float]] = ()) -> None:
        self.names, self.returns = list(names), [list(row) for row in returns]

    def observe(self, by_agent: Mapping[str, float]) -> None:
        if len(self.returns) < _ENOUGH and any(by_agent.values()):
            self.names = list(by_agent)
            self.returns.append(list(by_agent.values()))

    def found(self) -> list[Side]:
        """There are none unless there are several."""
        sides = list(self._by_returns().values())
        return sides if len(sides) > 1 else []

    def zero_sum(self) -> list[Side]:
        """The sides, if the returns of the agents or those of the sides sum to zero. Otherwise there are none."""
        for returns in (np.array(self.returns), np.array(list(self._by_returns())).T) if self.found() else ():
            if (np.abs(returns.sum(axis=1)) <= _ROUNDING * np.abs(returns).max()).all():
                return self.found()
        return []

    def cooperate(self) -> bool:
        """Whether all have had the same returns."""
        return len(self._by_returns()) == 1

    def _by_returns(self) -> dict[tuple[float, ...], Side]:
        sides: dict[tuple[float, ...], Side] = {}
        for name, column in zip(self.names, zip(*self.returns, strict=True), strict=True):
            sides[column] = *sides.get(column, ()), name
        return sides
