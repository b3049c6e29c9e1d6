"""The base of the recipes that learn in an env."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from parlkit import training, user_code
from parlkit.recipes.recipe import Preset, Recipe
from parlkit.training.base_settings import fields_of
from parlkit.training.fields import default_of
from parlkit.training.settings import OnlineSettings

if TYPE_CHECKING:
    from parlkit.training.experience import OpenExperience

IMAGES: Preset = {"hidden": (256,), "batch_size": 32, "lr": 5e-4, "update_every": 4, "mem_size": 30_000}
_OF_THE_NETWORK = ["hidden", "activation", "conv", "dueling", "quantiles"]
_OF_THE_NETWORK += ["normalize", "obs_clip", "obs_raw_clip", "obs_least_std"]


@dataclass(frozen=True, kw_only=True)
class OnlineRecipe(Recipe, OnlineSettings):
    """A recipe that learns by acting in an env.

    Its presets may be named for an env's id, or for a kind of env: `atari`, `goal`, `image`, or `tabular`, whose
    observations are all discrete. `reference` holds published settings, untuned.
    """

    algorithm = "custom"

    def run_loop(self, hooks: Sequence[training.Hook], experience: OpenExperience) -> training.Run:
        source = self.make_source()
        return training.train_online(self.new_agent(source), source, self, hooks, experience=experience)

    @classmethod
    def with_preset(cls, given: Mapping[str, Any]) -> Any:
        name = given.get("preset", "auto")
        if name == "auto":
            env = given.get("env") or cls.preset_values("default", given).get("env", cls.env)
            name = _fitting_preset(cls.presets, env, given.get("env_kwargs", default_of(fields_of(cls)["env_kwargs"])))
            given = {**given, "env": env}
        return cls(**cls.preset_values(name, given) | {**given, "preset": name})

    @classmethod
    def preset_values(cls, name: str, given: Mapping[str, Any]) -> Preset:
        preset = super().preset_values(name, given)
        if not given.get("init_from"):
            return preset
        inherited = {key: value for key, value in _inherited(given).items() if key in fields_of(cls)}
        return preset | inherited | {key: preset[key] for key in ("env",) if key in preset}


def _fitting_preset(presets: Mapping[str, Preset], env: str, kwargs: dict[str, Any]) -> str:
    from parlkit.envs import EnvSource
    from parlkit.envs.goals import has_goals

    source = EnvSource(user_code.value_of(env), kwargs)
    if source.spec is not None and source.spec.id in presets:
        return source.spec.id
    if source.is_atari:
        kind = "atari"
    elif has_goals(source.spaces):
        kind = "goal"
    else:
        layout = source.spaces.observations
        kind = "image" if layout.image_axes else "default" if layout.numbers else "tabular"
    return kind if kind in presets else "default"


def _inherited(given: Mapping[str, Any]) -> Preset:
    """What a run takes from the one whose weights it starts with. Its policy is worth following at once."""
    from parlkit.envs import AtariOptions, Spaces
    from parlkit.training.folder import read_policy

    config = read_policy(Path(given["init_from"]))["config"]
    theirs, spaces = config["settings"], Spaces.from_json(config["spaces"])
    names = _OF_THE_NETWORK + ["model_kwargs"] * (bool(given.get("model")) == bool(theirs.get("model")))
    values = {"dueling": False, "epsilon_start": 0.1} | {n: theirs[n] for n in names if theirs.get(n) is not None}
    atari = AtariOptions.giving(spaces)
    if spaces.observations.image_axes and 8 <= atari.frame_size <= 210 and atari.frame_stack <= 32:
        values |= {"frame_size": atari.frame_size, "frame_stack": atari.frame_stack}
    if theirs["env"] and not user_code.is_code(theirs["env"]):
        values["env"] = theirs["env"]
    return values
