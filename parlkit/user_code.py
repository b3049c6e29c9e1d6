"""The user's own code, by name. It is imported only when the user names it, and never because a file does."""

import importlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from parlkit.errors import UsageError, require

_FROM_FILE = "parlkit_user_"  # the start of a module's name, if it was imported by its path


class Named(str):
    """The name that a run records for a live object, which it carries along as `value`."""

    value: Any

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return str, (str(self),)  # a pickle or a deep copy of settings is plain data


class Withheld(Named):
    """A name that came from a saved run. Asking for its object is an error, which says how to give it."""

    setting: str

    def __new__(cls, name: str, setting: str = "") -> "Withheld":
        self = super().__new__(cls, name)
        self.setting = setting
        return self

    @property
    def value(self) -> Any:
        remedy = "Name it" if self.setting.endswith("env") else f"Pass it as {self.setting}=, or name it"
        raise UsageError(f"{never_imported(self.setting, self)} {remedy} with --{self.setting}.")


def never_imported(setting: str, name: str | list[str]) -> str:
    name = name if isinstance(name, str) else " ".join(name)
    return f"This run uses your own {setting}, {name}, and code is never imported on a file's say-so."


def value_of(name: str) -> Any:
    """The object that a name carries, or else the name."""
    return name.value if isinstance(name, Named) else name


def named(value: Any, setting: str) -> str:
    """What a setting holds for `value`: a name as it is, and an object under a name made for it."""
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if setting.endswith("env"):
        return carrying(f"<{getattr(value, '__name__', 'factory')}>", value)
    if not callable(value):
        return carrying(f"<{setting}>", value)
    owner = value if hasattr(value, "__qualname__") else type(value)
    return carrying(f"{owner.__module__}:{owner.__qualname__}", value)


def is_code(value: object) -> bool:
    """Whether a setting's value names code to import, or stands for an object that only the user has."""
    if isinstance(value, list | tuple):
        return any(map(is_code, value))
    return isinstance(value, str) and (":" in value or value.startswith("<"))


def same_name(first: object, second: object) -> bool:
    """Whether two names are of one object, whether its file was run as a script, imported, or named by its path."""
    (file, name), (other_file, other_name) = map(_file_and_name, (first, second))
    return name == other_name and (file == other_file or "__main__" in (file, other_file))


def _file_and_name(name: object) -> tuple[str, str]:
    where, _, attribute = str(name).rpartition(":")
    stem = Path(where).stem if where.endswith(".py") else where.removeprefix(_FROM_FILE).rpartition(".")[2]
    return stem, attribute


def carrying(name: str, value: Any) -> str:
    """`name`, for this object."""
    carrier = Named(name)
    carrier.value = value
    return carrier


def find(name: str, flag: str) -> Any:
    """What `module:Name` or `path/to/file.py:Name` names. `flag` is for the errors."""
    if isinstance(name, Named):
        return name.value
    where, _, attribute = name.rpartition(":")
    kind = "NAME" if flag == "--subgoals" else "Class"
    require(where and attribute, f"{flag} must be module:{kind} or file.py:{kind}, not {name!r}.")
    module = import_named(where, flag)
    require(hasattr(module, attribute), f"{where} has no {attribute}. Check the name given to {flag}.")
    return getattr(module, attribute)


def importable_name(value: Any, what: str) -> str:
    """A name under which another process can `find` this class or function."""
    module = sys.modules.get(getattr(value, "__module__", ""))
    name, file = getattr(value, "__qualname__", ""), getattr(module, "__file__", None)
    if module is None or file is None or not os.path.isfile(file) or getattr(module, name, None) is not value:
        raise UsageError(
            f"Each run of a sweep is a new process, which must import {what}. Define it at the top level of a .py "
            "file, and give the class or its name, as in file.py:Name."
        )
    if module.__package__ and module.__spec__:
        return f"{module.__spec__.name}:{name}"
    path = Path(file).resolve()
    return f"{path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path}:{name}"


def class_name(cls: type) -> str:
    """The same whether the class's file was run as a script, imported, or named by its path."""
    return f"parlkit.{cls.__name__}" if cls.__module__.startswith("parlkit.") else cls.__name__


def import_named(where: str, flag: str) -> ModuleType:
    return _import_file(Path(where), flag) if where.endswith(".py") else import_module(where)


def import_module(name: str) -> ModuleType:
    """Import a module that the user named, from the current folder too, as `python -m` would."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return importlib.import_module(name)
    except UsageError:
        raise
    except (ImportError, ValueError, TypeError) as error:
        raise UsageError(f"Can't import {name!r}: {error}. Install it, or run from its folder.") from error


def _import_file(path: Path, flag: str) -> ModuleType:
    require(path.is_file(), f"There is no file {path}. Check the path given to {flag}.")
    if str(path.resolve().parent) not in sys.path:
        sys.path.append(str(path.resolve().parent))  # it may import its neighbours, as a script would
    spec = importlib.util.spec_from_file_location(_FROM_FILE + path.stem, path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
