"""A data set, sampled as a replay memory is."""

import numpy as np

from parlkit.data import Batch, State, Step, take
from parlkit.datasets import Dataset
from parlkit.envs import Spaces
from parlkit.errors import UsageError, require
from parlkit.replay.memory import ReplayMemory


class LoggedMemory(ReplayMemory):
    """Draws n-step windows from a data set, without copying its observations. It takes no new steps.

    The `held_out` episodes are never drawn. Rewards are clipped to [-1, 1] if `clip_rewards`, and then
    multiplied by `reward_scale`. If that is None, those that are not zero get a root mean square of 1, so that
    settings carry over between tasks whose rewards have other units.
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
        rewards = data.reward.clip(-1, 1) if clip_rewards else data.reward
        paid = rewards[rewards != 0].astype(float)
        self.reward_scale = reward_scale or (float(np.mean(paid**2) ** -0.5) if len(paid) else 1.0)
        self.rewards = (rewards * self.reward_scale).astype(np.float32)
        self._ends = data.bounds[1:].repeat(np.diff(data.bounds))  # for each row, the first of the next episode
        self._actions = data.spaces.actions.from_env(data.action)

    def allocate(self, spaces: Spaces) -> None:
        require(spaces.to_json() == self.data.spaces.to_json(), "Give the agent the data set's spaces: data.spaces.")

    def add(self, step: Step) -> None:
        raise UsageError("A LoggedMemory takes no new steps. To go on online, give the agent a ReplayMemory.")

    def get(self, rows: np.ndarray, gamma: float) -> Batch:
        """The windows that start at these rows of the data set, with packed observations."""
        data, base, pack = self.data, np.float32(gamma), self.data.spaces.observations.pack
        if data.length is None:
            length = np.minimum(self._ends[rows] - rows, self.n_step)
            ahead = np.arange(self.n_step)
            rewards = self.rewards.take(rows[:, None] + ahead, mode="clip") * (ahead < length[:, None])
            last = rows + length - 1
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
        )

    def get_state(self) -> State:
        return {}

    def set_state(self, state: State) -> None:
        """There is none: the data set is read again."""

    def _draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return self.rows[super()._draw(size, rng)]
