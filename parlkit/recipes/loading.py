"""Rebuilds a saved agent."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import paddle

from parlkit.agents.agent import PathLike
from parlkit.agents.replay_agent import ReplayAgent
from parlkit.envs import EnvSource, Spaces
from parlkit.errors import require
from parlkit.recipes import parts
from parlkit.recipes.catalogue import settings_class
from parlkit.recipes.resolving import names_users_code, saved_settings
from parlkit.recipes.settings import NetworkSettings
from parlkit.recipes.user_models import find_class
from parlkit.recipes.wiring import build_agent
from parlkit.training.folder import read_policy


class Saved(NamedTuple):
    agent: ReplayAgent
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


def load(run: PathLike, checkpoint: str = "last", *, model: Any = None, engine: str = "auto") -> ReplayAgent:
    """The agent of a run's folder, or of one policy or checkpoint file. It needs no env.

    `checkpoint` is "last", the policy at the end of training or at the newest checkpoint, or "best", the
    one that scored highest in the run's periodic evaluations. If the run used your own Model, pass its
    class as `model`: code is never imported on a file's say-so. The agent has no replay memory.
    """
    return open_saved(run, checkpoint, model, engine).agent


def open_saved(run: PathLike, checkpoint: str, model: Any, engine: str, device: str = "auto") -> Saved:
    path = Path(run)
    state = read_policy(path, checkpoint)
    config = state["config"]
    cls = settings_class(config["algorithm"])
    here: dict[str, Any] = {"engine": engine, "device": device, "threads": 1}
    settings = cls(**saved_settings(cls, config, path) | here)
    require(
        model is not None or not settings.model,
        f"This run uses your own Model, {settings.model}, and code is never imported on a file's say-so. "
        "Pass its class as model=, or name it with --model.",
    )
    model = find_class(model) if isinstance(model, str) else model
    random_state = paddle.get_rng_state("cpu")  # building seeds Paddle, and loading should leave that alone
    agent = build_agent(settings, Spaces.from_json(config["spaces"]), model, memory=None)
    paddle.set_rng_state(random_state, "cpu")
    agent.set_policy(state["policy"])
    return Saved(agent, settings, config.get("data_crc32"))
