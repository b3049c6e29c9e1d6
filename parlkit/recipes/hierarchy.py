"""The choices that h-DQN adds: its subgoals, and the parts of its two learners."""

from dataclasses import replace
from typing import Any

from gymnasium.spaces import Discrete

from parlkit.agents.conditioning import controller_spaces, meta_spaces
from parlkit.data import State
from parlkit.envs import EnvSource, Regions, Spaces, Subgoals
from parlkit.errors import require
from parlkit.models import Model
from parlkit.notices import inform
from parlkit.recipes import parts, user_models
from parlkit.recipes.settings import HDQNSettings
from parlkit.replay import ReplayMemory


def subgoals(settings: HDQNSettings, source: EnvSource, own: Subgoals | None = None) -> Subgoals:
    """The first there is of: those that the settings name, `own`, the env's attribute, and a default for its space."""
    space, features = source.spaces.observation, settings.subgoal_features
    if settings.subgoals and not settings.subgoals.startswith("<"):
        chosen, origin = user_models.find(settings.subgoals, "--subgoals"), settings.subgoals
    elif features:
        chosen, origin = Regions.grid(space, features, settings.subgoal_bins), "a grid over the chosen features"
    elif own is not None:
        chosen, origin = own, "your own"
    elif isinstance(offered := source.attribute("subgoals"), Subgoals):
        chosen, origin = offered, "the env's own"
    else:
        kind = "each state" if isinstance(space, Discrete) else "slices of each feature"
        chosen, origin = Regions.slices(space, settings.subgoal_bins), f"by default, {kind}; --subgoals gives your own"
    inform(f"Using {_checked(chosen)} ({origin}).")
    return chosen


def saved_subgoals(policy: State, spaces: Spaces, given: Any) -> Subgoals:
    """Regions are saved with the policy. A function is not, and must be given again."""
    if given is not None:
        return _checked(user_models.find(given, "--subgoals") if isinstance(given, str) else given)
    require(
        "regions" in policy["subgoals"],
        "This run uses your own subgoal function, and code is never imported on a file's say-so. "
        "Pass the Subgoals as subgoals=, or name them with --subgoals.",
    )
    return Regions.from_state(spaces.observation, policy["subgoals"])


def levels(settings: HDQNSettings) -> tuple[HDQNSettings, HDQNSettings]:
    """The meta-controller's settings and the controller's, each as if it were a DQN on its own."""
    meta = replace(
        settings,
        model=settings.meta_model,
        lr=settings.meta_lr or settings.lr,
        n_step=1,
        mem_size=settings.meta_mem_size,
        epsilon_end=settings.meta_epsilon_end,
        epsilon_steps=settings.meta_epsilon_steps or settings.epsilon_steps,
        hold_exponent=None,
    )
    return meta, replace(settings, gamma=settings.controller_gamma)


def level_models(
    settings: HDQNSettings, spaces: Spaces, count: int, meta_model: Any = None, model: Any = None
) -> tuple[Model, Model]:
    """The meta-controller's Model and the controller's, for `count` subgoals."""
    meta, controller = levels(settings)
    above = parts.q_model(meta, meta_spaces(spaces, count), meta_model)
    return above, parts.q_model(controller, controller_spaces(spaces, count), model)


def level_memories(settings: HDQNSettings, spaces: Spaces) -> tuple[ReplayMemory, ReplayMemory]:
    """The meta-controller's memory and the controller's."""
    meta, controller = levels(settings)
    return parts.plain_memory(meta, spaces), parts.plain_memory(controller, spaces)


def _checked(found: Any) -> Subgoals:
    require(isinstance(found, Subgoals), f"Subgoals must be a parlkit.envs.Subgoals(names, reached), not {found!r}.")
    return found
