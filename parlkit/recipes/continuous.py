"""What the online actor-critics share: their groups of settings, their presets and their agent."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from parlkit import agents, models
from parlkit.recipes import groups
from parlkit.recipes.first_release import ACTOR_CRITIC_DEFAULTS
from parlkit.recipes.online import IMAGES, OnlineRecipe
from parlkit.recipes.recipe import Preset

if TYPE_CHECKING:
    from parlkit.envs import Spaces

_RECURRENT: Preset = {"recurrent": "gru", "batch_size": 256, "update_every": 4, "mem_size": 200_000}
_GOAL: Preset = {
    "gamma": 0.95,
    "hidden": (128, 128, 128),
    "batch_size": 256,
    "update_every": 5,
    "updates_per_round": 2,
    "tau": 0.01,
    "epsilon": 0.1,
    "hold_exponent": 1.7,
    "max_hold": 8,
}
_FETCH: Preset = ACTOR_CRITIC_DEFAULTS | _GOAL | {"obs_clip": 5, "obs_raw_clip": 200, "obs_least_std": 0.01}
_FETCH_REACH: Preset = _FETCH | {"steps": 8_000, "hidden": (64, 64), "lr": 3e-3, "eval_every": 1_600}
_FETCH_PUSH: Preset = _FETCH | {
    "steps": 400_000,
    "lr": 1.5e-3,
    "lr_end": 3e-4,
    "update_every": 10,
    "updates_per_round": 5,
    "moved_weight": 20,
    "eval_every": 20_000,
    "eval_episodes": 20,
    "log_every": 5_000,
}
FETCH_TASKS: dict[str, Preset] = {
    "FetchReach-v4": _FETCH_REACH,
    "FetchPush-v4": _FETCH_PUSH,
    "FetchSlide-v4": _FETCH_PUSH | {"steps": 600_000, "eval_every": 50_000},
    "FetchPickAndPlace-v4": _FETCH_PUSH | {"steps": 800_000, "eval_every": 50_000},
}
TWIN_REFERENCE: Preset = ACTOR_CRITIC_DEFAULTS | {
    "hidden": (256, 256),
    "lr": 3e-4,
    "lr_schedule": "constant",
    "batch_size": 256,
}


@dataclass(frozen=True, kw_only=True)
class ActorCriticRecipe(
    groups.ActorCritic,
    groups.ActionNoise,
    groups.SequenceReplay,
    groups.Network,
    groups.ValueNormalization,
    OnlineRecipe,
):
    """An off-policy actor-critic, with a replay memory and a `ContinuousAgent`.

    A subclass writes `make_algorithm`, and `make_model` unless it needs one critic and a deterministic actor.
    """

    algorithm, _rounds_actions = "custom", True
    presets = {
        "default": {},
        "Pendulum-v1": {"steps": 15_000},
        "MountainCarContinuous-v0": {"steps": 20_000},
        "image": IMAGES,
        "goal": _GOAL,
        "recurrent": _RECURRENT,
        **FETCH_TASKS,
    }

    env: str = "Pendulum-v1"
    update_every: int = 1
    hidden: tuple[int, ...] = (128, 128)
    batch_size: int = 128
    mem_size: int = 1_000_000
    n_step: int = 1

    def make_model(self, spaces: Spaces) -> models.Model:
        spaces.box_actions()
        return self.build_model(models.ActorCritic, spaces)

    def make_agent(self, algorithm: Any, spaces: Spaces, memory: Any) -> agents.ContinuousAgent:
        exploration, options = self.make_exploration(), self.agent_options()
        return agents.ContinuousAgent(algorithm, spaces, memory=memory, exploration=exploration, **options)
