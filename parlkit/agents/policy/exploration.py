"""How an agent departs from its policy while it trains."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from parlkit.data import State
from parlkit.errors import require
from parlkit.schedules import Schedule, as_schedule


class _Epsilon:
    """The random actions that both kinds of exploration take.

    Attributes:
        searching: whether the agent's updates have so far seen no reward that differs, so that Q says nothing.
    """

    searching = False

    def __init__(
        self,
        epsilon: float | Schedule = 0.1,
        *,
        hold_exponent: float | None = None,
        max_hold: int = 100,
        search: bool = False,
    ) -> None:
        self._schedule, self.hold_exponent, self.max_hold = as_schedule(epsilon), hold_exponent, max_hold
        require(0 <= self._schedule(0) <= 1, f"epsilon must be from 0 to 1, not {self._schedule(0)}.")
        require(hold_exponent is None or hold_exponent > 1, f"hold_exponent must be above 1, not {hold_exponent}.")
        require(max_hold >= 1, f"max_hold must be at least 1, not {max_hold}.")
        self.search, self.steps = search, 0
        self.scale = 1.0
        """The exploration scale of a Ray actor: epsilon is raised to 1 / scale, and noise is multiplied by scale."""
        self.floors: dict[int, float] = {}
        """For the envs that it names, the least epsilon. Whoever sets it does so before each step."""
        self._held: dict[int, tuple[Any, int]] = {}  # for each env, an action and the steps it has left

    @property
    def epsilon(self) -> float:
        """The probability of a random action now."""
        return 1.0 if self.searching else self._schedule(self.steps) ** (1 / self.scale)

    def end_episode(self, env: int | None = None) -> None:
        """Drop any repeated action or correlated noise.

        Args:
            env: the index of the env whose episode ended, or None for all.
        """
        self._held = {other: held for other, held in self._held.items() if env not in (None, other)}

    def scalars(self) -> dict[str, float]:
        """The current values that get a curve."""
        return {"epsilon": self.epsilon}

    def get_state(self) -> State:
        """The count of steps, and any repeated action or correlated noise."""
        return {"steps": self.steps, "held": [[env, *held] for env, held in self._held.items()]}

    def set_state(self, state: State) -> None:
        """Go on from a saved state."""
        self.steps, self._held = state["steps"], {env: (action, left) for env, action, left in state["held"]}

    def _holding(self) -> tuple[float | None, int]:
        """The exponent and the limit of the steps for which a random action is repeated now."""
        return (1.5, 40) if self.searching else (self.hold_exponent, self.max_hold)

    def _random_actions(
        self, envs: int, draw: Callable[[int], Any], mask: np.ndarray | None, rng: np.random.Generator
    ) -> dict[int, Any]:
        """Count a step of each env, and give the actions of those that act at random in it."""
        epsilon, actions = self.epsilon, {}
        for env in range(envs):
            action, left = self._held.pop(env, (None, 0))
            if not left or (mask is not None and not mask[env, action]):
                if rng.random() >= (max(epsilon, self.floors.get(env, 0.0)) if self.floors else epsilon):
                    continue
                action, (exponent, longest) = draw(env), self._holding()
                left = min(int(rng.zipf(exponent)), longest) if exponent else 1
            if left > 1:
                self._held[env] = action, left - 1
            actions[env] = action
        self.steps += envs
        return actions


class EpsilonGreedy(_Epsilon):
    """With probability epsilon, a uniformly random legal action.

    With `hold_exponent` it is temporally extended (Dabney, Ostrovski and Barreto, 2020): the action is repeated,
    until it becomes illegal or the episode ends at the latest. That gets far from the start, where single random
    steps only jitter.
    """

    def choose(self, envs: int, actions: int, mask: np.ndarray | None, rng: np.random.Generator) -> dict[int, int]:
        """Count a step, and give a random action's index for each env that explores in it.

        Args:
            envs: the number of envs, N.
            actions: the number of actions, A.
            mask: (N, A) bools: the legal actions; or None.
        """

        def draw(env: int) -> int:
            legal = range(actions) if mask is None else np.flatnonzero(mask[env])
            return int(legal[int(rng.random() * len(legal))])

        return self._random_actions(envs, draw, mask, rng)


class ActionNoise(_Epsilon):
    """Noise on actions in [-1, 1], and with probability epsilon a uniformly random action.

    The noise is sigma * n, with n <- (1 - theta) * n + sqrt(1 - (1 - theta)^2) * N(0, 1) at each step, from n = 0 at
    the start of an episode.

    Args:
        sigma: the noise's long-run standard deviation: a number, or a schedule over exploring steps.
        theta: 1 gives independent Gaussian noise, and less an Ornstein-Uhlenbeck process.
        uniform_steps: so many first actions are all uniformly random.
        uniform_hold: without `hold_exponent`, repeat each of those first actions for min(zipf(1.2), this) steps.
    """

    def __init__(
        self,
        sigma: float | Schedule = 0.1,
        *,
        theta: float = 1.0,
        epsilon: float | Schedule = 0.0,
        uniform_steps: int = 0,
        uniform_hold: int = 1,
        hold_exponent: float | None = None,
        max_hold: int = 100,
        search: bool = False,
    ) -> None:
        super().__init__(epsilon, hold_exponent=hold_exponent, max_hold=max_hold, search=search)
        self._sigma, self.theta, self.uniform_steps = as_schedule(sigma), theta, uniform_steps
        require(self._sigma(0) >= 0, f"The noise's standard deviation must be zero or positive, not {self._sigma(0)}.")
        require(0 < theta <= 1, f"theta must be above 0 and at most 1, not {theta}.")
        require(uniform_hold >= 1, f"uniform_hold must be at least 1, not {uniform_hold}.")
        self.uniform_hold = uniform_hold
        self._noise = np.zeros((0, 0))  # (envs, act_dim), in standard deviations

    @property
    def epsilon(self) -> float:
        return 1.0 if self.steps < self.uniform_steps else super().epsilon

    def _holding(self) -> tuple[float | None, int]:
        held = self.steps < self.uniform_steps and self.uniform_hold > 1 and not self.hold_exponent
        return (1.2, self.uniform_hold) if held else super()._holding()

    def perturb(self, actions: np.ndarray, rng: np.random.Generator, std: np.ndarray | None = None) -> np.ndarray:
        """Count a step, and give the (N, A) exploring actions, in [-1, 1].

        Args:
            actions: (N, A) the policy's actions for N envs, in [-1, 1].
            std: (N, A) for a Gaussian policy, whose means `actions` then are. Its action is `tanh(mean + std * n)`.
        """
        kept, before = 1 - self.theta, self._noise if self._noise.shape == actions.shape else 0.0
        self._noise = kept * before + math.sqrt(1 - kept**2) * rng.standard_normal(actions.shape)
        if std is not None:
            actions = np.tanh(actions + std * self._noise)
        noisy = (actions + self._sigma(self.steps) * self.scale * self._noise).clip(-1, 1)
        uniform = self._random_actions(len(noisy), lambda _: rng.uniform(-1, 1, noisy.shape[1]), None, rng)
        for env, action in uniform.items():
            noisy[env] = action
        return noisy

    def end_episode(self, env: int | None = None) -> None:
        super().end_episode(env)
        self._noise[slice(None) if env is None else slice(env, env + 1)] = 0

    def scalars(self) -> dict[str, float]:
        uses = {"noise": self._sigma, "epsilon": self._schedule}
        now = {"noise": self._sigma(self.steps), "epsilon": self.epsilon}
        return {name: now[name] for name, schedule in uses.items() if schedule(0) or schedule(self.steps)}

    def get_state(self) -> State:
        return {**super().get_state(), "noise": self._noise}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._noise = state["noise"].copy()
