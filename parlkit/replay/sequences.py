"""A replay memory of sequences, for recurrent networks (Kapturowski et al., 2019)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from parlkit.data import MAX_SEQUENCE, Batch, Column, History, State, Step
from parlkit.envs import Spaces
from parlkit.errors import UsageError, require
from parlkit.replay.memory import Arrays, ReplayMemory
from parlkit.replay.priorities import Priorities
from parlkit.replay.protocol import OWN


class SequenceMemory(ReplayMemory):
    """A replay memory for a recurrent Model. It holds each observation once, with the state in which it was seen.

    A batch is made of sequences, each of which follows one env. A sequence starts from its stored state, which older
    weights computed, so its first `burn_in` steps only bring that state up to date. One that reaches an episode's end
    goes on in the env's next episode, from a state of zeros.

    Args:
        capacity: The number of observations that it holds: one for each step, and each episode's last.
        priorities: A `Priorities`, or None to sample uniformly. A sequence's priority is the mean of its steps'.
        sequence_length: The steps of a sequence that are learned from, which is as far as gradients go back in time.
        burn_in: The steps that are run before those, with no loss and no gradient.
    """

    def __init__(
        self,
        capacity: int,
        n_step: int = 1,
        priorities: Priorities | None = None,
        *,
        sequence_length: int = 16,
        burn_in: int = 4,
    ) -> None:
        super().__init__(capacity, n_step, priorities)
        require(capacity >= 2, "A sequence memory needs room for at least 2 observations.")
        require(
            1 <= sequence_length <= MAX_SEQUENCE and 0 <= burn_in <= MAX_SEQUENCE,
            f"sequence_length must be from 1 to {MAX_SEQUENCE}, and burn_in from 0 to that.",
        )
        self.sequence_length, self.burn_in = sequence_length, burn_in
        self._newest: dict[int, int] = {}  # the serial number of each env's last observation

    def add(self, step: Step) -> None:
        """Store one transition for each row of a step.

        Args:
            step: A step whose observations are packed, and whose actions are indices or in [-1, 1]. Its extras have the
                Model's (N, S) `state` and `next_state`.
        """
        if "state" not in step.extras:
            raise UsageError("A SequenceMemory needs each step's recurrent states. Fill it with agent.observe.")
        states = step.extras["state"], step.extras["next_state"]
        arrays = self._arrays
        if step.mask is not None or step.next_mask is not None or "mask" in arrays:
            step = self._with_masks(step)
        for index, env in enumerate(step.env.tolist()):
            obs, state, row = step.obs[index], states[0][index], self._open_row(env)
            if row is None or (arrays["obs"][row] != obs).any() or (arrays["state"][row] != state).any():
                row = self._append(env, obs, state, continues=False)
            arrays["action"][row], arrays["reward"][row] = step.action[index], step.reward[index]
            arrays["terminated"][row], arrays["acted"][row] = step.terminated[index], True
            if step.mask is not None and step.next_mask is not None:
                arrays["mask"][row], arrays["next_mask"][row] = step.mask[index], step.next_mask[index]
            for name in self._extras:
                arrays[OWN + name][row] = step.extras[name][index]
            if self.priorities:
                self.priorities.admit(row)
            self._append(env, step.next_obs[index], states[1][index], continues=True)
            self._open[env] = [] if step.terminated[index] or step.truncated[index] else [self._newest[env]]

    def sample(self, size: int, gamma: float, rng: np.random.Generator) -> Batch:
        """Draw `size` transitions in sequences. The batch's `obs` and `next_obs` are each a `History` of them."""
        require(len(self), "The replay memory is empty. Call agent.observe before agent.update.")
        length = min(self.sequence_length, size)
        count = -(-size // length)
        drawn = self._draw(count, rng)
        while (idle := ~self._arrays["acted"][drawn]).any():
            drawn[idle] = self._draw(int(idle.sum()), rng)
        starts = self._walk(drawn, "previous", length - 1)[rng.integers(length, size=count), np.arange(count)]
        return self._sequences(starts, length, size, gamma, rng)

    def get(self, rows: np.ndarray, gamma: float) -> Batch:
        """The transitions of the sequences that start at these rows, in order of time, without importance weights."""
        return self._sequences(rows, self.sequence_length, None, gamma, None)._replace(weight=None)

    def get_state(self) -> State:
        return super().get_state() | {"newest": [[env, serial] for env, serial in self._newest.items()]}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._newest = dict(state["newest"])

    def _sequences(
        self, starts: np.ndarray, length: int, size: int | None, gamma: float, rng: np.random.Generator | None
    ) -> Batch:
        arrays, count = self._arrays, len(starts)
        ahead = self._walk(starts, "next", length + self.n_step - 1)  # (time, count)
        rows = np.concatenate([self._walk(starts, "previous", self.burn_in)[:0:-1], ahead])
        moved = np.concatenate([np.zeros((1, count), bool), rows[1:] != rows[:-1]])
        continues = (arrays["continues"][rows] & moved).astype(np.float32)[..., None]
        history = History(arrays["obs"][rows.ravel()], arrays["state"][rows.ravel()], continues, burn_in=self.burn_in)

        # An episode's last observation and an env's newest start no transition. Other steps fill their places.
        flat, acted = ahead.ravel(), arrays["acted"][ahead.ravel()]
        at = np.flatnonzero(acted[: length * count])
        at = at if size is None or rng is None else np.resize(rng.permutation(at), size)
        reward, steps, going = np.zeros(len(at), np.float32), np.zeros(len(at), np.int64), np.ones(len(at), bool)
        sums: dict[str, Any] = {name: 0 for name, own in self._extras.items() if own.over_window == "discounted_sum"}
        for lag in range(self.n_step):
            going &= acted[at + lag * count]
            weight, now = going * np.float32(gamma**lag), flat[at + lag * count]
            reward += weight * arrays["reward"][now]
            for name in sums:
                sums[name] += np.einsum("b,b...->b...", weight, arrays[OWN + name][now].astype(np.float32))
            steps += going
        first, last, masked = flat[at], flat[at + (steps - 1) * count], "mask" in arrays
        ends = {name: last if own.over_window == "last" else first for name, own in self._extras.items()}
        weights = self.priorities.weights(ahead[:length])[at % count] if self.priorities else None
        return Batch(
            obs=history[at],
            action=arrays["action"][first],
            reward=reward,
            discount=(gamma**steps * ~arrays["terminated"][last]).astype(np.float32),
            next_obs=history[at + steps * count],
            next_mask=arrays["next_mask"][last] if masked else None,
            weight=weights,
            mask=arrays["mask"][first] if masked else None,
            rows=first,
            length=steps.astype(np.float32),
            extras={name: arrays[OWN + name][ends[name]] for name in ends} | sums,
        )

    def _walk(self, rows: np.ndarray, link: str, steps: int) -> np.ndarray:
        """(1 + steps, B) rows along each env's observations. Past its oldest or its newest, that one repeats."""
        path = [rows]
        for _ in range(steps):
            path.append(self._arrays[link].take(path[-1]))
        return np.stack(path)

    def _open_row(self, env: int) -> int | None:
        """That of the env's last observation, if it is still held and its episode goes on."""
        serials = self._open.get(env)
        return serials[0] % self.capacity if serials and serials[0] > self.added - self.capacity else None

    def _append(self, env: int, obs: np.ndarray, state: np.ndarray, continues: bool) -> int:
        arrays, row, before = self._arrays, self.added % self.capacity, self._newest.get(env, -self.capacity)
        if self.added >= self.capacity:
            arrays["previous"][arrays["next"][row]] = arrays["next"][row]
            if self.priorities:
                self.priorities.exclude(np.array([row]))
        previous = before % self.capacity if before > self.added - self.capacity else row
        arrays["obs"][row], arrays["state"][row], arrays["continues"][row] = obs, state, continues
        arrays["next"][previous] = arrays["next"][row] = row
        arrays["previous"][row], arrays["acted"][row] = previous, False
        self._newest[env] = self.added
        self.added += 1
        return row

    def _layout_for(self, spaces: Spaces, columns: Mapping[str, Column]) -> Arrays:
        rows, flat = (self.capacity,), super()._layout_for(spaces, columns)
        return {
            "obs": flat["obs"],
            "state": ((self.capacity, *columns.get("state", Column((0,))).shape), np.float32),
            "continues": (rows, bool),  # whether it follows from the env's previous row
            "previous": (rows, np.int64),
            "next": (rows, np.int64),
            "acted": (rows, bool),  # whether a transition starts here, which the rest describe
            "action": flat["action"],
            "reward": (rows, np.float32),
            "terminated": (rows, bool),
            **{OWN + name: ((self.capacity, *own.shape), own.dtype) for name, own in self._extras.items()},
        }
