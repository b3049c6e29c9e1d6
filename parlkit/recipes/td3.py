"""TD3's settings, presets and wiring."""

from __future__ import annotations

import parlkit
from parlkit import algorithms, models
from parlkit.recipes import groups
from parlkit.recipes.families.continuous import DeterministicRecipe
from parlkit.recipes.presets.continuous import TWIN_REFERENCE


class TD3Settings(groups.TwinDelayed, DeterministicRecipe):
    """TD3."""

    algorithm, _fits_presets = "td3", True
    presets = {**DeterministicRecipe.presets, "reference": TWIN_REFERENCE}

    def make_model(self, spaces: parlkit.Spaces) -> models.Model:
        spaces.box_actions()
        return self.build_model(models.ActorCritic, spaces, twin=True)

    def make_algorithm(self, model: models.Model, spaces: parlkit.Spaces) -> algorithms.TD3:
        return algorithms.TD3(model, saturation_penalty=self.saturation_penalty, **self.twin_delayed_options())
