"""Values that change over a run, such as epsilon and the learning rate.

A schedule is any function from a count of steps or updates to a float. It has no state.

Recurring arguments:
    count: The number of steps or updates so far.
    start: The value at count 0.
    end: The value from `steps` on.
    steps: The length of the decay, in steps or updates, above 0.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from parlkit.errors import require

__all__ = ["Constant", "Cosine", "Exponential", "Linear", "Schedule"]

Schedule = Callable[[int], float]
"""The type of a schedule: it takes the number of steps or updates so far, and returns the value."""


@dataclass(frozen=True)
class Constant:
    """A schedule that never changes.

    Args:
        value: The value at every count.
    """

    value: float

    def __call__(self, count: int) -> float:
        """The value at this count."""
        return self.value


@dataclass(frozen=True)
class _Decay:
    start: float
    end: float
    steps: float

    def __post_init__(self) -> None:
        require(self.steps > 0, f"A schedule needs a positive number of steps, not {self.steps}.")


class Linear(_Decay):
    """A straight line that then stays at its end: `end + (start - end) * max(0, 1 - count / steps)`."""

    def __call__(self, count: int) -> float:
        """The value at this count."""
        return self.end + (self.start - self.end) * max(0.0, 1 - count / self.steps)


class Exponential(_Decay):
    """Exponential decay: `end + (start - end) * exp(-count / steps)`.

    Args:
        end: The value that it approaches.
        steps: The time constant, in steps or updates, above 0.
    """

    def __call__(self, count: int) -> float:
        """The value at this count."""
        return self.end + (self.start - self.end) * math.exp(-count / self.steps)


class Cosine(_Decay):
    """Cosine annealing: `end + (start - end) * (1 + cos(pi * min(1, count / steps))) / 2`."""

    def __call__(self, count: int) -> float:
        """The value at this count."""
        return self.end + (self.start - self.end) * (1 + math.cos(math.pi * min(1.0, count / self.steps))) / 2


@dataclass
class Progress:
    """A run is in round `now` of `rounds`, counted from 0. A round is the updates that are taken together."""

    now: int = 0
    rounds: int = 1


class OverTheRun:
    """A schedule that spans a run, however many updates each round turns out to take.

    The run's progress says which stretch of the schedule applies, and the count only where in that stretch. Until a run
    gives it a `progress`, the stretch is all of it.
    """

    progress: Progress | None = None

    def __init__(self, kind: str, start: float, end: float, updates: int) -> None:
        self._schedule, self._updates = named(kind, start, end, updates), updates

    def __call__(self, count: int) -> float:
        if progress := self.progress:
            first = progress.now * self._updates // progress.rounds
            last = ((progress.now + 1) * self._updates - 1) // progress.rounds
            count = max(first, min(count, last))
        return self._schedule(count)


def as_schedule(value: float | Schedule) -> Schedule:
    return value if callable(value) else Constant(float(value))


_KINDS: dict[str, Any] = {"linear": Linear, "exponential": Exponential, "cosine": Cosine}


def named(kind: str, start: float, end: float, steps: float) -> Schedule:
    """The schedule that a setting names."""
    return Constant(start) if kind == "constant" else _KINDS[kind](start, end, max(1, steps))


def to_json(schedule: Schedule) -> Any:
    """A number for a constant, a dict for another of this module's schedules, and None for any other function."""
    if type(schedule) is Constant:
        return float(schedule.value)
    kind = next((name for name, cls in _KINDS.items() if type(schedule) is cls), None)
    return kind and {"schedule": kind, **{name: float(value) for name, value in vars(schedule).items()}}


def from_json(content: Any) -> Schedule:
    if not isinstance(content, dict):
        return Constant(float(content))
    ends = [content.get(name) for name in ("start", "end", "steps")]
    require(
        len(content) == 4
        and content.get("schedule") in ("constant", *_KINDS)
        and all(type(x) in (int, float) for x in ends),
        f'A schedule is written as {{"schedule": "linear", "start": 0.001, "end": 0, "steps": 5000}}, with one of '
        f"{', '.join(_KINDS)}; not as {content}.",
    )
    return Constant(content["start"]) if content["schedule"] == "constant" else _KINDS[content["schedule"]](*ends)
