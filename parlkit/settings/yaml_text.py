"""Reads YAML 1.2, in which `NO`, `off` and `9:30` are text, and `010` is ten."""

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor


class _Core(SafeConstructor):
    """The core schema has no dates, and `=` is text in it. The library still reads both as YAML 1.1 did."""


for _kind in ("timestamp", "value"):
    _Core.add_constructor(f"tag:yaml.org,2002:{_kind}", SafeConstructor.construct_yaml_str)


def read_yaml(text: str) -> object:
    """Plain data, and never an object that a tag names. Bad YAML raises `ValueError`."""
    reader = YAML(typ="safe", pure=True)  # the parser in C knows only YAML 1.1
    reader.Constructor = _Core
    try:
        return reader.load(text)
    except YAMLError as error:
        cause = str(error).partition("\nTo suppress this check")[0]
        raise ValueError(cause.replace('in "<unicode string>",', "at")) from error
