"""The base of the recipes that learn from logged data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

from parlkit import recipes, replay, training, user_code
from parlkit.errors import require
from parlkit.recipes.base.recipe import Preset, Recipe, saved_config
from parlkit.settings.loops import OfflineSettings

if TYPE_CHECKING:
    from parlkit.datasets import Dataset
    from parlkit.training.experience import OpenExperience

IMAGES: Preset = {
    "updates": 50_000,
    "hidden": (256,),
    "batch_size": 32,
    "lr": 5e-4,
    "normalize": "running",
    "eval_every": 10_000,
    "eval_episodes": 2,
    "final_episodes": 30,
}
LARGE: Preset = {"updates": 50_000, "hidden": (128, 128), "lr": 2e-3, "eval_every": 10_000}
_LARGE_FROM = 100_000  # transitions
_NARROW, _MOST_FREEDOM = 0.05, 5.0  # the variance of actions in [-1, 1] up to which a log is narrow; a multiple of that
# The settings for D4RL's locomotion tasks that the papers of IQL and TD3+BC share.
AS_PUBLISHED: Preset = {
    "updates": 1_000_000,
    "hidden": (256, 256),
    "batch_size": 256,
    "lr": 3e-4,
    "lr_schedule": "constant",
    "tau": 0.005,
    "n_step": 1,
    "layer_norm": False,
    "normalize_values": False,
    "eval_every": 10_000,
}


@dataclass(frozen=True, kw_only=True)
class OfflineRecipe(Recipe, OfflineSettings):
    """A recipe that learns from logged data.

    Its presets are named for the data's spaces: `discrete`, `continuous`, and those with `image-` or `reference-`
    in front, or `large-` for 100,000 transitions or more.
    """

    algorithm = "custom"
    _needs_rewards: ClassVar[bool] = True
    _takes_discrete: ClassVar[bool] = True

    batch_size: int = 128

    def make_dataset(self) -> Dataset:
        """The data set that `--data` names. It is read once."""
        from parlkit.datasets.loader import load_into
        from parlkit.envs import Spaces

        data, saved = read_dataset(self), saved_config(vars(self))
        data = replace(data, spaces=data.spaces.with_options(self._as_its_weights_need(data.spaces.options)))
        if saved and not self.env and data.spaces.to_json() != saved["spaces"]:  # a release inferred others
            parsing = {name: getattr(self, name) for name in self.parsing}
            return load_into(self.data, Spaces.from_json(saved["spaces"]), needs_rewards=self._needs_rewards, **parsing)
        return data

    def make_memory(self, source: Dataset) -> replay.LoggedMemory:
        return replay.LoggedMemory(source, held_out=source.held_out(self.held_out or 0))

    def run_loop(self, hooks: Sequence[training.Hook], experience: OpenExperience) -> training.Run:
        data = self.make_dataset()
        agent = self.new_agent(data)
        source = self.make_source(data.spaces) if self.env else None
        return training.train_offline(agent, source, self, [recipes.FQEHook(), *hooks])

    @classmethod
    def with_preset(cls, given: Mapping[str, Any]) -> Any:
        draft, name = cls(**given), given.get("preset", "auto")
        if name not in ("auto", "reference"):
            return cls(**cls.preset_values(name, given) | dict(given))
        data = draft.make_dataset()
        kind = "discrete" if data.spaces.discrete else "continuous"
        if name == "reference":
            name = f"reference-{kind}"
            require(
                name in cls.presets, f"{cls.algorithm} has no reference preset for {kind} actions. Leave --preset out."
            )
        else:
            large = len(data) >= _LARGE_FROM and f"large-{kind}" in cls.presets
            name = f"image-{kind}" if data.spaces.has_images else f"large-{kind}" if large else kind
            name = name if name in cls.presets else "default"
        values: dict[str, Any] = {**cls.preset_values(name, given), **given, "preset": name}
        settings = cls(**values)
        if name == "large-continuous":
            settings = cls(**values | settings._freedom_for(data, given))
        settings._kept.update(draft._kept)
        return settings

    @staticmethod
    def _with_freedom(freedom: float) -> Preset:
        """The settings that say how far the policy may stray from the logged actions. Narrow data gets 1."""
        return {}

    def _freedom_for(self, data: Dataset, given: Mapping[str, Any]) -> Preset:
        """Those settings in proportion to the variance of the data's actions, unless the user chose any of them."""
        narrow = self._with_freedom(1.0)
        if not narrow or any(name in given or getattr(self, name) != value for name, value in narrow.items()):
            return {}
        from parlkit.offline.action_variance import action_variance

        return self._with_freedom(round(min(max(1.0, action_variance(data) / _NARROW), _MOST_FREEDOM), 1))


def read_dataset(settings: OfflineSettings) -> Dataset:
    """The settings keep it, for as long as those that say how to read it stay the same."""
    from parlkit import datasets

    options = {name: getattr(settings, name) for name in settings.reading}
    options["needs_rewards"] = getattr(settings, "_needs_rewards", True)
    key, kept = (settings.data, settings.env, options), settings._kept.get("dataset")
    if kept is None or kept[0] != key:
        data = datasets.load(settings.data, user_code.value_of(settings.env) or None, **options)
        kept = settings._kept["dataset"] = key, data
    return kept[1]
