"""Functions that programs written for the first release call. Each is now a method of a recipe."""

from collections.abc import Sequence
from typing import Any

from parlkit import models, user_code
from parlkit.agents.hierarchy.conditioning import controller_spaces, meta_spaces
from parlkit.offline.fqe import FQEHook
from parlkit.recipes.base.offline import read_dataset
from parlkit.recipes.registry import find_recipe
from parlkit.recipes.resolution import resolve
from parlkit.settings.base import changed
from parlkit.training.experience import OpenExperience, own_envs

Estimating = FQEHook


def _with(settings: Any, **code: Any) -> Any:
    given = {name: user_code.named(value, name) for name, value in code.items() if value is not None}
    return changed(settings, **given) if given else settings


def train(
    algorithm: Any,
    env: Any = None,
    *,
    model: Any = None,
    meta_model: Any = None,
    subgoals: Any = None,
    hooks: Sequence[Any] = (),
    experience: OpenExperience = own_envs,
    **settings: Any,
) -> Any:
    code = {"env": env, "model": model, "meta_model": meta_model, "subgoals": subgoals}
    given = settings | {name: value for name, value in code.items() if value is not None}
    return resolve(find_recipe(algorithm), given).run_loop(hooks, experience)


def env_source(settings: Any, factory: Any = None, spaces: Any = None) -> Any:
    flat = changed(_with(settings, env=factory))
    vars(flat)["_layout"] = lambda: "flat"  # such a program may build its Model from obs_dim alone
    return flat.make_source(spaces)


def dataset(settings: Any, factory: Any = None, *, peek: bool = False) -> Any:
    return read_dataset(_with(settings, env=factory))


def engine(settings: Any) -> Any:
    return settings.make_engine()


def q_model(settings: Any, spaces: Any, model: Any = None) -> Any:
    spaces.discrete_actions()
    return _with(settings, model=model).build_model(models.QModel, spaces)


def actor_critic(settings: Any, spaces: Any, model: Any = None) -> Any:
    spaces.box_actions()
    return _with(settings, model=model).make_model(spaces)


def scaling(settings: Any) -> Any:
    return settings.agent_options()["normalize"]


def learning_rate(settings: Any) -> Any:
    return settings.make_lr()


def actor_learning_rate(settings: Any) -> Any:
    return settings.make_actor_lr(getattr(settings, "policy_freq", 1))


def action_noise(settings: Any) -> Any:
    return settings.make_exploration()


def epsilon_greedy(settings: Any) -> Any:
    return settings.make_exploration()


def priorities(settings: Any) -> Any:
    return settings.make_priorities()


def replay_memory(settings: Any, source: Any) -> Any:
    return settings.make_memory(source)


def logged_memory(settings: Any, data: Any) -> Any:
    return settings.make_memory(data)


def subgoals(settings: Any, source: Any, own: Any = None) -> Any:
    placeholder = own is not None and str(settings.subgoals).startswith("<")  # it stood for `own`
    return (changed(settings, subgoals=None) if placeholder else settings).make_subgoals(source, own)


def levels(settings: Any) -> Any:
    return settings.level_settings()


def level_models(settings: Any, spaces: Any, count: int, meta_model: Any = None, model: Any = None) -> Any:
    meta, controller = settings.level_settings()
    above = q_model(meta, meta_spaces(spaces, count), meta_model)
    return above, q_model(controller, controller_spaces(spaces, count), model)


def level_memories(settings: Any, spaces: Any) -> Any:
    return tuple(level._plain_memory(spaces) for level in settings.level_settings())
