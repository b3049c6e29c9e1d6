"""`parlkit.export`, `parlkit.collect` and `parlkit.compare`, which take a saved run or an agent.

Recurring arguments:
    policy: A run, its folder, one of its policy files, or an agent. Except for `export`, also a controller.
    checkpoint: `auto`, `last` or `best`, as for `load`.
    algorithm: Your own recipe, as for `load`.
    **code: Your own `model` and the like, as for `load`.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from parlkit.agents.agent import Agent, PathLike
from parlkit.agents.env_agent import EnvAgent
from parlkit.envs.makers import EnvFactory
from parlkit.envs.stepper import TEST
from parlkit.errors import require
from parlkit.limits import limits_of
from parlkit.notices import inform
from parlkit.recipes import Recipe
from parlkit.recipes.loading import Saved, open_policy
from parlkit.training.collection import write_rollouts
from parlkit.training.comparison import Comparison, compared
from parlkit.training.evaluation import as_actor, keys_in
from parlkit.training.games.seating import sides_of
from parlkit.training.report import figures, write_report
from parlkit.training.saving.export import write_policy


def export(
    policy: PathLike | Agent,
    out: PathLike,
    format: str = "onnx",
    *,
    checkpoint: str = "auto",
    algorithm: str | type[Recipe] | None = None,
    **code: object,
) -> list[Path]:
    """`parlkit export`, from Python: write a policy that maps raw observations to env actions without parlkit.

    Each file is reloaded and compared with the agent before it is written. It returns their paths.

    Args:
        out: the file to write, or for `paddle`, the start of its files' names.
        format: `onnx`, or `paddle` for Paddle Inference.
    """
    agent = open_policy(policy, checkpoint, algorithm, code, "auto", "cpu").agent
    files, summary = write_policy(agent, Path(out), format)
    inform(summary)
    return files


def collect(
    policy: Any,
    out: PathLike,
    transitions: int,
    *,
    env: str | EnvFactory | None = None,
    env_kwargs: dict[str, Any] | None = None,
    epsilon: float = 0.0,
    noise: float = 0.0,
    seed: int = 0,
    quiet: bool = False,
    info: Sequence[str] = (),
    checkpoint: str = "auto",
    algorithm: str | type[Recipe] | None = None,
    **code: object,
) -> Path:
    """`parlkit collect`, from Python: write a policy's rollouts to a data set, and return its path.

    Args:
        out: a new HDF5 file.
        transitions: env steps to take.
        env: a Gymnasium id or a function that builds an env; by default the run's. Others need one.
        env_kwargs: arguments for the env, over the run's.
        epsilon: the probability of a uniformly random action in place of the greedy one.
        noise: the standard deviation of Gaussian noise on continuous actions, which are scaled to [-1, 1].
        seed: the random seed of the episodes and of that exploration.
        quiet: show no progress bar.
        info: keys of numbers in `info` to keep as columns, besides those of the run's limits.
    """
    opened = open_policy(policy, checkpoint, algorithm, code)
    options: dict[str, Any] = {"epsilon": epsilon, "noise": noise, "seed": seed, "quiet": quiet}
    options |= {"origin": opened.origin, "info": [*opened.settings._cost_keys, *keys_in(info)]}
    inform(write_rollouts(opened.agent, opened.env_source(env, env_kwargs), Path(out), transitions, **options))
    return Path(out)


def compare(
    policy: Any,
    other: Any,
    env: str | EnvFactory | None = None,
    episodes: int = 30,
    *,
    env_kwargs: dict[str, Any] | None = None,
    limit: Mapping[str, float] | None = None,
    episode_limit: Mapping[str, float] | None = None,
    info: Sequence[str] = (),
    report: PathLike | None = None,
    seed: int = 0,
    max_steps: int | None = None,
    checkpoint: str = "auto",
    algorithm: str | type[Recipe] | None = None,
    **code: object,
) -> Comparison:
    """`parlkit eval --against`, from Python: play two policies on the same episodes, and give their differences.

    Args:
        other: the policy to set it against, of any of the same kinds.
        env: a Gymnasium id or a function that builds an env; by default that of the first run among the two.
        episodes: how many each plays.
        env_kwargs: arguments for the env, over the run's.
        limit: bounds on the mean of a number in `info`, by its key, over those of that run.
        episode_limit: the same for its sum over an episode.
        info: further keys whose means to compare.
        report: an .html file to write, with the table and with pictures of how the two act.
        seed: decides the episodes' reset seeds.
        max_steps: an episode that lasts this long is cut off; by default as in that run.
    """
    if report is not None:
        require(Path(report).suffix.lower() in (".html", ".htm"), f"A report is an .html file, not {report}.")
        figures()  # which may not be installed
    both = [open_policy(each, checkpoint, algorithm, code, if_needed=True) for each in (policy, other)]
    agents = [each for each in both if isinstance(each.agent, EnvAgent)]
    lead = next((each for each in both if isinstance(each, Saved)), (agents or both)[0])
    require(
        len({tuple(name.rpartition(":")[2] for name in each.agent.wrappers) for each in agents}) < 2,
        "The two policies learned under different --wrappers, so no one env suits both. Evaluate each on its own.",
    )
    settings, source = lead.settings, lead.env_source(env, env_kwargs)
    limits = limits_of({**settings.limit, **(limit or {})}, {**settings.episode_limit, **(episode_limit or {})})
    names = [_name_of(each) for each in (policy, other)]
    names = names if names[0] != names[1] else [f"{names[0]} (first)", f"{names[1]} (second)"]
    require(seed >= 0, f"The seed must be 0 or more, not {seed}.")
    with source.unbounded().open(seed=seed, family=TEST, max_steps=max_steps or settings.eval_max_steps) as envs:
        actors = [as_actor(each.agent, envs.spaces) for each in both]
        competes = envs.spaces.seats or any(map(sides_of, actors))
        require(not competes, "In this env, policies play against each other. Give the other as --opponent.")
        found, steps = compared(dict(zip(names, actors, strict=True)), envs, episodes, limits, keys_in(info))
    if report is not None:
        write_report(Path(report), source, found, actors, steps)
    return found


def _name_of(policy: Any) -> str:
    if isinstance(policy, str | os.PathLike):
        return os.fspath(policy)
    return getattr(policy, "__name__", type(policy).__name__)
