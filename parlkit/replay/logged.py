"""A data set, sampled as a replay memory is."""

from collections.abc import Mapping

import numpy as np

from parlkit.data import COST, Batch, Column, Extras, State, Step
from parlkit.datasets import Dataset, outliers
from parlkit.envs import Spaces
from parlkit.errors import UsageError, require
from parlkit.replay.memory import ReplayMemory
from parlkit.reward_limit import without_faults
from parlkit.tree import take


class LoggedMemory(ReplayMemory):
    """A read-only replay memory that draws n-step windows from a data set, without copying its observations.

    Args:
        data: The logged transitions.
        n_step: The largest number of steps in a window. A data set of ready-made windows keeps its own.
        held_out: Indices of episodes that are never drawn, as from `Dataset.held_out`.
        reward_scale: Multiplies the rewards. None scales the non-zero rewards to a root mean square of 1, with
            rare outliers left out of that mean.
        clip_rewards: Whether rewards are clipped to [-1, 1] before they are scaled.
    """

    def __init__(
        self,
        data: Dataset,
        n_step: int = 1,
        *,
        held_out: np.ndarray | None = None,
        reward_scale: float | None = 1.0,
        clip_rewards: bool = False,
    ) -> None:
        self.data, self.held_out = data, np.array([] if held_out is None else held_out, np.intp)
        self.rows = data.rows_of(np.setdiff1d(np.arange(len(data.returns)), self.held_out))
        super().__init__(len(self.rows), n_step if data.length is None else data.reward.shape[1])
        self.added = len(self.rows)
        rewards = (
            data.reward.clip(-1, 1) if clip_rewards else without_faults(data.reward, data.terminal | data.truncated)
        )
        self.reward_scale = reward_scale or _unit_scale(rewards, len(data.returns))
        self.rewards = (rewards * self.reward_scale).astype(np.float32)
        self._ends = data.bounds[1:].repeat(np.diff(data.bounds))  # for each row, the first of the next episode
        self._actions = data.spaces.actions.from_env(data.action)

    def allocate(self, spaces: Spaces, columns: Mapping[str, Column] | None = None) -> None:
        """Check that the agent's spaces are the data set's. There is nothing to allocate.

        Args:
            columns: The extras to give with each batch, which must be among the data set's.
        """
        self._extras = dict(columns or {})
        lacking = " or ".join(name for name in self._extras if name.removeprefix(COST) not in self.data.extras)
        require(
            self.data.length is None or not columns, "Ready-made windows have no further columns. Log single steps."
        )
        require(not lacking, f"The data set has no column {lacking}. Load it with that among its extras.")
        require(spaces.to_json() == self.data.spaces.to_json(), "Give the agent the data set's spaces: data.spaces.")

    def add(self, step: Step) -> None:
        """Raise a `UsageError`, because the memory is read-only.

        Args:
            step: Not used.
        """
        raise UsageError("A LoggedMemory takes no new steps. To go on online, give the agent a ReplayMemory.")

    def get(self, rows: np.ndarray, gamma: float) -> Batch:
        """The batch of the windows that start at these rows, with packed observations and scaled rewards.

        Args:
            rows: (B,) row indices in the data set.
        """
        data, base, pack = self.data, np.float32(gamma), self.data.spaces.observations.pack
        if data.length is None:
            length = np.minimum(self._ends[rows] - rows, self.n_step)
            rewards, last = self._windows(self.rewards, rows, length), rows + length - 1
        else:
            length, rewards, last = data.length[rows], self.rewards[rows], rows
        steps = length.astype(np.float32)
        return Batch(
            obs=pack(take(data.obs, rows)),
            action=self._actions[rows],
            reward=rewards.dot(base**self._exponents),
            discount=base**steps * ~data.terminal[last],
            next_obs=pack(take(data.next_obs, last)),
            next_mask=None if data.next_mask is None else data.next_mask[last],
            mask=None if data.mask is None else data.mask[rows],
            rows=rows,
            length=steps,
            extras=self._extras_of(rows, last, length, gamma),
        )

    def get_state(self) -> State:
        """An empty state, because a resumed run reads the data set again."""
        return {}

    def set_state(self, state: State) -> None:
        """Do nothing, because there is no state to restore."""

    def _extras_of(self, rows: np.ndarray, last: np.ndarray, length: np.ndarray, gamma: float) -> Extras:
        extras = {}
        for name, column in self._extras.items():
            values = self.data.extras[name.removeprefix(COST)]
            extras[name] = values[last if column.over_window == "last" else rows]
            if column.over_window == "discounted_sum":
                windows = self._windows(values, rows, length)
                extras[name] = windows.dot(np.float32(gamma) ** self._exponents)
        return extras

    def _windows(self, values: np.ndarray, rows: np.ndarray, length: np.ndarray) -> np.ndarray:
        """(B, n_step) the values of each window's steps, padded with 0."""
        ahead = np.arange(self.n_step)
        return values.take(rows[:, None] + ahead, mode="clip") * (ahead < length[:, None])

    def _draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return self.rows[super()._draw(size, rng)]


def _unit_scale(rewards: np.ndarray, episodes: int) -> float:
    """Large rewards that come in over a tenth of the episodes are the task's payouts, and count."""
    nonzero = rewards[rewards != 0].astype(float)
    far = outliers.glitches(nonzero)
    usual = nonzero[~far] if far.sum() <= max(1, episodes // 10) else nonzero
    return float(np.mean(usual**2) ** -0.5) if len(usual) else 1.0
