"""Where the online loop gets its steps."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, Protocol

from parlkit.agents.env_agent import EnvAgent
from parlkit.data import State, Step
from parlkit.envs import Envs, EnvSource, Episode
from parlkit.errors import require
from parlkit.settings.loops import OnlineSettings
from parlkit.training.evaluation import greedy_actions
from parlkit.training.games.self_play import SelfPlay


class Experience(Protocol):
    """The loop's own `Envs`; or workers that play elsewhere, whose `ready` says whether they have a step."""

    lengths: list[int]  # the steps so far of the episodes in progress

    def receive(self) -> tuple[Step, list[Episode]]:
        """A step, and the episodes that it ended."""

    def get_state(self) -> State: ...

    def set_state(self, state: State) -> bool:
        """Returns whether the saved episodes go on."""


OpenExperience = Callable[["EnvAgent", EnvSource, OnlineSettings], AbstractContextManager[Experience]]


@contextmanager
def own_envs(agent: EnvAgent, source: EnvSource, settings: OnlineSettings) -> Iterator[Experience]:
    require(not settings.actors, "Actors need experience=parlkit.distributed.experience. Pass that to the loop.")
    stepper = partial(SelfPlay, agent, settings) if source.spaces.seats else Envs
    options: dict[str, Any] = {
        "seed": settings.seed,
        "subprocesses": settings.subprocesses,
        "threads": settings.threads,
    }
    with source.open(settings.num_envs, stepper=stepper, **options) as envs:
        envs.reset()
        greedy_actions(agent, envs)  # a Model that can't act fails here, before a folder is made
        yield envs
