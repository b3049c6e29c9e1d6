"""The online loop, and the run that serves it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from parlkit.agents.env_agent import EnvAgent
from parlkit.data import State, Step
from parlkit.envs import Envs, EnvSource, Episode
from parlkit.envs.phase import BETWEEN_STEPS, LEARNING, MID_STEP
from parlkit.notices import inform, warn
from parlkit.ram import gigabytes
from parlkit.settings.loops import OnlineSettings
from parlkit.training.diagnostics import Diagnostics
from parlkit.training.experience import Experience, OpenExperience, own_envs
from parlkit.training.hooks import Hook
from parlkit.training.monitor import standard_hooks
from parlkit.training.run import Run
from parlkit.training.warm_start import starting_parts

_ACTING = 0x5DEE_CE66_D5DE_ECE6  # sets the seeds of acting apart from those of the updates
_WORTH_MENTIONING = 100e6  # bytes of replay memory


def train_online(
    agent: EnvAgent,
    source: EnvSource,
    settings: OnlineSettings,
    hooks: Sequence[Hook] = (),
    *,
    experience: OpenExperience = own_envs,
) -> Run:
    """Train an agent with the standard loop, and return the finished run."""
    with start(agent, source, settings, hooks, experience=experience) as run:
        envs, plays_here, on_policy = run.envs, not settings.actors, agent.on_policy
        run._after_step = BETWEEN_STEPS
        while run.going():
            if plays_here:
                envs.send(agent.act(envs.obs, True, envs.mask))
            if not on_policy and (due := run.updates_due()):  # meanwhile, envs in other threads or processes step
                run.record_updates(agent.update_many(due))
            step, episodes = envs.receive()
            agent.observe(step)
            if on_policy and (due := run.updates_due()):  # before it acts again
                run.record_updates(agent.update_many(due))
            run.record_step(step, episodes)
    return run


@contextmanager
def start(
    agent: EnvAgent,
    source: EnvSource,
    settings: OnlineSettings,
    hooks: Sequence[Hook] = (),
    *,
    experience: OpenExperience = own_envs,
) -> Iterator[OnlineRun]:
    """Open a run for an online loop of your own: its folder, its envs, and with `resume`, its last checkpoint.

    When the block ends, the run is saved and scored. A signal or an exception saves it too.
    """
    hooks = standard_hooks(settings, settings.steps, hooks)
    if agent.memory is not None and agent.memory.nbytes >= _WORTH_MENTIONING:
        kind = "rollout buffer" if agent.on_policy else "replay memory"
        inform(f"The {kind} will take {gigabytes(agent.memory.nbytes)} of RAM when full.")
    if settings.steps <= settings.warmup:
        warn(f"The run ends before its warm-up of {settings.warmup:,} steps does, so it won't learn. Raise --steps.")
    own = starting_parts(agent, source, settings)
    with experience(agent, source, settings) as opened:
        run, diagnostics = OnlineRun(agent, source, settings, opened), Diagnostics(opened)
        parts = {"loop": run._position, "diagnostics": diagnostics, **own}
        with run.opened([diagnostics, *own.values(), *hooks], parts):
            yield run


class OnlineRun(Run):
    """The run that `start` gives to an online loop.

    Args:
        experience: the opened envs, or Ray's actors.

    Attributes:
        envs: the training `Envs`. With `--actors`, the actors choose their own actions, and it has only `receive`.
    """

    def __init__(self, agent: EnvAgent, source: EnvSource, settings: OnlineSettings, experience: Experience) -> None:
        super().__init__(agent, source, settings)
        self.envs: Any = experience
        self._own_envs = isinstance(experience, Envs)
        # Actors don't mark where a step is received, and leave no env in the loop for a signal to break into.
        self._once_paced = MID_STEP if self._own_envs else LEARNING
        if isinstance(experience, Envs):
            self._training_envs, experience._phase = experience, self._phase
        self._position, self._paced = _Position(agent, experience, settings), False
        self._last_step, self._last_episode = settings.steps, settings.max_episodes or math.inf
        self._every = settings.update_every
        # A rollout that begins within the warm-up is all warm-up.
        self._idle_rounds = (math.ceil if agent.on_policy else math.floor)(settings.warmup / self._every)
        self._progress.rounds = max(1, settings.steps // self._every - self._idle_rounds)

    def going(self) -> bool:
        while super().going():
            if self._draws_when_acting:
                self._seed_paddle(self.agent.steps, _ACTING)
            self._phase.now = BETWEEN_STEPS  # it may wait for the actors
            if self._own_envs or self.envs.ready():
                self._phase.now = self._in_the_loop
                return True
        return False

    def _note_progress(self) -> None:
        progress = self._progress
        by_steps = self.agent.steps // self._every - self._idle_rounds - 1
        by_episodes = int(progress.rounds * self.episodes / self._last_episode)
        progress.now = min(max(by_steps, by_episodes), progress.rounds - 1)

    def _training_steps(self) -> int:
        """In a game, `steps` leaves out the moves of openings and of opponents."""
        return self.envs._steps if self.agent.spaces.seats else self.steps

    def _has_run_its_length(self) -> bool:
        return self.agent.steps >= self._last_step or self.episodes >= self._last_episode

    def updates_due(self) -> int:
        self._paced, self._in_the_loop = True, self._once_paced
        if due := self._position.updates_due():
            self._before_updates()
        return due

    def record_step(self, step: Step, episodes: Sequence[Episode]) -> None:
        """Pass a step that the agent has observed on to the curves and the hooks.

        Args:
            step: the step from `envs.receive`.
            episodes: the episodes that it ended, from the same call.
        """
        self.episodes += len(episodes)
        self._phase.now = self._after_step
        for hook in self._hooks:
            hook.on_step(self, step)
        for episode in episodes:
            if episode.by_agent:
                self.agent._sides.observe(episode.by_agent)
            for hook in self._hooks:
                hook.on_episode(self, episode)
        self._phase.now = self._in_the_loop

    def _resume_from_mid_step(self, consequence: str = ", so its episodes start anew") -> None:
        """The envs may have been a step ahead of the agent, or at the observation that was refused."""
        self.agent.abandon_episodes()
        self._position.updates_due()  # those of the steps so far have been taken
        if envs := self._training_envs:
            envs.reset(from_seed=self.steps + 1)  # past every reset seed that has been used
            envs.set_state(envs.get_state() | {"steps": self.steps})
        super()._resume_from_mid_step(consequence)


class _Position:
    """Where the loop is: the envs' episodes, and the steps that have had their updates."""

    def __init__(self, agent: EnvAgent, experience: Experience, settings: OnlineSettings) -> None:
        self._agent, self._experience, self._served = agent, experience, agent.steps
        self._warmup, self._every = settings.warmup, settings.update_every
        self._each_time = None if agent.on_policy else settings.updates_per_round

    def updates_due(self) -> int:
        if self._each_time is None:
            return int(not self._agent.memory.room)
        steps = self._agent.steps
        times = steps // self._every - max(self._served, self._warmup) // self._every
        self._served = steps
        return times * self._each_time if times > 0 and self._agent.memory else 0

    def get_state(self) -> State:
        return {"served": self._served, "envs": self._experience.get_state()}

    def set_state(self, state: State) -> None:
        self._served = state["served"]
        alike = state["envs"].keys() == self._experience.get_state().keys()  # it may resume with or without actors
        if alike and self._experience.set_state(state["envs"]):
            return
        self._agent.abandon_episodes()
        if alike and isinstance(self._experience, Envs):
            warn(
                "Replaying the env from its seed did not bring it back to where it was, so its episode starts "
                "anew. All that was learned is kept, but the run won't equal an unbroken one bit for bit."
            )
