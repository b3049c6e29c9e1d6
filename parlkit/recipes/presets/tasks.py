"""An env and a data set, as the tasks to which a preset is fitted."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from parlkit.recipes.presets.inheritance import frames_of
from parlkit.settings.base import Preset
from parlkit.settings.task import Task

if TYPE_CHECKING:
    from parlkit.datasets import Dataset
    from parlkit.envs import EnvSource

_LARGE_FROM = 100_000  # transitions


class EnvTask(Task):
    """No env is built where its id is enough."""

    def __init__(self, source: EnvSource, inherited: Preset, init_from: str | None) -> None:
        frames = frames_of(init_from) if init_from and source.is_atari else {}
        automatic: Preset = {"frame_stack": 4 if source.is_atari else 1, "clip_rewards": source.is_atari}
        super().__init__(inherited | frames, automatic)
        self._source = source

    def presets(self) -> Iterator[str]:
        from parlkit.envs.goals import has_goals

        source = self._source
        if source.spec is not None:
            yield source.spec.id
        if source.is_atari:
            yield "atari"
        elif source.spaces.seats:
            yield "game"
        elif has_goals(source.spaces):
            yield "goal"
        elif source.spaces.has_images:
            yield "image"
        elif not source.spaces.observations.numbers and not source.spaces.sets:
            yield "tabular"

    def time_limit(self) -> int | None:
        return self._source.time_limit

    def act_dim(self) -> int | None:
        return self._source.spaces.act_dim


class DataTask(Task):
    """Logged data, whose `kind` of action is `discrete` or `continuous`."""

    def __init__(self, data: Dataset) -> None:
        super().__init__()
        self._data, self.kind = data, "discrete" if data.spaces.discrete else "continuous"

    def presets(self) -> list[str]:
        if self._data.spaces.has_images:
            return [f"image-{self.kind}"]
        return [f"large-{self.kind}", self.kind] if len(self._data) >= _LARGE_FROM else [self.kind]
