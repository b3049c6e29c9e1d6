"""The book-keeping of options: the spells for which a controller pursues one subgoal."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from parlkit.data import State, plain_names
from parlkit.tree import leaves, map_tree

MAX_CURVES = 32  # subgoals, past which they get no curves of their own
_RECENT = 200  # options that the curves average


@dataclass
class Option:
    subgoal: int
    start: Any  # the raw observation in which it was chosen, as a batch of one
    age: int = 0  # the actions taken for it
    rewards: list[float] = field(default_factory=list)  # the env's, for those that have been observed
    costs: dict[str, list[float]] = field(default_factory=dict)  # likewise, for each limit

    def get_state(self, like: Any) -> State:
        start = leaves(map_tree(lambda _, part: part, like, self.start))  # the env's keys may be in another order
        paid = {"rewards": list(self.rewards), "costs": [[key, list(own)] for key, own in self.costs.items()]}
        return {"subgoal": self.subgoal, "start": start, "age": self.age, **paid}

    @classmethod
    def from_state(cls, state: State, like: Any) -> "Option":
        """`like` is any batch of observations, for their nesting."""
        parts = iter(state["start"])
        start, costs = map_tree(lambda _: next(parts), like), dict(state.get("costs", ()))
        return cls(state["subgoal"], start, state["age"], list(state["rewards"]), costs)


class Tally:
    """How often each subgoal has been chosen of late, and how often it was then reached."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = plain_names(names)
        self._recent: deque[tuple[int, bool, int]] = deque(maxlen=_RECENT)

    def add(self, option: Option, reached: bool) -> None:
        self._recent.append((option.subgoal, reached, len(option.rewards)))

    def failure_rate(self, subgoal: int) -> float:
        """1 for a subgoal that has not been tried of late."""
        tries = [reached for chosen, reached, _ in self._recent if chosen == subgoal]
        return 1 - sum(tries) / max(1, len(tries))

    def scalars(self) -> dict[str, float]:
        if not self._recent:
            return {}
        subgoals, reached, lengths = map(np.array, zip(*self._recent, strict=True))
        curves = {"option_success": fmean(reached), "option_steps": fmean(lengths)}
        for index, name in enumerate(self._names if len(self._names) <= MAX_CURVES else ()):
            curves[f"subgoal_choice/{name}"] = fmean(subgoals == index)
            if index in subgoals:
                curves[f"subgoal_success/{name}"] = fmean(reached[subgoals == index])
        return curves

    def get_state(self) -> State:
        return {"recent": [list(each) for each in self._recent]}

    def set_state(self, state: State) -> None:
        self._recent = deque(map(tuple, state["recent"]), _RECENT)
