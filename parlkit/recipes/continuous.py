"""What the online actor-critics share: their groups of settings, their presets and their agent."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from parlkit import agents, models
from parlkit.recipes import groups
from parlkit.recipes.base.online import IMAGES, OnlineRecipe
from parlkit.recipes.base.recipe import Preset, setting
from parlkit.recipes.groups.network import TAKEN
from parlkit.settings.migrations import ACTOR_CRITIC_DEFAULTS

if TYPE_CHECKING:
    from parlkit.envs import EnvSource, Spaces

_RECURRENT: Preset = {"recurrent": "gru", "batch_size": 256, "update_every": 4, "mem_size": 200_000}
_GOAL: Preset = {
    "steps": 600_000,
    "gamma": 0.96,
    "hidden": (128, 128, 128),
    "layer_norm": True,
    "actor_layer_norm": True,
    "goal_offset": True,
    "balance": 0.8,
    "practice": 0.5,
    "n_step": 2,
    "normalize": "robust",
    "lr": 1.2e-3,
    "lr_end": 5e-5,
    "batch_size": 256,
    "warmup": 5_000,
    "update_every": 10,
    "updates_per_round": 5,
    "tau": 0.01,
    "noise": 0.15,
    "epsilon": 0.1,
    "hold_exponent": 1.7,
    "max_hold": 8,
    "eval_every": 25_000,
    "eval_episodes": 20,
    "log_every": 5_000,
}
GOAL_PRESETS: dict[str, Preset] = {  # a task's own preset only says how long it takes
    "goal": _GOAL,
    "FetchReach-v4": _GOAL | {"steps": 10_000, "eval_every": 2_000, "log_every": 1_000},
    "FetchPush-v4": _GOAL | {"steps": 150_000},
    "FetchSlide-v4": _GOAL | {"steps": 500_000},
    "FetchPickAndPlace-v4": _GOAL | {"steps": 240_000},
}
CHEETAH_PRESETS: dict[str, Preset] = {  # after a short or a held warm-up, it may learn to crawl on its back
    "HalfCheetah-v5": {
        "steps": 300_000,
        "warmup": 10_000,
        "warmup_hold": 1,
        "update_every": 4,
        "tau": 0.02,
        "eval_every": 20_000,
        "eval_episodes": 2,
        "log_every": 2_000,
    }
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
        **GOAL_PRESETS,
        "recurrent": _RECURRENT,
    }

    env: str = "Pendulum-v1"
    update_every: int = 1
    hidden: tuple[int, ...] = (128, 128)
    batch_size: int = 128
    mem_size: int = 1_000_000
    n_step: int = 1
    actor_layer_norm: bool = setting(
        False, "a LayerNorm before each hidden activation of the actor", fixed=True, needs=TAKEN
    )

    @classmethod
    def preset_values(cls, name: str, given: Mapping[str, Any]) -> Preset:
        """On a goal env or HalfCheetah, a short run has a shorter warm-up: a twentieth of it, or at least the default.

        A Model of the user's own gets the achieved goal as it is, unless they ask for `goal_offset`.

        Args:
            name: the preset's name.
            given: the user's values.
        """
        preset = super().preset_values(name, given)
        if name in GOAL_PRESETS | CHEETAH_PRESETS and "warmup" in preset:
            steps = given.get("steps", preset.get("steps", cls.steps))
            preset["warmup"] = min(preset["warmup"], max(cls.warmup, steps // 20))
        if given.get("model") or not cls.make_model.__module__.startswith("parlkit."):
            preset.pop("goal_offset", None)
        return preset

    @classmethod
    def _fitted(cls, name: str, preset: Preset, source: EnvSource) -> dict[str, Any]:
        """The `goal` preset looks ahead for half of the time limit, so that it finds the way round an obstacle."""
        if name != "goal" or preset.get("gamma") != _GOAL["gamma"] or not source.time_limit:
            return dict(preset)
        return {**preset, "gamma": round(min(max(1 - 2 / source.time_limit, _GOAL["gamma"]), 0.995), 4)}

    def make_model(self, spaces: Spaces) -> models.Model:
        spaces.box_actions()
        return self.build_model(models.ActorCritic, spaces)

    def make_agent(self, algorithm: Any, spaces: Spaces, memory: Any) -> agents.ContinuousAgent:
        exploration, options = self.make_exploration(), self.agent_options()
        return agents.ContinuousAgent(algorithm, spaces, memory=memory, exploration=exploration, **options)
