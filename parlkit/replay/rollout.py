"""The memory of on-policy algorithms."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from parlkit.data import MAX_SEQUENCE, Column, Rollout, State, Step
from parlkit.datasets import lazy
from parlkit.envs import Spaces
from parlkit.errors import MismatchError, require
from parlkit.ram import check_fits
from parlkit.replay.protocol import OWN, extras_among
from parlkit.replay.shared_rows import SharedRows, bytes_for_each_row, worth_sharing

_OBSERVATIONS = ("obs", "next_obs")


class RolloutBuffer:
    """Holds the steps that a policy has taken since its last update. `len(buffer)` is their number.

    Args:
        capacity: The steps in a rollout, over all envs. Any that come when it is full are left out.
        sequence_length: For a recurrent Model, the steps in a sequence, which is as far as gradients go back in time.

    Attributes:
        nbytes: The RAM that it and an update on it take, in bytes. It is 0 before `allocate`.
    """

    half_written = False

    def __init__(self, capacity: int, sequence_length: int | None = None) -> None:
        require(capacity >= 2, f"A rollout needs at least 2 steps, not {capacity}.")
        require(
            sequence_length is None or 1 <= sequence_length <= MAX_SEQUENCE,
            f"sequence_length must be from 1 to {MAX_SEQUENCE}, not {sequence_length}.",
        )
        self.capacity, self.sequence_length, self.nbytes = int(capacity), sequence_length, 0
        self._arrays: dict[str, Any] = {}  # arrays, or SharedRows
        self._extras: list[str] = []
        self._size, self._masked = 0, False

    def __len__(self) -> int:
        return self._size

    @property
    def room(self) -> int:
        """The steps that it still needs."""
        return self.capacity - self._size

    def allocate(self, spaces: Spaces, columns: Mapping[str, Column] | None = None) -> None:
        """Allocate the arrays, or refuse if they can't fit in RAM. The agent calls this, once."""
        require(not self._arrays, "This buffer already belongs to an agent. Give each agent its own.")
        rows, columns = self.capacity, columns or {}
        self._extras, self.nbytes = list(extras_among(columns)), self._bytes_for(spaces, columns)
        check_fits(rows, self.nbytes, "rollout", "--update_every")
        for name, (shape, dtype, _) in _columns(spaces, columns).items():
            shares = name in _OBSERVATIONS and worth_sharing(spaces, rows)
            self._arrays[name] = SharedRows(spaces, rows) if shares else np.zeros((rows, *shape), dtype)

    def _release(self) -> None:
        self._arrays = {}

    def add(self, step: Step) -> None:
        """Store one step of the envs.

        Args:
            step: A step whose observations are packed, and whose actions are as in a `Rollout`. Its extras have any
                `log_prob` of those, and a recurrent Model's `state` and `next_state`.
        """
        if len(step.env) > self.room:
            step = step.select(slice(self.room))
        arrays, rows, extras = self._arrays, slice(self._size, self._size + len(step.env)), step.extras
        for name in ("obs", "next_obs", "action", "reward", "env", "terminated", "truncated"):
            arrays[name][rows] = getattr(step, name)
        arrays["log_prob"][rows] = extras.get("log_prob", 0.0)
        self._masked = self._masked or step.mask is not None
        arrays["mask"][rows] = True if step.mask is None else step.mask
        arrays["next_mask"][rows] = True if step.next_mask is None else step.next_mask
        if "state" in arrays:
            arrays["state"][rows], arrays["next_state"][rows] = extras["state"], extras["next_state"]
        for name in self._extras:
            arrays[OWN + name][rows] = extras[name]
        self._size = rows.stop

    def end_episodes(self) -> None:
        """Treat every episode in progress as cut off by a time limit."""
        self._arrays["truncated"][: self._size] |= self._successors() < 0

    def rollout(self, gamma: float) -> Rollout:
        """What it holds, with the observations still packed. The arrays may be views, until it is next filled."""
        own, successor = {name: array[: self._size] for name, array in self._arrays.items()}, self._successors()
        discount = np.where(own["terminated"], 0.0, gamma ** (1.0 + own["idle"]))
        last = np.flatnonzero((successor < 0) & (discount > 0))
        last_obs = lazy.selected(own["next_obs"], last) if isinstance(own["obs"], lazy.Lazy) else own["next_obs"][last]
        rollout = Rollout(own["obs"], own["action"], own["log_prob"], own["reward"], discount, successor, last_obs)
        if self._masked:
            rollout = rollout._replace(mask=own["mask"], last_mask=own["next_mask"][last])
        if self.sequence_length is not None:
            rollout = rollout._replace(
                state=own["state"], last_state=own["next_state"][last], sequence_length=self.sequence_length
            )
        return rollout._replace(extras={name: own[OWN + name] for name in self._extras})

    def clear(self) -> None:
        """Start a new rollout."""
        self._size = 0
        if self._arrays:
            self._arrays["idle"][:] = 0
        for array in self._arrays.values():
            if isinstance(array, SharedRows):
                array.clear()

    def get_state(self) -> State:
        """The steps that it holds."""
        size = self._size
        arrays = {
            name: x.get_state(size) if isinstance(x, SharedRows) else x[:size] for name, x in self._arrays.items()
        }
        return {"masked": self._masked, "arrays": arrays}

    def set_state(self, state: State) -> None:
        """Hold what a saved buffer did."""
        size = len(state["arrays"]["env"])
        if size > self.capacity:
            raise MismatchError(f"The saved rollout has {size} steps, and this buffer room for {self.capacity}.")
        self.clear()
        saved = state["arrays"]
        for name, array in self._arrays.items():
            if isinstance(saved[name], dict):
                array.set_state(saved[name])
            else:
                array[:size] = saved[name]
        self._size, self._masked = size, state["masked"]

    def _bytes_for(self, spaces: Spaces, columns: Mapping[str, Column]) -> int:
        sizes = {name: math.prod(x.shape) * np.dtype(x.dtype).itemsize for name, x in _columns(spaces, columns).items()}
        features = 4 * int(np.prod(spaces.obs_dim))
        if worth_sharing(spaces, self.capacity):
            sizes, features = sizes | dict.fromkeys(_OBSERVATIONS, bytes_for_each_row(spaces)), 0
        return self.capacity * (sum(sizes.values()) + features)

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


def _columns(spaces: Spaces, given: Mapping[str, Column]) -> dict[str, Column]:
    obs, legal = Column(spaces._stored_shape, spaces.observations.dtype), Column((spaces.actions.mask_size,), bool)
    return {
        **dict.fromkeys(_OBSERVATIONS, obs),
        "action": Column((len(spaces.choices) + spaces.act_dim - spaces.actions.mask_size,)),
        "log_prob": Column(),
        "reward": Column((), np.float64),
        **dict.fromkeys(["mask", "next_mask"], legal),
        "env": Column((), np.int64),
        **dict.fromkeys(["terminated", "truncated"], Column((), bool)),
        "idle": Column((), np.int32),  # the steps after this one in which an agent of a team was away
        **(dict.fromkeys(["state", "next_state"], given["state"]) if "state" in given else {}),
        **{OWN + name: column for name, column in extras_among(given).items()},
    }
