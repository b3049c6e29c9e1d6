"""`parlkit collect` and `parlkit inspect`, and `parlkit eval` on logged data."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from parlkit.cli.flags import add_flags, given_settings, keyword_arguments
from parlkit.notices import inform, warn
from parlkit.training.settings import OfflineSettings

if TYPE_CHECKING:
    from parlkit.recipes.loading import Saved


def add_collect(parser: Any) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a new HDF5 file")
    parser.add_argument("--transitions", type=int, required=True, metavar="N", help="steps to play")
    parser.add_argument("--epsilon", type=float, default=0.0, metavar="X", help="the chance of a uniform action [0]")
    parser.add_argument("--noise", type=float, default=0.0, metavar="X", help="on continuous actions in [-1, 1] [0]")
    parser.add_argument("--quiet", action="store_true", help="show no progress bar")


def add_inspect(parser: Any) -> None:
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE", help="one, or several from one env")
    add_flags(parser, OfflineSettings, ("env", *OfflineSettings.reading))


def add_estimate(parser: Any) -> None:
    group = parser.add_argument_group("With no env: estimate the return from logged data")
    add_flags(group, OfflineSettings, ("data", "columns", "time_limit"))


def collect(found: argparse.Namespace) -> None:
    from parlkit.recipes.loading import open_saved
    from parlkit.training.collecting import collect

    saved = open_saved(found.run, found.checkpoint, vars(found), found.engine, found.device)
    source = saved.env_source(found.env, keyword_arguments(found.env_kwargs))
    options = {name: getattr(found, name) for name in ("epsilon", "noise", "seed", "quiet")}
    origin = {"algorithm": saved.settings.algorithm, "run": found.run.resolve().name}
    print(collect(saved.agent, source, found.out, found.transitions, origin=origin, **options))


def inspect(found: argparse.Namespace) -> None:
    options = given_settings(found, OfflineSettings)
    from parlkit import datasets

    print(datasets.load(found.files, **options))


def estimate(found: argparse.Namespace, saved: "Saved") -> None:
    from parlkit.datasets.loader import load_into
    from parlkit.recipes import estimate

    options = given_settings(found, OfflineSettings, ("data", "columns", "time_limit"))
    settings, episodes = saved.settings, None
    if isinstance(settings, OfflineSettings):
        options = {"columns": settings.columns, "time_limit": settings.time_limit} | options
    spaces = saved.env_source(found.env, keyword_arguments(found.env_kwargs)) if found.env else saved.agent.spaces
    data = load_into(options.pop("data"), spaces, **options)
    for note in data.notes:
        inform(note)
    if isinstance(settings, OfflineSettings) and saved.fingerprint == data.fingerprint:
        if settings.held_out:
            episodes = data.held_out(settings.held_out)
        else:
            warn(
                "The policy learned from all of these episodes, so the estimate may flatter it. Train with --held_out."
            )
    updates = getattr(settings, "estimate_updates", 0) or OfflineSettings.estimate_updates  # as the run's own had
    result = estimate(saved.agent, data, episodes, gamma=settings.gamma, updates=updates, seed=found.seed)
    for warning in result.warnings:
        warn(warning)
    print(result)
