"""What the online actor-critics share: their groups of settings, their Model and their agent."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, Literal

import parlkit
from parlkit import agents, models
from parlkit.recipes import groups
from parlkit.recipes.base.online import OnlineRecipe
from parlkit.recipes.base.recipe import setting
from parlkit.recipes.groups.network import TAKEN, Normalize
from parlkit.recipes.presets import continuous
from parlkit.settings.base import Preset, changed
from parlkit.settings.fields import LearningRate
from parlkit.settings.resolution import Draft

if TYPE_CHECKING:
    from parlkit.agents.env_agent import EnvAgent
    from parlkit.data import State


class ActorCriticRecipe(
    groups.GentleStart,
    groups.ActorCritic,
    groups.ActionNoise,
    groups.SequenceReplay,
    groups.Bins,
    groups.Network,
    groups.ValueNormalization,
    OnlineRecipe,
):
    """An off-policy actor-critic, with a replay memory and a `ContinuousAgent`.

    A subclass writes `make_algorithm`, and `make_model` unless it needs one critic and a deterministic actor.
    """

    algorithm, _rounds_actions, _fits_presets = "custom", True, True
    presets = continuous.PRESETS
    omits = {"action_names": "Its actions are continuous, so log them as numbers."}
    _rules = [
        continuous.shorter_warm_up,
        continuous.goal_as_it_is,
        continuous.half_the_time_limit,
        continuous.fit_the_critics,
    ]

    env: str = "Pendulum-v1"
    update_every: int = 1
    hidden: tuple[int, ...] = (128, 128)
    batch_size: int = 128
    mem_size: int = 1_000_000
    bins: int = 51
    lr: LearningRate = 2e-3
    tau: float = 0.04
    noise_kind: Literal["gaussian", "ou"] = "ou"
    ou_theta: float = 0.25
    warmup: int = continuous.LONG_WARM_UP
    normalize: Normalize = "sparse"
    actor_layer_norm: bool = setting(
        True, "a LayerNorm before each hidden activation of the actor", fixed=True, needs=TAKEN
    )

    def make_model(self, spaces: parlkit.Spaces) -> models.Model:
        spaces.box_actions()
        return self.build_model(models.ActorCritic, spaces)

    def saved_agent(self, spaces: parlkit.Spaces, policy: State) -> EnvAgent:
        """A script may have built its own `ActorCritic`, which by default has no bins and no LayerNorm in its actor."""
        weights = policy["weights"]
        has_norm = any(x.ndim == 1 for name, x in weights.items() if re.fullmatch(r"actor\.torso\.\d+\.weight", name))
        built = changed(self, bins=0, actor_layer_norm=has_norm) if "critics.0.head.weight" in weights else self
        return OnlineRecipe.saved_agent(built, spaces, policy)

    def make_agent(self, algorithm: Any, spaces: parlkit.Spaces, memory: Any) -> agents.ContinuousAgent:
        exploration, options = self.make_exploration(), self.agent_options()
        return agents.ContinuousAgent(algorithm, spaces, memory=memory, exploration=exploration, **options)


def _penalized_only_with_bins(draft: Draft) -> Preset:
    """The presets with scalar critics were tuned without it, and an anchor already holds the actor."""
    is_needless = not draft.value("bins") or draft.value("anchor")
    return {"saturation_penalty": 0.0} if is_needless and draft.is_open("saturation_penalty") else {}


class DeterministicRecipe(ActorCriticRecipe):
    """A deterministic actor."""

    _rules = [_penalized_only_with_bins]

    saturation_penalty: float = setting(
        0.003, "the weight of -mean(log(1 - action^2)) in the actor's loss, so that it can leave the bounds", ge=0
    )
