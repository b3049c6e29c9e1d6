"""What the online Q-learners share: their groups of settings, their Model and their agent."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from parlkit import agents, models
from parlkit.recipes import groups
from parlkit.recipes.base.online import OnlineRecipe
from parlkit.recipes.presets.discrete import PRESETS
from parlkit.settings.base import changed

if TYPE_CHECKING:
    from parlkit.agents.env_agent import EnvAgent
    from parlkit.data import State
    from parlkit.envs import Spaces


class QRecipe(
    groups.GentleStart,
    groups.QLearning,
    groups.EpsilonGreedy,
    groups.SequenceReplay,
    groups.Network,
    groups.ValueNormalization,
    groups.Atari,
    OnlineRecipe,
):
    """An online Q-learner, with a `QModel`, a replay memory and a `QAgent`. A subclass writes `make_algorithm`."""

    algorithm, _fits_presets = "custom", True
    presets = PRESETS

    dueling: bool = True

    def _learns_in_bfloat16(self) -> bool:
        return self.preset == "atari"

    def make_model(self, spaces: Spaces) -> models.Model:
        spaces.discrete_actions()
        return self.build_model(models.QModel, spaces)

    def saved_agent(self, spaces: Spaces, policy: State) -> EnvAgent:
        """A script may have built its own `QModel`, and left out `dueling`, which is off by default there."""
        layers = {name.partition(".")[0] for name in policy["weights"]}
        has_one_head = layers == {"torso", "head"} and "head.linears.1.weight" not in policy["weights"]
        return OnlineRecipe.saved_agent(changed(self, dueling=False) if has_one_head else self, spaces, policy)

    def make_agent(self, algorithm: Any, spaces: Spaces, memory: Any) -> agents.QAgent:
        exploration, options = self.make_exploration(), self.agent_options()
        return agents.QAgent(
            algorithm, spaces, memory=memory, exploration=exploration, sync_every=self.sync_every, **options
        )
