"""A preallocated ring of transitions, with n-step windows."""

import math
from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np

from parlkit.data import NO_EXTRAS, Batch, Column, Extras, State, Step
from parlkit.envs import Goals, Spaces
from parlkit.envs.spaces.actions import DiscreteActions
from parlkit.errors import MismatchError, require
from parlkit.ram import check_fits
from parlkit.replay.priorities import Priorities
from parlkit.replay.protocol import OWN, extras_among

MAX_N_STEP = 100
Arrays = dict[str, tuple[tuple[int, ...], Any]]  # the shape and dtype of each array


class ReplayMemory:
    """A ring buffer of transitions from any number of envs, with n-step returns.

    Each row starts a window of up to `n_step` steps, which grows as its env goes on and never spans two episodes.
    Rewards are stored undiscounted, so gamma belongs to the algorithm alone. `len(memory)` is the number of rows held.

    PARL's memory, with `append` and `sample_batch`, is `parl.utils.ReplayMemory` under `parlkit.compat`.

    Attributes:
        added: The number of transitions ever added.
        nbytes: The RAM that it takes when full, in bytes. It is 0 before `allocate`.
        goals: The `Goals` with which it relabels transitions, or None if it doesn't.
    """

    goals: Goals | None = None
    half_written = False

    def __init__(self, capacity: int, n_step: int = 1, priorities: Priorities | None = None) -> None:
        require(
            not isinstance(priorities, Number) or priorities is False,
            f"ReplayMemory takes (capacity, n_step, priorities), so this call means n_step={n_step} and "
            f"priorities={priorities}. Give a Priorities or None as the third argument. The memory that takes "
            "(max_size, obs_dim, act_dim) is parl.utils.ReplayMemory, under parlkit.compat (see docs/parl.md).",
        )
        require(capacity >= 1, f"A replay memory needs room for at least 1 transition, not {capacity}.")
        require(1 <= n_step <= MAX_N_STEP, f"n_step must be from 1 to {MAX_N_STEP}, not {n_step}.")
        self.capacity, self.n_step, self.priorities = int(capacity), n_step, priorities
        self.added = 0
        self.nbytes = 0
        self._arrays: dict[str, np.ndarray] = {}
        self._extras: dict[str, Column] = {}
        self._open: dict[int, list[int]] = {}  # for each env, the serial numbers of its growing windows
        self._exponents = np.arange(n_step, dtype=np.float32)

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def allocate(self, spaces: Spaces, columns: Mapping[str, Column] | None = None) -> None:
        """Allocate the arrays, or refuse if they can't fit in RAM. The agent calls this, once.

        The system provides the RAM only as the memory fills.

        Args:
            columns: The extras to keep of each step, by name. `obs` and `action` take the place of the spaces' own.
        """
        require(not self._arrays, "This memory already belongs to an agent. Give each agent its own.")
        discrete = isinstance(spaces.actions, DiscreteActions)
        action = Column((), np.int64) if discrete else Column((spaces.act_dim,))
        columns = {"obs": Column(spaces._stored_shape, spaces.observations.dtype), "action": action, **(columns or {})}
        self._extras = extras_among(columns)
        arrays = self._layout_for(spaces, columns)
        self.nbytes = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in arrays.values())
        check_fits(self.capacity, self.nbytes)
        self._arrays = {name: np.zeros(shape, dtype) for name, (shape, dtype) in arrays.items()}
        if self.priorities:
            self.priorities.allocate(self.capacity)

    def _release(self) -> None:
        self._arrays = {}

    def add(self, step: Step) -> None:
        """Store one transition for each row of a step, and extend each env's open n-step windows.

        Args:
            step: A step whose observations are packed, and whose actions are indices or in [-1, 1].
        """
        arrays = self._arrays
        if step.mask is not None or step.next_mask is not None or "mask" in arrays:
            step = self._with_masks(step)
        obs, action, rewards, next_obs, terminals, truncations, envs, mask, next_mask = step[:9]
        for index, env in enumerate(envs.tolist()):
            row, reward, terminated = self.added % self.capacity, rewards.item(index), terminals.item(index)
            arrays["obs"][row], arrays["next_obs"][row] = self._stored(env, obs[index], next_obs[index])
            arrays["action"][row], arrays["continues"][row] = action[index], 0.0 if terminated else 1.0
            if mask is not None and next_mask is not None:
                arrays["mask"][row], arrays["next_mask"][row] = mask[index], next_mask[index]
            if self._extras:
                self._add_extras(row, env, step.extras, index)
            if self.n_step > 1:
                arrays["rewards"][row] = 0.0
                self._extend_windows(env, reward, ended=terminated or truncations.item(index))
            arrays["rewards"][row, 0], arrays["length"][row], arrays["last"][row] = reward, 1.0, row
            self.added += 1
            if self.priorities:
                self.priorities.admit(row)

    def stretch_newest(self, steps: int) -> None:
        """Give the newest transition the discount `gamma^steps`. It is for options, in a memory whose `n_step` is 1.

        Args:
            steps: The number of env steps that the transition stands for.
        """
        self._arrays["length"][(self.added - 1) % self.capacity] = steps

    def end_episodes(self) -> None:
        """Close every open n-step window. Call it when envs are reset in the middle of their episodes."""
        self._open.clear()

    def sample(self, size: int, gamma: float, rng: np.random.Generator) -> Batch:
        """Draw a batch with replacement, uniformly or by priority. Its observations are packed, not yet normalised."""
        require(len(self), "The replay memory is empty. Call agent.observe before agent.update.")
        rows = self._draw(size, rng)
        batch = self.get(rows, gamma)
        return batch._replace(weight=self.priorities.weights(rows)) if self.priorities else batch

    def get(self, rows: np.ndarray, gamma: float) -> Batch:
        """The batch of the windows that start at these rows, with packed observations and no importance weights."""
        arrays, base = self._arrays, np.float32(gamma)
        last, length = arrays["last"].take(rows), arrays["length"].take(rows)
        masked = "mask" in arrays
        return Batch(
            obs=self._restored(arrays["obs"].take(rows, axis=0)),
            action=arrays["action"].take(rows, axis=0),
            reward=arrays["rewards"].take(rows, axis=0).dot(base**self._exponents),
            discount=base**length * arrays["continues"].take(last),
            next_obs=self._restored(arrays["next_obs"].take(last, axis=0)),
            next_mask=arrays["next_mask"].take(last, axis=0) if masked else None,
            mask=arrays["mask"].take(rows, axis=0) if masked else None,
            rows=rows,
            length=length,
            extras=self._extras_of(rows, last, length, gamma) if self._extras else NO_EXTRAS,
        )

    def get_state(self) -> State:
        """The filled rows, open windows and priorities. The arrays are views, so save them before the next `add`."""
        return {
            "added": self.added,
            "arrays": {name: array[: self._filled(name)] for name, array in self._arrays.items()},
            "open": [[env, list(windows)] for env, windows in self._open.items()],
            "priorities": self.priorities.get_state() if self.priorities else None,
        }

    def set_state(self, state: State) -> None:
        """Restore a saved state, into an allocated memory that was built with the same arguments."""
        if "mask" in state["arrays"]:
            self._allocate_masks(state["arrays"]["mask"].shape[1])
        self.added = state["added"]
        for name, saved in state["arrays"].items():
            room = self._arrays[name][: self._filled(name)]
            if room.shape != saved.shape or bool(self.priorities) != bool(state["priorities"]):
                raise MismatchError("The saved memory has another size, n_step or space. Build it as it was saved.")
            room[...] = saved
        self._open = {env: list(windows) for env, windows in state["open"]}
        if self.priorities:
            self.priorities.set_state(state["priorities"])

    def _layout_for(self, spaces: Spaces, columns: Mapping[str, Column]) -> Arrays:
        rows, obs, action = self.capacity, columns["obs"], columns["action"]
        arrays: Arrays = {
            "obs": ((rows, *obs.shape), obs.dtype),
            "next_obs": ((rows, *obs.shape), obs.dtype),
            "action": ((rows, *action.shape), action.dtype),
            "continues": ((rows,), np.float32),  # 0 where the step terminated its episode
            "rewards": ((rows, self.n_step), np.float32),  # of the window that starts here, padded with 0
            "length": ((rows,), np.float32),  # of that window
            "last": ((rows,), np.int64),  # the row that ends it, which is newer and so outlives this one
        }
        for name, (shape, dtype, over_window) in self._extras.items():
            window = (self.n_step,) if over_window == "discounted_sum" else ()  # as for the rewards
            arrays[OWN + name] = (rows, *window, *shape), dtype
        return arrays

    def _add_extras(self, row: int, env: int, extras: Extras, index: int) -> None:
        """Call it before the env's windows are extended."""
        for name, column in self._extras.items():
            array, value = self._arrays[OWN + name], extras[name][index]
            if column.over_window != "discounted_sum":
                array[row] = value
                continue
            array[row] = 0
            for lag, serial in enumerate([self.added, *self._open.get(env, [])[::-1]]):
                if serial > self.added - self.capacity:
                    array[serial % self.capacity, lag] = value

    def _extras_of(self, rows: np.ndarray, last: np.ndarray, length: np.ndarray, gamma: float) -> Extras:
        """Those of the windows of so many steps, from these rows to those."""
        extras = {}
        for name, (_, _, over_window) in self._extras.items():
            extras[name] = self._arrays[OWN + name].take(last if over_window == "last" else rows, axis=0)
            if over_window == "discounted_sum":
                weights = np.float32(gamma) ** self._exponents * (self._exponents < length[:, None])
                extras[name] = np.einsum("bk,bk...->b...", weights, extras[name]).astype(np.float32)
        return extras

    def _extend_windows(self, env: int, reward: float, ended: bool) -> None:
        """Add the step that is being stored to the windows which its env's earlier steps have opened."""
        arrays, newest, windows = self._arrays, self.added, self._open.setdefault(env, [])
        length, row = len(windows) + 1, newest % self.capacity
        for serial in windows:
            if serial > newest - self.capacity:
                start = serial % self.capacity
                arrays["rewards"][start, length - 1] = reward
                arrays["length"][start], arrays["last"][start] = length, row
            length -= 1
        windows.append(newest)
        del windows[: len(windows) if ended else len(windows) == self.n_step]

    def _filled(self, name: str) -> int:
        return len(self)

    def _stored(self, env: int, obs: np.ndarray, next_obs: np.ndarray) -> tuple[Any, Any]:
        return obs, next_obs

    def _restored(self, stored: np.ndarray) -> np.ndarray:
        return stored

    def _draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        if self.priorities:
            return self.priorities.draw(size, rng)
        return (rng.random(size) * len(self)).astype(np.intp)  # a third of the time of rng.integers

    def _with_masks(self, step: Step) -> Step:
        """Masks get their columns when the first one arrives. Where there is none, all actions are legal."""
        given = next(mask for mask in (step.mask, step.next_mask, self._arrays.get("mask")) if mask is not None)
        self._allocate_masks(given.shape[1])
        if step.mask is not None and step.next_mask is not None:
            return step
        legal = np.ones((len(step.env), given.shape[1]), bool)
        mask, next_mask = (legal if mask is None else mask for mask in (step.mask, step.next_mask))
        return step._replace(mask=mask, next_mask=next_mask)

    def _allocate_masks(self, actions: int) -> None:
        if "mask" not in self._arrays:
            check_fits(self.capacity, self.nbytes + 2 * self.capacity * actions)
            self.nbytes += 2 * self.capacity * actions
            for name in ("mask", "next_mask"):
                self._arrays[name] = np.zeros((self.capacity, actions), bool)
                self._arrays[name][: len(self)] = True
