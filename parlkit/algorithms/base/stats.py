"""Adds the extra outputs of a loss to an update's statistics, which makes each of them a curve."""

import keyword
from collections import namedtuple
from functools import cache
from typing import Any

from parlkit.errors import require


def split(outputs: Any, count: int, prefix: str = "extra") -> tuple[Any, dict[str, float]]:
    """The first `count` outputs of a loss, and the mean of each further one by name.

    A dict or a NamedTuple gives its own names. Other outputs are numbered: `extra_1`, `extra_2` and so on.
    """
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    if len(outputs) == count:
        return outputs, {}
    require(len(outputs) > count, f"This loss must return at least {count} tensors, and it returns {len(outputs)}.")
    names = getattr(outputs, "_fields", ())[count:] or [f"{prefix}_{i + 1}" for i in range(len(outputs) - count)]
    extras: dict[str, Any] = {}
    for name, value in zip(names, outputs[count:], strict=True):
        extras |= value if isinstance(value, dict) else {name: value}
    return outputs[:count], {name: float(value.mean()) for name, value in extras.items()}


def extended(stats: Any, extras: dict[str, float]) -> Any:
    """A NamedTuple with the fields of `stats`, and then `extras`. An extra may fill a field that is None."""
    if not extras:
        return stats
    values = stats._asdict()
    taken = [name for name in extras if values.get(name) is not None]
    require(not taken, f"{', '.join(taken)} is one of the algorithm's own statistics. Give yours another name.")
    values |= extras
    return _stats_class(type(stats).__name__, tuple(values))(**values)


@cache
def _stats_class(title: str, names: tuple[str, ...]) -> Any:
    for name in names:
        valid = isinstance(name, str) and name.isidentifier() and name[0] != "_" and not keyword.iskeyword(name)
        require(valid, f"A statistic can't be named {name!r}. Name it like a Python variable, such as policy_entropy.")
    return namedtuple(title, names)
