"""The limits that a policy must keep, and how its steps stand against them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from parlkit.errors import require


class Limit(NamedTuple):
    """A bound on a cost, which is a number in each step's `info` or a column of a log.

    Attributes:
        key: The cost's name. A dot leads into a nested `info`.
        level: The most that its mean may be.
        per_episode: Whether that is the mean of its sum over an episode, and not its mean over steps.
    """

    key: str
    level: float
    per_episode: bool = False

    def __str__(self) -> str:
        return f"{self.key} per {'episode' if self.per_episode else 'step'}"

    def per_step(self, episode_length: float) -> float:
        """The level for a step's mean, if episodes last so long."""
        return self.level / episode_length if self.per_episode else self.level


def limits_of(limit: Mapping[str, Any], episode_limit: Mapping[str, Any]) -> list[Limit]:
    found = []
    for flag, levels in {"limit": limit, "episode_limit": episode_limit}.items():
        for key, level in levels.items():
            is_number = isinstance(level, int | float) and not isinstance(level, bool) and abs(level) < float("inf")
            require(is_number, f"--{flag} takes KEY=NUMBER, such as hot=0.01 for 1% of steps, not {key}={level!r}.")
            found.append(Limit(key, float(level), flag == "episode_limit"))
    return found


def excess(measured: Mapping[Limit, float]) -> float:
    """0 if every limit is kept. Otherwise it is the most by which one is passed, as a share of its level."""
    return max([0.0, *((value - limit.level) / (abs(limit.level) or 1) for limit, value in measured.items())])


def described(measured: Mapping[Limit, float]) -> str:
    return ", ".join(f"{limit} {value:.4g} (limit {limit.level:g})" for limit, value in measured.items())


def verdict(measured: Mapping[Limit, float], basis: str = "") -> str:
    return f"{'Outside' if excess(measured) else 'Within'} the limits{basis}: {described(measured)}."


def as_records(measured: Mapping[Limit, float]) -> dict[str, Any]:
    """Their part of result.json."""
    rows = [limit._asdict() | {"value": value} for limit, value in measured.items()]
    return {"limits": rows, "within_limits": not excess(measured)} if rows else {}


def from_records(result: Mapping[str, Any]) -> dict[Limit, float]:
    return {Limit(row["key"], row["level"], row["per_episode"]): row["value"] for row in result.get("limits", ())}
