"""IQL's settings, presets and wiring, for discrete and for continuous actions."""

from __future__ import annotations

from typing import Any

import parlkit
from parlkit import algorithms, models
from parlkit.recipes import groups
from parlkit.recipes.base.offline import OfflineRecipe
from parlkit.recipes.base.recipe import Preset, setting
from parlkit.recipes.presets.offline import AS_PUBLISHED, IMAGES, LARGE
from parlkit.settings.fields import LearningRate

_DISCRETE: Preset = {"expectile": 0.9}
_CONTINUOUS: Preset = {"expectile": 0.8, "n_step": 3}


class IQLSettings(groups.ActorCritic, groups.LoggedReplay, groups.Network, groups.ValueNormalization, OfflineRecipe):
    """IQL."""

    algorithm = "iql"
    presets = {
        "default": {},
        "discrete": _DISCRETE,
        "continuous": _CONTINUOUS,
        "large-continuous": _CONTINUOUS | LARGE | {"beta": 1.0, "max_weight": 3.0},
        "image-discrete": _DISCRETE | IMAGES,
        "image-continuous": _CONTINUOUS | IMAGES,
        "reference-continuous": AS_PUBLISHED | {"beta": 3.0, "normalize_advantages": False, "bound_targets": False},
    }
    _sync_every = 1

    lr: LearningRate = 2e-3
    tau: float = 0.02

    expectile: float = setting(
        0.7, "the expectile of Q over the logged actions that V fits; 0.5 is their mean", gt=0, le=0.9999
    )
    beta: float = setting(2.0, "the policy clones each action with the weight exp(beta * advantage)", ge=0)
    normalize_advantages: bool = setting(True, "divide those advantages by their root mean square, so beta has no unit")
    max_weight: float = setting(100.0, "the upper bound on those weights", ge=1)
    bound_targets: bool = setting(True, "clip Q's target to the range of r / (1 - gamma) over the rewards", rare=True)

    def make_model(self, spaces: parlkit.Spaces) -> models.Model:
        return self.build_model(models.DiscreteIQLModel if spaces.discrete else models.IQLModel, spaces)

    def make_algorithm(self, model: models.Model, spaces: parlkit.Spaces) -> algorithms.Algorithm:
        names = "expectile", "beta", "normalize_advantages", "max_weight", "bound_targets"
        own: dict[str, Any] = {name: getattr(self, name) for name in names}
        if spaces.discrete:
            return algorithms.DiscreteIQL(model, self.gamma, tau=self.tau, **own, **self.optimizer_options())
        return algorithms.IQL(model, **own, **self.actor_critic_options())
