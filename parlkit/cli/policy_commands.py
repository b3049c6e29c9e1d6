"""The commands that take a saved policy: `eval`, `collect` and `export`."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_origin

import parlkit
from parlkit.cli.flags import Parser, add_flags, given_settings
from parlkit.cli.startup import import_paddle
from parlkit.errors import require
from parlkit.limits import Limit, limits_of, verdict
from parlkit.notices import inform, warn
from parlkit.settings.base import fields_of
from parlkit.settings.fields import keyword_arguments
from parlkit.settings.loops import OfflineSettings

if TYPE_CHECKING:
    from parlkit.envs import EnvSource
    from parlkit.recipes.loading import Saved, Unsaved

Recipes = Mapping[str, type]
Limits = dict[str, dict[str, Any]]  # what was given to each of the two flags
_LIMITS = ("limit", "episode_limit")
_RUN = "a run's folder or a policy file"
_ANY = f"{_RUN}; or a controller, as module:function or module:Class"
_UNUSED = ("env", "eval_env", "hooks", "controller", "opponent")  # code that a saved policy doesn't need


def add_eval(parser: Parser, recipes: Recipes) -> None:
    _add_saved_policy(parser, recipes, f"{_ANY}; or an offline sweep's folder, to settle its choice")
    parser.add_argument(
        "--episodes",
        type=int,
        metavar="N",
        help="episodes to play [10; 30 with --against; 3 for a sweep; 200 in a match]",
    )
    parser.add_argument("--info", nargs="+", metavar="KEY", help="also give the means of these numbers in info")
    add_flags(parser, OfflineSettings, _LIMITS)
    parser.add_argument(
        "--against", metavar="OTHER", help="compare it with this policy or controller, on the same episodes"
    )
    parser.add_argument(
        "--report", type=Path, metavar="FILE.html", help="write that comparison as a page, with pictures"
    )
    parser.add_argument(
        "--opponent", metavar="OTHER", help="where agents compete, the policy or controller to beat [random]"
    )
    parser.add_argument("--video", type=Path, metavar="FILE", help="record the episodes to an .mp4 or a .gif")
    parser.add_argument("--eval_max_steps", type=int, metavar="N", help="cut an episode off here [the run's]")
    _add_env(parser)
    group = parser.add_argument_group("With no env: estimate the return from logged data")
    add_flags(group, OfflineSettings, ("data", *OfflineSettings.parsing))


def add_collect(parser: Parser, recipes: Recipes) -> None:
    _add_saved_policy(parser, recipes, _ANY)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a new HDF5 file")
    parser.add_argument("--transitions", type=int, required=True, metavar="N", help="env steps to take")
    parser.add_argument("--epsilon", type=float, default=0.0, metavar="X", help="probability of a random action [0]")
    parser.add_argument(
        "--noise", type=float, default=0.0, metavar="X", help="standard deviation of noise on actions in [-1, 1] [0]"
    )
    parser.add_argument(
        "--info", nargs="+", metavar="KEY", help="keep these numbers of info, besides the run's limits'"
    )
    parser.add_argument("--quiet", action="store_true", help="show no progress bar")
    _add_env(parser)


def add_export(parser: Parser, recipes: Recipes) -> None:
    _add_saved_policy(parser, recipes, _RUN)
    parser.add_argument("--format", choices=["onnx", "paddle"], default="onnx", help="ONNX, or Paddle Inference [onnx]")
    parser.add_argument("--out", type=Path, required=True, metavar="PATH", help="a file, or for paddle a prefix")
    parser.set_defaults(engine="auto", device="cpu")


def evaluate(found: argparse.Namespace) -> None:
    given = given_settings(found, OfflineSettings)
    limits = {name: given.pop(name, {}) for name in _LIMITS}
    require(found.against or not found.report, "A report compares two policies. Add --against OTHER.")
    require(not (found.against and "data" in given), "--against needs an env. With --data, estimate each on its own.")
    require(not (found.against and found.opponent), "Give --opponent for a match, or --against for a comparison.")
    import_paddle()
    if "data" in given:
        _warn_of_unused(found, "with --data", "opponent", "episodes", "video", "eval_max_steps", "info")
        _estimate(found, _open(found), given, limits)
        return
    for name in given:
        warn(f"--{name} has no effect without --data.")
    if found.against:
        _compare(found, limits)
    elif Path(found.run, "sweep.json").exists():
        _settle(found, limits)
    else:
        _score(found, _open(found), limits)


def collect(found: argparse.Namespace) -> None:
    import_paddle()
    from parlkit.training.collection import write_rollouts

    saved, options = _open(found), {name: getattr(found, name) for name in ("epsilon", "noise", "seed", "quiet")}
    options |= {"origin": saved.origin, "info": [*saved.settings._cost_keys, *(found.info or ())]}
    print(write_rollouts(saved.agent, _source(found, saved), found.out, found.transitions, **options))


def export(found: argparse.Namespace) -> None:
    import_paddle()
    from parlkit.training.saving.export import write_policy

    print(write_policy(_open(found).agent, found.out, found.format)[1])


def _score(found: argparse.Namespace, saved: Saved | Unsaved, given: Limits) -> None:
    from parlkit.recipes.loading import open_policy
    from parlkit.training.games.seating import sides_of
    from parlkit.training.logs.info_curves import InfoMeans

    source, opponent = _source(found, saved), found.opponent
    if opponent not in (None, "random"):
        code = {name: getattr(found, name) for name in found.code}
        opponent = open_policy(opponent, "auto", found.algorithm, code, if_needed=True).agent
    is_match = opponent or source.spaces.seats or (hasattr(saved.agent, "spaces") and sides_of(saved.agent))
    episodes = (200 if is_match else 10) if found.episodes is None else found.episodes
    cap = saved.settings.eval_max_steps if found.eval_max_steps is None else found.eval_max_steps
    limits, info = _limits(saved, given), found.info or []
    keys = [*info, *(limit.key for limit in limits)]
    logged = InfoMeans(saved.settings.log_info)
    options = {"video": found.video, "info": keys, "opponent": opponent, "watch": lambda step: logged.add(step.info)}
    played = parlkit.evaluate(saved.agent, source, episodes, seed=found.seed, max_steps=cap, **options)
    for seat, record in played.by_seat.items():
        print(f"As {seat}, against {found.opponent or 'random'}: {record}.")
    if limits:
        print(verdict(played._against(limits)))
    per_step = logged.take() | {key: played.mean_of(key) for key in info}
    means = "".join(f", {key} per step {mean:.5g}" for key, mean in per_step.items())
    print(f"{source.name}: {played}{means}." + (f" Video: {found.video}" if found.video else ""))


def _compare(found: argparse.Namespace, limits: Limits) -> None:
    _warn_of_unused(found, "with --against", "video")
    options = {"info": found.info or (), "report": found.report, "max_steps": found.eval_max_steps, **limits}
    print(parlkit.compare(found.run, found.against, checkpoint=found.checkpoint, **options, **_playing(found)))
    if found.report:
        print(f"Report: {found.report}")


def _settle(found: argparse.Namespace, limits: Limits) -> None:
    from parlkit.offline.selection import summary

    require(found.env, "To settle a sweep's choice by real episodes, give --env. To score one run, give its folder.")
    require(not any(limits.values()), "A sweep's choice is settled by its own limits. Leave these out.")
    _warn_of_unused(found, "on a sweep", "video", "eval_max_steps", "info")
    parlkit.sweeps.settle(found.run, **_playing(found))
    print(summary(Path(found.run)))


def _playing(found: argparse.Namespace) -> dict[str, Any]:
    """The arguments that `compare` and `settle` share."""
    names = ["env", "episodes", "seed", "algorithm", *found.code]
    given = {name: getattr(found, name) for name in names if getattr(found, name) is not None}
    return given | {"env_kwargs": keyword_arguments(found.env_kwargs)}


def _limits(saved: Saved | Unsaved, given: Limits) -> list[Limit]:
    return limits_of(*(getattr(saved.settings, name) | given[name] for name in _LIMITS))


def _warn_of_unused(found: argparse.Namespace, when: str, *names: str) -> None:
    for name in names:
        if getattr(found, name) is not None:
            warn(f"--{name} has no effect {when}.")


def _add_saved_policy(parser: Parser, recipes: Recipes, kinds: str) -> None:
    parser.add_argument("run", metavar="POLICY", help=kinds)
    parser.add_argument(
        "--checkpoint",
        choices=["auto", "last", "best"],
        default="auto",
        help="which policy of a run to take; auto is best if it has limits, and else last [auto]",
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


def _open(found: argparse.Namespace) -> Saved | Unsaved:
    from parlkit.recipes.loading import open_policy

    code = {name: getattr(found, name) for name in found.code}
    shared = bool(getattr(found, "opponent", None))  # the code may then be meant for the other
    return open_policy(found.run, found.checkpoint, found.algorithm, code, found.engine, found.device, shared)


def _source(found: argparse.Namespace, saved: Saved | Unsaved) -> EnvSource:
    return saved.env_source(found.env, keyword_arguments(found.env_kwargs))


def _estimate(found: argparse.Namespace, saved: Saved | Unsaved, given: dict[str, Any], levels: Limits) -> None:
    from parlkit.offline.fqe import discount_of, estimated_costs

    settings, episodes, limits = saved.settings, None, _limits(saved, levels)
    offline = {name: getattr(settings, name) for name in OfflineSettings.parsing if saved.fingerprint is not None}
    options = offline | given
    if found.env_kwargs and not found.env:
        warn("--env_kwargs has no effect without --env.")
    env = _source(found, saved) if found.env else getattr(saved.agent, "spaces", None)
    data = parlkit.datasets.load(options.pop("data"), env, extras=[limit.key for limit in limits], **options)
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
    fit: dict[str, Any] = {"gamma": discount_of(settings), "updates": updates, "seed": found.seed}
    result = parlkit.recipes.estimate(saved.agent, data, episodes, **fit)
    for warning in result.warnings:
        warn(warning)
    if limits:
        print(verdict(estimated_costs(saved.agent, data, limits, episodes, **fit), ", by estimate"))
    print(result)
