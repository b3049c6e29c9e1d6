"""Behaviour cloning's settings, presets and wiring."""

from __future__ import annotations

import parlkit
from parlkit import algorithms, models
from parlkit.recipes import groups
from parlkit.recipes.base.offline import OfflineRecipe
from parlkit.recipes.presets.offline import IMAGES, LARGE


class BCSettings(groups.Optimizer, groups.Network, groups.Normalization, OfflineRecipe):
    """Behaviour cloning."""

    algorithm, _needs_rewards = "bc", False
    presets = {
        "default": {},
        "discrete": {},
        "continuous": {},
        "large-continuous": LARGE,
        "image-discrete": IMAGES,
        "image-continuous": IMAGES,
    }
    omits = {"n_step": "Cloning uses no rewards."}

    def make_model(self, spaces: parlkit.Spaces) -> models.Model:
        return self.build_model(models.QModel if spaces.discrete else models.Actor, spaces)

    def make_algorithm(self, model: models.Model, spaces: parlkit.Spaces) -> algorithms.Algorithm:
        return (algorithms.DiscreteBC if spaces.discrete else algorithms.BC)(model, **self.optimizer_options())
