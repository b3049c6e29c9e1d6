"""Settles a run's settings: what the user gave, over the saved run or a preset, over the defaults."""

import difflib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from parlkit import storage
from parlkit.envs import AtariOptions, EnvSource, Spaces
from parlkit.envs.goals import has_goals
from parlkit.envs.source import EnvFactory
from parlkit.errors import DamagedFileError, UsageError, require
from parlkit.recipes.logged_data import dataset
from parlkit.recipes.presets import PRESETS
from parlkit.recipes.settings import NetworkSettings
from parlkit.training.fields import checked
from parlkit.training.folder import RunFolder, check_resumable, read_policy
from parlkit.training.settings import OfflineSettings

Settings = TypeVar("Settings", bound=NetworkSettings)
_OF_THE_NETWORK = ["hidden", "activation", "conv", "dueling", "quantiles"]
_OF_THE_NETWORK += ["normalize", "obs_clip", "obs_raw_clip", "obs_least_std"]


def resolve(
    cls: type[Settings], given: Mapping[str, Any], factory: EnvFactory | None = None, *, default_env: str | None = None
) -> Settings:
    """`given` maps names to values. With a `factory`, that builds the env and the `env` setting only names it."""
    known = {field.name: field for field in fields(cls)}
    for name in given.keys() - known.keys():
        close = difflib.get_close_matches(name, known, n=1)
        raise UsageError(f"{cls.algorithm} has no setting {name!r}." + (f" Did you mean {close[0]}?" if close else ""))
    given = {name: checked(known[name], value) for name, value in given.items()}
    if factory is not None:
        given["env"] = EnvSource(factory).name
    config = RunFolder(Path(given["logdir"])).config if given.get("resume") and given.get("logdir") else None
    if config and config.exists():
        return _resumed(cls, given, storage.read_json(config))

    presets, name = PRESETS[cls.algorithm], given.get("preset", "auto")
    require(
        name in ("auto", "reference", *presets),
        f"There is no preset {name!r}. Choose from: auto, {', '.join(presets)}.",
    )
    if issubclass(cls, OfflineSettings):
        name = _fitting_offline_preset(name, dataset(cls(**given), factory, peek=True).spaces)
        require(name in presets, f"{cls.algorithm} has no reference preset. Leave --preset out.")
        return cls(**{**presets[name], **given, "preset": name})
    inherited = _inherited(cls, given["init_from"]) if given.get("init_from") else {}
    given.setdefault("env", presets.get(name, {}).get("env") or inherited.pop("env", None) or default_env or cls.env)
    if name == "auto":
        name = _fitting_preset(presets, EnvSource(factory or given["env"], given.get("env_kwargs")))
    return cls(**{**_at_gamma(presets[name], given.get("gamma")), **inherited, **given, "preset": name})


def saved_settings(cls: type[Settings], config: Mapping[str, Any], where: object) -> dict[str, Any]:
    values = config.get("settings")
    if not isinstance(values, dict) or "spaces" not in config:
        raise DamagedFileError(f"{where} is damaged: its settings or spaces are missing.")
    unknown = values.keys() - {field.name for field in fields(cls)}
    require(not unknown, f"{where} has settings that this parlkit lacks ({', '.join(sorted(unknown))}). Upgrade it.")
    return values


def names_users_code(env: str) -> bool:
    """Whether building this env would import a module, or need a factory."""
    return ":" in env or env.startswith("<")


def _resumed(cls: type[Settings], given: dict[str, Any], config: dict[str, Any]) -> Settings:
    algorithm = config.get("algorithm")
    require(
        algorithm == cls.algorithm, f"{given['logdir']} is a {algorithm} run, not {cls.algorithm}. Resume it as that."
    )
    saved = saved_settings(cls, config, given["logdir"])
    code = {name: saved.get(name) for name in ("model", "meta_model", "subgoals")}
    for name, is_code in {"env": names_users_code(str(saved.get("env"))), **code}.items():
        require(
            name in given or not is_code,
            f"This run uses your own {name}, {saved.get(name)}, and code is never imported on a file's say-so. "
            f"Give --{name} again.",
        )
    if given.get("preset") == "auto" or str(saved.get("preset")).startswith(f"{given.get('preset')}-"):
        del given["preset"]
    settings = cls(**saved | given)
    check_resumable(settings, config)
    return settings


def _at_gamma(preset: dict[str, Any], gamma: float | None) -> dict[str, Any]:
    """A preset's range of returns holds for its own discount, and grows with the horizon."""
    if gamma is None or "target_clip" not in preset:
        return preset
    ends = [round(end * (1 - preset["gamma"]) / (1 - gamma), 6) for end in preset["target_clip"] if gamma < 1]
    return preset | {"target_clip": tuple(ends)}


def _fitting_preset(presets: Mapping[str, Any], source: EnvSource) -> str:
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


def _fitting_offline_preset(name: str, spaces: Spaces) -> str:
    kind = "discrete" if spaces.discrete else "continuous"
    if name == "reference":
        return f"reference-{kind}"
    return name if name != "auto" else f"image-{kind}" if spaces.observations.image_axes else kind


def _inherited(cls: type[Settings], run: str) -> dict[str, Any]:
    """What a run takes from the one whose weights it starts with. Its policy is worth following at once."""
    config = read_policy(Path(run))["config"]
    theirs, spaces = config["settings"], Spaces.from_json(config["spaces"])
    atari = AtariOptions.giving(spaces)
    values = {"dueling": False, "epsilon_start": 0.1, "frame_size": atari.frame_size, "frame_stack": atari.frame_stack}
    values |= {name: theirs[name] for name in _OF_THE_NETWORK if theirs.get(name) is not None}
    if not spaces.observations.image_axes or not 8 <= atari.frame_size <= 210 or atari.frame_stack > 32:
        del values["frame_size"], values["frame_stack"]
    if theirs["env"] and not names_users_code(theirs["env"]):
        values["env"] = theirs["env"]
    return {field.name: values[field.name] for field in fields(cls) if field.name in values}
