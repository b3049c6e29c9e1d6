"""The base of all settings. It checks their values, and notices those that were given but have no effect."""

import dataclasses
import difflib
import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from typing_extensions import dataclass_transform

from parlkit.errors import UsageError, require
from parlkit.schedules import OverTheRun
from parlkit.settings.fields import Field, checked, default_of, takes_schedule, with_default
from parlkit.settings.task import Task
from parlkit.user_code import is_code

Preset = dict[str, Any]
S = TypeVar("S", bound="Settings")


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Settings:
    """A frozen dataclass of `setting` fields. A subclass changes a default by assignment, as in `lr = 3e-4`."""

    __slots__ = ("_chosen", "_given", "_kept", "_made_in", "_read", "_schedules")  # so `vars` holds only settings
    _chosen: set[str]  # those that a preset, a rule or the user has moved from their defaults
    _given: set[str]  # the user's choices, which must each have an effect
    _made_in: Path  # the folder that was current then, from which `logdir` counts
    _read: set[str]
    _schedules: list[OverTheRun]  # those that were made from them, for their run to pace
    _kept: dict[str, Any]  # what was costly to make from them
    algorithm: ClassVar[str]
    presets: ClassVar[dict[str, Preset]] = {}
    omits: ClassVar[dict[str, str]] = {}  # inherited settings that it does not take, each with the reason
    _rules: ClassVar[list[Callable[..., Preset]]] = []  # its own, for `resolution.fitted_preset`
    _built_in: ClassVar[frozenset[str]] = frozenset()  # on each of parlkit's own classes, its settings
    _written: ClassVar[frozenset[str]] = frozenset()  # the names in its own body

    def __init_subclass__(cls) -> None:
        """A plain dataclass would ignore `lr = 3e-4`, and drop the help and the limits for `lr: float = 3e-4`."""
        annotations, cls._written = _own_annotations(cls), frozenset(vars(cls))
        inherited = {name: field for base in cls.__mro__[:0:-1] for name, field in fields_of(base).items()}
        omits = {name: why for base in cls.__bases__[::-1] for name, why in getattr(base, "omits", {}).items()}
        cls.omits = {name: why for name, why in omits.items() if name not in vars(cls)} | vars(cls).get("omits", {})
        for name, field in inherited.items():
            value = getattr(cls, name, field)
            if name in cls.omits:  # it stays as a constant, for the loop to read
                annotations[name] = ClassVar
                setattr(cls, name, default_of(field))
            elif not isinstance(value, dataclasses.Field) and (name in vars(cls) or value != field.default):
                setattr(cls, name, with_default(value, field.metadata))
        for name, value in vars(cls).items():
            if isinstance(value, dataclasses.Field) and name not in annotations:
                annotations[name] = inherited[name].type if name in inherited else type(default_of(value))
        for name in [name for name, kind in annotations.items() if "ClassVar" not in str(kind)]:
            taken = name not in inherited and any(hasattr(base, name) for base in cls.__bases__)
            require(not taken, f"{cls.__name__} can't have a setting {name}: its base uses that name. Rename it.")
        cls.__annotations__, cls.__doc__ = annotations, cls.__doc__ or f"{cls.__name__}."
        cls.__repr__ = cls.__repr__  # type: ignore[method-assign]  # a dataclass's own would read every setting

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        check_names(cls, kwargs.keys() & cls.omits.keys(), cls.__name__)
        self = super().__new__(cls)
        note(self, chosen=set(), given=set(kwargs), read=set(), kept={}, made_in=Path(), schedules=[])
        return self

    def __post_init__(self) -> None:
        values, fields = vars(self), fields_of(type(self))
        values.update({name: checked(field, values[name]) for name, field in fields.items()})
        given = {name for name, field in fields.items() if values[name] != default_of(field)}
        note(self, chosen=given.copy())
        preset = self.presets.get(values.get("preset", ""))
        applied = {name for name in given & (preset or {}).keys() if preset and values[name] == preset[name]}
        if applied or (preset is not None and preset.keys() <= given):  # as in a copy of resolved settings
            given -= {"preset", *applied}
        self._check()
        self._read.clear()
        note(self, given=given, made_in=current_folder())

    def __getattribute__(self, name: str) -> Any:
        object.__getattribute__(self, "_read").add(name)
        return object.__getattribute__(self, name)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in values_of(self).items())})"

    @classmethod
    def _unseen_task(cls, given: Mapping[str, Any]) -> Task:
        """What is known of the task before its env is built or its data is read."""
        return Task()

    def _settled(self, agent: Any) -> dict[str, Any]:
        """What the settings that were left open, as with `auto`, came to for this agent's env or data."""
        return {}

    def _check(self) -> None:
        """Refuse values that don't go together. Reading a setting here doesn't count as using it."""


def _own_annotations(cls: type) -> dict[str, object]:
    """Those of settings are evaluated, if they are text. A ClassVar's may name what only a type checker imports."""
    written = inspect.get_annotations(cls)
    of_settings = {name: kind for name, kind in written.items() if "ClassVar" not in str(kind)}
    holder = type(cls.__name__, (), {"__annotations__": of_settings, "__module__": cls.__module__})
    return written | inspect.get_annotations(holder, eval_str=True)


def fields_of(cls: type) -> dict[str, Field]:
    """Its settings by name. A class becomes a dataclass here, since a user's decorator could not make it one again."""
    if cls is Settings or not issubclass(cls, Settings):
        return {}
    if "__dataclass_fields__" not in vars(cls):
        dataclasses.dataclass(cls, frozen=True, kw_only=True)
    fields = {field.name: field for field in dataclasses.fields(cls)}  # type: ignore[arg-type]
    lacking = [name for name, field in fields.items() if default_of(field) is dataclasses.MISSING]
    require(not lacking, f"Every setting needs a default. Give {' and '.join(lacking)} of {cls.__name__} one.")
    return fields


def note_built_in(cls: type[Settings]) -> None:
    """This class and its bases are parlkit's own."""
    for owner in cls.__mro__:
        if issubclass(owner, Settings):
            owner._built_in = frozenset(fields_of(owner))


def built_in(cls: type[Settings]) -> set[str]:
    """Those of its settings that parlkit declares, and a user's subclass only inherits."""
    return {name for owner in cls.__mro__ for name in vars(owner).get("_built_in", ())}


def check_names(cls: type[Settings], names: Iterable[str], owner: str) -> None:
    fields = fields_of(cls)
    for name in sorted(set(names) - fields.keys()):
        require(name not in cls.omits, f"{owner} takes no --{name}. {cls.omits.get(name)}")
        close = difflib.get_close_matches(name.lower(), fields, n=1)
        hint = f"Did you mean {close[0]}?" if close else "--help lists those that it has."
        raise UsageError(f"{owner} has no setting {name!r}. {hint}")


def checked_values(cls: type[Settings], values: Mapping[str, object]) -> dict[str, Any]:
    """An omitted setting may be given as empty, as in `data=[]`, since that asks for nothing."""
    values = {name: value for name, value in values.items() if name not in cls.omits or value not in (None, (), [])}
    check_names(cls, values, cls.algorithm)
    fields = fields_of(cls)
    return {name: checked(fields[name], value) for name, value in values.items()}


def names_code(cls: type[Settings], values: Mapping[str, object]) -> list[str]:
    """Those of these recorded settings that stand for code which only the user can give."""
    fields = [field for field in fields_of(cls).values() if field.metadata.get("code") or takes_schedule(field)]
    return [field.name for field in fields if is_code(values.get(field.name))]


def values_of(settings: Settings) -> dict[str, Any]:
    """Every setting's value. That does not count as using them."""
    return {name: vars(settings)[name] for name in fields_of(type(settings))}


def note(settings: Settings, **notes: object) -> None:
    """Set some of `_chosen`, `_given` and the like, which are no settings, and so not frozen."""
    for name, value in notes.items():
        object.__setattr__(settings, f"_{name}", value)


def unchecked(cls: type[S], values: Mapping[str, object]) -> S:
    """Settings whose values are each valid, but may not go together until a preset has joined them."""
    settings = Settings.__new__(cls)
    fields = fields_of(cls)
    vars(settings).update({name: checked(field, values.get(name, default_of(field))) for name, field in fields.items()})
    return settings


def current_folder() -> Path:
    with suppress(OSError):  # it may have been deleted
        return Path.cwd()
    return Path()


def changed(settings: S, **values: object) -> S:
    """A copy with other values, which must be valid. Reading a setting of it counts for the original."""
    copy = Settings.__new__(type(settings))
    vars(copy).update(vars(settings), **values)
    note(copy, read=settings._read, schedules=settings._schedules, made_in=settings._made_in)
    return copy


def without_effect(run: Any) -> dict[str, str]:
    """A warning for each given setting whose conditions fail, or that nothing has read."""
    settings, warnings = run.settings, {}
    given, read = settings._given - run.unchanged, settings._read.copy()
    for name, field in fields_of(type(settings)).items():
        conditions = field.metadata.get("needs", ()) if name in given else ()
        unmet = [each.otherwise for each in conditions if not (each.holds(run) if each.holds else name in read)]
        if unmet or name in given - read:
            reason = f" {unmet[0]}" if unmet else f": {settings.algorithm} doesn't use it with this env and Model"
            warnings[name] = f"--{name} has no effect{reason}."
    settings._read.intersection_update(read)  # the conditions' own reading doesn't count
    return warnings
