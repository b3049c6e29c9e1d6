"""Steps envs, and hides how they reset: every row that comes out is a real transition."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np
from gymnasium.error import DependencyNotInstalled
from gymnasium.vector import AutoresetMode

from parlkit.data import State, Step
from parlkit.envs.backends import Backend, Outcome
from parlkit.envs.checks import CHECKED_STEPS, misfits
from parlkit.envs.infos import RETURNS, Infos, success_of
from parlkit.envs.masks import MASK
from parlkit.envs.phase import LEARNING, MID_STEP, Phase
from parlkit.envs.spaces.actions import flattened
from parlkit.envs.wrappers import OWN_REWARD
from parlkit.errors import EnvFailure, UsageError, missing_extra
from parlkit.notices import warn
from parlkit.tree import Tree

MAX_REPLAY = 100_000  # steps of one episode that a checkpoint keeps in order to restore the env
TRAINING, VALIDATION, TEST, COLLECTION = range(4)  # families of reset seeds, which never overlap
_FAILURES = (Exception, SystemExit)  # of an env
T = TypeVar("T")


class Episode(NamedTuple):
    """The result of one finished episode.

    Attributes:
        env: The index of the env that ran it.
        total_reward: Its undiscounted return, in the env's own unclipped rewards.
        length: Its number of steps.
        success: `info["is_success"]` or a bool `info["success"]` at its last step, or None if the env has neither.
        capped: Whether `max_steps` ended it, and not the env.
        by_agent: With several agents, each one's return by name. `total_reward` is their sum.
        totals: In an evaluation, the sum over its steps of each number in `info` that was asked for.
        seat: In a match against an opponent, the side that the policy played. `total_reward` is then that side's.
        rivals: In a match, the return of each other side.
    """

    env: int
    total_reward: float
    length: int
    success: bool | None
    capped: bool = False
    by_agent: dict[str, float] | None = None
    totals: dict[str, float] | None = None
    seat: str | None = None
    rivals: tuple[float, ...] = ()


class Envs:
    """N envs that step together and reset themselves. `EnvSource.open` builds them.

    Call `reset` once. Then choose actions for `obs` and `mask`, `send` them, and `receive` the step. Every row that
    comes out is a real transition, whatever the autoreset mode.

    Args:
        backend: The adapter around a single env, a vector env or Atari games.

    Attributes:
        spaces: The spaces of one env.
        size: The number of envs, N.
        obs: The N raw observations to act on.
        mask: (N, A) bools, true for the actions that are legal now. None if all are.
        lengths: The number of steps so far in each env's episode.
    """

    def __init__(self, backend: Backend, seed: int, family: int, max_steps: int | None = None) -> None:
        self.spaces, self.size, self.fps = backend.spaces, backend.size, backend.fps
        self.obs: Tree = None
        self.mask: np.ndarray | None = None
        self.lengths = [0] * self.size
        self._backend, self._seed, self._family, self._max_steps = backend, seed, family, max_steps
        self._everyone = np.arange(self.size)
        self._returns = [0.0] * self.size
        self._seedings = [0] * self.size
        self._history: list[list[Any]] = [[] for _ in range(self.size)]  # actions since the last seeding
        self._resetting = np.zeros(self.size, bool)  # in NextStep mode: whose next step is only a reset
        self._resets_in_next_step = backend.autoreset == AutoresetMode.NEXT_STEP
        self._steps, self._nesting = 0, self.spaces.actions.nesting
        self._checks_left = CHECKED_STEPS if family == TRAINING else 0
        self._misfits: set[str] = set()
        self._phase = Phase()  # a run puts its own here

    def __enter__(self) -> Envs:
        return self

    def __exit__(self, *_: object) -> None:
        self._backend.close()

    def reset(self, from_seed: int | None = None) -> None:
        """Start a new episode in every env.

        Args:
            from_seed: The position to go to in each env's sequence of reset seeds, or None to go on. 0 starts it again.
        """
        if from_seed is not None:
            self._seedings = [from_seed] * self.size
        self.lengths, self._returns = [0] * self.size, [0.0] * self.size
        self._resetting[:] = False
        self.mask = None
        self._reset(np.ones(self.size, bool), force_seed=True)

    def send(self, actions: Tree) -> None:
        """Start a step. Envs in other threads or processes run while the caller goes on.

        Args:
            actions: (N, ...) actions, in the env's action space.
        """
        self._actions = flattened(actions, self._nesting) if self._nesting else actions
        before, self._phase.now = self._phase.now, MID_STEP
        try:
            self._backend.send(self._actions)
        except _FAILURES as error:
            self._fail(error)
        self._phase.now = before

    def receive(self) -> tuple[Step, list[Episode]]:
        """Finish the step that `send` started, and update `obs` and `mask`.

        Returns:
            The step, and the episodes that it ended. The step has no row for an env that only reset.
        """
        self._phase.now = MID_STEP
        try:
            obs, reward, terminated, truncated, infos, _ = outcome = self._backend.receive()
        except _FAILURES as error:
            self._fail(error)
        if self._checks_left:
            self._check(obs)
        mask = self._masks(obs, infos)
        success = np.array([bool(success_of(info)) for info in infos]) if True in terminated.tolist() else None
        step = Step(
            self.obs, self._actions, reward, obs, terminated, truncated, self._everyone, self.mask, mask, success, infos
        )
        step = self._backend.for_learning(step)
        self.obs, self.mask = obs, mask
        if self._resets_in_next_step and self._resetting.any():
            step = step.select(~self._resetting)
            self._resetting[:] = False
        episodes = self._count(outcome, step.env.tolist())
        if episodes:
            self._restart(outcome, episodes)
        self._phase.now = LEARNING  # the agent observes it next
        return step, episodes

    def render(self) -> Any:
        """The first env's RGB frame, or None if it can't draw one."""
        try:
            return self._backend.render()
        except DependencyNotInstalled as error:
            raise missing_extra("video", "Rendering this env") from error
        except NotImplementedError:
            return None

    def get_state(self) -> State:
        """The seeds used so far and the actions since each env was last seeded, from which it can be replayed."""
        return {
            "steps": self._steps,
            "seedings": list(self._seedings),
            "actions": [np.array(history) for history in self._history],
            "lengths": list(self.lengths),
            "returns": list(self._returns),
            "obs_crc32": self._fingerprint(),
        }

    def set_state(self, state: State) -> bool:
        """Put the envs back where they were, by replaying their actions from their last seeds.

        Returns:
            Whether that reproduced the saved observations. If not, new episodes have been started.
        """
        self._steps, self._seedings = state["steps"], list(state["seedings"])
        if self._backend.can_restore and max(map(len, state["actions"])) < MAX_REPLAY:
            seeds = [self._seed_of(env, count - 1) for env, count in enumerate(self._seedings)]
            try:
                self.obs, infos = self._guarded(self._backend.restore, seeds, state["actions"])
            except EnvFailure:  # an env that took another course may refuse the old actions
                if self._backend.exit_codes():
                    raise
            else:
                if self._fingerprint() == state["obs_crc32"]:
                    self.mask, self._history = self._masks(self.obs, infos), [list(own) for own in state["actions"]]
                    self.lengths, self._returns = list(state["lengths"]), list(state["returns"])
                    return True
        self.reset()
        return False

    def _as_evaluated(self, actions: Tree) -> Tree:
        """With the random actions of this env's evaluation protocol, which follow from each episode's seed."""
        epsilon = self._backend.evaluation_epsilon
        if not epsilon or not self.spaces.discrete:
            return actions
        actions = np.array(actions)
        for env, length in enumerate(self.lengths):
            rng = np.random.default_rng([self._seed, self._family, (self._seedings[env] - 1) * self.size + env, length])
            if rng.random() < epsilon:
                actions[env] = rng.integers(self.spaces.act_dim)
        return actions

    def _lend(self, family: int, max_steps: int) -> Envs:
        """The same envs, for other episodes. Don't close those, and `reset` these afterwards."""
        return Envs(self._backend, self._seed, family, max_steps)

    def _check(self, observations: Tree) -> None:
        self._checks_left -= 1
        for name, warning in misfits(self.spaces, observations):
            if name not in self._misfits:
                self._misfits.add(name)
                warn(warning)

    def _count(self, outcome: Outcome, envs: list[int]) -> list[Episode]:
        episodes = []
        rewards = outcome.reward.tolist()
        terminated, truncated = outcome.terminated.tolist(), outcome.truncated.tolist()
        if self._backend.reports_own_reward:
            rewards = [info.get(OWN_REWARD, 0.0) for info in outcome.infos]
        self._steps += len(envs)
        for env in envs:
            self._returns[env] += rewards[env]
            self.lengths[env] += 1
            if len(self._history[env]) < MAX_REPLAY:
                self._history[env].append(self._actions[env])
            ended = terminated[env] or truncated[env]
            if ended or self.lengths[env] == self._max_steps:
                success, by_agent = success_of(outcome.infos[env]), outcome.infos[env].get(RETURNS)
                episodes.append(Episode(env, self._returns[env], self.lengths[env], success, not ended, by_agent))
                self._returns[env], self.lengths[env] = 0.0, 0
        return episodes

    def _restart(self, outcome: Outcome, episodes: list[Episode]) -> None:
        which = np.zeros(self.size, bool)
        which[[episode.env for episode in episodes]] = True
        if self._backend.autoreset == AutoresetMode.DISABLED:
            self._reset(which)
        elif outcome.restarted is not None:
            self.obs, self.mask = outcome.restarted[0], self._masks(*outcome.restarted)
        else:
            self._resetting = which & (outcome.terminated | outcome.truncated)
            if self.mask is not None:  # the action is ignored, but the agent must be able to choose one
                self.mask = self.mask | self._resetting[:, None]

    def _reset(self, which: np.ndarray, force_seed: bool = False) -> None:
        seeds: list[int | None] = [None] * self.size
        for env in np.flatnonzero(which).tolist():
            if force_seed or self._family != TRAINING or len(self._history[env]) >= self._backend.steps_per_seed:
                seeds[env], self._history[env] = self._seed_of(env, self._seedings[env]), []
                self._seedings[env] += 1
        self.obs, infos = self._guarded(self._backend.reset, which, seeds)
        if self._checks_left:
            self._check(self.obs)
        fresh = self._masks(self.obs, infos)
        if self.mask is not None and (self.size > 1 or fresh is None):
            fresh = np.where(which[:, None], True if fresh is None else fresh, self.mask)
        self.mask = fresh

    def _seed_of(self, env: int, count: int) -> int:
        """Episodes are dealt to the envs in turn, so a set of them doesn't depend on the number of envs."""
        drawn = int(np.random.SeedSequence([self._seed, count * self.size + env]).generate_state(1)[0])
        return drawn >> 3 << 2 | self._family

    def _masks(self, obs: Tree, infos: Infos) -> np.ndarray | None:
        masks, actions = None, self.spaces.actions
        if picked := self.spaces.picked:
            return picked.pickable(obs, [info.get(MASK) for info in infos])
        for env, info in enumerate(infos):
            if info.get(MASK) is not None and actions.choices:
                masks = np.ones((self.size, actions.mask_size), bool) if masks is None else masks
                masks[env] = actions.mask(info[MASK])
        return masks

    def _fingerprint(self) -> int:
        return zlib.crc32(self.spaces.observations.pack(self.obs).tobytes())

    def _guarded(self, call: Callable[..., T], *arguments: Any) -> T:
        try:
            return call(*arguments)
        except _FAILURES as error:
            self._fail(error)

    def _fail(self, error: BaseException) -> NoReturn:
        if isinstance(error, UsageError):
            raise error
        dead = self._backend.exit_codes()
        causes = [f"the process of env {index} died with exit code {code}" for index, code in dead.items()]
        cause = ", ".join(causes) or f"{type(error).__name__}: {error}"
        raise EnvFailure(f"The env failed at step {self._steps + 1}: {cause}.") from error
