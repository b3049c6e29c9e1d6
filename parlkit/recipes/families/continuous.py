"""What the online actor-critics share: their groups of settings, their Model and their agent."""

from __future__ import annotations

from typing import Any

import parlkit
from parlkit import agents, models
from parlkit.recipes import groups
from parlkit.recipes.base.online import OnlineRecipe
from parlkit.recipes.base.recipe import setting
from parlkit.recipes.groups.network import TAKEN
from parlkit.recipes.presets.continuous import PRESETS, goal_as_it_is, half_the_time_limit, shorter_warm_up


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

    algorithm, _rounds_actions, _takes_goal_offset = "custom", True, True
    presets = PRESETS
    omits = {"action_names": "Its actions are continuous, so log them as numbers."}
    _rules = [shorter_warm_up, goal_as_it_is, half_the_time_limit]

    env: str = "Pendulum-v1"
    update_every: int = 1
    hidden: tuple[int, ...] = (128, 128)
    batch_size: int = 128
    mem_size: int = 1_000_000
    n_step: int = 1
    actor_layer_norm: bool = setting(
        False, "a LayerNorm before each hidden activation of the actor", fixed=True, needs=TAKEN
    )

    def make_model(self, spaces: parlkit.Spaces) -> models.Model:
        spaces.box_actions()
        return self.build_model(models.ActorCritic, spaces)

    def make_agent(self, algorithm: Any, spaces: parlkit.Spaces, memory: Any) -> agents.ContinuousAgent:
        exploration, options = self.make_exploration(), self.agent_options()
        return agents.ContinuousAgent(algorithm, spaces, memory=memory, exploration=exploration, **options)
