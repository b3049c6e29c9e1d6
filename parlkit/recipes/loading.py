"""Rebuilds a saved agent."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from parlkit import user_code
from parlkit.agents.agent import Agent, PathLike
from parlkit.agents.env_agent import EnvAgent
from parlkit.engine.tensors import on_device, random_state_kept
from parlkit.envs import EnvSource, Spaces
from parlkit.envs.makers import EnvFactory
from parlkit.errors import require
from parlkit.models import Model
from parlkit.notices import warn
from parlkit.recipes.base.recipe import Recipe
from parlkit.recipes.registry import BUILT_IN, find_recipe
from parlkit.recipes.resolution import saved_settings, withheld
from parlkit.settings.base import changed, check_names, fields_of
from parlkit.settings.loops import RunSettings
from parlkit.training.evaluation import source_for
from parlkit.training.saving import config
from parlkit.training.saving.folder import read_policy


class Saved(NamedTuple):
    agent: EnvAgent
    settings: Recipe
    fingerprint: int | None  # of an offline run's data
    origin: dict[str, str]  # what a data set of its rollouts records

    def env_source(self, env: str | EnvFactory | None = None, kwargs: dict[str, Any] | None = None) -> EnvSource:
        """The env that the run was scored on, or `env` in its place, with the run's preprocessing."""
        settings, values = self.settings, vars(self.settings)
        own, other = values.get("eval_env") or settings.env, values.get("eval_env_kwargs", {})
        name = own if env is None else user_code.named(env, "env")
        require(name, "This run learned from logged data, and names no env. Give --env, or --data for an estimate.")
        if isinstance(name, user_code.Withheld):
            name = user_code.Withheld(name, "env")
        if values.get("eval_env"):
            inherited = other if name == own else settings.env_kwargs if name == settings.env else {}
        else:
            inherited = settings.env_kwargs | other if name == own else {}
        return changed(settings, env=name, env_kwargs=inherited | (kwargs or {})).make_source(self.agent.spaces)


class Unsaved(NamedTuple):
    """A controller or a live agent, where a saved run may stand."""

    agent: Any
    settings: RunSettings = RunSettings()
    fingerprint: None = None

    @property
    def origin(self) -> dict[str, str]:
        return {}

    def env_source(self, env: str | EnvFactory | None = None, kwargs: dict[str, Any] | None = None) -> EnvSource:
        kind = "An agent" if isinstance(self.agent, EnvAgent) else "A controller"
        require(env, f"{kind} doesn't know its env. Give --env or env=, or a run's folder in its place.")
        return source_for(self.agent, env, kwargs)


def open_policy(
    policy: Any,
    checkpoint: str,
    algorithm: str | type[Recipe] | None,
    code: Mapping[str, object],
    engine: str = "auto",
    device: str = "auto",
    if_needed: bool = False,
) -> Saved | Unsaved:
    """A run or a policy file, as by `open_saved`; an agent; or a controller, which may be named as `module:Name`."""
    if isinstance(policy, str) and user_code.is_code(policy) and not Path(policy).exists():
        policy = user_code.find(policy, "the controller")
    if isinstance(policy, str | os.PathLike):
        return open_saved(policy, checkpoint, algorithm, code, engine, device, if_needed)
    given = {**code, "algorithm": algorithm, "checkpoint": checkpoint if checkpoint == "best" else None}
    names = [name for name, value in given.items() if value is not None and not if_needed]
    require(not names, f"{' and '.join(names)} would choose what to load, and this is loaded. Leave that out.")
    require(
        hasattr(policy, "spaces") or not isinstance(policy, Agent),
        f"{type(policy).__name__} doesn't know its env's spaces. Give a QAgent or the like, or save_inference_model.",
    )
    return Unsaved(policy)


def load(
    run: PathLike,
    checkpoint: str = "auto",
    *,
    algorithm: str | type[Recipe] | None = None,
    model: Callable[..., Model] | str | None = None,
    engine: str = "auto",
    device: str = "auto",
    **code: object,
) -> Any:
    """The agent of a saved run, ready to `predict`. It needs no env, has no replay memory, and threads may share it.

    Code is never imported because a file names it, so give again whatever of your own the run used. Each may be
    the object itself, or its name as `file.py:Name` or `module:Name`.

    Args:
        run: a run's folder, or one of its policy or checkpoint files.
        checkpoint: `last`, the policy at the end or at the newest checkpoint; or `best`, the one that scored highest
            in the periodic evaluations. `auto` is `best` for a run with limits, and else `last`.
        algorithm: your own recipe.
        model: your own Model's class.
        engine: `auto`, `compiled` or `eager`.
        device: `cpu`, `gpu`, or `auto` for a GPU if there is one. Paddle's default device stays as it is.
        **code: the run's `wrappers`, to evaluate or export the agent; h-DQN's `meta_model`, and its `subgoals` if they
            have a function; and settings of your recipe with `code=True`.
    """
    return open_saved(run, checkpoint, algorithm, code | {"model": model}, engine, device).agent


def open_saved(
    run: PathLike,
    checkpoint: str,
    algorithm: str | type[Recipe] | None,
    code: Mapping[str, object],
    engine: str = "auto",
    device: str = "auto",
    if_needed: bool = False,
) -> Saved:
    """`code` has what the user gave for settings that name code: each as an object, by name, or None.

    With `if_needed`, that and `algorithm` may be meant for another run, and are taken only where this one needs code.
    """
    path = Path(run)
    state = read_policy(path, checkpoint)
    saved, name = state["config"], state["config"]["algorithm"]
    algorithm = None if if_needed and name in BUILT_IN else algorithm
    require(
        algorithm or name in BUILT_IN,
        f"{user_code.never_imported('algorithm', name)} Name its recipe with --algorithm file.py:Class, or pass it as "
        "algorithm=. If it has no recipe, build the agent and call its restore.",
    )
    cls = find_recipe(algorithm or name, "--algorithm")
    fields, values = fields_of(cls), saved_settings(cls, saved, path)
    needed = withheld(cls, values)
    for each in needed:  # acting needs no schedule of the learning rate
        if not fields[each].metadata["code"]:
            values[each] = fields[each].default
        elif isinstance(names := values[each], str):
            values[each] = user_code.Withheld(names, each)
        else:
            values[each] = tuple(user_code.Withheld(name, each) for name in names)
    given = {key: value for key, value in code.items() if value is not None and (key in needed or not if_needed)}
    check_names(cls, given.keys() - {"model", "meta_model", "subgoals"}, cls.algorithm)
    for key in [key for key in given if key not in fields or not fields[key].metadata.get("code")]:
        warn(f"--{key} has no effect on a saved {cls.algorithm} run.")
        del given[key]
    values |= given | {"engine": engine, "device": device, "threads": 1}
    settings = cls(**values)
    with random_state_kept(), on_device(device):  # building seeds Paddle, and loading should leave that alone
        agent = settings.saved_agent(Spaces.from_json(saved["spaces"]), state["policy"])
    classes = config.classes_of(agent)
    require(
        cls.algorithm == name or classes["Algorithm"] == saved.get("classes", {}).get("Algorithm"),
        f"{path} is a {name} run, not a {cls.algorithm} one. Give --algorithm the recipe that trained it.",
    )
    agent.set_policy(state["policy"])
    agent.wrappers = getattr(settings, "wrappers", ())
    config.warn_of_other_classes(saved, classes, "It may act differently. Give your own with --algorithm or --model.")
    return Saved(agent, settings, saved.get("data_crc32"), {"algorithm": name, "run": path.resolve().name})
