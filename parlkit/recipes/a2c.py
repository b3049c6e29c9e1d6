"""A2C's settings, presets and wiring."""

from __future__ import annotations

import parlkit
from parlkit import algorithms, models
from parlkit.recipes.base.recipe import Preset
from parlkit.recipes.families.on_policy import OnPolicyRecipe
from parlkit.recipes.presets.on_policy import ATARI

# The five-step returns and the entropy bonus of Mnih et al. (2016), with the learning rate of OpenAI Baselines' A2C.
_REFERENCE: Preset = {
    "num_envs": 16,
    "update_every": 80,
    "gae_lambda": 1.0,
    "entropy_coef": 0.01,
    "optimizer": "rmsprop",
    "lr": 7e-4,
    "warmup": 0,
    "normalize_advantages": False,
    "normalize_values": False,
}


class A2CSettings(OnPolicyRecipe):
    """A2C."""

    algorithm = "a2c"
    presets = {**OnPolicyRecipe.presets, "atari": ATARI | {"steps": 10_000_000}, "reference": _REFERENCE}
    omits = {"batch_size": "Its batch is the whole rollout, whose length is --update_every."}

    update_every: int = 128

    def make_algorithm(self, model: models.Model, spaces: parlkit.Spaces) -> algorithms.OnPolicyLearner:
        return algorithms.A2C(model, choices=spaces.choices, **self.on_policy_options())
