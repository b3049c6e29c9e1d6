"""Lets an agent of a team learn from the rewards that come after it has left an episode."""

from collections.abc import Callable
from typing import Any

import numpy as np

from parlkit.data import State, Step
from parlkit.replay.memory import ReplayMemory
from parlkit.replay.protocol import OWN
from parlkit.replay.rollout import RolloutBuffer
from parlkit.tree import take

_NEGLIGIBLE = 1e-3  # a discount beyond which no reward is waited for


class Absences:
    """Keeps each agent's last step out of its rollout while it is away, and adds the later rewards to that step's.

        reward = r_t + gamma * r_(t+1) + ... + gamma^k * r_(t+k)

    The step goes back when the episode ends, as a terminal one. If the agent returns first, the step leads to the
    observation with which it does, at a discount of gamma^(k+1). By then a later rollout may have begun.
    """

    def __init__(self, buffer: RolloutBuffer, gamma: float, pack: Callable[[Any], np.ndarray]) -> None:
        self._buffer, self._gamma, self._pack = buffer, gamma, pack
        self._held: dict[int, State] = {}  # by the number that a group's steps have for the agent, as `env`

    def hold(self, first: int, leaving: np.ndarray) -> None:
        """Take the steps that `leaving` marks, among those that the buffer has from row `first` on."""
        rows = first + np.flatnonzero(leaving[: len(self._buffer) - first])
        self._held |= {int(row["env"]): row for row in self._buffer._remove(rows)}

    def follow(self, step: Step, acted: np.ndarray, over: np.ndarray) -> None:
        """Call it with a group's next step, before the buffer gets that. `over` marks the episodes that it ends."""
        for index, env in enumerate(step.env.tolist() if self._held else ()):
            if (row := self._held.get(env)) is None:
                continue
            if acted[index]:
                obs = self._pack(take(step.obs, [index]))[0]
                self._release(env, terminated=False, truncated=True, next_obs=obs, next_state=0, next_mask=True)
                continue
            row["idle"] = row["idle"] + 1
            discount = self._gamma ** int(row["idle"])
            row["reward"] = row["reward"] + discount * step.reward[index]
            if over[index] or discount < _NEGLIGIBLE:
                self._release(env, terminated=True)

    def clear(self) -> None:
        self._held.clear()

    def get_state(self) -> list[State]:
        return [{name: np.asarray(value)[None] for name, value in row.items()} for row in self._held.values()]

    def set_state(self, rows: list[State]) -> None:
        self._held = {int(row["env"][0]): {name: array[0].copy() for name, array in row.items()} for row in rows}

    def _release(self, env: int, **changes: object) -> None:
        self._buffer._insert(self._held.pop(env) | changes)


class LateRewards:
    """Does the same in a replay memory: the sum goes into the stored step as the rewards come, until the episode ends.

    A critic could not carry them back, since the state need not show what an agent did before it left.
    """

    def __init__(self, memory: ReplayMemory, gamma: float) -> None:
        self._memory, self._gamma = memory, gamma
        self._open: dict[int, list[tuple[int, int, float]]] = {}  # by env: a step's serial number, who left, a discount

    def follow(self, step: Step, rewards: np.ndarray, leaving: np.ndarray) -> None:
        """Call it when the memory has got the team's step. The arrays are (E, N), in the order of its columns."""
        memory = self._memory
        stored = memory._arrays[OWN + "rewards"]
        for index, env in enumerate(step.env.tolist() if self._open or leaving.any() else ()):
            waiting = []
            for serial, agent, discount in self._open.pop(env, ()):
                if serial >= memory.added - memory.capacity and discount >= _NEGLIGIBLE:
                    stored[serial % memory.capacity, agent] += discount * rewards[index, agent]
                    waiting.append((serial, agent, discount * self._gamma))
            newest = memory.added - len(step.env) + index
            waiting += [(newest, agent, self._gamma) for agent in np.flatnonzero(leaving[index]).tolist()]
            if waiting and not (step.terminated[index] or step.truncated[index]):
                self._open[env] = waiting

    def clear(self) -> None:
        self._open.clear()

    def get_state(self) -> list[list[Any]]:
        return [[env, *each] for env, waiting in self._open.items() for each in waiting]

    def set_state(self, rows: list[list[Any]]) -> None:
        self.clear()
        for env, serial, agent, discount in rows:
            self._open.setdefault(env, []).append((serial, agent, discount))
