"""Gives a loss the fields and the extras that it names, after the arguments that it always gets."""

import inspect
from collections.abc import Container
from functools import cache

from parlkit.data import Batch, Rollout
from parlkit.errors import UsageError
from parlkit.tree import Tree


def named_inputs(
    algorithm: object, loss: str, count: int, record: Batch | Rollout, fields: Container[str] = Batch._fields
) -> dict[str, Tree]:
    """The arguments of the method `loss` after its first `count`. An unknown one with a default ends them."""
    found = {}
    for name, has_default in _further(type(algorithm), loss, count):  # type: ignore[arg-type]
        if name in fields:
            found[name] = getattr(record, name)
        elif name in record.extras:
            found[name] = record.extras[name]
        elif has_default:
            break
        else:
            raise UsageError(
                f"{type(algorithm).__name__}.{loss} has an argument {name}, which this {type(record).__name__} can't "
                f"give it. Check its spelling, or give the class columns = {{{name!r}: parlkit.Column()}} and let an "
                "agent call update."
            )
    return found


@cache
def _further(cls: type, loss: str, count: int) -> tuple[tuple[str, bool], ...]:
    """A method that has `*args` is taken to pass them on, so it also gets what the one that it overrides names."""
    names: dict[str, bool] = {}
    for owner in cls.__mro__:
        if loss not in vars(owner):
            continue
        _, *parameters = inspect.signature(getattr(owner, loss)).parameters.values()
        for index, each in enumerate(parameters):
            if each.kind is each.KEYWORD_ONLY and each.default is each.empty:
                raise UsageError(
                    f"{owner.__name__}.{loss} gets its arguments by position. Put {each.name} before the *."
                )
            if index >= count and each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
                names.setdefault(each.name, each.default is not each.empty)
        if all(each.kind is not each.VAR_POSITIONAL for each in parameters):
            break
    return tuple(names.items())
