"""Rebuilds a saved agent."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from parlkit.agents.agent import PathLike
from parlkit.agents.env_agent import EnvAgent
from parlkit.engine.tensors import random_state_kept
from parlkit.envs import EnvSource, Spaces
from parlkit.errors import require
from parlkit.recipes import parts
from parlkit.recipes.catalogue import settings_class
from parlkit.recipes.hierarchy import saved_subgoals
from parlkit.recipes.resolving import names_users_code, saved_settings
from parlkit.recipes.settings import HDQNSettings, NetworkSettings
from parlkit.recipes.user_models import find
from parlkit.recipes.wiring import build_agent, build_hierarchy
from parlkit.training.folder import read_policy


class Saved(NamedTuple):
    agent: EnvAgent
    settings: NetworkSettings
    fingerprint: int | None  # of an offline run's data

    def env_source(self, env: str | None = None, kwargs: dict[str, Any] | None = None) -> EnvSource:
        """The run's env, or `env` in its place, with the run's preprocessing."""
        own = self.settings.env
        require(
            env or own, "This run learned from logged data, and names no env. Give --env, or --data for an estimate."
        )
        require(
            env or not names_users_code(own),
            f"This run uses your own env, {own}, and code is never imported on a file's say-so. Name it with --env.",
        )
        inherited = self.settings.env_kwargs if env in (None, own) else {}
        settings = replace(self.settings, env=env or own, env_kwargs=inherited | (kwargs or {}))
        return parts.env_source(settings, spaces=self.agent.spaces)


def load(
    run: PathLike,
    checkpoint: str = "last",
    *,
    model: Any = None,
    meta_model: Any = None,
    subgoals: Any = None,
    engine: str = "auto",
) -> Any:
    """The agent of a run's folder, or of one policy or checkpoint file. It needs no env.

    `checkpoint` is "last", the policy at the end of training or at the newest checkpoint, or "best", the
    one that scored highest in the run's periodic evaluations. If the run used your own Model, pass its
    class as `model`: code is never imported on a file's say-so. The same goes for h-DQN's `meta_model`, and for
    `subgoals` that have a function. The agent has no replay memory.
    """
    return open_saved(run, checkpoint, {"model": model, "meta_model": meta_model, "subgoals": subgoals}, engine).agent


def open_saved(run: PathLike, checkpoint: str, code: Mapping[str, Any], engine: str, device: str = "auto") -> Saved:
    """`code` has the user's model, meta_model and subgoals: each as an object, by name, or None."""
    path = Path(run)
    state = read_policy(path, checkpoint)
    config = state["config"]
    cls = settings_class(config["algorithm"])
    here: dict[str, Any] = {"engine": engine, "device": device, "threads": 1}
    settings = cls(**saved_settings(cls, config, path) | here)
    model, meta_model = (_users_model(settings, name, code.get(name)) for name in ("model", "meta_model"))
    spaces = Spaces.from_json(config["spaces"])
    agent: EnvAgent
    with random_state_kept():  # building seeds Paddle, and loading should leave that alone
        if isinstance(settings, HDQNSettings):
            subgoals = saved_subgoals(state["policy"], spaces, code.get("subgoals"))
            agent = build_hierarchy(settings, spaces, subgoals, (meta_model, model), (None, None))
        else:
            agent = build_agent(settings, spaces, model, memory=None)
    agent.set_policy(state["policy"])
    return Saved(agent, settings, config.get("data_crc32"))


def _users_model(settings: NetworkSettings, name: str, given: Any) -> Any:
    used = getattr(settings, name, None)
    require(
        given is not None or not used,
        f"This run uses your own Model, {used}, and code is never imported on a file's say-so. "
        f"Pass its class as {name}=, or name it with --{name}.",
    )
    return find(given, f"--{name}") if isinstance(given, str) else given
