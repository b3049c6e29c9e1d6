"""The memory of on-policy algorithms."""

import math

import numpy as np

from parlkit.data import MAX_SEQUENCE, Rollout, State, Step
from parlkit.envs import Spaces
from parlkit.errors import MismatchError, require
from parlkit.ram import check_fits
from parlkit.replay.memory import Columns


class RolloutBuffer:
    """Holds the steps that a policy has taken since its last update. `len(buffer)` is their number.

    Args:
        capacity: The steps in a rollout, over all envs. Any that come when it is full are left out.
        sequence_length: For a recurrent Model, the steps in a sequence, which is as far as gradients go back in time.

    Attributes:
        nbytes: The RAM that it and an update on it take, in bytes. It is 0 before `allocate`.
    """

    def __init__(self, capacity: int, sequence_length: int | None = None) -> None:
        require(capacity >= 2, f"A rollout needs at least 2 steps, not {capacity}.")
        require(
            sequence_length is None or 1 <= sequence_length <= MAX_SEQUENCE,
            f"sequence_length must be from 1 to {MAX_SEQUENCE}, not {sequence_length}.",
        )
        self.capacity, self.sequence_length, self.nbytes = int(capacity), sequence_length, 0
        self._arrays: dict[str, np.ndarray] = {}
        self._size, self._masked = 0, False

    def __len__(self) -> int:
        return self._size

    @property
    def room(self) -> int:
        """The steps that it still needs."""
        return self.capacity - self._size

    def allocate(self, spaces: Spaces, state_size: int = 0) -> None:
        """Allocate the arrays, or refuse if they can't fit in RAM. The agent calls this, once.

        Args:
            spaces: The env's observation and action spaces.
            state_size: The numbers in a recurrent Model's state.
        """
        require(not self._arrays, "This buffer already belongs to an agent. Give each agent its own.")
        self.nbytes = self._bytes_for(spaces, state_size)
        check_fits(self.capacity, self.nbytes, "rollout", "--update_every")
        columns = _columns(spaces, state_size)
        self._arrays = {name: np.zeros((self.capacity, *shape), dtype) for name, (shape, dtype) in columns.items()}

    def add(self, step: Step, log_prob: np.ndarray, states: tuple[np.ndarray, np.ndarray] | None = None) -> None:
        """Store one step of the envs.

        Args:
            step: A step whose observations are packed, and whose actions are as in a `Rollout`.
            log_prob: (N,) the log-probabilities with which the actions were drawn.
            states: A recurrent Model's (N, S) states before the step and after it.
        """
        if len(log_prob) > self.room:
            step, log_prob = step.select(slice(self.room)), log_prob[: self.room]
        arrays, rows = self._arrays, slice(self._size, self._size + len(log_prob))
        for name in ("obs", "next_obs", "action", "reward", "env", "terminated", "truncated"):
            arrays[name][rows] = getattr(step, name)
        arrays["log_prob"][rows], arrays["mask"][rows] = log_prob, True if step.mask is None else step.mask
        if states is not None:
            arrays["state"][rows], arrays["next_state"][rows] = (each[: len(log_prob)] for each in states)
        self._size, self._masked = rows.stop, self._masked or step.mask is not None

    def end_episodes(self) -> None:
        """Treat every episode in progress as cut off by a time limit."""
        self._arrays["truncated"][: self._size] |= self._successors() < 0

    def rollout(self, gamma: float) -> Rollout:
        """What it holds, with the observations still packed. The arrays may be views, until it is next filled.

        Args:
            gamma: The discount factor.
        """
        own, successor = {name: array[: self._size] for name, array in self._arrays.items()}, self._successors()
        discount = np.where(own["terminated"], 0.0, gamma ** (1.0 + own["idle"]))
        last, mask = (successor < 0) & (discount > 0), own["mask"] if self._masked else None
        steps = own["obs"], own["action"], own["log_prob"], own["reward"], discount, successor, own["next_obs"][last]
        if self.sequence_length is None:
            return Rollout(*steps, mask)
        return Rollout(*steps, mask, own["state"], own["next_state"][last], self.sequence_length)

    def clear(self) -> None:
        """Start a new rollout."""
        self._size = 0
        if self._arrays:
            self._arrays["idle"][:] = 0

    def get_state(self) -> State:
        """The steps that it holds."""
        return {"masked": self._masked, "arrays": {name: array[: self._size] for name, array in self._arrays.items()}}

    def set_state(self, state: State) -> None:
        """Hold what a saved buffer did.

        Args:
            state: What `get_state` gave.
        """
        size = len(state["arrays"]["env"])
        if size > self.capacity:
            raise MismatchError(f"The saved rollout has {size} steps, and this buffer room for {self.capacity}.")
        self.clear()
        saved = {"idle": 0} | state["arrays"]
        for name, array in self._arrays.items():
            array[:size] = saved[name]
        self._size, self._masked = size, state["masked"]

    def _bytes_for(self, spaces: Spaces, state_size: int) -> int:
        columns = _columns(spaces, state_size).values()
        row = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in columns)
        return self.capacity * (row + 4 * int(np.prod(spaces.obs_dim)))

    def _remove(self, rows: np.ndarray) -> list[State]:
        """Take some of the latest steps out, each as its columns. The others keep their order."""
        removed = [{name: array[row].copy() for name, array in self._arrays.items()} for row in rows]
        first = rows.min(initial=self._size)
        kept = np.setdiff1d(np.arange(first, self._size), rows)
        self._size -= len(rows)
        for array in self._arrays.values():
            array[first : self._size] = array[kept]
        return removed

    def _insert(self, row: State) -> None:
        if self.room:
            for name, array in self._arrays.items():
                array[self._size] = row[name]
            self._size += 1

    def _successors(self) -> np.ndarray:
        env, terminated, truncated = (self._arrays[name][: self._size] for name in ("env", "terminated", "truncated"))
        order, successor = np.argsort(env, kind="stable"), np.full(self._size, -1)
        same = env[order[:-1]] == env[order[1:]]
        successor[order[:-1][same]] = order[1:][same]
        return np.where(terminated | truncated, -1, successor)


def _columns(spaces: Spaces, state_size: int) -> Columns:
    """`idle` counts the steps after this one in which an agent of a team was away."""
    obs, legal = (spaces._stored_shape, spaces.observations.dtype), spaces.actions.mask_size
    numbers = len(spaces.choices) + spaces.act_dim - legal
    columns: Columns = {"obs": obs, "next_obs": obs, "action": ((numbers,), np.float32)}
    columns |= {"log_prob": ((), np.float32), "reward": ((), np.float64), "mask": ((legal,), bool)}
    columns |= {"env": ((), np.int64), "terminated": ((), bool), "truncated": ((), bool), "idle": ((), np.int32)}
    return columns | (dict.fromkeys(["state", "next_state"], ((state_size,), np.float32)) if state_size else {})
