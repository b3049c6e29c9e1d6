"""Numbers the actions of logs that write them as words."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from gymnasium.spaces import Discrete

from parlkit.datasets.log import Log
from parlkit.envs import Spaces
from parlkit.errors import require


def found(logs: Sequence[Log]) -> tuple[str, ...]:
    """All the words in these logs, in alphabetical order. Letter case makes no other word."""
    words = {word.casefold(): word for log in logs[::-1] for word in log.action_words}
    require(
        not words or all(log.action_words for log in logs),
        "Some of these files write actions as words, and others as numbers. Give the words in the order of those "
        "numbers, with --action_names.",
    )
    return tuple(words[key] for key in sorted(words))


def named(spaces: Spaces, logs: Sequence[Log], given: Sequence[str]) -> Spaces:
    """The spaces with the actions' names, which are those `given` or else their own. The logs' words become numbers."""
    names, space = tuple(map(str, given)) or spaces.action_names, spaces.action
    if not names and not (words := found(logs)):
        return spaces
    require(isinstance(space, Discrete), f"Actions can be words only in a Discrete space, not in {space}. Log numbers.")
    assert isinstance(space, Discrete)
    require(
        len(names) == space.n,
        f"Give a word for each of the {space.n} actions, in the order of their numbers, as in: "
        f"--action_names {' '.join(names or words)}",
    )
    for log in [log for log in logs if log.action_words]:
        _renumber(log, names, int(space.start))
    return replace(spaces, options=spaces.options._replace(action_names=names))


def _renumber(log: Log, names: Sequence[str], first: int) -> None:
    """Its actions become the places of their words among `names`, counted from `first`."""
    places = {name.strip().casefold(): place for place, name in enumerate(names, start=first)}
    numbers = np.array([places.get(word.casefold(), np.nan) for word in log.action_words])
    codes = log.action[:, 0].astype(int)
    for row in log.acted[np.isnan(numbers[codes[log.acted]])][:1]:
        complaint = f"{log.action_words[codes[row]]!r} is not among the actions {', '.join(names)}. Fix that cell."
        raise log.fault(row, "action", 0, complaint)
    log.action = np.nan_to_num(numbers[codes], nan=first)[:, None]
    log.notes.append("Actions are numbered: " + ", ".join(f"{at} {name}" for at, name in enumerate(names, first)) + ".")
