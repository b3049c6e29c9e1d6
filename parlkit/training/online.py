"""The one online loop."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from parlkit.data import State
from parlkit.envs import EnvSource
from parlkit.notices import inform, warn
from parlkit.ram import gigabytes
from parlkit.training.diagnostics import Diagnostics
from parlkit.training.experience import Experience, OpenExperience, own_play
from parlkit.training.hooks import Hook, check_hooks
from parlkit.training.monitor import Bar, Curves
from parlkit.training.run import Run
from parlkit.training.settings import OnlineSettings
from parlkit.training.updating import Updater
from parlkit.training.warm_start import warm_start

if TYPE_CHECKING:
    from parlkit.agents.env_agent import EnvAgent

_WORTH_MENTIONING = 100e6  # bytes of replay memory


def train_online(
    agent: EnvAgent,
    source: EnvSource,
    settings: OnlineSettings,
    hooks: Sequence[Hook] = (),
    *,
    experience: OpenExperience = own_play,
) -> Run:
    """Train `agent` on envs from `source`, with evaluation, logs and checkpoints in the run's folder.

    With `experience=parlkit.distributed.experience`, any actors that the settings ask for do the playing.
    """
    check_hooks(hooks)
    if agent.memory is not None and agent.memory.nbytes >= _WORTH_MENTIONING:
        inform(f"The replay memory will take {gigabytes(agent.memory.nbytes)} of RAM when full.")
    if settings.steps <= settings.warmup:
        warn(f"The run ends before its warm-up of {settings.warmup:,} steps does, so it won't learn. Raise --steps.")
    warm_start(agent, source, settings)
    run = Run(agent, source, settings)
    with experience(agent, source, settings) as play:
        position, diagnostics, updater = _Position(agent, play, settings), Diagnostics(play), Updater()
        hooks = [Curves(), diagnostics, *([] if settings.quiet else [Bar(settings.steps)]), *hooks]
        with run.opened(hooks, {"loop": position, "diagnostics": diagnostics}):
            while run.going() and agent.steps < settings.steps and run.episodes < (settings.max_episodes or math.inf):
                play.send()
                if due := position.updates_due():  # meanwhile, envs in other threads or processes step
                    updater.update(run, due, hooks)
                if (received := play.receive()) is None:
                    continue
                step, episodes = received
                agent.observe(step)
                run.episodes += len(episodes)
                for hook in hooks:
                    hook.on_step(run, step)
                    for episode in episodes:
                        hook.on_episode(run, episode)
    return run


class _Position:
    """Where the loop is: the envs' episodes, and the steps that have had their updates."""

    def __init__(self, agent: EnvAgent, play: Experience, settings: OnlineSettings) -> None:
        self._agent, self._play, self._settings = agent, play, settings
        self._served = agent.steps

    def updates_due(self) -> int:
        settings, steps = self._settings, self._agent.steps
        rounds = steps // settings.update_every - max(self._served, settings.warmup) // settings.update_every
        self._served = steps
        return rounds * settings.updates_per_round if rounds > 0 and self._agent.memory else 0

    def get_state(self) -> State:
        return {"served": self._served, "envs": self._play.get_state()}

    def set_state(self, state: State) -> None:
        self._served = state["served"]
        self._play.set_state(state["envs"])
