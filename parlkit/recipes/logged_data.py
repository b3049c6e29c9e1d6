"""The data set that an offline run's settings name, and the memory over it."""

from typing import Any

from parlkit import datasets
from parlkit.datasets import Dataset
from parlkit.recipes.offline_settings import BCSettings, PenaltySettings
from parlkit.replay import LoggedMemory
from parlkit.training.settings import OfflineSettings

_peeked: list[tuple[Any, Dataset]] = []  # the preset depends on the data, which would otherwise be read twice


def dataset(settings: OfflineSettings, factory: Any = None, *, peek: bool = False) -> Dataset:
    env, options = factory or settings.env or None, {name: getattr(settings, name) for name in settings.reading}
    key = settings.data, env, options
    seen = _peeked.pop() if _peeked else None
    data = seen[1] if seen and seen[0] == key and not peek else datasets.load(settings.data, env, **options)
    if peek:
        _peeked.append((key, data))
    return data


def logged_memory(settings: BCSettings, data: Dataset) -> LoggedMemory:
    rewards: dict[str, Any] = {}
    if isinstance(settings, PenaltySettings):
        rewards = {"reward_scale": settings.reward_scale, "clip_rewards": settings.clip_rewards}
    return LoggedMemory(data, settings.n_step, held_out=data.held_out(settings.held_out or 0), **rewards)
