"""Settles a run's settings: what the user gave, over a file of settings, over the saved run or a preset."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from parlkit import user_code
from parlkit.errors import DamagedFileError, require
from parlkit.notices import warn
from parlkit.recipes.base.recipe import R, Recipe, saved_config
from parlkit.recipes.presets.inheritance import config_of, is_same_env
from parlkit.settings import migrations
from parlkit.settings.base import checked_values, current_folder, fields_of, names_code, note
from parlkit.settings.config_files import with_config
from parlkit.settings.fields import checked, default_of
from parlkit.settings.resolution import fitted_preset
from parlkit.training.saving import config


def resolve(cls: type[R], given: Mapping[str, Any], *, default_env: str | None = None) -> R:
    """A recipe's settings, as `parlkit train` would settle them.

    The user's values override those in `config`, which override the preset, which overrides the defaults. With
    `resume`, the saved run's settings take the preset's place.

    Args:
        default_env: the env, if neither the user, a preset nor a saved run names one.
    """
    here = current_folder()  # choosing a preset builds the env, which may change it
    given = checked_values(cls, given)
    values, implied = with_config(cls, given, whole=saved_config(given) is not None)
    if saved := saved_config(values):
        settings = _resumed(cls, values, saved)
    else:
        name = values["preset"] if values.get("preset") in cls.presets else "default"
        named = "env" in values or "env" in fitted_preset(cls, name, cls._unseen_task(values), values)
        unasked = implied | ({} if named or not default_env else {"env": default_env})
        if values.get("init_from"):
            values = _on_its_task(cls, values, unasked)
        settings = cls.with_preset(unasked | values)
    chosen = set() if saved else settings._chosen - unasked.keys()
    note(settings, chosen=chosen, given=values.keys() - {"preset"}, made_in=here)
    return settings


def withheld(cls: type[Recipe], values: dict[str, Any]) -> list[str]:
    """The recorded settings whose code the user must give. Those that the recipe itself holds are filled in."""
    names = []
    for name in names_code(cls, values):
        own = checked(field := fields_of(cls)[name], default_of(field))
        saved = values[name]
        if callable(own):
            values[name] = own
        elif isinstance(own, str) and user_code.same_name(own, saved):
            values[name] = _as_saved(own, saved)
        elif isinstance(own, tuple) and len(own) == len(saved) and all(map(user_code.same_name, own, saved)):
            values[name] = tuple(map(_as_saved, own, saved))
        else:
            names.append(name)
    return names


def _as_saved(own: str, saved: str) -> str:
    return user_code.carrying(saved, own.value) if isinstance(own, user_code.Named) else own


def saved_settings(cls: type[Recipe], saved: Mapping[str, Any], where: object) -> dict[str, Any]:
    values = saved.get("settings")
    if not isinstance(values, dict) or "spaces" not in saved:
        raise DamagedFileError(f"{where} is damaged: its settings or spaces are missing.")
    values = migrations.settings(values, fields_of(cls), cls.omits)
    unknown = ", ".join(sorted(values.keys() - fields_of(cls).keys()))
    require(
        not unknown,
        f"{where} has settings that this parlkit's {cls.algorithm} lacks ({unknown}). Name the recipe that trained it, "
        "as file.py:Class, or upgrade parlkit.",
    )
    return values


def _on_its_task(cls: type[Recipe], given: dict[str, Any], unasked: dict[str, Any]) -> dict[str, Any]:
    """Asks for the code that the run of `init_from` had. On its env, `env_kwargs` are changes to its own."""
    theirs, named = config_of(given["init_from"])["settings"], unasked | given
    same_env = is_same_env(named.get("env"), theirs["env"])
    remedies = {"env": "Give --env.", "model": "Give --model again, or --model none for the built-in one."}
    remedies["wrappers"] = "Give --wrappers again, or with no names to go on without them."
    if same_env:
        remedies["eval_env"] = "Give --eval_env again, or --eval_env none."
    for name in withheld(cls, {name: theirs.get(name) for name in remedies if name in fields_of(cls)}):
        require(name in named, f"{given['init_from']}: {user_code.never_imported(name, theirs[name])} {remedies[name]}")
    if same_env and given.get("env_kwargs"):
        return given | {"env_kwargs": theirs["env_kwargs"] | given["env_kwargs"]}
    return given


def _resumed(cls: type[R], given: dict[str, Any], saved: dict[str, Any]) -> R:
    config.check_same_recipe(cls.algorithm, saved, given["logdir"])
    values = saved_settings(cls, saved, given["logdir"])
    for name in withheld(cls, values):
        if name == "hooks" and name not in given:
            warn(f"This run had the hooks {' '.join(values.pop(name))}, and goes on without them. Give --hooks again.")
            continue
        require(name in given, f"{user_code.never_imported(name, values[name])} Give --{name} again.")
    for name in migrations.unused(saved):
        if given.pop(name, None):
            warn(f"--{name} has no effect on this run, which began when it applied to Atari alone.")
    if given.get("preset") == "auto" or str(values.get("preset")).startswith(f"{given.get('preset')}-"):
        del given["preset"]
    if given.get("actors") and "practice" in values:  # it goes on without, since actors have no memory to draw from
        values["practice"] = 0.0
    settings = cls(**values | given)
    config.changes(settings, saved)  # before the env or the data is opened
    return settings
