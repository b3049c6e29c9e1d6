"""`parlkit.train`."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from parlkit import distributed, user_code
from parlkit.agents.agent import PathLike
from parlkit.envs.makers import EnvFactory
from parlkit.models import Model
from parlkit.recipes import Recipe, resolve
from parlkit.recipes.registry import find_recipe
from parlkit.settings.base import values_of
from parlkit.training import Hook, Run
from parlkit.training.experience import OpenExperience
from parlkit.training.logs import plots


def train(
    algorithm: str | type[Recipe] | Run,
    env: str | EnvFactory | None = None,
    *,
    model: Callable[..., Model] | str | None = None,
    hooks: Sequence[Hook | str] = (),
    experience: OpenExperience = distributed.experience,
    **settings: object,
) -> Run:
    """`parlkit train`, from Python. It returns the finished run, with its `agent`, `path` and `result`.

    Args:
        algorithm: a name such as `dqn`; or your own recipe, as the class, `file.py:Class` or `module:Class`. Or a
            `Run`, to go on with it, as in `train(run, steps=50_000)`. It keeps all but its hooks.
        env: a Gymnasium id, or a function that builds a new env or vector env, or its name as `module:function`.
        model: your own Model, as the class or its name.
        hooks: your own `Hook` objects, or their classes' names.
        experience: where the steps come from: by default the run's own envs, or Ray's actors if it has `actors`.
        **settings: the command's flags, such as `steps=20_000` or `config="tuned.toml"`. A learning rate may be a
            schedule: a function from the count of updates to a number. One that names code, such as h-DQN's
            `meta_model` and `subgoals`, may be the object itself.
    """
    given = settings | {name: value for name, value in {"env": env, "model": model}.items() if value is not None}
    if isinstance(algorithm, Run):
        given, algorithm = _to_go_on(algorithm) | given, type(algorithm.settings)
    if names := [hook for hook in hooks if isinstance(hook, str)]:
        given["hooks"] = names
    recipe = resolve(find_recipe(algorithm), given)
    return recipe.run_loop([hook for hook in hooks if not isinstance(hook, str)], experience)


def plot(
    runs: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    metric: str | Sequence[str] = (),
    labels: Sequence[str] = (),
) -> Any:
    """`parlkit plot`, from Python. It returns a Matplotlib figure, which a notebook shows.

    Runs that differ by their seed alone make one line: their median, in a band from the worst to the best.

    Args:
        runs: finished runs, their folders, or folders that hold some.
        out: a .png, .svg or .pdf to write.
        metric: the names of curves. By default it is the evaluation's Elo or return.
        labels: a name for each of `runs`, which then makes one line. By default the settings that differ name them.
    """
    paths = [Path(each) for each in ([runs] if isinstance(runs, str | os.PathLike) else runs)]
    return plots.plot(
        paths, None if out is None else Path(out), metric, [labels] if isinstance(labels, str) else labels
    )


def _to_go_on(run: Run) -> dict[str, object]:
    """What its folder doesn't hold."""
    values = values_of(run.settings)
    own = {name: value for name, value in values.items() if callable(value) or user_code.is_code(value)}
    return own | {"logdir": run.path, "resume": True, "quiet": values["quiet"]}
