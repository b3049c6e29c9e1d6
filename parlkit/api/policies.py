"""`parlkit.export` and `parlkit.collect`, which take a saved run or an agent.

Recurring arguments:
    policy: A run, its folder, one of its policy files, or an agent.
    checkpoint: `auto`, `last` or `best`, as for `load`.
    algorithm: Your own recipe, as for `load`.
    **code: Your own `model` and the like, as for `load`.
"""

from pathlib import Path
from typing import Any

from parlkit.agents.agent import Agent, PathLike
from parlkit.envs.makers import EnvFactory
from parlkit.errors import UsageError, require
from parlkit.notices import inform
from parlkit.recipes import Recipe
from parlkit.recipes.loading import open_saved
from parlkit.training.collection import write_rollouts
from parlkit.training.evaluation import source_for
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
    if isinstance(policy, Agent):
        agent = _as_it_is(policy, checkpoint, algorithm, code)
    else:
        agent = open_saved(policy, checkpoint, algorithm, code, device="cpu").agent
    files, summary = write_policy(agent, Path(out), format)
    inform(summary)
    return files


def collect(
    policy: PathLike | Agent,
    out: PathLike,
    transitions: int,
    *,
    env: str | EnvFactory | None = None,
    env_kwargs: dict[str, Any] | None = None,
    epsilon: float = 0.0,
    noise: float = 0.0,
    seed: int = 0,
    quiet: bool = False,
    checkpoint: str = "auto",
    algorithm: str | type[Recipe] | None = None,
    **code: object,
) -> Path:
    """`parlkit collect`, from Python: write a policy's rollouts to a data set, and return its path.

    Args:
        out: a new HDF5 file.
        transitions: env steps to take.
        env: a Gymnasium id or a function that builds an env; by default the run's. An agent needs one.
        env_kwargs: arguments for the env, over the run's.
        epsilon: the probability of a uniformly random action in place of the greedy one.
        noise: the standard deviation of Gaussian noise on continuous actions, which are scaled to [-1, 1].
        seed: the random seed of the episodes and of that exploration.
        quiet: show no progress bar.
    """
    if not isinstance(policy, Agent):
        saved = open_saved(policy, checkpoint, algorithm, code)
        agent, source, origin = saved.agent, saved.env_source(env, env_kwargs), saved.origin
    elif env is None:
        raise UsageError("An agent doesn't know its env. Give env=, or the run's folder in the agent's place.")
    else:
        agent, origin = _as_it_is(policy, checkpoint, algorithm, code), {}
        source = source_for(agent, env, env_kwargs)
    options: dict[str, Any] = {"epsilon": epsilon, "noise": noise, "seed": seed, "quiet": quiet}
    inform(write_rollouts(agent, source, Path(out), transitions, origin=origin, **options))
    return Path(out)


def _as_it_is(agent: Agent, checkpoint: str, algorithm: object, code: dict[str, object]) -> Any:
    names = list(code)
    if checkpoint == "best":
        names.append("checkpoint")
    if algorithm is not None:
        names.append("algorithm")
    require(not names, f"{' and '.join(names)} would choose what to load, and an agent is loaded. Leave that out.")
    require(
        hasattr(agent, "spaces"),
        f"{type(agent).__name__} doesn't know its env's spaces. Give a QAgent or the like, or save_inference_model.",
    )
    return agent
