"""`parlkit.sweep`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from parlkit import user_code
from parlkit.distributed.cluster import connected, node_resources
from parlkit.envs.makers import EnvFactory
from parlkit.errors import RunError, UsageError, require
from parlkit.notices import warn
from parlkit.offline.selection import CLONING
from parlkit.recipes import Recipe, resolve
from parlkit.recipes.registry import BUILT_IN
from parlkit.settings.base import checked_values, fields_of
from parlkit.settings.config_files import with_config
from parlkit.settings.fields import as_text, checked, recorded
from parlkit.sweeps import search
from parlkit.sweeps.line_up import OFFLINE, Algorithms, joint_settings, line_up
from parlkit.sweeps.processes import IN_A_SWEEP, start_training
from parlkit.sweeps.remote_runs import RemoteRun
from parlkit.sweeps.sweep import Start, Trial, run_trials
from parlkit.training.logs.standings import Standing
from parlkit.training.saving.folder import new_folder

_NOT_FOR_CLONING = ("gamma", "layer_norm", "preset", "model", "model_kwargs")


def sweep(
    algorithm: Algorithms,
    env: str | EnvFactory | None = None,
    *,
    seeds: Sequence[int] = (0, 1, 2),
    grid: Mapping[str, Sequence[object]] | None = None,
    random: Mapping[str, Sequence[object] | str] | None = None,
    trials: int | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    **settings: Any,
) -> list[Standing]:
    """`parlkit sweep`, from Python: train over seeds and settings, and return each trial's `Standing`, best first.

    Each run is a new process, which imports the file of any class that you give. So in a script, call this under
    `if __name__ == "__main__":`.

    With logged data and no env, the trials are ranked by fitted Q evaluation, cloning is one of them, and one
    `Standing` has the `recommended` run.

    Args:
        algorithm: a name such as `dqn`; or your own recipe, as the class, `file.py:Class` or `module:Class`. It may be
            a list of those, or `offline` for all that learn from logged data. Each gets the settings that it has.
        env: a Gymnasium id, `module:Id-v0`, or a function that builds an env.
        seeds: the seeds with which each trial is run.
        grid: values by setting, of which every combination is tried, as in `{"n_step": [1, 3]}`.
        random: by setting, a list of values to draw from, or a range: `"0.9:0.999"` or `"log:1e-4:1e-2"`.
        trials: how many draws to make from `random`; 10 by default.
        workers: runs at a time; by default one for each core.
        cluster: the HOST:PORT of a Ray cluster to run them on, or `local` for a private Ray.
        **settings: those that all runs share. `logdir` is the sweep's folder, and `resume=True` goes on with it.
    """
    require(
        IN_A_SWEEP not in os.environ,
        'A run of a sweep imported your file, which started the sweep again. Call it under if __name__ == "__main__".',
    )
    recipes = line_up(algorithm)
    cls = joint_settings(list(recipes.values()))
    require("seed" not in settings, "A sweep takes its seeds as --seeds 0 1 2, not --seed.")
    given, implied = with_config(cls, checked_values(cls, settings | ({} if env is None else {"env": env})))
    shared = {name: value for name, value in given.items() if name not in search.OF_THE_SWEEP}
    require(given.get("logdir") or not given.get("resume"), "--resume needs the sweep's folder. Add --logdir.")
    require(min(1 if x is None else x for x in (trials, workers)) >= 1, "--trials and --workers must be 1 or more.")
    require(
        not cluster or not {"actors", "ray_address"} & given.keys(),
        "With --cluster, each run is one process on one node. Leave out --actors and --ray_address.",
    )
    require(given.get("actors") or not given.get("ray_address"), "To run a sweep on Ray, give --cluster ADDRESS.")
    require(not isinstance(seeds, int), "Give the seeds as a list, such as seeds=[0, 1, 2].")
    seeds = list(dict.fromkeys(checked(fields_of(cls)["seed"], seed) for seed in seeds))
    require(seeds, "A sweep needs at least one seed. Give seeds=[0, 1, 2], for example.")
    variations = search.variations(cls, grid or {}, random or {}, trials or 10, len(seeds))
    if trials and not random:
        warn("--trials has no effect without --random.")
    if "seed" in given:
        warn("The seed in --config has no effect on a sweep, which takes --seeds.")
    for name in [name for name in variations[0] if name in settings]:
        warn(f"--{name} has no effect, because the sweep varies it.")

    _flags(shared)  # refuses what a new process can't be sent, before an env is built from it
    own = next(iter(recipes.values()))
    if implied:  # a run's config.json: its runs are told whatever they would not come to by themselves
        usual, repeated = (vars(resolve(own, _its_own(own, values))) for values in (shared, implied | shared))
        shared |= {name: repeated[name] for name in implied if name != "seed" and usual.get(name) != repeated.get(name)}
    first = resolve(own, _its_own(own, shared | variations[0]))  # shows any mistake now
    if first.unit == "updates":
        recipes, shared = _for_the_data(recipes, first, shared, variations[0], fitting_only=algorithm == OFFLINE)
    planned = _trials(recipes, shared, variations)
    title = "offline" if len(recipes) > 1 and first.unit == "updates" else first.algorithm
    path = Path(given["logdir"]) if given.get("logdir") else new_folder(f"sweep-{title}", first.env or "data")
    with _workers(cluster, given.get("threads", 1)) as (room, start):
        resume = given.get("resume", False)
        standings = run_trials(path, planned, seeds, workers or room, resume, start, bool(first.env), shared)
    if not any(standing.scores for standing in standings):
        raise RunError(f"Every run failed. Each one's output.txt under {path} says why.")
    return standings


def _for_the_data(
    recipes: dict[Any, type[Recipe]], first: Any, shared: dict[str, Any], varied: dict[str, Any], fitting_only: bool
) -> tuple[dict[Any, type[Recipe]], dict[str, Any]]:
    """The recipes and the shared settings of a sweep on logged data. With no env, all are estimated in one way."""
    data = first.make_dataset()
    if fitting_only and data.spaces.discrete:
        recipes = {name: cls for name, cls in recipes.items() if getattr(cls, "_takes_discrete", True)}
    if first.env:
        return recipes, shared
    for name in varied.keys() & {"data", "held_out", "estimate_gamma", *first.reading}:
        raise UsageError(f"Estimates can't be compared if --{name} varies. Give it one value, or give --env.")
    require(
        first.estimate_updates and data.has_rewards and len(data.held_out(first.held_out)),
        "With no --env, trials are ranked by estimates, which need rewards, two whole episodes or more, and "
        "--held_out and --estimate_updates above 0.",
    )
    cloning = {} if BUILT_IN[CLONING] in recipes.values() else {CLONING: BUILT_IN[CLONING]}
    return recipes | cloning, {"estimate_gamma": shared.get("gamma", Recipe.gamma)} | shared


def _trials(recipes: dict[Any, type[Recipe]], shared: dict[str, Any], variations: list[dict[str, Any]]) -> list[Trial]:
    trials, recorded_as = {}, [cls.algorithm for cls in recipes.values()]
    for given, cls in recipes.items():
        name = given if isinstance(given, str) else _name_of(cls)
        title = cls.algorithm if recorded_as.count(cls.algorithm) == 1 else name.rpartition(":")[2]
        # Cloning that is there as the baseline has no use for these, or can't take another algorithm's.
        unfit = _NOT_FOR_CLONING if cls is BUILT_IN[CLONING] and len(recipes) > 1 else ()
        for varied in variations:
            varied, values = (_its_own(cls, each, unfit) for each in (varied, shared | varied))
            label = " ".join(filter(None, [title if len(recipes) > 1 or not varied else "", _label(varied)]))
            trials[name, label] = Trial(label, varied, [name, *_flags(values)], cls.algorithm, tuple(cls.omits))
    return list(trials.values())


def _its_own(cls: type[Recipe], values: dict[str, Any], unfit: Sequence[str] = ()) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name in fields_of(cls) and name not in unfit}


def _name_of(cls: type[Recipe]) -> str:
    return cls.algorithm if BUILT_IN.get(cls.algorithm) is cls else user_code.importable_name(cls, cls.__name__)


def _label(varied: Mapping[str, object]) -> str:
    return " ".join(f"{name}={as_text(value)}" for name, value in varied.items())


def _importable(setting: str, value: object) -> object:
    require(value != "<data>", "Each run of a sweep is a new process. Save the data as a file, and give its path.")
    return user_code.importable_name(value.value, f"your {setting}") if isinstance(value, user_code.Named) else value


def _flags(values: Mapping[str, object]) -> list[str]:
    words = []
    for name, value in sorted(values.items()):
        value = (
            tuple(_importable(name, each) for each in value) if isinstance(value, tuple) else _importable(name, value)
        )
        require(
            not callable(value) or not user_code.is_code(recorded(value)),
            f"A sweep's runs are new processes, and can't be sent your function for {name}. Use parlkit.schedules.",
        )
        words += [f"--{name}", *map(as_text, value)] if isinstance(value, tuple) else [f"--{name}={as_text(value)}"]
    return words


@contextmanager
def _workers(cluster: str | None, threads: int) -> Iterator[tuple[int, Start]]:
    """How many runs there is room for, and how to start one."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not cluster:
        yield max(1, cores // threads), start_training
        return
    with connected(cluster, cores) as ray:
        cpus = [int(node.get("CPU", 0)) for node in node_resources(ray)]
        require(
            max(cpus) >= threads, f"No node of the cluster has {threads} CPUs for a run. Lower --threads, or add one."
        )
        yield sum(own // threads for own in cpus), partial(RemoteRun, ray, threads)
