"""A goal env's reward and termination as functions of any goal, for hindsight relabelling."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from itertools import takewhile
from typing import Any

import gymnasium
import numpy as np

from parlkit.data import State, Step
from parlkit.envs.layers import layers_of
from parlkit.envs.spaces.observations import GOAL_KEYS, Leaf
from parlkit.envs.spaces.parts import observation_layout
from parlkit.envs.spaces.spaces import Spaces
from parlkit.errors import UsageError, require
from parlkit.notices import warn

_SLOPES = 31  # pairs of steps, from which it is judged whether two rewards are one
GoalFunction = Callable[[Any, Any, Any], Any]  # (achieved_goal, desired_goal, info)
_ALTERNATIVES = "or give --goal_threshold DISTANCE, or turn hindsight off with --her off"


def has_goals(spaces: Spaces) -> bool:
    return isinstance(spaces.observation, gymnasium.spaces.Dict) and set(GOAL_KEYS) <= set(spaces.observation.spaces)


class Goals:
    """A goal env's reward and termination, for any achieved and desired goal. Build it with `of` or `within`.

    Without a `terminated` function, reaching a goal is terminal once the env has been seen to terminate with the reward
    of a perfect match.

    Args:
        spaces: Spaces whose observation is a Dict with the keys `achieved_goal` and `desired_goal`.
        reward: `reward(achieved_goal, desired_goal, info)`, for batches or for single goals. `info` is empty.
    """

    def __init__(self, spaces: Spaces, reward: GoalFunction, terminated: GoalFunction | None = None) -> None:
        self.achieved, self.desired = _goal_leaves(spaces)
        self._reward = _Batched(reward, "compute_reward")
        self._terminated = terminated and _Batched(terminated, "compute_terminated")
        self._ends_at_goal, self._replaces_reward = False, False
        self._success_from = math.inf  # the lowest reward with which the env has ended an episode on success
        self._best_going_on = -math.inf  # the highest with which it has not ended one
        self._slopes: list[float] = []  # of the step's reward against compute_reward's
        self._previous: tuple[float, float] | None = None
        self.has_extra_term = False
        """Whether the env's step has paid something that its `compute_reward` lacks, such as for a crash."""
        self._warned_of_ending = False

    @classmethod
    def of(cls, env: gymnasium.Env, threshold: float | None = None) -> Goals:
        """Use the env's `compute_reward(achieved_goal, desired_goal, info)`, and its `compute_terminated` if any.

        They may take batches or single goals. `info` is empty, so they must depend on the goals alone.

        Args:
            env: A goal env. The methods may be on any of its wrappers.
        """
        spaces = Spaces.of(env)
        achieved, desired = (np.zeros(leaf.space.shape, leaf.space.dtype) for leaf in _goal_leaves(spaces))
        reward, terminated = (
            _method(env, name, achieved, desired) for name in ("compute_reward", "compute_terminated")
        )
        if threshold is not None:
            return cls.within(spaces, threshold, terminated)
        if reward is None:
            raise UsageError(
                f"{type(env.unwrapped).__name__} has goals but no compute_reward. Add "
                f"compute_reward(achieved_goal, desired_goal, info), {_ALTERNATIVES}."
            )
        return cls(spaces, _as_paid(env, reward), terminated)

    @classmethod
    def within(cls, spaces: Spaces, threshold: float, terminated: GoalFunction | None = None) -> Goals:
        """A sparse reward: 0 within a distance of the goal, else -1. It replaces the env's reward in learning.

        Args:
            spaces: Spaces whose observation is a Dict with the keys `achieved_goal` and `desired_goal`.
            threshold: The Euclidean distance, in the goal's own units.
        """
        require(threshold >= 0, f"The goal's threshold must be zero or positive, not {threshold}.")
        rank = len(_goal_leaves(spaces)[0].space.shape)

        def reward(achieved: np.ndarray, desired: np.ndarray, info: object) -> np.ndarray:
            gap = np.subtract(achieved, desired, dtype=float)
            return -1.0 * (np.square(gap).sum(axis=tuple(range(gap.ndim - rank, gap.ndim))) > threshold**2)

        goals = cls(spaces, reward, terminated)
        goals._replaces_reward = True
        return goals

    def outcome(self, achieved: np.ndarray, desired: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (B,) rewards, and (B,) bools that are true where the goal terminates the episode.

        Args:
            achieved: (B, ...) raw achieved goals.
            desired: (B, ...) raw desired goals.
        """
        reward = self._reward(achieved, desired)
        if self._terminated is not None:
            return reward, self._terminated(achieved, desired).astype(bool)
        ends = reward >= self._success_from
        return reward, ends | (reward >= self._reward(desired, desired)) if self._ends_at_goal else ends

    def reconcile(self, step: Step) -> Step:
        """Check that a real step agrees with the goal functions, and return it with the reward to learn from.

        Args:
            step: A step in the env's own units.

        Raises:
            UsageError: The env's reward or termination differs from what the functions give.
        """
        achieved, desired = self.achieved.read(step.next_obs), self.desired.read(step.obs)
        if self._terminated is None and step.terminated.any() and not self._ends_at_goal:
            at_goal = self._reward(achieved, desired) >= self._reward(desired, desired)
            self._ends_at_goal = bool((at_goal & step.terminated).any())
        reward, ends = self.outcome(achieved, desired)
        if self._terminated is None:
            ends = self._learn_success(step, reward, ends)
        require(
            self._terminated is None or not (ends & ~step.terminated).any(),
            "The env's compute_terminated is true at a step that the env did not terminate. Make step use "
            "compute_terminated, or turn hindsight off with --her off.",
        )
        if step.success is not None and (step.success & step.terminated & ~ends).any():
            self._object_to_ending(step)
        if self._replaces_reward:
            return step._replace(reward=reward)
        self._compare_rewards(step.reward, reward)
        return step

    def get_state(self) -> State:
        """Whether the env has been seen to terminate at a goal."""
        learned = self._success_from, self._best_going_on, list(self._slopes), self._previous, self.has_extra_term
        return {"ends_at_goal": self._ends_at_goal, "learned": list(learned)}

    def set_state(self, state: State) -> None:
        """Restore a saved state."""
        self._ends_at_goal = state["ends_at_goal"]
        if "learned" in state:
            self._success_from, self._best_going_on, slopes, previous, self.has_extra_term = state["learned"]
            self._slopes, self._previous = list(slopes), previous and tuple(previous)

    def _learn_success(self, step: Step, reward: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """An env may end on success near enough its goal. That counts while some level of reward tells those apart."""
        self._best_going_on = float(reward[~step.terminated].max(initial=self._best_going_on))
        if step.success is not None and (unexplained := step.success & step.terminated & ~ends).any():
            self._success_from = float(reward[unexplained].min())
        if self._success_from <= self._best_going_on:
            self._success_from = math.inf
        return ends | (reward >= self._success_from)

    def _object_to_ending(self, step: Step) -> None:
        """An env that says `success` in the place of `is_success` may mean something else by it, so it trains on."""
        message = (
            "The env ended an episode on success where its goal functions don't, so hindsight would take that for a "
            "crash. Give it a compute_terminated(achieved_goal, desired_goal, info) that says when a goal ends "
            "the episode, or turn hindsight off with --her off."
        )
        require(step.info and not any("is_success" in info for info in step.info), message)
        if not self._warned_of_ending:
            self._warned_of_ending = True
            warn(message)

    def _compare_rewards(self, paid: np.ndarray, computed: np.ndarray) -> None:
        """They may differ by a term of the step's own. Then the step's reward still moves as compute_reward's does."""
        wrong = np.abs(computed - paid) > 1e-4 * (1 + np.abs(computed))
        if len(self._slopes) < _SLOPES:
            before, self._previous = self._previous, (float(paid[0]), float(computed[0]))
            if before and abs(computed[0] - before[1]) > 1e-4 * (1 + abs(before[1])):
                self._slopes.append(float((paid[0] - before[0]) / (computed[0] - before[1])))
        if not wrong.any():
            return
        found = f"The env's step paid {paid[wrong][0]:g} where its compute_reward gives {computed[wrong][0]:g}"
        require(
            len(self._slopes) < _SLOPES or 0.5 < np.median(self._slopes) < 2,
            f"{found}, so hindsight would teach another task. Make step return compute_reward's value, "
            f"{_ALTERNATIVES}.",
        )
        if not self.has_extra_term:
            self.has_extra_term = True
            warn(f"{found}. Hindsight keeps the difference for any goal. If it depends on the goal, use --her off.")


class _Batched:
    """A goal function as one from batches to (B,) floats. It loops over rows unless a trial shows no need."""

    def __init__(self, function: GoalFunction, name: str) -> None:
        self._function, self._name = function, name
        self._takes_batches: bool | None = None

    def __call__(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        # A function that reduces the wrong axis gives the right shape when the batch is as long as a goal.
        if self._takes_batches is None and len(achieved) > 1:
            self._takes_batches = self._trial(achieved, desired)
        whole = self._takes_batches and len(achieved) > 1
        values = self._whole(achieved, desired) if whole else self._by_row(achieved, desired)
        require(np.isfinite(values).all(), f"The env's {self._name} gave a number that is not finite. Fix it.")
        return values

    def _trial(self, achieved: np.ndarray, desired: np.ndarray) -> bool:
        """On a batch with hits and misses, whose length no axis of a goal has."""
        picks = np.arange(achieved[0].size + 7) % len(achieved)
        achieved, desired = achieved[picks], desired[picks]
        desired[::3], desired[1::3] = achieved[::3], np.roll(achieved, 1, axis=0)[1::3]
        expected = self._by_row(achieved, desired)
        try:
            return np.allclose(self._whole(achieved, desired), expected, rtol=1e-6, atol=1e-9)
        except Exception:  # the user's function, on an input that it need not take
            return False

    def _whole(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        infos = np.full(len(achieved), {}, object)
        return np.array(self._function(achieved.copy(), desired.copy(), infos), float).reshape(len(achieved))

    def _by_row(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        try:
            values = [
                self._function(one, other, {}) for one, other in zip(achieved.copy(), desired.copy(), strict=True)
            ]
            return np.array(values, float).reshape(len(achieved))
        except Exception as error:
            raise UsageError(
                f"The env's {self._name}(achieved_goal, desired_goal, info) failed with an empty info "
                f"({type(error).__name__}: {error}). Make it give one number from the two goals alone, {_ALTERNATIVES}."
            ) from error


def _method(env: gymnasium.Env, name: str, achieved: np.ndarray, desired: np.ndarray) -> GoalFunction | None:
    """The outermost wrapper's method of that name, or None if there is none or it is left abstract."""
    if not env.has_wrapper_attr(name):
        return None
    method = env.get_wrapper_attr(name)
    try:
        method(achieved, desired, {})
    except NotImplementedError:
        return None
    except Exception:  # these goals are made up; `_Batched` reports a failure on real ones
        pass
    return method


def _as_paid(env: gymnasium.Env, reward: GoalFunction) -> GoalFunction:
    """Through the reward wrappers around it. One that needs a real step to go by counts as a term of that step."""
    changes: list[Callable[[Any], Any]] = []
    for layer in takewhile(lambda layer: not hasattr(layer, "compute_reward"), layers_of(env)):
        with suppress(Exception):
            if isinstance(layer, gymnasium.RewardWrapper) and math.isfinite(layer.reward(0.0)):
                changes.insert(0, layer.reward)
    return lambda *goals: reduce(lambda value, change: change(value), changes, reward(*goals))


def _goal_leaves(spaces: Spaces) -> tuple[Leaf, Leaf]:
    require(
        has_goals(spaces),
        f"Hindsight needs a Dict observation with the keys achieved_goal and desired_goal, not {spaces.observation}. "
        "Add them, or use --her off.",
    )
    leaves = {leaf.path: leaf for leaf in observation_layout(spaces.observation, "parts", []).leaves}
    achieved, desired = (leaves.get((key,)) for key in GOAL_KEYS)
    if achieved and desired:
        by_shape = not (achieved.categorical or desired.categorical)  # bounds may differ, but categories not
        if achieved.space == desired.space or (by_shape and achieved.space.shape == desired.space.shape):
            return achieved, desired
    raise UsageError(
        "Hindsight puts an achieved_goal in the place of a desired_goal, so each must be one array, in the same "
        "space. Declare them so, or use --her off."
    )
