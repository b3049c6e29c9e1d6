"""The base of the recipes that learn from logged data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import parlkit
from parlkit import agents, recipes, replay, training, user_code
from parlkit.errors import require
from parlkit.recipes.base.recipe import Recipe, saved_config
from parlkit.recipes.presets.tasks import DataTask
from parlkit.settings.loops import OfflineSettings
from parlkit.settings.resolution import settle
from parlkit.settings.task import Task

if TYPE_CHECKING:
    from parlkit.agents.env_agent import EnvAgent
    from parlkit.datasets import Dataset
    from parlkit.envs import Spaces
    from parlkit.training.experience import OpenExperience

Offline = TypeVar("Offline", bound="OfflineRecipe")


class OfflineRecipe(Recipe, OfflineSettings):
    """A recipe that learns from logged data.

    Its presets are named for the data's spaces: `discrete`, `continuous`, and those with `image-` or `reference-`
    in front, or `large-` for 100,000 transitions or more.
    """

    algorithm = "custom"
    _needs_rewards: ClassVar[bool] = True
    _takes_discrete: ClassVar[bool] = True
    _sync_every: ClassVar[int] = 100  # for discrete actions, unless it has the setting

    batch_size: int = 128

    def make_dataset(self) -> Dataset:
        """The data set that `--data` names. It is read once."""
        data, saved = self._read_dataset(), saved_config(vars(self))
        data = replace(data, spaces=data.spaces.with_options(self._as_its_weights_need(data.spaces.options)))
        if data.spaces.picked and data.mask is None:
            data = replace(data, mask=data.spaces.masks_in(data.obs), next_mask=data.spaces.masks_in(data.next_obs))
        if saved and not self.env and data.spaces.to_json() != saved["spaces"]:  # a release inferred others
            return self._load(parlkit.Spaces.from_json(saved["spaces"]), self.parsing)
        return data

    def make_memory(self, source: Dataset) -> replay.LoggedMemory:
        return replay.LoggedMemory(source, held_out=source.held_out(self.held_out or 0))

    def make_agent(self, algorithm: Any, spaces: Spaces, memory: Any) -> EnvAgent:
        if not hasattr(self, "agent_options"):  # which `groups.Normalization` brings
            raise self._lacks("make_agent")
        if not spaces.discrete:
            return agents.ContinuousAgent(algorithm, spaces, memory=memory, **self.agent_options())
        sync_every = getattr(self, "sync_every", self._sync_every)
        return agents.QAgent(algorithm, spaces, memory=memory, sync_every=sync_every, **self.agent_options())

    def run_loop(self, hooks: Sequence[training.Hook], experience: OpenExperience) -> training.Run:
        data = self.make_dataset()
        agent = self.new_agent(data)
        source = self.make_source(data.spaces) if self.env else None
        return training.train_offline(agent, source, self, [recipes.FQEHook(), *hooks])

    @classmethod
    def with_preset(cls: type[Offline], given: Mapping[str, Any]) -> Offline:
        first = cls(**given)
        if given.get("preset", "auto") not in ("auto", "reference"):
            return cls(**settle(cls, Task(), given))
        task = DataTask(first.make_dataset())
        if given.get("preset") == "reference":
            given = {**given, "preset": f"reference-{task.kind}"}
            require(
                given["preset"] in cls.presets,
                f"{cls.algorithm} has no reference preset for {task.kind} actions. Leave --preset out.",
            )
        settings = cls(**settle(cls, task, given))
        settings._kept.update(first._kept)  # so that the data is read once
        return settings

    def _read_dataset(self) -> Dataset:
        """The settings keep it, for as long as those that say how to read it stay the same."""
        key, kept = (
            [getattr(self, name) for name in ("data", "env", "_cost_keys", *self.reading)],
            self._kept.get("dataset"),
        )
        if kept is None or kept[0] != key:
            kept = self._kept["dataset"] = key, self._load(user_code.value_of(self.env) or None, self.reading)
        return kept[1]

    def _load(self, env: Any, settings: Sequence[str]) -> Dataset:
        options = {name: getattr(self, name) for name in settings}
        return parlkit.datasets.load(
            self.data, env, needs_rewards=self._needs_rewards, extras=self._cost_keys, **options
        )
