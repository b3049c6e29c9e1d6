"""Dataclass fields that carry their own help and limits. Flags, checks and the docs all come from these."""

import dataclasses
import json
import math
import numbers
import os
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from parlkit.errors import UsageError


def setting(
    default: Any,
    help: str,
    *,
    least: float | None = None,
    above: float | None = None,
    most: float | None = None,
    fixed: bool = False,
) -> Any:
    """A field. A `fixed` one can't change when a run is resumed."""
    metadata = {"help": help, "least": least, "above": above, "most": most, "fixed": fixed}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=dict, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def redefault(owner: Any, name: str, default: Any) -> Any:
    """The field that `owner` has under this name, with another default."""
    return dataclasses.field(default=default, metadata=owner.__dataclass_fields__[name].metadata)


def without_none(annotation: Any) -> tuple[Any, bool]:
    """`(T, True)` for `T | None`, else `(annotation, False)`."""
    if get_origin(annotation) in (UnionType, Union):
        return next(part for part in get_args(annotation) if part is not NoneType), True
    return annotation, False


def checked(field: dataclasses.Field[Any], value: Any) -> Any:
    """The value in the field's own type, or an error that says what the field takes."""
    kind, optional = without_none(field.type)
    if value is None and optional:
        return None
    if get_origin(kind) is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(_checked_one(field, get_args(kind)[0], item) for item in items)
    return _checked_one(field, kind, value)


def _checked_one(field: dataclasses.Field[Any], kind: Any, value: Any) -> Any:
    def refuse(wanted: str) -> UsageError:
        return UsageError(f"--{field.name} must be {wanted}, not {value!r}.")

    if get_origin(kind) is Literal:
        if value not in get_args(kind):
            raise refuse(f"one of {', '.join(get_args(kind))}")
        return value
    if get_origin(kind) is dict:
        try:
            return json.loads(json.dumps({**value}))
        except (TypeError, ValueError):
            raise refuse("name=value pairs or a JSON object, such as '{\"is_slippery\": false}'") from None
    if kind in (bool, str):
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        if not isinstance(value, kind):
            raise refuse("true or false" if kind is bool else "text")
        return value
    number = isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)
    if not number or (kind is int and value != int(value)):
        raise refuse("a whole number" if kind is int else "a finite number")
    least, above, most = (field.metadata[name] for name in ("least", "above", "most"))
    if (
        (least is not None and value < least)
        or (above is not None and value <= above)
        or (most is not None and value > most)
    ):
        limits = {"at least": least, "above": above, "at most": most}
        raise refuse(" and ".join(f"{words} {limit:,}" for words, limit in limits.items() if limit is not None))
    return kind(value)
