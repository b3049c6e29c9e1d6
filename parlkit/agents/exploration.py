"""How an agent departs from its policy while it trains."""

import numpy as np

from parlkit.data import State
from parlkit.errors import require
from parlkit.schedules import Schedule, as_schedule

GREEDY = -1


class EpsilonGreedy:
    """With probability `epsilon`, a uniformly random legal action. A schedule counts exploring steps.

    With `hold_exponent` it is temporally extended (Dabney, Ostrovski and Barreto, 2020): the random
    action is held for min(zipf(hold_exponent), max_hold) steps, or until it becomes illegal or the
    episode ends. That gets far from the start where single random steps only jitter.
    """

    def __init__(
        self, epsilon: float | Schedule = 0.1, *, hold_exponent: float | None = None, max_hold: int = 100
    ) -> None:
        self._schedule, self.hold_exponent, self.max_hold = as_schedule(epsilon), hold_exponent, max_hold
        require(0 <= self._schedule(0) <= 1, f"epsilon must be from 0 to 1, not {self._schedule(0)}.")
        require(hold_exponent is None or hold_exponent > 1, f"hold_exponent must be above 1, not {hold_exponent}.")
        require(max_hold >= 1, f"max_hold must be at least 1, not {max_hold}.")
        self.steps = 0
        self._held: dict[int, tuple[int, int]] = {}  # for each env, an action and the steps it has left

    @property
    def epsilon(self) -> float:
        return self._schedule(self.steps)

    def choose(self, envs: int, actions: int, mask: np.ndarray | None, rng: np.random.Generator) -> list[int]:
        """For each env an action's index, or GREEDY."""
        epsilon, choices = self.epsilon, []
        self.steps += envs
        for env in range(envs):
            action, left = self._held.pop(env, (GREEDY, 0))
            if not left or (mask is not None and not mask[env, action]):
                action, left = GREEDY, 0
                if rng.random() < epsilon:
                    legal = range(actions) if mask is None else np.flatnonzero(mask[env])
                    action = int(legal[int(rng.random() * len(legal))])
                    left = min(int(rng.zipf(self.hold_exponent)), self.max_hold) if self.hold_exponent else 1
            if left > 1:
                self._held[env] = action, left - 1
            choices.append(action)
        return choices

    def end_episode(self, env: int | None = None) -> None:
        """Let go of one env's held action, or of all."""
        self._held = {other: held for other, held in self._held.items() if env not in (None, other)}

    def scalars(self) -> dict[str, float]:
        return {"epsilon": self.epsilon}

    def get_state(self) -> State:
        return {"steps": self.steps, "held": [[env, *held] for env, held in self._held.items()]}

    def set_state(self, state: State) -> None:
        self.steps, self._held = state["steps"], {env: (action, left) for env, action, left in state["held"]}
