"""What the games of a match come to: wins, draws and losses, and an Elo rating."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from parlkit.envs import Episode

_Z = 1.96
_ELO = math.log(10) / 400  # a lead of 400 points is odds of 10 to 1


class Record(NamedTuple):
    """How a policy did in one seat. It wins a game if its return is above that of every other side.

    Attributes:
        wins: the games that it won.
        draws: those in which it shared the highest return.
        losses: the others.
    """

    wins: int
    draws: int
    losses: int

    def interval(self, count: int) -> tuple[float, float]:
        """Wilson's 95% interval for the chance of an outcome.

        Args:
            count: how often it came about, such as `record.wins`.
        """
        games = sum(self)
        middle, radius = count + _Z**2 / 2, _Z * math.sqrt(count * (games - count) / games + _Z**2 / 4)
        return max(0.0, (middle - radius) / (games + _Z**2)), min(1.0, (middle + radius) / (games + _Z**2))

    def __str__(self) -> str:
        shares = [
            (verb, count, *self.interval(count)) for verb, count in zip(("won", "drew", "lost"), self, strict=True)
        ]
        return ", ".join(f"{verb} {count:,} ({low:.1%} to {high:.1%})" for verb, count, low, high in shares)


def records(games: Sequence[Episode]) -> dict[str, Record]:
    signs: dict[str, list[float]] = {}
    for game in games:
        if game.seat is not None:
            signs.setdefault(game.seat, []).append(np.sign(game.total_reward - max(game.rivals)))
    return {seat: Record(own.count(1), own.count(0), own.count(-1)) for seat, own in signs.items()}


def rating(matches: Sequence[tuple[float, Sequence[Episode]]]) -> float:
    """The Elo rating at which the expected score in these matches, each with its opponent's rating, is the real one.

    A game scores by the policy's lead over the mean of the other sides, from 0 to 1 over the range of the leads. That
    is 1, a half or 0 where all wins pay alike. One more game, a draw, keeps a perfect score finite.
    """
    leads = np.array([game.total_reward - np.mean(game.rivals) for _, games in matches for game in games])
    opponents = np.array([elo for elo, games in matches for _ in games])
    opponents = np.append(opponents, opponents.max())
    score = len(opponents) / 2 + leads.sum() / (2 * np.abs(leads).max() or 1)
    low, high = opponents.min() - 4_000, opponents.max() + 4_000
    while high - low > 0.01:
        middle = (low + high) / 2
        expected = (0.5 + 0.5 * np.tanh(_ELO * (middle - opponents) / 2)).sum()
        low, high = (middle, high) if expected < score else (low, middle)
    return round(float(low + high) / 2, 1) + 0.0
