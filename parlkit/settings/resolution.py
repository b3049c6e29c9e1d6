"""From a task and the user's values to a new run's settings. Nothing here opens a file or builds an env."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from parlkit.errors import require
from parlkit.settings.base import Preset, Settings, check_names, fields_of
from parlkit.settings.task import Task


class Draft(NamedTuple):
    """The preset `name` of `recipe`, with the changes of the rules so far.

    A rule is a function that takes one and returns further changes. A class of settings lists its own in `_rules`.
    """

    recipe: type[Settings]
    name: str
    preset: Preset
    given: Mapping[str, Any]
    task: Task
    author: type[Settings]  # the class that lists the rule

    def is_open(self, setting: str) -> bool:
        """Whether neither the preset nor a later class than the rule's has a value of its own for it."""
        return setting not in self.preset and setting not in _overridden(self.recipe, self.author)

    def default(self, setting: str) -> Any:
        return getattr(self.recipe, setting, None)

    def value(self, setting: str) -> Any:
        """What the setting would come to if no rule changed it further."""
        return self.given.get(setting, self.preset.get(setting, self.default(setting)))


def settle(recipe: type[Settings], task: Task, given: Mapping[str, Any]) -> dict[str, Any]:
    """What a new run has in place of the recipe's defaults: the user's values, over the preset that fits the task."""
    name = given.get("preset", "auto")
    if name == "auto":
        name = next((each for each in task.presets() if each in recipe.presets), "default")
    values = {**fitted_preset(recipe, name, task, given), **given, "preset": name}
    for setting in task.automatic.keys() & fields_of(recipe).keys():
        if values.get(setting, getattr(recipe, setting)) is None:
            values[setting] = task.automatic[setting]
    return values


def fitted_preset(recipe: type[Settings], name: str, task: Task, given: Mapping[str, Any]) -> Preset:
    """The preset, under what the task inherits, after the rules of each of the recipe's classes, from its bases up."""
    preset, fields = named_preset(recipe, name) | task.inherited, fields_of(recipe)
    for owner in reversed(recipe.__mro__):
        for rule in vars(owner).get("_rules", ()):
            preset |= rule(Draft(recipe, name, preset, given, task, owner))
    return {setting: value for setting, value in preset.items() if setting in fields}


def named_preset(recipe: type[Settings], name: str) -> Preset:
    """A preset as it is written, without the settings to which a subclass of its author has given other defaults."""
    presets = {"default": {}, **recipe.presets}
    require(name in presets, f"There is no preset {name!r}. Choose from: auto, {', '.join(presets)}.")
    preset = presets[name]
    check_names(recipe, preset, f"The preset {name} of {recipe.algorithm}")
    return still_in_force(recipe, name, preset)


def still_in_force(recipe: type[Settings], name: str, preset: Preset) -> Preset:
    author = next((cls for cls in recipe.__mro__[::-1] if vars(cls).get("presets", {}).get(name) is preset), recipe)
    overridden = _overridden(recipe, author)
    return {setting: value for setting, value in preset.items() if setting not in overridden}


def _overridden(recipe: type[Settings], author: type[Settings]) -> set[str]:
    later = [cls for cls in recipe.__mro__ if not issubclass(author, cls)]
    return {setting for cls in later for setting in vars(cls).get("_written", vars(cls))} & fields_of(author).keys()
