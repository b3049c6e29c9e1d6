"""Holds the episodes that a policy is playing."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from parlkit.agents.policy.policy import Carry, Policy
from parlkit.data import Extras, Step
from parlkit.errors import UsageError
from parlkit.tree import leaves, map_tree, take


class Choice(NamedTuple):
    """What a policy was given at one step, and what it chose."""

    observations: Any
    carry: Carry
    actions: Any
    extras: Extras


class Episodes:
    """The carry of each env's episode, in a row for each."""

    def __init__(self, policy: Policy) -> None:
        self._policy, self.carry = policy, policy.initial(0)
        self.latest: Choice | None = None

    def of_first(self, count: int) -> Carry:
        """The rows of envs 0 to count - 1. They may be the live ones."""
        size = len(leaves(self.carry)[0])
        if size < count:
            self.carry = map_tree(_joined, self.carry, self._policy.initial(count - size))
        return self.carry if size <= count else take(self.carry, slice(count))

    def advance(self, choice: Choice) -> None:
        after, rest = self._policy.advance(*choice), len(leaves(choice.carry)[0])
        others = len(leaves(self.carry)[0]) > rest
        self.carry = map_tree(_joined, after, take(self.carry, slice(rest, None))) if others else after

    def reset(self, row: int) -> None:
        for array in leaves(self.carry):
            array[row : row + 1] = 0

    def follow(self, step: Step) -> tuple[Carry, Carry]:
        """Each row's carry before the step and after it. An env may have several rows, or none."""
        envs = step.env.tolist()
        if len(set(envs)) < len(envs):
            return map_tree(_joined, *(self.follow(step.select([row])) for row in range(len(envs))))
        self.of_first(max(envs) + 1)
        size, ended = len(leaves(self.carry)[0]), step.terminated | step.truncated
        if envs == list(range(size)):
            before = self.carry
            self.carry = after = self._policy.advance(step.obs, before, step.action, step.extras)
        else:
            rows = np.arange(size) % len(envs)  # in calls of one size, since each has a graph of its own
            before = take(self.carry, step.env)
            after = take(
                self._policy.advance(*take((step.obs, before, step.action, step.extras), rows)), slice(len(envs))
            )
            self._write(step.env, after)
        if True in ended.tolist():
            self._write(step.env[ended], self._policy.initial(1))
        return before, after

    def _write(self, rows: np.ndarray, carry: Carry) -> None:
        """Into new arrays, since a caller may hold the old."""
        self.carry = map_tree(np.array, self.carry)
        for array, values in zip(leaves(self.carry), leaves(carry), strict=True):
            array[rows] = values


class _PerThread(threading.local):
    def __init__(self, policy: Policy) -> None:
        self.greedy, self.exploring = Episodes(policy), Episodes(policy)


class Player:
    """A policy, and the episodes that it is playing. Each thread has greedy episodes and exploring ones of its own.

    A greedy episode moves on as soon as an action is chosen. An exploring one waits for `follow` to be given the step,
    with the weights of that time, and without that moves on at the next `act`.

    Args:
        policy: what chooses the actions.
        recalls: whether `latest` must give each exploring choice, even if the policy has no carry.
    """

    def __init__(self, policy: Policy, recalls: bool = False) -> None:
        self.policy, self.remembers, self._recalls = policy, policy.initial(0) is not None, recalls
        self._own = _PerThread(policy)
        self.training = self._own.exploring
        """The episodes whose steps were last followed. A checkpoint keeps these, whichever thread writes it."""
        self.logged = Episodes(policy)
        """Those of rows from outside, which never join a live episode."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_own"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _own=_PerThread(state["policy"]))
        self._own.exploring = self.training

    @property
    def greedy(self) -> Episodes:
        return self._own.greedy

    @property
    def latest(self) -> Choice | None:
        """This thread's exploring choice whose step has yet to be followed."""
        return self._own.exploring.latest

    def act(self, observations: Any, explore: bool = False, mask: np.ndarray | None = None) -> Any:
        """The env's actions, for envs 0 to N - 1."""
        policy = self.policy
        if mask is None and policy.masked:
            mask = self.implied_masks(observations, needed=not explore)
        if not self.remembers:
            actions, extras = policy.choose(observations, None, mask, explore)
            if explore and self._recalls:
                self._own.exploring.latest = Choice(None, None, map_tree(np.array, actions), extras)
            return actions
        episodes = self._own.exploring if explore else self._own.greedy
        if explore and episodes.latest:
            episodes.advance(episodes.latest)
        observations = map_tree(np.array, observations)  # the caller may write the next ones over them
        carry = episodes.of_first(len(leaves(observations)[0]))
        episodes.latest = None
        actions, extras = policy.choose(observations, carry, mask, explore)
        episodes.latest = Choice(observations, carry, map_tree(np.array, actions), extras)
        if not explore:
            episodes.advance(episodes.latest)
        return actions

    def implied_masks(self, observations: Any, needed: bool) -> np.ndarray | None:
        """Where none were given: those that the observations hold, if they do."""
        if self.policy.spaces.shows_mask:
            return self.policy.spaces.masks_in(observations)
        if needed and self.policy.masked:
            raise UsageError(
                "This policy learned with action masks, and without one it would choose illegal actions. Give the "
                'mask, as in predict(obs, info["action_mask"]) or predict(obs, env.action_masks()). If all actions are '
                "legal, give ones."
            )
        return None

    def overrule(self, actions: Any) -> None:
        """Learn that the envs take these in place of the greedy actions that were just chosen."""
        if (latest := self.greedy.latest) and getattr(self.policy, "reads_actions", False):
            self.greedy.advance(latest._replace(actions=actions))

    def follow(self, step: Step) -> tuple[Carry, Carry]:
        """Move the exploring episodes on by a step of the envs. Returns each row's carry before it and after it."""
        episodes = self.training = self._own.exploring
        episodes.latest = None
        return episodes.follow(step) if self.remembers and len(step.env) else (None, None)

    def restore(self, carry: Carry) -> None:
        """Go on with these training episodes, in this thread."""
        self.training = self._own.exploring = Episodes(self.policy)
        self.training.carry = carry

    def abandon(self) -> None:
        """Start the training episodes anew."""
        self.restore(self.policy.initial(0))

    def reset(self) -> None:
        """Start all of this thread's episodes anew."""
        exploring, self._own.greedy = self._own.exploring, Episodes(self.policy)
        exploring.carry, exploring.latest = self.policy.initial(0), None

    def reset_greedy(self, row: int) -> None:
        if self.remembers:
            self.greedy.reset(row)

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Play new greedy episodes in this block, and then go back to those in progress."""
        kept, self._own.greedy = self._own.greedy, Episodes(self.policy)
        try:
            yield
        finally:
            self._own.greedy = kept


def _joined(*arrays: np.ndarray) -> np.ndarray:
    return np.concatenate(arrays)
