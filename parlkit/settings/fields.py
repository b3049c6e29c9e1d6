"""Dataclass fields that carry their own help and limits. Flags, checks and the API reference all come from these."""

import dataclasses
import json
import math
import numbers
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

from parlkit import schedules, user_code
from parlkit.errors import UsageError, require

Field = dataclasses.Field[Any]
LearningRate = float | schedules.Schedule
_WORDS = {"true": True, "false": False, "none": None}
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}  # only where nothing but a switch can be meant
_BOUNDS = {"ge": "at least", "gt": "above", "le": "at most"}


class Needs(NamedTuple):
    """A condition without which a setting has no effect.

    Attributes:
        otherwise: ends the warning "--name has no effect ...", as in "without --huber".
        holds: a function of the `Run` that says whether the setting has an effect. With None, it has one if the
            recipe reads it.
    """

    otherwise: str
    holds: Callable[[Any], object] | None = None


def setting(
    default: object,
    help: str,
    *,
    ge: float | None = None,
    gt: float | None = None,
    le: float | None = None,
    fixed: bool = False,
    code: bool = False,
    needs: Needs | tuple[Needs, ...] = (),
    rare: bool = False,
) -> Any:
    """Declare a setting of a recipe. It becomes a flag, a keyword of `parlkit.train` and an entry of config.json.

    Its annotation is `bool`, `int`, `float`, `str`, a `Literal`, a `tuple[X, ...]` of one of those, or a `dict` that
    JSON can hold. It may have `| None`.

    Args:
        default: its value where neither the user nor a preset gives one.
        help: one line for `--help`.
        ge: a number must be at least this.
        gt: a number must be above this.
        le: a number must be at most this.
        fixed: a resumed run can't change it.
        code: it names the user's code, as `module:Name` or `file.py:Name`, or from Python it is the object itself.
            `Recipe.code_of` gives that object. The user must give it again to resume or load the run.
        needs: the conditions without which it has no effect, so that a user who gives it is warned.
        rare: few runs need it, so `--help_all` lists it and `--help` does not.
    """
    conditions = (needs,) if isinstance(needs, Needs) else needs
    metadata = {"help": help, "ge": ge, "gt": gt, "le": le, "fixed": fixed, "code": code, "needs": conditions}
    return with_default(default, metadata | {"rare": rare})


def with_default(default: object, metadata: Any) -> Any:
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=tuple(default) if isinstance(default, list) else default, metadata=metadata)


def default_of(field: Field) -> Any:
    return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()


def kind_of(field: Field) -> Any:
    """Its type, without the alternatives: `float` for `float | Schedule | None`."""
    return next(part for part in _alternatives(field) if part is not NoneType)


def is_optional(field: Field) -> bool:
    return NoneType in _alternatives(field)


def takes_schedule(field: Field) -> bool:
    return schedules.Schedule in _alternatives(field)


def _alternatives(field: Field) -> tuple[Any, ...]:
    return get_args(field.type) if get_origin(field.type) in (UnionType, Union) else (field.type,)


def checked(field: Field, value: Any) -> Any:
    """The value in the field's own type, or an error that says what the field takes."""
    kind = kind_of(field)
    if value is None and is_optional(field):
        return None
    if field.metadata.get("code") and get_origin(kind) is tuple:
        return tuple(
            user_code.named(item, field.name) for item in (value if isinstance(value, list | tuple) else [value])
        )
    if field.metadata.get("code") and not isinstance(value, numbers.Number | list | dict | NoneType):
        return user_code.named(value, field.name)
    if takes_schedule(field) and (callable(value) or isinstance(value, dict)):
        return value if callable(value) else schedules.from_json(value)
    if get_origin(kind) is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        if field.name == "data":  # a table or a data set in memory is recorded by a name
            items = [user_code.named(item, "data") if hasattr(item, "__len__") else item for item in items]
        kinds = get_args(kind)[:1] * len(items) if ... in get_args(kind) else get_args(kind)
        require(len(kinds) == len(items), f"--{field.name} takes {len(kinds)} values, not {len(items)}.")
        return tuple(_checked_one(field, *pair) for pair in zip(kinds, items, strict=True))
    return _checked_one(field, kind, value)


def recorded(value: Any) -> Any:
    """A setting's value as JSON holds it. Of a function there is only a name."""
    if callable(value):
        content = schedules.to_json(value)
        if isinstance(content, float):  # a bare number would follow --lr_schedule
            return {"schedule": "constant", "start": content, "end": content, "steps": 1}
        return content or "<function>"
    return list(map(recorded, value)) if isinstance(value, tuple) else str(value) if isinstance(value, str) else value


def as_text(value: object) -> str:
    """A value as its flag takes it."""
    value = recorded(value)
    if isinstance(value, list):
        return " ".join(map(as_text, value))
    return value if isinstance(value, str) else "none" if value is None else json.dumps(value)


def from_text(field: Field, text: str | Sequence[str]) -> Any:
    """The value of a flag's word or words."""
    kind, words = kind_of(field), [text] if isinstance(text, str) else list(text)
    if dict in (kind, get_origin(kind)):
        return checked(field, keyword_arguments(words, field.name))
    if get_origin(kind) is tuple:
        return checked(field, [word if _is_text(get_args(kind)[0]) else _scalar(word) for word in words])
    if not isinstance(text, str):
        return checked(field, text)
    if kind is bool and text.lower() in _SWITCHES:
        return _SWITCHES[text.lower()]
    return checked(field, text if _is_text(kind) and not (is_optional(field) and text == "none") else _scalar(text))


def keyword_arguments(words: Sequence[str], flag: str = "env_kwargs") -> dict[str, Any]:
    """From JSON objects and name=value pairs."""
    arguments = {}
    for word in words:
        name, equals, value = word.partition("=")
        pair = equals and (name.isidentifier() or (flag.endswith("limit") and not word.startswith("{")))
        parsed = {name: _scalar(value)} if pair else _scalar(word)
        if not isinstance(parsed, dict):
            raise UsageError(f"--{flag} takes name=value pairs or a JSON object, not {word!r}.")
        arguments.update(parsed)
    return arguments


def _is_text(kind: object) -> bool:
    return kind is str or (get_origin(kind) is Literal and all(isinstance(each, str) for each in get_args(kind)))


def _scalar(word: str) -> object:
    """As in YAML 1.2, `010` is a whole number, `Nan` is a name, and the words in `[a,b]` need no quotes."""
    if word.lower() in _WORDS:
        return _WORDS[word.lower()]
    parsers: list[Callable[[str], object]] = [json.loads, int]
    if word.startswith("["):
        from parlkit.settings.yaml_text import read_yaml  # which --help does without

        parsers.append(read_yaml)
    elif not word.isalpha() or word in ("inf", "nan"):
        parsers.append(float)
    for parse in parsers:
        with suppress(ValueError):
            return parse(word)
    return word


def _has_text_keys(value: object) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _has_text_keys(item) for key, item in value.items())
    return not isinstance(value, list | tuple) or all(map(_has_text_keys, value))


def _checked_one(field: Field, kind: Any, value: Any) -> Any:
    def refuse(wanted: str) -> UsageError:
        return UsageError(f"--{field.name} must be {wanted}, not {value!r}.")

    if get_origin(kind) is Literal:
        if value not in get_args(kind):
            raise refuse(f"one of {', '.join(map(str, get_args(kind)))}")
        return value
    if dict in (kind, get_origin(kind)):
        try:
            plain = json.loads(json.dumps({**value}))
        except (TypeError, ValueError):
            raise refuse("name=value pairs or a JSON object, such as '{\"is_slippery\": false}'") from None
        require(
            _has_text_keys({**value}),
            f"--{field.name} is recorded as JSON, which would turn a key of {value} into text. Give keys that are "
            "text, or a list of pairs.",
        )
        return plain
    if kind in (bool, str):
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        if not isinstance(value, kind):
            raise refuse("true or false" if kind is bool else "text")
        return value
    if kind not in (int, float):
        raise UsageError(
            f"The setting {field.name} has the type {field.type}. Give it one of bool, int, float, str, a Literal, "
            "tuple[X, ...] or dict."
        )
    number = isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)
    if not number or (kind is int and value != int(value)):
        raise refuse("a whole number" if kind is int else "a finite number")
    ge, gt, le = bounds = [field.metadata.get(name) for name in _BOUNDS]
    if (ge is not None and value < ge) or (gt is not None and value <= gt) or (le is not None and value > le):
        limits = zip(_BOUNDS.values(), bounds, strict=True)
        raise refuse(" and ".join(f"{words} {limit:,}" for words, limit in limits if limit is not None))
    return kind(value)
