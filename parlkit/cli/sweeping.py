"""`parlkit sweep`: expands --grid and --random into trials, and prints the ranking."""

import argparse
import dataclasses
import itertools
import json
import math
import os
import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from parlkit.cli.flags import as_text, from_text, given_settings
from parlkit.distributed.cluster import connected
from parlkit.distributed.mirroring import Mirrored
from parlkit.distributed.processes import start_training
from parlkit.distributed.sweep import MAX_RUNS, Start, Trial, sweep, table
from parlkit.errors import RunError, UsageError, require
from parlkit.recipes import resolve
from parlkit.recipes.catalogue import ALGORITHMS
from parlkit.training.fields import checked, without_none
from parlkit.training.folder import new_folder

_OF_THE_SWEEP = ("seed", "logdir", "resume", "quiet")
Field = dataclasses.Field[Any]


def run_sweep(found: argparse.Namespace) -> None:
    cls = ALGORITHMS[found.algorithm]
    given = given_settings(found, cls)
    shared = {name: value for name, value in given.items() if name not in _OF_THE_SWEEP}
    require("seed" not in given, "A sweep takes its seeds as --seeds 0 1 2, not --seed.")
    require(given.get("logdir") or not given.get("resume"), "--resume needs the sweep's folder. Add --logdir.")
    require(
        found.trials >= 1 and (found.workers is None or found.workers >= 1), "--trials and --workers must be 1 or more."
    )
    require(
        not found.cluster or not {"actors", "ray_address"} & given.keys(),
        "With --cluster, each run is one process on one node. Leave out --actors and --ray_address.",
    )
    require(given.get("actors") or not given.get("ray_address"), "To run a sweep on Ray, give --cluster ADDRESS.")
    fields = {field.name: field for field in dataclasses.fields(cls)}
    seeds = list(dict.fromkeys(checked(fields["seed"], seed) for seed in found.seeds or (0, 1, 2)))
    variations = _variations(_specs(found.grid, fields), _specs(found.random, fields), found.trials, len(seeds))
    env = resolve(cls, shared | variations[0]).env  # a mistake that all trials share shows before any is run
    require(env, "A sweep ranks its trials by their return in an env. Give --env.")

    trials = {}
    for varied in variations:
        label = " ".join(f"{name}={as_text(value)}" for name, value in varied.items()) or found.algorithm
        flags = [word for name, value in sorted((shared | varied).items()) for word in _flag(name, value)]
        trials[label] = Trial(label, [found.algorithm, *flags])
    path = Path(given["logdir"]) if given.get("logdir") else new_folder(f"sweep-{found.algorithm}", env)
    with _workers(found.cluster, given.get("threads", 1)) as (room, start):
        standings = sweep(path, list(trials.values()), seeds, found.workers or room, given.get("resume", False), start)

    rows = table(standings)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    print(f"iqm: the interquartile mean of the seeds' final returns, with a 95% bootstrap interval. Sweep: {path}")
    if not any(standing.scores for standing in standings):
        raise RunError(f"Every run failed. Each one's output.txt under {path} says why.")


@contextmanager
def _workers(cluster: str | None, threads: int) -> Iterator[tuple[int, Start]]:
    """How many runs there is room for, and how to start one."""
    if not cluster:
        yield max(1, _cores() // threads), start_training
        return
    with connected(cluster, _cores()) as ray:
        cpus = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
        require(
            max(cpus) >= threads, f"No node of the cluster has {threads} CPUs for a run. Lower --threads, or add one."
        )
        yield sum(own // threads for own in cpus), partial(Mirrored, ray, threads)


def _specs(words: list[str], fields: dict[str, Field]) -> list[tuple[Field, str]]:
    specs = []
    for word in words:
        name, _, spec = word.partition("=")
        name = name.replace("-", "_")
        require(spec, f"Give a setting and its values, such as lr=1e-3,3e-3, not {word!r}.")
        require(name in fields and name not in _OF_THE_SWEEP, f"{name} is not a setting that a sweep can vary.")
        specs.append((fields[name], spec))
    return specs


def _choices(field: Field, spec: str) -> list[Any]:
    """Commas part the values. Within one, spaces part a list's items, as in "hidden=64 64,256 256"."""
    if spec.startswith("{"):
        return [from_text(field, json.dumps(value)) for value in _json_list(spec)]
    many = str(field.type).startswith(("tuple", "dict"))
    return [from_text(field, text.split() if many else text) for text in spec.split(",")]


def _json_list(spec: str) -> list[Any]:
    try:
        return json.loads(f"[{spec}]")
    except ValueError as error:
        raise UsageError(f"{spec} is not JSON objects parted by commas: {error}.") from error


def _variations(
    grid: list[tuple[Field, str]], drawn: list[tuple[Field, str]], trials: int, seeds: int
) -> list[dict[str, Any]]:
    choices = {field.name: _choices(field, spec) for field, spec in grid}
    count = math.prod(map(len, choices.values())) * (trials if drawn else 1) * seeds
    require(count <= MAX_RUNS, f"That makes {count:,} runs, and a sweep has at most {MAX_RUNS:,}. Vary fewer settings.")
    rng = random.Random(0)  # so that a resume, with as many --trials or more, draws the same again
    draws = [{field.name: _draw(field, spec, rng) for field, spec in drawn} for _ in range(trials if drawn else 1)]
    points = [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]
    return [point | draw for draw in draws for point in points]


def _draw(field: Field, spec: str, rng: random.Random) -> Any:
    kind = without_none(field.type)[0]
    if kind not in (int, float) or ":" not in spec:
        return rng.choice(_choices(field, spec))
    logarithmic, bounds = spec.startswith("log:"), spec.removeprefix("log:").split(":")
    require(len(bounds) == 2 and "none" not in bounds, f"A range is LOW:HIGH or log:LOW:HIGH, not {spec!r}.")
    low, high = (from_text(field, bound) for bound in bounds)
    require(low < high and (low > 0 or not logarithmic), f"The range {spec} must rise, and for log stay above 0.")
    value = math.exp(rng.uniform(math.log(low), math.log(high))) if logarithmic else rng.uniform(low, high)
    return min(max(round(value) if kind is int else float(f"{value:.4g}"), low), high)


def _flag(name: str, value: Any) -> list[str]:
    return [f"--{name}", *map(as_text, value)] if isinstance(value, tuple) else [f"--{name}={as_text(value)}"]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
