"""The commands that take a saved policy: `eval`, `collect` and `export`."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_origin

import parlkit
from parlkit.cli.flags import Parser, add_flags, given_settings
from parlkit.notices import inform, warn
from parlkit.settings.base import fields_of
from parlkit.settings.fields import keyword_arguments
from parlkit.settings.loops import OfflineSettings

if TYPE_CHECKING:
    from parlkit.envs import EnvSource
    from parlkit.recipes.loading import Saved

Recipes = Mapping[str, type]
_UNUSED = ("env", "eval_env", "hooks", "controller")  # code that a saved policy doesn't need, or that --env names


def add_eval(parser: Parser, recipes: Recipes) -> None:
    _add_saved_policy(parser, recipes)
    parser.add_argument("--episodes", type=int, metavar="N", help="episodes to play [10]")
    parser.add_argument("--video", type=Path, metavar="FILE", help="record the episodes to an .mp4 or a .gif")
    parser.add_argument("--eval_max_steps", type=int, metavar="N", help="cut an episode off here [the run's]")
    _add_env(parser)
    group = parser.add_argument_group("With no env: estimate the return from logged data")
    add_flags(group, OfflineSettings, ("data", *OfflineSettings.parsing))


def add_collect(parser: Parser, recipes: Recipes) -> None:
    _add_saved_policy(parser, recipes)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a new HDF5 file")
    parser.add_argument("--transitions", type=int, required=True, metavar="N", help="env steps to take")
    parser.add_argument("--epsilon", type=float, default=0.0, metavar="X", help="probability of a random action [0]")
    parser.add_argument(
        "--noise", type=float, default=0.0, metavar="X", help="standard deviation of noise on actions in [-1, 1] [0]"
    )
    parser.add_argument("--quiet", action="store_true", help="show no progress bar")
    _add_env(parser)


def add_export(parser: Parser, recipes: Recipes) -> None:
    _add_saved_policy(parser, recipes)
    parser.add_argument("--format", choices=["onnx", "paddle"], default="onnx", help="ONNX, or Paddle Inference [onnx]")
    parser.add_argument("--out", type=Path, required=True, metavar="PATH", help="a file, or for paddle a prefix")
    parser.set_defaults(engine="auto", device="cpu")


def evaluate(found: argparse.Namespace) -> None:
    saved, of_the_data = _open(found), given_settings(found, OfflineSettings)
    if "data" in of_the_data:
        for name in [name for name in ("episodes", "video", "eval_max_steps") if getattr(found, name) is not None]:
            warn(f"--{name} has no effect with --data.")
        _estimate(found, saved, of_the_data)
        return
    for name in of_the_data:
        warn(f"--{name} has no effect without --data.")
    source, episodes = _source(found, saved), 10 if found.episodes is None else found.episodes
    cap = saved.settings.eval_max_steps if found.eval_max_steps is None else found.eval_max_steps
    evaluation = parlkit.evaluate(saved.agent, source, episodes, seed=found.seed, max_steps=cap, video=found.video)
    print(f"{source.name}: {evaluation}." + (f" Video: {found.video}" if found.video else ""))


def collect(found: argparse.Namespace) -> None:
    from parlkit.training.collection import write_rollouts

    saved, options = _open(found), {name: getattr(found, name) for name in ("epsilon", "noise", "seed", "quiet")}
    print(
        write_rollouts(saved.agent, _source(found, saved), found.out, found.transitions, origin=saved.origin, **options)
    )


def export(found: argparse.Namespace) -> None:
    from parlkit.training.saving.export import write_policy

    print(write_policy(_open(found).agent, found.out, found.format)[1])


def _add_saved_policy(parser: Parser, recipes: Recipes) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run's folder, or a policy file")
    parser.add_argument(
        "--checkpoint",
        choices=["auto", "last", "best"],
        default="auto",
        help="auto is best if it has limits, else last",
    )
    group = parser.add_argument_group("Your own code, which is never imported unless you name it again")
    group.add_argument("--algorithm", metavar="FILE.py:CLASS", help="your own recipe, if the run used one")
    code = {name: field for cls in recipes.values() for name, field in fields_of(cls).items() if name not in _UNUSED}
    code = {name: field for name, field in code.items() if field.metadata.get("code")}
    for name, field in code.items():
        group.add_argument(
            f"--{name}",
            metavar="FILE.py:NAME",
            nargs="+" if get_origin(field.type) is tuple else None,
            help=field.metadata["help"].replace("%", "%%"),
        )
    parser.set_defaults(code=list(code))


def _add_env(parser: Parser) -> None:
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="the random seed of the episodes [0]")
    parser.add_argument("--env", metavar="ID", help="the env to act in [the run's]")
    parser.add_argument(
        "--env_kwargs", nargs="*", default=[], metavar="TEXT", help="the env's arguments, over the run's"
    )
    parser.add_argument("--engine", choices=["auto", "compiled", "eager"], default="auto", help="as in training [auto]")
    parser.add_argument("--device", choices=["auto", "cpu", "gpu"], default="auto", help="as in training [auto]")


def _open(found: argparse.Namespace) -> Saved:
    from parlkit.recipes.loading import open_saved

    code = {name: getattr(found, name) for name in found.code}
    return open_saved(found.run, found.checkpoint, found.algorithm, code, found.engine, found.device)


def _source(found: argparse.Namespace, saved: Saved) -> EnvSource:
    return saved.env_source(found.env, keyword_arguments(found.env_kwargs))


def _estimate(found: argparse.Namespace, saved: Saved, given: dict[str, Any]) -> None:
    from parlkit.offline.fqe import discount_of

    settings, episodes = saved.settings, None
    offline = {name: getattr(settings, name) for name in OfflineSettings.parsing if saved.fingerprint is not None}
    options = offline | given
    if found.env_kwargs and not found.env:
        warn("--env_kwargs has no effect without --env.")
    env = _source(found, saved) if found.env else saved.agent.spaces
    data = parlkit.datasets.load(options.pop("data"), env, **options)
    for note in data.notes:
        inform(note)
    if saved.fingerprint == data.fingerprint:
        if held_out := getattr(settings, "held_out", 0):
            episodes = data.held_out(held_out)
        else:
            warn(
                "The policy learned from all of these episodes, so the estimate may flatter it. Train with --held_out."
            )
    updates = getattr(settings, "estimate_updates", 0) or OfflineSettings.estimate_updates  # as the run's own had
    result = parlkit.recipes.estimate(
        saved.agent, data, episodes, gamma=discount_of(settings), updates=updates, seed=found.seed
    )
    for warning in result.warnings:
        warn(warning)
    print(result)
