"""The subcommands. Each imports what it needs only when it runs, so that `--help` is instant."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from parlkit import __version__
from parlkit.cli import data_commands
from parlkit.cli.flags import DEFAULTS_NOTE, Parser, add_settings, given_settings, keyword_arguments
from parlkit.cli.reporting import command
from parlkit.errors import require
from parlkit.recipes.catalogue import ALGORITHMS


@command
def main(argv: Sequence[str] | None = None) -> None:
    found = build_parser().parse_args(argv)
    found.action(found)


def build_parser() -> Parser:
    parser = Parser(prog="parlkit", description="Off-policy reinforcement learning on PaddlePaddle.")
    parser.add_argument("--version", action="version", version=f"parlkit {__version__}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    def add(name: str, action: Any, summary: str) -> Any:
        subparser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        subparser.set_defaults(action=action)
        return subparser

    _add_algorithms(add("train", _train, "train an agent"))

    evaluate = add("eval", _evaluate, "score a saved policy on fresh episodes")
    _add_saved_policy(evaluate)
    evaluate.add_argument("--episodes", type=int, default=10, metavar="N", help="episodes to play [10]")
    evaluate.add_argument("--video", type=Path, metavar="FILE", help="record them to an .mp4 or a .gif")
    evaluate.add_argument("--eval_max_steps", type=int, metavar="N", help="cut an episode off here [the run's]")
    _add_playing(evaluate)
    data_commands.add_estimate(evaluate)

    collect = add("collect", data_commands.collect, "write a saved policy's play to a data set")
    _add_saved_policy(collect)
    data_commands.add_collect(collect)
    _add_playing(collect)

    data_commands.add_inspect(add("inspect", data_commands.inspect, "show what is understood of a data set"))

    export = add("export", _export, "write a policy that runs without parlkit")
    _add_saved_policy(export)
    export.add_argument("--format", choices=["onnx", "paddle"], default="onnx", help="[onnx]")
    export.add_argument("--out", type=Path, required=True, metavar="PATH", help="a file, or for paddle a prefix")

    plot = add("plot", _plot, "draw curves over seeds, with their spread")
    plot.add_argument("runs", type=Path, nargs="+", metavar="RUN", help="folders of runs, or folders that hold them")
    plot.add_argument("--out", type=Path, required=True, metavar="FILE", help="a .png, .svg or .pdf")
    plot.add_argument("--metric", metavar="NAME", help="a column of metrics.csv [eval/return]")

    for sweep in _add_algorithms(add("sweep", _sweep, "train over seeds and settings, and rank the results")):
        group = sweep.add_argument_group("The sweep (--logdir is its folder, and --resume goes on with it)")
        many: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
        group.add_argument("--seeds", type=int, metavar="N", help="the seeds of each setting [0 1 2]", **many)
        group.add_argument("--grid", metavar="NAME=A,B", help="try every combination of these values", **many)
        group.add_argument("--random", metavar="NAME=SPEC", help="draw from A,B or LOW:HIGH or log:LOW:HIGH", **many)
        group.add_argument("--trials", type=int, default=10, metavar="N", help="draws for --random [10]")
        group.add_argument("--workers", type=int, metavar="N", help="runs at a time [one for each core]")
        group.add_argument("--cluster", metavar="ADDRESS", help="run them on the Ray cluster at HOST:PORT")
    return parser


def _add_algorithms(parser: Any) -> list[Any]:
    choices = parser.add_subparsers(title="algorithms", dest="algorithm", required=True, metavar="ALGORITHM")
    for name, cls in ALGORITHMS.items():
        add_settings(choices.add_parser(name, help=cls.__doc__, description=f"{cls.__doc__}. {DEFAULTS_NOTE}"), cls)
    return list(choices.choices.values())


def _add_saved_policy(parser: Any) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run's folder, or a policy file")
    parser.add_argument("--checkpoint", choices=["last", "best"], default="last", help="which policy [last]")
    parser.add_argument("--model", metavar="MODULE:CLASS", help="your own Model, if the run used one")
    parser.add_argument("--meta_model", metavar="MODULE:CLASS", help="the same for h-DQN's meta-controller")
    parser.add_argument("--subgoals", metavar="MODULE:NAME", help="h-DQN's Subgoals, if they have a function")


def _add_playing(parser: Any) -> None:
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="decides the episodes [0]")
    parser.add_argument("--env", metavar="ID", help="the env to play [the run's]")
    parser.add_argument("--env_kwargs", nargs="*", default=[], metavar="TEXT", help="arguments over the run's")
    parser.add_argument("--engine", choices=["auto", "compiled", "eager"], default="auto")
    parser.add_argument("--device", choices=["auto", "cpu", "gpu"], default="auto")


def _train(found: argparse.Namespace) -> None:
    given = given_settings(found, ALGORITHMS[found.algorithm])
    from parlkit.distributed import train

    print(train(found.algorithm, **given))


def _evaluate(found: argparse.Namespace) -> None:
    from parlkit.recipes.loading import open_saved
    from parlkit.training import evaluate

    saved = open_saved(found.run, found.checkpoint, vars(found), found.engine, found.device)
    if "data" in found:
        data_commands.estimate(found, saved)
        return
    source = saved.env_source(found.env, keyword_arguments(found.env_kwargs))
    cap = saved.settings.eval_max_steps if found.eval_max_steps is None else found.eval_max_steps
    evaluation = evaluate(saved.agent, source, found.episodes, seed=found.seed, max_steps=cap, video=found.video)
    print(f"{source.name}: {evaluation}." + (f" Video: {found.video}" if found.video else ""))


def _export(found: argparse.Namespace) -> None:
    from parlkit.recipes.loading import open_saved
    from parlkit.training.export import export

    require(found.out.name, "--out must name a file.")
    print(export(open_saved(found.run, found.checkpoint, vars(found), "auto", "cpu").agent, found.out, found.format))


def _plot(found: argparse.Namespace) -> None:
    from parlkit.training.plotting import plot

    plot(found.runs, found.out, found.metric)
    print(f"Wrote {found.out}")


def _sweep(found: argparse.Namespace) -> None:
    from parlkit.cli.sweeping import run_sweep

    run_sweep(found)
