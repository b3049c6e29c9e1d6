"""SAC's settings, presets and wiring."""

from __future__ import annotations

import parlkit
from parlkit import algorithms, models
from parlkit.recipes import groups
from parlkit.recipes.families.continuous import ActorCriticRecipe
from parlkit.recipes.presets.continuous import CHEETAH_PRESETS, SCALAR, TWIN_REFERENCE


class SACSettings(groups.Temperature, groups.PolicyDelay, ActorCriticRecipe):
    """SAC."""

    algorithm, _fits_presets = "sac", True
    presets = {
        **ActorCriticRecipe.presets,
        **CHEETAH_PRESETS,
        "scalar": SCALAR | {"policy_freq": 1},
        "reference": TWIN_REFERENCE | {"learn_alpha": False},
    }

    noise: float = 0.0

    def make_model(self, spaces: parlkit.Spaces) -> models.Model:
        spaces.box_actions()
        return self.build_model(models.ActorCritic, spaces, twin=True, gaussian=True)

    def make_algorithm(self, model: models.Model, spaces: parlkit.Spaces) -> algorithms.SAC:
        usual_entropy = -max(spaces.act_dim / 2, 1) if self.bins else None
        return algorithms.SAC(
            model,
            alpha=self.alpha,
            learn_alpha=self.learn_alpha,
            log_space=self.log_space,
            target_entropy=usual_entropy if self.target_entropy is None else self.target_entropy,
            policy_freq=self.policy_freq,
            seed=(self.seed, 1),  # a stream apart from the agent's
            **self.actor_critic_options(),
        )
