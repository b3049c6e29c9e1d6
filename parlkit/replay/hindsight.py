"""Hindsight experience replay (Andrychowicz et al., 2017), relabelled as it is sampled."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from parlkit.data import Batch, Column, State, Step
from parlkit.envs import Goals, Spaces
from parlkit.envs.spaces.observations import Leaf
from parlkit.errors import MismatchError, require
from parlkit.replay.balance import GoalBalance
from parlkit.replay.memory import Arrays, ReplayMemory
from parlkit.replay.priorities import Priorities

STRATEGIES = ("future", "final", "episode")
_KEPT_NEAR = 0.5  # with `balance`, the share that is kept of the goals that their transition starts near
_PRACTICE_TRIES = 20  # draws of a goal to practise, of which the first that is not near the start is taken
MAX_EPISODE = 1_000  # a longer episode is relabelled in pieces of this length


class HindsightMemory(ReplayMemory):
    """Hindsight experience replay (Andrychowicz et al., 2017), which relabels transitions as they are sampled.

    With probability `ratio / (ratio + 1)`, a transition's desired goal is replaced by one that its episode achieved.
    The reward and termination of each step in its n-step window are then recomputed. An episode in progress keeps its
    real goal, and one of over 1,000 steps is relabelled in pieces of that length.

    Args:
        goals: The functions that recompute rewards and terminations.
        strategy: Where the new goal is from: this step or a later one ("future"), the last ("final") or any
            ("episode").
        ratio: Relabelled transitions for each one that keeps its real goal. The paper calls it k.
        moved_weight: Sampling weight of episodes in which the achieved goal moved, from 1 to 1,000. The rest have 1.
        moved_distance: The Euclidean distance from its start beyond which an achieved goal counts as moved.
        balance: From 0 to 1. Steps are sorted into kinds by how their achieved goal has moved, and one of a kind with
            n steps gives a new goal with weight (n + 50)^-balance. Where the transition starts near that goal,
            it is left out, or else any of its episode takes its place. It is ignored with `priorities`.
        practice: With `balance`, the share of episodes in which the agent explores towards a goal that `in_practice`
            draws, while the env's own goal gives a reward that never changes. The goals must be Boxes of one shape.
    """

    goals: Goals

    def __init__(
        self,
        capacity: int,
        goals: Goals,
        n_step: int = 1,
        priorities: Priorities | None = None,
        *,
        strategy: str = "future",
        ratio: float = 4,
        moved_weight: float = 1,
        moved_distance: float = 0.05,
        balance: float = 0.0,
        practice: float = 0.0,
    ) -> None:
        super().__init__(capacity, n_step, priorities)
        require(strategy in STRATEGIES, f"The strategies are {', '.join(STRATEGIES)}; not {strategy!r}.")
        require(ratio >= 0 and 1 <= moved_weight <= 1000, "ratio must be 0 or more, and moved_weight from 1 to 1,000.")
        require(0 <= balance <= 1 and 0 <= practice <= 1, "balance and practice must be from 0 to 1.")
        self._balance = GoalBalance(balance) if balance and not priorities else None
        self.goals, self.strategy, self.ratio = goals, strategy, ratio
        self.moved_weight, self.moved_distance = moved_weight, moved_distance
        self._episodes: dict[int, list[int]] = {}  # for each env, the serial numbers of its episode so far
        self.practice = practice
        self._practised: dict[int, np.ndarray | None] = {}  # for each env, its episode's goal, or None for the env's
        self._no_signal = True  # whether the reward never changed in the last episode that went for the env's goal
        self._listed = 0  # entries ever written to the ring of finished episodes

    def allocate(self, spaces: Spaces, columns: Mapping[str, Column] | None = None) -> None:
        super().allocate(spaces, columns)
        self._layout, self._frames = spaces.observations.pieces[0], spaces.options.frame_stack
        leaves = {leaf.path: leaf for leaf in self._layout.leaves}
        self._achieved, self._desired = leaves[self.goals.achieved.path], leaves[self.goals.desired.path]

    def add(self, step: Step) -> None:
        first = self.added
        super().add(step)
        for index, env in enumerate(step.env.tolist()):
            row, episode = (first + index) % self.capacity, self._episodes.setdefault(env, [])
            self._arrays["span"][row], self._arrays["moved"][row] = 0, False
            episode.append(first + index)
            if step.terminated[index] or step.truncated[index] or len(episode) == MAX_EPISODE:
                if self._practised.pop(env, None) is None:
                    rewards = self._arrays["rewards"][np.array(episode[-self.capacity :]) % self.capacity, 0]
                    self._no_signal = bool(rewards.min() == rewards.max())
                self._list(self._episodes.pop(env))

    def end_episodes(self) -> None:
        super().end_episodes()
        self._practised.clear()
        for env in list(self._episodes):
            self._list(self._episodes.pop(env))

    def in_hindsight(self, obs: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
        """A copy of `obs` whose desired goals are the goals achieved in `next_obs`, for the normaliser's statistics.

        Args:
            next_obs: (N, features) packed observations, one step later.
        """
        relabelled = obs.copy()
        self._numbers(relabelled, 1)[:, :, self._desired.columns] = self._numbers(next_obs, 1)[
            :, :, self._achieved.columns
        ]
        return relabelled

    def in_practice(self, obs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A copy of `obs` with the goals to explore towards. The env's own are stored, and give the rewards.

        If the reward never changed in the last episode that went for the env's goal, then with probability `practice`
        the goal is as far from the start as one that `balance` draws was from its own. So the agent tries again what it
        has seldom done, while the env's goals are still out of its reach.

        Args:
            obs: (N, features) packed observations, a row for each env.
        """
        if not self._balance or not self._layout.goal_columns:
            return obs
        obs = obs.copy()
        for env, stack in enumerate(self._numbers(obs, self._frames)):
            if env not in self._practised:
                practises = self._no_signal and rng.random() < self.practice
                move = self._draw_practice(self._balance, rng) if practises else None
                self._practised[env] = None if move is None else stack[-1, self._achieved.columns] + move
            if (goal := self._practised[env]) is not None:
                stack[:, self._desired.columns] = goal
        return obs

    def sample(self, size: int, gamma: float, rng: np.random.Generator) -> Batch:
        if self._balance:
            return self._sample_balanced(self._balance, size, gamma, rng)
        batch = super().sample(size, gamma, rng)
        assert batch.rows is not None
        spans = self._arrays["span"].take(batch.rows, axis=0)
        which = np.flatnonzero((rng.random(size) * (self.ratio + 1) >= 1) & (spans[:, 2] > 0))
        if len(which):
            start, place, end = spans[which].T
            goal = self._goals_in("next_obs", self._goal_rows(start, place, end, rng), self._achieved)
            self._relabel(batch, which, place, end, goal, gamma)
        return batch

    def get_state(self) -> State:
        episodes = [[env, np.array(serials)] for env, serials in self._episodes.items()]
        own = {"episodes": episodes, "listed": self._listed, "goals": self.goals.get_state()}
        if self._balance is not None:
            own |= {"balance": self._balance.get_state(), "practised": [list(x) for x in self._practised.items()]}
            own["no_signal"] = self._no_signal
        return super().get_state() | own

    def set_state(self, state: State) -> None:
        self._episodes = {env: serials.tolist() for env, serials in state["episodes"]}
        self._listed = state["listed"]
        self.goals.set_state(state["goals"])
        if self._balance is not None:
            require(
                "balance" in state,
                "The saved memory did not balance its episodes. Build it as it was saved.",
                MismatchError,
            )
            self._balance.set_state(state["balance"])
            self._practised, self._no_signal = dict(state["practised"]), state["no_signal"]
        super().set_state(state)

    def _layout_for(self, spaces: Spaces, columns: Mapping[str, Column]) -> Arrays:
        return {
            **super()._layout_for(spaces, columns),
            # Several envs' rows are interleaved, so each finished episode's serial numbers are listed in order.
            # While a row lives, fewer than twice the capacity are listed after its episode.
            "order": ((2 * self.capacity + MAX_EPISODE,), np.int64),
            "span": ((self.capacity, 3), np.int64),  # in that list: the episode's start, this row, the end; or 0s
            "moved": ((self.capacity,), bool),
        }

    def _filled(self, name: str) -> int:
        return min(self._listed, len(self._arrays[name])) if name == "order" else len(self)

    def _list(self, episode: list[int]) -> None:
        arrays, serials = self._arrays, np.array(episode)
        serials = serials[serials >= self.added - self.capacity]
        if not len(serials):
            return
        rows, places = serials % self.capacity, self._listed + np.arange(len(serials))
        arrays["order"][places % len(arrays["order"])] = serials
        arrays["span"][rows] = np.stack(np.broadcast_arrays(places[0], places, places[-1] + 1), axis=1)
        start = self._goals_in("obs", rows[0], self._achieved)
        travel = self._goals_in("next_obs", rows, self._achieved) - start
        arrays["moved"][rows] = np.linalg.norm(travel, axis=1).max() > self.moved_distance
        self._listed += len(serials)
        if self._balance is not None:
            to_goal = self._goals_in("obs", rows[0], self._desired) - start
            self._balance.add(travel, to_goal, self._listed - self.capacity)

    def _numbers(self, packed: np.ndarray, frames: int) -> np.ndarray:
        """(N, frames, numbers): a view of the vector in each stacked observation, which comes before any image."""
        width = self._layout.shape[0] * 4 // packed.itemsize
        return packed.reshape(len(packed), frames, -1)[:, :, :width].view(np.float32)

    def _goals_in(self, name: str, rows: Any, leaf: Leaf) -> np.ndarray:
        """Those of the newest observation in these rows."""
        return self._numbers(self._arrays[name], self._frames)[rows, -1, leaf.columns]

    def _serials(self, places: np.ndarray) -> np.ndarray:
        return self._arrays["order"].take(places, mode="wrap")

    def _goal_rows(self, start: np.ndarray, place: np.ndarray, end: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        places = _between({"future": place, "final": end - 1, "episode": start}[self.strategy], end, rng)
        if self.strategy == "episode":  # the episode's first rows may have been overwritten
            places = np.where(self._is_alive(places), places, _between(place, end, rng))
        return self._serials(places) % self.capacity

    def _relabel(
        self, batch: Batch, which: np.ndarray, place: np.ndarray, end: np.ndarray, goal: np.ndarray, gamma: float
    ) -> None:
        """Rewrite those transitions of the batch. Their windows are (R, n_step), padded with their last row."""
        arrays, achieved, desired = self._arrays, self._achieved, self._desired
        ahead = np.arange(self.n_step)
        rows = self._serials(np.minimum(place[:, None] + ahead, end[:, None] - 1)) % self.capacity
        reached = self._layout.unpack(achieved, self._goals_in("next_obs", rows.reshape(-1), achieved))
        wanted = self._layout.unpack(desired, goal.repeat(self.n_step, axis=0))
        rewards, ends = (part.reshape(rows.shape) for part in self.goals.outcome(reached, wanted))

        if self.goals.has_extra_term:  # such as the cost of a crash, which no other goal changes
            real = self._layout.unpack(desired, self._goals_in("obs", rows.reshape(-1), desired))
            rewards = rewards + arrays["rewards"][rows, 0] - self.goals.outcome(reached, real)[0].reshape(rows.shape)

        ended = arrays["continues"][rows] == 0
        if ended.any():  # an end that the real goal does not explain is a crash, whatever the goal
            real = self._layout.unpack(desired, self._goals_in("obs", rows[ended], desired))
            ends[ended] |= ~self.goals.outcome(reached[ended.reshape(-1)], real)[1]
        length = np.minimum(np.where(ends.any(axis=1), ends.argmax(axis=1) + 1, self.n_step), end - place)
        last = np.arange(len(which)), length - 1

        batch.reward[which] = (rewards * (ahead < length[:, None])).dot(gamma**ahead)
        batch.discount[which] = gamma**length * ~ends[last]
        batch.next_obs[which] = arrays["next_obs"][rows[last]]
        for stacks in (batch.obs, batch.next_obs):
            self._numbers(stacks, self._frames)[which, :, desired.columns] = goal[:, None]
        for name, values in self._extras_of(rows[:, 0], rows[last], length, gamma).items() if self._extras else ():
            batch.extras[name][which] = values
        if batch.length is not None:
            batch.length[which] = length
        if batch.next_mask is not None:
            batch.next_mask[which] = arrays["next_mask"][rows[last]]

    def _draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        if self.moved_weight == 1:
            return super()._draw(size, rng)
        rows = np.zeros(0, np.intp)
        while len(rows) < size:
            drawn = super()._draw(math.ceil(size * math.sqrt(self.moved_weight)), rng)
            kept = self._arrays["moved"].take(drawn) | (rng.random(len(drawn)) * self.moved_weight < 1)
            rows = np.concatenate([rows, drawn[kept]])
        return rows[:size]

    def _sample_balanced(self, balance: GoalBalance, size: int, gamma: float, rng: np.random.Generator) -> Batch:
        """Transitions that keep their real goal are drawn as ever, so that the critic also learns what fails."""
        rows, which = self._draw(size, rng), np.flatnonzero(rng.random(size) * (self.ratio + 1) >= 1)
        drawn = np.zeros((4, 0), np.int64)
        while drawn.shape[1] < len(which):
            drawn = np.concatenate([drawn, self._draw_balanced(balance, 2 * len(which), rng)], axis=1)
        drawn = drawn[:, : len(which)]
        alive = self._is_alive(drawn[0]) & (drawn[1] > 0)
        which, (place, end, goal_rows, near) = which[alive], drawn[:, alive]
        rows[which] = self._serials(place) % self.capacity
        batch = self.get(rows, gamma)
        if len(which):
            goal, near = self._goals_in("next_obs", goal_rows, self._achieved), near > 0
            goal[near] = self._jittered(balance, goal[near], rng)
            self._relabel(batch, which, place, end, goal, gamma)
        return batch

    def _draw_balanced(self, balance: GoalBalance, most: int, rng: np.random.Generator) -> np.ndarray:
        """(4, N): transitions' places, their episodes' ends, the rows of their new goals, and which of those to shift.

        The goal is drawn first. A transition that starts near it and comes before it has succeeded whatever it did, so
        it is left out (after Manela and Biess, 2021), or gives way to any of its episode. Those also show what
        overshoots a goal, or loses one that was reached, which no goal from the future can.
        """
        goal_rows = self._serials(balance.draw(most, rng)) % self.capacity
        start, goal_place, end = self._arrays["span"].take(goal_rows, axis=0).T
        place = _between(start, goal_place + 1 if self.strategy == "future" else end, rng)
        if self.strategy == "final":
            goal_rows = self._serials(end - 1) % self.capacity
        near = balance.is_near(self._displacements(place, goal_rows))
        place = np.where(near, _between(start, end, rng), place)
        return np.stack([place, end, goal_rows, near])[:, ~near | (rng.random(most) < _KEPT_NEAR)]

    def _jittered(self, balance: GoalBalance, goals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(N, G) goals near these, if they are real numbers, so that the critic also sees near misses."""
        space = self._desired.space
        if not isinstance(space, Box) or space.dtype.kind != "f":
            return goals
        return (goals + balance.jitter(len(goals), rng)).clip(space.low.flat, space.high.flat)

    def _draw_practice(self, balance: GoalBalance, rng: np.random.Generator) -> np.ndarray | None:
        """How far a rare step's achieved goal was from the start of its episode."""
        rows = self._serials(balance.draw(_PRACTICE_TRIES, rng)) % self.capacity
        start, _, end = self._arrays["span"][rows].T
        moves = self._displacements(start, rows)[self._is_alive(start) & (end > 0)]
        return next(iter(moves[~balance.is_near(moves)]), None)

    def _displacements(self, places: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(N, G): how the achieved goal moved from before the steps at `places` to after those in `rows`."""
        before = self._goals_in("obs", self._serials(places) % self.capacity, self._achieved)
        return self._goals_in("next_obs", rows, self._achieved) - before

    def _is_alive(self, places: np.ndarray) -> np.ndarray:
        """Whether these steps have yet to be overwritten."""
        return self._serials(places) >= self.added - self.capacity


def _between(low: np.ndarray, high: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Uniform whole numbers, from `low` to below `high`."""
    return low + (rng.random(len(low)) * (high - low)).astype(np.int64)
