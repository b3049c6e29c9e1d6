"""Grid search and random search: the settings of each trial of a sweep."""

import itertools
import math
import random
from collections.abc import Mapping, Sequence
from typing import Any

from parlkit.errors import require
from parlkit.settings.base import fields_of
from parlkit.settings.fields import Field, checked, from_text, kind_of

MAX_RUNS = 10_000
OF_THE_SWEEP = ("seed", "logdir", "resume", "quiet", "config", "trust_config")


def varied_field(cls: type, name: str) -> Field:
    require(name in fields_of(cls) and name not in OF_THE_SWEEP, f"{name} is not a setting that a sweep can vary.")
    return fields_of(cls)[name]


def variations(
    cls: type, grid: Mapping[str, Any], drawn: Mapping[str, Any], trials: int, seeds: int
) -> list[dict[str, Any]]:
    """Every point of the grid, with each of `trials` draws."""
    both = ", ".join(grid.keys() & drawn.keys())
    require(not both, f"Both --grid and --random vary {both}. Leave it in one of them.")
    choices = {name: _choices(varied_field(cls, name), values) for name, values in grid.items()}
    count = math.prod(map(len, choices.values())) * (trials if drawn else 1) * seeds
    require(count <= MAX_RUNS, f"That makes {count:,} runs, and a sweep has at most {MAX_RUNS:,}. Vary fewer settings.")
    rng = random.Random(0)  # so that a resume, with as many --trials or more, draws the same again
    specs = [(varied_field(cls, name), spec) for name, spec in drawn.items()]
    draws = [{field.name: _draw(field, spec, rng) for field, spec in specs} for _ in range(trials if drawn else 1)]
    points = [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]
    return [point | draw for draw in draws for point in points]


def is_range(field: Field, spec: object) -> bool:
    return kind_of(field) in (int, float) and isinstance(spec, str) and ":" in spec and spec[0] != "{"


def _choices(field: Field, values: Any) -> list[Any]:
    listed = hasattr(values, "__len__") and not isinstance(values, str | Mapping) and len(values)
    require(listed, f"Give the values of {field.name} as a list, not as {values!r}.")
    return [checked(field, value) for value in values]


def _draw(field: Field, spec: Sequence[Any] | str, rng: random.Random) -> Any:
    if not isinstance(spec, str) or not is_range(field, spec):
        return rng.choice(_choices(field, spec))
    logarithmic, bounds = spec.startswith("log:"), spec.removeprefix("log:").split(":")
    require(len(bounds) == 2 and "none" not in bounds, f"A range is LOW:HIGH or log:LOW:HIGH, not {spec!r}.")
    low, high = (from_text(field, bound) for bound in bounds)
    require(low < high and (low > 0 or not logarithmic), f"The range {spec} must rise, and for log stay above 0.")
    value = math.exp(rng.uniform(math.log(low), math.log(high))) if logarithmic else rng.uniform(low, high)
    return min(max(round(value) if kind_of(field) is int else float(f"{value:.4g}"), low), high)
