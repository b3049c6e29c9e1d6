"""The recipes that one sweep compares."""

import os
from collections.abc import Sequence
from dataclasses import make_dataclass
from typing import Any

from parlkit.errors import require
from parlkit.recipes.base.recipe import Recipe
from parlkit.recipes.registry import BUILT_IN, find_recipe
from parlkit.settings.base import fields_of
from parlkit.settings.fields import default_of, with_default

OFFLINE = "offline"
Algorithms = str | type[Recipe] | Sequence[str | type[Recipe]]


def line_up(algorithms: Algorithms) -> dict[Any, type[Recipe]]:
    """Each recipe, under the name or the class that was given. `offline` is all the built-in ones for logged data."""
    if algorithms == OFFLINE:
        return {name: cls for name, cls in BUILT_IN.items() if cls.unit == "updates"}
    listed = _names(algorithms) if isinstance(algorithms, str) else algorithms
    found = {each: find_recipe(each) for each in (listed if isinstance(listed, Sequence) else [listed])}
    require(found, "A sweep needs an algorithm. Name one, or several.")
    require(
        len({cls.unit for cls in found.values()}) == 1,
        "Some of these algorithms learn in an env, and others from logged data. Sweep each kind on its own.",
    )
    return found


def _names(text: str) -> list[str]:
    """Commas separate them, but for those in the path of a file that is there."""
    parts, names = text.split(","), []
    while parts:
        joined = (",".join(parts[:count]).strip() for count in range(1, len(parts) + 1))
        name = next((each for each in joined if os.path.isfile(each.rpartition(":")[0])), parts[0].strip())
        names.append(name)
        del parts[: name.count(",") + 1]
    return names


def joint_settings(recipes: Sequence[type[Recipe]]) -> type[Recipe]:
    """A class with every setting that any of them has, by which flags are read. It trains nothing."""
    first, *others = recipes
    if not others:
        return first
    fields = {name: field for cls in others for name, field in fields_of(cls).items() if name not in fields_of(first)}
    names = ", ".join(cls.algorithm for cls in recipes)
    about = {"algorithm": names, "__doc__": f"Each of {names}, with those of these settings that it has."}
    added = [(name, field.type, with_default(default_of(field), field.metadata)) for name, field in fields.items()]
    return make_dataclass("Several", added, bases=(first,), namespace=about, frozen=True, kw_only=True)
