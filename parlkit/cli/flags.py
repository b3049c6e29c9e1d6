"""Makes flags from a settings dataclass.

Only the flags that were given are reported, because a preset or a saved run fills in the rest.
"""

from __future__ import annotations

import argparse
import difflib
import inspect
import re
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NoReturn, get_args, get_origin

from parlkit import recipes
from parlkit.errors import UsageError
from parlkit.settings.base import fields_of
from parlkit.settings.fields import Field, as_text, default_of, from_text, kind_of

if TYPE_CHECKING:
    from parlkit.recipes.resolution import R

_TASK = {"steps": ("env", "steps"), "updates": ("data", "env", "updates")}  # by what a run counts
_FIRST = ("seed", "logdir", "resume", "preset", "config", "model", "hidden", "lr", "gamma", "batch_size")
_PREFIX = "setting "  # in the parsed namespace, so that no name of a user's setting can collide with ours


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


def title_of(cls: type) -> str:
    return (inspect.getdoc(cls) or cls.__name__).partition("\n")[0].rstrip(".")


def describe(cls: type) -> dict[str, Any]:
    """The arguments of a recipe's parser. Its usage line would otherwise list every flag."""
    note = "Defaults are in brackets. The env's preset overrides them, and your flags override both."
    return {"usage": "%(prog)s [--FLAG VALUE ...]", "description": f"{title_of(cls)}. {note}"}


def add_settings(parser: Any, cls: Any, add_more: Callable[[Any, type], None] | None = None) -> None:
    """First the flags that a newcomer needs, and then those that each class of `cls` brings, from its own down."""
    fields = fields_of(cls)
    first = [name for name in (*_TASK[cls.unit], *_FIRST) if name in fields]
    add_flags(parser.add_argument_group("Start here"), cls, first)
    if add_more:
        add_more(parser, cls)
    owners = {name: owner for owner in cls.__mro__ for name in fields_of(owner) if name not in first}  # the last wins
    for owner in cls.__mro__:
        if names := [name for name in fields if owners.get(name) is owner]:
            add_flags(parser.add_argument_group(title_of(owner)), cls, names)


def add_flags(group: Any, cls: type, names: Sequence[str]) -> None:
    fields = fields_of(cls)
    for name in names:
        _add_flag(group, fields[name])


def _add_flag(group: Any, field: Field) -> None:
    kind, default = kind_of(field), default_of(field)
    many = get_origin(kind) is tuple or dict in (kind, get_origin(kind))
    item = get_args(kind)[0] if get_origin(kind) is tuple else kind
    metavar = {int: "N", float: "X", bool: "true|false"}.get(item, "TEXT")
    metavar = "|".join(map(str, get_args(item))) if get_origin(item) is Literal else metavar
    shared = {"dest": _PREFIX + field.name, "default": argparse.SUPPRESS}
    arity = {"nargs": "?", "const": "true"} if kind is bool else {"nargs": "*"} if many else {}
    if many and (item is str or get_origin(kind) is not tuple):  # `--data a --data b` is both files
        arity["action"] = "extend"
    text = field.metadata.get("help", "") + ("" if default in ("", (), {}) else f" [{as_text(default)}]")
    group.add_argument(f"--{field.name}", metavar=metavar, help=text.replace("%", "%%"), **shared, **arity)
    if kind is bool:
        group.add_argument(f"--no_{field.name}", action="store_const", const="false", help=argparse.SUPPRESS, **shared)


def given_settings(found: argparse.Namespace, cls: type) -> dict[str, Any]:
    texts = {key.removeprefix(_PREFIX): text for key, text in vars(found).items() if key.startswith(_PREFIX)}
    return {name: from_text(field, texts[name]) for name, field in fields_of(cls).items() if name in texts}


def parse_settings(cls: type[R], argv: Sequence[str] | None = None, *, env: str | None = None) -> R:
    """The settings of a script's command line, with the same flags and presets as `parlkit train`.

    Args:
        cls: the recipe, such as `DQNSettings`.
        argv: the flags; by default the process's own.
        env: the script's own default env, if no flag, preset or resumed run names one.
    """
    parser = Parser(**describe(cls))
    add_settings(parser, cls)
    given = given_settings(parser.parse_args(argv), cls)
    return recipes.resolve(cls, given, default_env=env)
