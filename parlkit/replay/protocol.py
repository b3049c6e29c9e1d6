"""What an agent asks of any memory."""

from collections.abc import Mapping
from typing import Protocol

from parlkit.data import Column, State, Step
from parlkit.envs import Spaces
from parlkit.errors import require

OWN = "extra."  # the start of the name under which a memory stores a column that it was asked for


class Memory(Protocol):
    """A replay memory also has `sample`, which gives a `Batch`, and a rollout buffer `rollout`."""

    capacity: int
    nbytes: int
    half_written: bool  # the agent sets it around `add`

    def __len__(self) -> int: ...

    def allocate(self, spaces: Spaces, columns: Mapping[str, Column]) -> None:
        """Make room for the steps of these spaces, and for the extras that `columns` describes."""

    def _release(self) -> None:
        """Give up the arrays of an empty memory, so that it can be allocated again with more columns."""

    def add(self, step: Step) -> None:
        """Store each row of a step, whose observations are packed and whose actions are in the network's units."""

    def end_episodes(self) -> None:
        """Learn that every env has been reset in mid-episode."""

    def get_state(self) -> State: ...

    def set_state(self, state: State) -> None: ...


def extras_among(columns: Mapping[str, Column]) -> dict[str, Column]:
    """Those that a memory keeps under `OWN`, and hands out as extras."""
    extras = {name: column for name, column in columns.items() if name not in ("obs", "action", "state")}
    for name, column in extras.items():
        require(
            column.over_window in ("first", "last", "discounted_sum"),
            f"The over_window of the column {name} is first, last or discounted_sum, not {column.over_window!r}.",
        )
    return extras
