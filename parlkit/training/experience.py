"""Where the online loop gets its steps."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

from parlkit.agents.env_agent import EnvAgent
from parlkit.data import State
from parlkit.envs import Envs, EnvSource
from parlkit.errors import require
from parlkit.notices import warn
from parlkit.settings.loops import OnlineSettings
from parlkit.training.evaluation import greedy_actions


class Experience(Protocol):
    """The loop's own envs, or workers that play elsewhere."""

    @property
    def envs(self) -> Any:
        """What the loop calls `receive` on, for a step and the episodes that it ended."""

    @property
    def longest_episode(self) -> int:
        """The most steps that any episode in progress has had."""

    def ready(self) -> bool:
        """Whether the loop can have a step. It may wait a moment for one."""

    def get_state(self) -> State: ...

    def set_state(self, state: State) -> None:
        """The state may be another kind's, because a run may be resumed with or without actors."""


OpenExperience = Callable[["EnvAgent", EnvSource, OnlineSettings], AbstractContextManager[Experience]]


@contextmanager
def own_envs(agent: EnvAgent, source: EnvSource, settings: OnlineSettings) -> Iterator[Experience]:
    require(not settings.actors, "Actors need experience=parlkit.distributed.experience. Pass that to the loop.")
    with source.open(
        settings.num_envs, seed=settings.seed, subprocesses=settings.subprocesses, threads=settings.threads
    ) as envs:
        envs.reset()
        greedy_actions(agent, envs)  # a Model that can't act fails here, before a folder is made
        yield _OwnEnvs(agent, envs)


class _OwnEnvs:
    def __init__(self, agent: EnvAgent, envs: Envs) -> None:
        self._agent, self.envs = agent, envs

    @property
    def longest_episode(self) -> int:
        return max(self.envs.lengths)

    def ready(self) -> bool:
        return True

    def get_state(self) -> State:
        return self.envs.get_state()

    def set_state(self, state: State) -> None:
        if "seedings" not in state:  # actors played until now
            self._agent.abandon_episodes()
        elif not self.envs.set_state(state):
            self._agent.abandon_episodes()
            warn(
                "Replaying the env from its seed did not bring it back to where it was, so its episode starts "
                "anew. All that was learned is kept, but the run won't equal an unbroken one bit for bit."
            )
