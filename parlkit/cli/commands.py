"""The subcommands. Each imports what it needs only when it runs, so that `--help` is instant."""

import argparse
import io
import sys
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

import parlkit
from parlkit.cli import policy_commands, sweep_command
from parlkit.cli.exit_status import command
from parlkit.cli.flags import Parser, add_flags, add_settings, describe, given_settings, title_of
from parlkit.cli.startup import import_paddle
from parlkit.errors import require
from parlkit.recipes import Recipe, registry
from parlkit.settings.loops import OfflineSettings
from parlkit.sweeps.line_up import OFFLINE, joint_settings, line_up

_OWN = "Your own recipe is named as file.py:Class or module:Class."


@command
def main(argv: Sequence[str] | None = None) -> None:
    """Run the `parlkit` command.

    Args:
        argv: the words after `parlkit`; by default the process's own.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a letter of the user's own names
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    found = build_parser(words).parse_args(words)
    found.run_command(found)


def build_parser(words: Sequence[str] = ()) -> Parser:
    """If `words` name a recipe of the user's, its settings become flags too."""
    parser = Parser(prog="parlkit", description="Reinforcement learning on PaddlePaddle.")
    parser.add_argument("--version", action="version", version=f"parlkit {parlkit.__version__}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    def add(name: str, function: Callable[[argparse.Namespace], None], summary: str) -> Parser:
        subparser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        subparser.set_defaults(run_command=function)
        return subparser

    recipes = registry.BUILT_IN | _own_recipe(words)
    _add_algorithms(add("train", _train, "train an agent"), recipes, words, "train")
    policy_commands.add_eval(
        add("eval", policy_commands.evaluate, "score a policy or a controller, or compare two"), recipes
    )
    collect = add("collect", policy_commands.collect, "write a policy's or a controller's rollouts to a data set")
    policy_commands.add_collect(collect, recipes)

    inspect = add("inspect", _inspect, "show what is understood of a data set")
    inspect.add_argument("files", type=Path, nargs="+", metavar="FILE", help="one, or several from one env")
    add_flags(inspect, OfflineSettings, ("env", *OfflineSettings.reading))

    export = add("export", policy_commands.export, "write a policy that runs without parlkit")
    policy_commands.add_export(export, recipes)

    plot = add("plot", _plot, "draw curves over seeds, with their spread")
    plot.add_argument("runs", type=Path, nargs="*", metavar="RUN", help="folders of runs, or folders that hold them")
    plot.add_argument("--out", type=Path, required=True, metavar="FILE", help="a .png, .svg or .pdf")
    plot.add_argument(
        "--metric", nargs="+", action="extend", default=[], metavar="NAME", help="columns of metrics.csv [eval/return]"
    )
    plot.add_argument(
        "--labels", nargs="+", default=[], metavar="TEXT", help="a name for each RUN, which makes one line"
    )

    sweep = add("sweep", sweep_command.sweep, "train over seeds and settings, and rank the results")
    several = {name: joint_settings(list(line_up(name).values())) for name in [OFFLINE, *_several(words)]}
    _add_algorithms(sweep, recipes | several, words, "sweep")
    return parser


def _several(words: Sequence[str]) -> list[str]:
    """The word after `sweep`, if it names several algorithms."""
    named = words[1:2] if list(words[:1]) == ["sweep"] else []
    return [word for word in named if word == OFFLINE or ("," in word and not word.startswith("-"))]


def _own_recipe(words: Sequence[str]) -> dict[str, type[Recipe]]:
    """The one that follows `train`, `sweep` or `--algorithm`, if it is not built in."""
    if len(words) > 1 and words[0] in ("train", "sweep"):
        names, flag = [] if words[1].startswith("-") or _several(words) else [words[1]], "The algorithm"
    else:
        parts = [part for word in words for part in word.split("=", 1)]
        names, flag = [name for before, name in pairwise(parts) if before == "--algorithm"], "--algorithm"
    return {name: registry.find_recipe(name, flag) for name in names if name not in registry.BUILT_IN}


def _add_algorithms(parser: Parser, recipes: dict[str, type[Recipe]], words: Sequence[str], verb: str) -> None:
    choices = parser.add_subparsers(
        title="algorithms", description=_OWN, dest="algorithm", required=True, metavar="ALGORITHM"
    )
    for name, cls in recipes.items():
        own = choices.add_parser(name, help=title_of(cls).replace("%", "%%"), **describe(cls))
        own.set_defaults(recipe=cls)
        if list(words[:2]) == [verb, name]:
            add_settings(own, cls, sweep_command.add_sweep if verb == "sweep" else None)
    if list(words[:1]) == [verb] and not recipes.keys() & set(words[1:2]):
        for name, entry in registry.installed().items():
            choices.add_parser(name, help=f"installed, from {entry.module}")


def _train(found: argparse.Namespace) -> None:
    given = given_settings(found, found.recipe)
    import_paddle()
    print(parlkit.train(found.recipe, **given))


def _inspect(found: argparse.Namespace) -> None:
    options = given_settings(found, OfflineSettings)
    print(parlkit.datasets.load(found.files, **options, needs_rewards=False))


def _plot(found: argparse.Namespace) -> None:
    from parlkit.training.logs.plots import plot

    # In `--metric NAME RUN`, argparse takes the run for another metric.
    runs = found.runs or [Path(word) for word in found.metric[1:] if Path(word).is_dir()]
    require(runs, "There is no run to plot. Give a run's folder, or a folder that holds some.")
    plot(
        runs, found.out, found.metric[:1] + [word for word in found.metric[1:] if Path(word) not in runs], found.labels
    )
    print(f"Wrote {found.out}")
