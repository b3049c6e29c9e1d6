"""h-DQN's policy, whose carry is the option in progress."""

from typing import Any

import numpy as np

from parlkit.agents.hierarchy.conditioning import with_subgoals
from parlkit.agents.hierarchy.options import Tally
from parlkit.agents.policy.heads import QPolicy
from parlkit.data import Extras
from parlkit.envs import Spaces, Subgoals
from parlkit.tree import take


class OptionPolicy:
    """A carry's row is the subgoal that is being pursued, and the number of actions that have been taken for it.

    `meta` chooses a new subgoal when that one is reached or `option_steps` have passed, and `controller` the actions.
    Its epsilon is at least `failing_epsilon` times the subgoal's recent failure rate.
    """

    def __init__(
        self,
        spaces: Spaces,
        subgoals: Subgoals,
        meta: QPolicy,
        controller: QPolicy,
        option_steps: int,
        failing_epsilon: float,
    ) -> None:
        self.spaces, self.subgoals, self.meta, self.controller = spaces, subgoals, meta, controller
        self.option_steps, self.failing_epsilon, self.tally = option_steps, failing_epsilon, Tally(subgoals.names)

    @property
    def masked(self) -> bool:
        return self.controller.masked

    @masked.setter
    def masked(self, masked: bool) -> None:
        self.controller.masked = masked

    def initial(self, count: int) -> np.ndarray:
        return np.zeros((count, 2), np.int64)

    def choose(
        self, observations: Any, carry: np.ndarray, mask: np.ndarray | None, explore: bool
    ) -> tuple[Any, Extras]:
        option = carry.copy()
        pursued, reached = option[:, 0], self.subgoals.reached(observations, carry[:, :1])[:, 0].tolist()
        ages = carry[:, 1].tolist()
        if over := [env for env, age in enumerate(ages) if reached[env] or not 0 < age < self.option_steps]:
            here = take(observations, over)
            self.meta.exploration.steps = self.controller.exploration.steps
            option[over] = 0
            pursued[over] = self.meta.choose(here, None, self.open_subgoals(here), explore)[0]
        option[:, 1] += 1
        if explore and self.failing_epsilon:
            floors = (self.failing_epsilon * self.tally.failure_rate(subgoal) for subgoal in pursued.tolist())
            self.controller.exploration.floors = dict(enumerate(floors))
        return self.controller.choose(self.joined(observations, pursued), None, mask, explore)[0], {"option": option}

    def advance(self, observations: Any, carry: np.ndarray, actions: Any, extras: Extras) -> np.ndarray:
        return extras["option"]

    def open_subgoals(self, observations: Any) -> np.ndarray:
        """(N, G): those that don't hold already, or all if all do."""
        holding = self.subgoals.holding(observations)
        return ~holding | holding.all(axis=1, keepdims=True)

    def joined(self, observations: Any, goals: np.ndarray) -> Any:
        """The controller's observations."""
        return with_subgoals(self.spaces, len(self.subgoals), self.subgoals.masks, observations, goals)
