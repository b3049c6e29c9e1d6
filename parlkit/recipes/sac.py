"""SAC's settings, presets and wiring."""

from __future__ import annotations

import parlkit
from parlkit import algorithms, models
from parlkit.recipes import groups
from parlkit.recipes.families.continuous import ActorCriticRecipe
from parlkit.recipes.presets.continuous import SCALAR, TWIN_REFERENCE


class SACSettings(groups.Temperature, groups.PolicyDelay, ActorCriticRecipe):
    """SAC."""

    algorithm, _fits_presets = "sac", True
    presets = {
        **{  # as copies, so that the defaults below do not override them
            name: {setting: value for setting, value in preset.items() if setting != "noise"}
            for name, preset in ActorCriticRecipe.presets.items()
        },
        "HalfCheetah-v5": {"steps": 300_000, "eval_every": 20_000, "eval_episodes": 2, "log_every": 2_000},
        "scalar": SCALAR | {"policy_freq": 1, "alpha": 0.2},
        "reference": TWIN_REFERENCE | {"learn_alpha": False},
    }

    noise: float = 0.0
    alpha: float = 0.03

    def _learns_in_bfloat16(self) -> bool:
        return self.preset != "reference" and not self.recurrent and min(self.hidden, default=0) >= 256

    def make_model(self, spaces: parlkit.Spaces) -> models.Model:
        spaces.box_actions()
        return self.build_model(models.ActorCritic, spaces, twin=True, gaussian=True)

    def make_algorithm(self, model: models.Model, spaces: parlkit.Spaces) -> algorithms.SAC:
        return algorithms.SAC(
            model,
            alpha=self.alpha,
            learn_alpha=self.learn_alpha,
            log_space=self.log_space,
            target_entropy=self.target_entropy,
            policy_freq=self.policy_freq,
            seed=(self.seed, 1),  # a stream apart from the agent's
            **self.actor_critic_options(),
        )
