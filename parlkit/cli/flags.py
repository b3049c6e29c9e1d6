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
from parlkit.settings.base import check_names, fields_of
from parlkit.settings.fields import Field, as_text, default_of, from_text, kind_of

if TYPE_CHECKING:
    from parlkit.recipes.base.recipe import R, Recipe

_TASK = {"steps": ("env", "steps"), "updates": ("data", "env", "updates")}  # by what a run counts
_FIRST = ("seed", "logdir", "resume", "preset", "config", "model", "hidden", "lr", "gamma", "batch_size")
_PREFIX = "setting "  # in the parsed namespace, so that no name of a user's setting can collide with ours


class Parser(argparse.ArgumentParser):
    """Takes `--batch-size` for `--batch_size` and `-1e3` as a number, and keeps its errors to one line."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs["allow_abbrev"] = False
        super().__init__(*args, **kwargs)
        self.recipe: type[Recipe] | None = None  # whose settings are its flags
        self.rare: dict[argparse.Action, str | None] = {}  # the flags that only --help_all lists, with their help

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        words = [_respelled(word) for word in (sys.argv[1:] if args is None else args)]
        found, unknown = super().parse_known_args(words, namespace)
        if unknown:
            if self.recipe:
                name = unknown[0].partition("=")[0].removeprefix("--").removeprefix("no_")
                check_names(self.recipe, self.recipe.omits.keys() & {name}, self.recipe.algorithm)
            flags = [flag for action in self._actions for flag in action.option_strings]
            close = difflib.get_close_matches(unknown[0].partition("=")[0], flags, n=1)
            self.error(f"unknown argument {unknown[0].strip()}" + (f" (did you mean {close[0]}?)" if close else ""))
        return found, unknown

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See: {self.prog} --help")


class _HelpAll(argparse.Action):
    def __call__(self, parser: Any, *_: object, **__: object) -> None:
        for action, text in parser.rare.items():
            action.help = text
        parser.epilog = None
        parser.print_help()
        parser.exit()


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


def add_settings(parser: Parser, cls: type[Recipe], add_more: Callable[[Parser, type], None] | None = None) -> None:
    """First the flags that a newcomer needs, and then those that each class of `cls` brings, from its own down."""
    fields, parser.recipe = fields_of(cls), cls
    parser.add_argument("--help_all", action=_HelpAll, nargs=0, help="show the rarely needed flags too, and exit")
    first = [name for name in (*_TASK[cls.unit], *_FIRST) if name in fields]
    add_flags(parser.add_argument_group("Start here"), cls, first)
    if add_more:
        add_more(parser, cls)
    owners = {name: owner for owner in cls.__mro__ for name in fields_of(owner) if name not in first}  # the last wins
    for owner in cls.__mro__:
        if names := [name for name in fields if owners.get(name) is owner]:
            group = parser.add_argument_group(title_of(owner))
            for name in names:
                action = _add_flag(group, fields[name])
                if fields[name].metadata.get("rare") and name not in getattr(cls, "reading", ()):
                    parser.rare[action], action.help = action.help, argparse.SUPPRESS
    parser.epilog = f"--help_all also lists {len(parser.rare)} flags that few runs need."


def add_flags(group: argparse._ActionsContainer, cls: type, names: Sequence[str]) -> None:
    fields = fields_of(cls)
    for name in names:
        _add_flag(group, fields[name])


def _add_flag(group: argparse._ActionsContainer, field: Field) -> argparse.Action:
    kind, default = kind_of(field), default_of(field)
    many = get_origin(kind) is tuple or dict in (kind, get_origin(kind))
    item = get_args(kind)[0] if get_origin(kind) is tuple else kind
    metavar = {int: "N", float: "X", bool: "true|false"}.get(item, "TEXT")
    metavar = "|".join(map(str, get_args(item))) if get_origin(item) is Literal else metavar
    shared: dict[str, Any] = {"dest": _PREFIX + field.name, "default": argparse.SUPPRESS}
    arity: dict[str, Any] = {"nargs": "?", "const": "true"} if kind is bool else {"nargs": "*"} if many else {}
    if many and (item is str or get_origin(kind) is not tuple):  # `--data a --data b` is both files
        arity["action"] = "extend"
    text = field.metadata.get("help", "") + ("" if default in ("", (), {}) else f" [{as_text(default)}]")
    action = group.add_argument(f"--{field.name}", metavar=metavar, help=text.replace("%", "%%"), **shared, **arity)
    if kind is bool:
        group.add_argument(f"--no_{field.name}", action="store_const", const="false", help=argparse.SUPPRESS, **shared)
    return action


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
