"""Keeps the rows of `--data` in an online run's replay memory."""

from typing import Any

from parlkit import datasets
from parlkit.data import State, Step
from parlkit.envs import EnvSource
from parlkit.errors import UsageError, require
from parlkit.notices import inform, warn
from parlkit.settings.loops import OnlineSettings
from parlkit.training.hooks import Hook
from parlkit.training.run import Run


class LoggedRows(Hook):
    """A memory is a ring. Each time that it comes round to the log, the log is read and written over itself."""

    def __init__(self, agent: Any, source: EnvSource, settings: OnlineSettings) -> None:
        self._agent, self._source, self._settings = agent, source, settings
        self._written_at: int | None = None  # the memory's count of rows just before

    def fill(self) -> datasets.Dataset:
        """Write it for the first time."""
        agent, source, data = self._agent, self._source, self._read()
        require(data.length is None, "Windows of several steps can't go into a replay memory. Collect with nstep 1.")
        room = 0 if agent.memory is None else agent.memory.capacity
        needed = len(data) + min(len(data), self._settings.steps)
        require(
            needed <= room,
            f"The data has {len(data):,} transitions, which stay in the memory. Raise --mem_size from {room:,} to at "
            f"least {needed:,}, so that new steps have room too.",
        )
        if any(origin.get("wrappers", "") != source.interface for origin in data.origins):
            source.unchanged += ("observations", "actions")
        for note in data.notes:
            inform(note)
        self._write(data)
        agent.input_names = agent.input_names or data.column_names
        inform(f"The memory starts with {len(data):,} logged transitions.")
        return data

    def on_step(self, run: Run, step: Step) -> None:
        memory = self._agent.memory
        if self._written_at is not None and memory.added >= self._written_at + memory.capacity:
            try:
                self._write(self._read())
            except UsageError as error:
                warn(f"The memory is full, and new steps will replace the logged ones. {error}")
                self._written_at = None

    def get_state(self) -> State:
        return {"written_at": self._written_at}

    def set_state(self, state: State) -> None:
        self._written_at = state["written_at"]

    def _read(self) -> datasets.Dataset:
        settings = self._settings
        options = {name: getattr(settings, name) for name in settings.parsing}
        moved = self._written_at is not None  # the env may have changed the current folder since
        paths = [settings._made_in / path if moved and path != "<data>" else path for path in settings.data]
        return datasets.load(paths, self._source, extras=settings._cost_keys, **options)

    def _write(self, data: datasets.Dataset) -> None:
        self._written_at = self._agent.memory.added
        for step in data.steps():
            self._agent.remember(step._replace(reward=step.reward.clip(-1, 1)) if self._source.clips_rewards else step)
