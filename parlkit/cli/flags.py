"""Makes flags from a settings dataclass.

Only the flags that were given are reported, because a preset or a saved run fills in the rest.
"""

from __future__ import annotations

import argparse
import dataclasses
import difflib
import json
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, NoReturn, get_args, get_origin

from parlkit.errors import UsageError
from parlkit.training.fields import checked, without_none

if TYPE_CHECKING:
    from parlkit.recipes.resolving import Settings

_WORDS = {"true": True, "false": False, "none": None}


class Parser(argparse.ArgumentParser):
    """Takes `--batch-size` for `--batch_size` and `-1e3` as a number, and keeps its errors to one line."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs["allow_abbrev"] = False
        super().__init__(*args, **kwargs)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        words = [_respelled(word) for word in (sys.argv[1:] if args is None else args)]
        found, unknown = super().parse_known_args(words, namespace)
        if unknown:
            flags = [flag for action in self._actions for flag in action.option_strings]
            close = difflib.get_close_matches(unknown[0].partition("=")[0], flags, n=1)
            self.error(f"unknown argument {unknown[0].strip()}" + (f" (did you mean {close[0]}?)" if close else ""))
        return found, unknown

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See: {self.prog} --help")


def _respelled(word: str) -> str:
    if re.fullmatch(r"-[\d.]+e[-+]?\d+", word):
        return f" {word}"  # argparse would take it for a flag
    name, equals, value = word.partition("=")
    return f"--{name[2:].replace('-', '_')}{equals}{value}" if word.startswith("--") else word


def add_settings(parser: argparse.ArgumentParser, cls: Any) -> None:
    """One group of flags for each class that `cls` inherits from."""
    added: set[str] = set()
    by_name = {field.name: field for field in dataclasses.fields(cls)}
    for owner in reversed(cls.__mro__[:-1]):
        group = parser.add_argument_group(owner.__doc__)
        for name in [field.name for field in dataclasses.fields(owner) if field.name not in added]:
            added.add(name)
            _add_flag(group, by_name[name])


def add_flags(group: Any, cls: Any, names: Sequence[str]) -> None:
    for name in names:
        _add_flag(group, cls.__dataclass_fields__[name])


def _add_flag(group: Any, field: dataclasses.Field[Any]) -> None:
    kind = without_none(field.type)[0]
    many = get_origin(kind) in (tuple, dict)
    item = get_args(kind)[0] if get_origin(kind) is tuple else kind
    metavar = {int: "N", float: "X", bool: "true|false"}.get(item, "TEXT")
    metavar = "|".join(get_args(item)) if get_origin(item) is Literal else metavar
    default = "" if field.default in (dataclasses.MISSING, "", ()) else f" [{as_text(field.default)}]"
    shared = {"dest": field.name, "default": argparse.SUPPRESS}
    arity = {"nargs": "?", "const": "true"} if kind is bool else {"nargs": "*"} if many else {}
    text = (field.metadata["help"] + default).replace("%", "%%")
    group.add_argument(f"--{field.name}", metavar=metavar, help=text, **shared, **arity)
    if kind is bool:
        group.add_argument(f"--no_{field.name}", action="store_const", const="false", help=argparse.SUPPRESS, **shared)


def given_settings(found: argparse.Namespace, cls: Any, names: Sequence[str] | None = None) -> dict[str, Any]:
    texts = {name: text for name, text in vars(found).items() if names is None or name in names}
    return {field.name: from_text(field, texts[field.name]) for field in dataclasses.fields(cls) if field.name in texts}


def from_text(field: dataclasses.Field[Any], text: str | Sequence[str]) -> Any:
    kind, optional = without_none(field.type)
    words = [text] if isinstance(text, str) else list(text)
    if get_origin(kind) is dict:
        return checked(field, keyword_arguments(words, field.name))
    if get_origin(kind) is tuple:
        return checked(field, words if get_args(kind)[0] is str else [_scalar(word) for word in words])
    if kind is str or get_origin(kind) is Literal:
        return checked(field, None if optional and text == "none" else text)
    return checked(field, _scalar(words[0]))


def as_text(value: Any) -> str:
    """A value as its flag takes it."""
    if isinstance(value, tuple | list):
        return " ".join(map(as_text, value))
    return value if isinstance(value, str) else "none" if value is None else json.dumps(value)


def keyword_arguments(words: Sequence[str], flag: str = "env_kwargs") -> dict[str, Any]:
    """From JSON objects and name=value pairs."""
    arguments = {}
    for word in words:
        name, equals, value = word.partition("=")
        pair = equals and name.isidentifier()
        parsed = {name: _scalar(value)} if pair else _scalar(word)
        if not isinstance(parsed, dict):
            raise UsageError(f"--{flag} takes name=value pairs or a JSON object, not {word!r}.")
        arguments.update(parsed)
    return arguments


def _scalar(word: str) -> Any:
    if word.lower() in _WORDS:
        return _WORDS[word.lower()]
    for parse in (json.loads, float):
        with suppress(ValueError):
            return parse(word)
    return word


def parse_settings(cls: type[Settings], argv: Sequence[str] | None = None, *, env: str | None = None) -> Settings:
    """The settings of a script's command line, with the same flags and presets as `parlkit train`.

    `env` is the script's own default, where no flag, preset or resumed run names one.
    """
    parser = Parser(description=f"Train {cls.__doc__}. {DEFAULTS_NOTE}")
    add_settings(parser, cls)
    given = given_settings(parser.parse_args(argv), cls)
    from parlkit.recipes import resolve

    return resolve(cls, given, default_env=env)


DEFAULTS_NOTE = "Defaults are in brackets. The env's preset overrides them, and your flags override both."
