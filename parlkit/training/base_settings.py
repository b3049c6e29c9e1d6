"""The base of all settings. It checks their values, and notices those that were given but have no effect."""

import dataclasses
import difflib
import inspect
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from parlkit.errors import UsageError, require
from parlkit.training.fields import Field, checked, default_of, takes_schedule, with_default
from parlkit.user_code import is_code


class Settings:
    """A frozen dataclass of `setting` fields. A subclass changes a default by assignment, as in `lr = 3e-4`."""

    presets: ClassVar[dict[str, dict[str, Any]]] = {}

    def __init_subclass__(cls) -> None:
        """A plain dataclass would ignore `lr = 3e-4`, and drop the help and the limits for `lr: float = 3e-4`."""
        annotations = dict(inspect.get_annotations(cls, eval_str=True))
        inherited = {name: field for base in cls.__mro__[:0:-1] for name, field in fields_of(base).items()}
        for name, field in inherited.items():
            value = getattr(cls, name, field)
            if not isinstance(value, dataclasses.Field) and (name in vars(cls) or value != field.default):
                annotations.setdefault(name, field.type)
                setattr(cls, name, with_default(value, field.metadata))
        cls.__annotations__, cls.__doc__ = annotations, cls.__doc__ or f"{cls.__name__}."

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        fields_of(cls)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        values, fields = vars(self), fields_of(type(self))
        values.update({name: checked(field, values[name]) for name, field in fields.items()})
        given = {name for name, field in fields.items() if values[name] != default_of(field)}
        preset = self.presets.get(values.get("preset", ""), {})
        if applied := {name for name in given & preset.keys() if values[name] == preset[name]}:
            given -= {"preset", *applied}  # as in a copy of resolved settings
        self.check()
        note_given(self, given)
        note_made_in(self, current_folder())

    def __getattribute__(self, name: str) -> Any:
        if unread := object.__getattribute__(self, "__dict__").get("_unread"):
            unread.discard(name)
        return object.__getattribute__(self, name)

    def check(self) -> None:
        """Raise a `UsageError` for values that don't go together. An override calls `super().check()` first."""


def fields_of(cls: type) -> dict[str, Field]:
    """Its settings by name. It makes a dataclass of a class that lacks the decorator."""
    if cls is Settings or not issubclass(cls, Settings):
        return {}
    if "__dataclass_fields__" not in vars(cls):
        dataclasses.dataclass(cls, frozen=True, kw_only=True)
    fields = {field.name: field for field in dataclasses.fields(cls)}  # type: ignore[arg-type]
    lacking = [name for name, field in fields.items() if default_of(field) is dataclasses.MISSING]
    require(not lacking, f"Every setting needs a default. Give {' and '.join(lacking)} of {cls.__name__} one.")
    return fields


def check_names(cls: type[Settings], names: Iterable[str], owner: str) -> None:
    fields = fields_of(cls)
    for name in sorted(set(names) - fields.keys()):
        close = difflib.get_close_matches(name.lower(), fields, n=1)
        hint = f"Did you mean {close[0]}?" if close else "--help lists those that it has."
        raise UsageError(f"{owner} has no setting {name!r}. {hint}")


def checked_values(cls: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    check_names(cls, values, cls.algorithm)
    fields = fields_of(cls)
    return {name: checked(fields[name], value) for name, value in values.items()}


def names_code(cls: type[Settings], values: Mapping[str, Any]) -> list[str]:
    """Those of these recorded settings that stand for the user's own code."""
    fields = [field for field in fields_of(cls).values() if field.metadata.get("code") or takes_schedule(field)]
    return [field.name for field in fields if is_code(values.get(field.name))]


def values_of(settings: Settings) -> dict[str, Any]:
    """Every setting's value. That does not count as using them."""
    return {name: vars(settings)[name] for name in fields_of(type(settings))}


def made_in(settings: Settings) -> Path:
    """The folder that was current when they were made, from which their `logdir` counts."""
    return vars(settings).get("_made_in", Path())


def note_made_in(settings: Settings, folder: Path) -> None:
    vars(settings)["_made_in"] = folder


def current_folder() -> Path:
    with suppress(OSError):  # it may have been deleted
        return Path.cwd()
    return Path()


def note_given(settings: Settings, names: Iterable[str]) -> None:
    """From now on, watch whether anything reads these settings."""
    given = set(names)
    vars(settings).update(_given=given, _unread=given.copy())


def changed(settings: Any, **values: Any) -> Any:
    """A copy with other values, which must be valid. Reading any other setting of it counts for the original."""
    copy = object.__new__(type(settings))
    vars(copy).update(vars(settings), **values)
    return copy


def without_effect(run: Any) -> list[str]:
    """A warning for each given setting whose conditions fail, or that nothing has read."""
    settings = run.settings
    given, unread = (vars(settings).get(name, set()) - run.unchanged for name in ("_given", "_unread"))
    warnings = []
    for name, field in fields_of(type(settings)).items():
        conditions = field.metadata.get("needs", ()) if name in given else ()
        unmet = [each.otherwise for each in conditions if (not each.holds(run) if each.holds else name in unread)]
        if unmet or name in unread:
            reason = f" {unmet[0]}" if unmet else f": {settings.algorithm} doesn't use it with this env and Model"
            warnings.append(f"--{name} has no effect{reason}.")
    return warnings
