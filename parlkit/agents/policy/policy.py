"""What chooses actions. A policy holds no episode: whatever it remembers of one is in a carry that it is given."""

from typing import Any, Protocol

import numpy as np

from parlkit.data import Extras
from parlkit.envs import Spaces

Carry = Any
"""A tree of arrays with a row for each episode, in which zeros start one. It is None if nothing is remembered."""


class Policy(Protocol):
    """One step is `choose` and then `advance`. They are apart because the env may get another action than was chosen.

    Observations and actions are batches in the env's own units.
    """

    spaces: Spaces
    masked: bool  # whether it has learned with action masks

    def initial(self, count: int) -> Carry:
        """The carry of so many episodes that are about to start."""

    def choose(self, observations: Any, carry: Carry, mask: np.ndarray | None, explore: bool) -> tuple[Any, Extras]:
        """The actions, and whatever else about the choice learning needs, such as its log-probability."""

    def advance(self, observations: Any, carry: Carry, actions: Any, extras: Extras) -> Carry:
        """The carry after these actions have been taken."""
