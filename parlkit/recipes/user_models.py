"""Finds what `--model` and `--subgoals` name, and builds a Model."""

import importlib.util
import inspect
import sys
from pathlib import Path
from typing import Any

from parlkit.envs import Spaces
from parlkit.envs.source import import_users_module
from parlkit.errors import UsageError, require
from parlkit.models import Model


def find(name: str, flag: str = "--model") -> Any:
    """What `module:Name` or `path/to/file.py:Name` names."""
    where, _, attribute = name.rpartition(":")
    kind = "Class" if flag.endswith("model") else "NAME"
    require(where and attribute, f"{flag} must be module:{kind} or file.py:{kind}, not {name!r}.")
    module = _import_file(Path(where), flag) if where.endswith(".py") else import_users_module(where)
    require(hasattr(module, attribute), f"{where} has no {attribute}. Check the name given to {flag}.")
    return getattr(module, attribute)


def construct(cls: Any, spaces: Spaces, **offered: Any) -> Model:
    """`cls(obs_dim, act_dim)`, with those of `offered` that its constructor names."""
    name = getattr(cls, "__name__", type(cls).__name__)
    require(callable(cls) and not isinstance(cls, Model), f"Give the class {name} as the model, not an instance.")
    signature = inspect.signature(cls)
    extras = {key: value for key, value in offered.items() if key in signature.parameters and value is not None}
    try:
        signature.bind(spaces.obs_dim, spaces.act_dim, **extras)
    except TypeError as error:
        raise UsageError(
            f"parlkit builds a model as {name}(obs_dim, act_dim), adding {' and '.join(offered)} if it has "
            f"parameters of those names. Give it that constructor: {error}."
        ) from error
    model = cls(spaces.obs_dim, spaces.act_dim, **extras)
    require(isinstance(model, Model), f"{name} must be a subclass of parlkit.Model.")
    return model


def _import_file(path: Path, flag: str) -> Any:
    require(path.is_file(), f"There is no file {path}. Check the path given to {flag}.")
    if str(path.resolve().parent) not in sys.path:
        sys.path.append(str(path.resolve().parent))  # it may import its neighbours, as a script would
    spec = importlib.util.spec_from_file_location(f"parlkit_user_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
