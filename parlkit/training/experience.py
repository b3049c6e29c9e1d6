"""Where the online loop gets its steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Protocol

from parlkit.data import State, Step
from parlkit.envs import Envs, EnvSource, Episode
from parlkit.errors import require
from parlkit.notices import warn
from parlkit.training.settings import OnlineSettings

if TYPE_CHECKING:
    from parlkit.agents.env_agent import EnvAgent


class Experience(Protocol):
    """Between `send` and `receive`, envs in other threads or processes step beside the learner."""

    @property
    def longest_episode(self) -> int:
        """The most steps that any episode in progress has had."""

    def send(self) -> None: ...

    def receive(self) -> tuple[Step, list[Episode]] | None:
        """A step and the episodes that it ended, or None if none has come in a moment's wait."""

    def get_state(self) -> State: ...

    def set_state(self, state: State) -> None:
        """The state may be another kind's, because a run may be resumed with or without actors."""


OpenExperience = Callable[["EnvAgent", EnvSource, OnlineSettings], AbstractContextManager[Experience]]


@contextmanager
def own_play(agent: EnvAgent, source: EnvSource, settings: OnlineSettings) -> Iterator[Experience]:
    require(not settings.actors, "Actors need experience=parlkit.distributed.experience. Pass that to train_online.")
    with source.open(
        settings.num_envs, seed=settings.seed, subprocesses=settings.subprocesses, threads=settings.threads
    ) as envs:
        envs.reset()
        agent.act(envs.obs, False, envs.mask)  # a Model that can't act fails here, before a folder is made
        yield _OwnPlay(agent, envs)


class _OwnPlay:
    def __init__(self, agent: EnvAgent, envs: Envs) -> None:
        self._agent, self._envs = agent, envs

    @property
    def longest_episode(self) -> int:
        return max(self._envs.lengths)

    def send(self) -> None:
        envs = self._envs
        envs.send(self._agent.act(envs.obs, True, envs.mask))

    def receive(self) -> tuple[Step, list[Episode]]:
        return self._envs.receive()

    def get_state(self) -> State:
        return self._envs.get_state()

    def set_state(self, state: State) -> None:
        if "seedings" not in state:  # actors played until now
            self._agent.abandon_episodes()
        elif not self._envs.set_state(state):
            self._agent.abandon_episodes()
            warn(
                "Replaying the env from its seed did not bring it back to where it was, so its episode starts "
                "anew. All that was learned is kept, but the run won't equal an unbroken one bit for bit."
            )
