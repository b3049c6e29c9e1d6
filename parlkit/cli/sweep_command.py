"""`parlkit sweep`: reads --grid and --random, and prints the ranking."""

import argparse
import json
from typing import Any, get_origin

import parlkit
from parlkit.cli.flags import Parser, given_settings
from parlkit.errors import UsageError, require
from parlkit.settings.base import fields_of
from parlkit.settings.fields import Field, from_text, kind_of
from parlkit.sweeps import search

_OPTIONS = ("seeds", "grid", "random", "trials", "workers", "cluster")


def add_sweep(parser: Parser, cls: type) -> None:
    taken = ", ".join(fields_of(cls).keys() & set(_OPTIONS))
    require(not taken, f"A sweep has its own --{taken}. Rename that setting of {cls.__name__}.")
    group = parser.add_argument_group("The sweep (--logdir is its folder, and --resume goes on with it)")
    many: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    group.add_argument("--seeds", type=int, metavar="N", help="the seeds with which each trial is run [0 1 2]", **many)
    group.add_argument("--grid", metavar="NAME=A,B", help="try every combination of these values", **many)
    group.add_argument("--random", metavar="NAME=SPEC", help="draw from A,B or LOW:HIGH or log:LOW:HIGH", **many)
    group.add_argument("--trials", type=int, metavar="N", help="draws for --random [10]")
    group.add_argument("--workers", type=int, metavar="N", help="runs at a time [one for each core]")
    group.add_argument("--cluster", metavar="ADDRESS", help="run them on the Ray cluster at HOST:PORT")


def sweep(found: argparse.Namespace) -> None:
    from parlkit.offline import selection
    from parlkit.training.logs.standings import aligned, table

    cls = found.recipe
    grid = {field.name: _values(field, spec) for field, spec in _specs(cls, found.grid)}
    drawn = {f.name: spec if search.is_range(f, spec) else _values(f, spec) for f, spec in _specs(cls, found.random)}
    options = {"trials": found.trials, "workers": found.workers, "cluster": found.cluster}
    standings = parlkit.sweep(
        found.algorithm,
        seeds=found.seeds or (0, 1, 2),
        grid=grid,
        random=drawn,
        **options,
        **given_settings(found, cls),
    )
    if standings[0].excess:
        print("No trial kept the limits.")
    print(aligned(table(standings)))
    path = standings[0].folder.parent
    if standings[0].interval:
        print("estimate: the discounted return, by fitted Q evaluation on held-out episodes, +/- 2 standard errors.")
        print(selection.summary(path))
        return
    score = (
        "Elo ratings" if "elo" in json.loads((standings[0].runs[0] / "result.json").read_bytes()) else "final returns"
    )
    print(f"iqm: the interquartile mean of the seeds' {score}, with a 95% bootstrap interval. Sweep: {path}")


def _specs(cls: type, words: list[str]) -> list[tuple[Field, str]]:
    specs = []
    for word in words:
        name, _, spec = word.partition("=")
        require(spec, f"Give a setting and its values, such as lr=1e-3,3e-3, not {word!r}.")
        specs.append((search.varied_field(cls, name.replace("-", "_")), spec))
    return specs


def _values(field: Field, spec: str) -> list[object]:
    """Commas separate the values. Within one, spaces separate a list's items, as in "hidden=64 64,256 256"."""
    if spec.startswith("{"):
        try:
            objects = json.loads(f"[{spec}]")
        except ValueError as error:
            raise UsageError(f"{spec} is not JSON objects separated by commas: {error}.") from error
        return [from_text(field, json.dumps(value)) for value in objects]
    many = get_origin(kind_of(field)) in (tuple, dict)
    return [from_text(field, text.split() if many else text) for text in spec.split(",")]
