"""Describes the public interface as plain data. To record a release: python tests/support/interface.py FILE.json"""

import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import re
import sys
from pathlib import Path

from parlkit import cli, recipes

PACKAGES = "agents algorithms cli compat datasets distributed engine envs models recipes replay schedules training"
MODULES = ["parlkit", *(f"parlkit.{name}" for name in PACKAGES.split())]
MODULES += ["parlkit.algorithms.losses", "parlkit.recipes.groups"]
ALGORITHMS = ["dqn", "qrdqn", "ddpg", "td3", "sac", "hdqn", "cql", "bc"]
COMMANDS = [f"{command} {name}" for command in ("train", "sweep") for name in ALGORITHMS]
COMMANDS += ["eval", "collect", "inspect", "export", "plot"]


def public_names(module):
    if hasattr(module, "__all__"):
        return sorted(module.__all__)
    return [name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]


def parameters(function):
    """Each as "name kind", and then its default if it has one. A default that is code is just "..."."""
    return [
        f"{parameter.name} {parameter.kind.name.lower()}"
        + ("" if parameter.default is parameter.empty else f" {_default(parameter.default)}")
        for parameter in inspect.signature(function).parameters.values()
    ]


def _default(value):
    return "..." if callable(value) or "<" in repr(value) else repr(value)


def members(cls):
    """The names of its public methods, properties, class attributes and fields, apart from Paddle's and Python's."""
    ours = [owner for owner in cls.__mro__ if owner.__module__.startswith("parlkit")]
    names = {name for owner in ours for name in vars(owner) if not name.startswith("_") or name == "__call__"}
    fields = {field.name for field in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    return sorted(name for name in names - fields if hasattr(cls, name))


def signature(value):
    """The parameters of a function or of a class's constructor, or None for anything else."""
    is_code = callable(value) and (inspect.isroutine(value) or hasattr(value, "__wrapped__") or inspect.isclass(value))
    return parameters(value) if is_code and not (inspect.isclass(value) and issubclass(value, Exception)) else None


def flags(command):
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        cli.main([*command.split(), "--help"])
    return sorted(set(re.findall(r"^  (--\w+)", text.getvalue(), re.MULTILINE)))


def preset(algorithm, name, data):
    """The settings of a published preset, or None for one that we may tune. `data` is for an offline algorithm."""
    cls = recipe(algorithm)
    settings = recipes.resolve(cls, {"preset": name} | ({"data": [str(data)]} if cls.unit == "updates" else {}))
    values = json.loads(json.dumps(vars(settings) | {"data": []}))
    return values if name.startswith("reference") else None


def recipe(algorithm):
    return getattr(recipes, f"{algorithm.upper()}Settings")


def describe(data):
    names = {}
    for module in map(importlib.import_module, MODULES):
        for name in public_names(module):
            value, path = getattr(module, name), f"{module.__name__}:{name}"
            names[path] = signature(value)
            for member in members(value) if inspect.isclass(value) else ():
                names[f"{path}.{member}"] = signature(getattr(value, member))
    presets = {f"{each} {name}": preset(each, name, data) for each in ALGORITHMS for name in recipe(each).presets}
    return {"names": names, "flags": {command: flags(command) for command in COMMANDS}, "presets": presets}


if __name__ == "__main__":
    sections = describe(Path(__file__).parents[1] / "formats/v1/temperature.hdf5")
    lines = {
        title: ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        for title, entries in sections.items()
    }
    Path(sys.argv[1]).write_text(
        "{" + ",\n".join(f'"{title}": {{\n{text}\n}}' for title, text in lines.items()) + "}\n"
    )
