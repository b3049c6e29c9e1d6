"""Replay memories of a whole team's steps."""

import numpy as np

from parlkit.envs import Spaces
from parlkit.replay.memory import Columns, ReplayMemory
from parlkit.replay.sequences import SequenceMemory


class TeamMemory(ReplayMemory):
    """A `ReplayMemory` for a `ReplayTeam`, which packs all its agents' observations as bytes in one row.

    Args:
        capacity: The number of the team's steps that it holds, over all envs. The oldest are overwritten.
        n_step: The largest number of steps in a window, from 1 to 100.
        priorities: A `Priorities` for prioritised replay, or None to sample uniformly.

    Attributes:
        widths: The bytes of an observation and the numbers of an action. The agent sets it before `allocate`.
    """

    widths = (0, 0)

    def _columns(self, spaces: Spaces) -> Columns:
        columns, (obs, action) = super()._columns(spaces), self.widths
        own: Columns = dict.fromkeys(columns.keys() & {"obs", "next_obs"}, ((self.capacity, obs), np.uint8))
        return columns | own | {"action": ((self.capacity, action), np.float32)}


class TeamSequenceMemory(TeamMemory, SequenceMemory):
    """A `SequenceMemory` for a `ReplayTeam` whose networks are recurrent.

    Args:
        capacity: The number of the team's observations that it holds: one for each step, and each episode's last.
        n_step: The largest number of steps in a window, from 1 to 100.
        priorities: A `Priorities`, or None to sample uniformly. A sequence's priority is the mean of its steps'.
        sequence_length: The steps of a sequence that are learned from, which is as far as gradients go back in time.
        burn_in: The steps that are run before those, with no loss and no gradient.
    """
