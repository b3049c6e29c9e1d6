"""TD3+BC's settings, presets and wiring."""

from __future__ import annotations

import parlkit
from parlkit import algorithms, models
from parlkit.errors import require
from parlkit.recipes import groups
from parlkit.recipes.base.offline import OfflineRecipe
from parlkit.recipes.base.recipe import Preset, setting
from parlkit.recipes.presets.offline import AS_PUBLISHED, IMAGES, LARGE
from parlkit.settings.fields import LearningRate

_CONTINUOUS: Preset = {"n_step": 3}


class TD3BCSettings(groups.TwinDelayed, groups.LoggedReplay, groups.Network, groups.ValueNormalization, OfflineRecipe):
    """TD3+BC."""

    algorithm, _takes_discrete = "td3bc", False
    presets = {
        "default": {},
        "continuous": _CONTINUOUS,
        "large-continuous": _CONTINUOUS | LARGE,
        "image-continuous": _CONTINUOUS | IMAGES,
        "reference-continuous": AS_PUBLISHED | {"q_weight": 2.5},
    }
    omits = dict.fromkeys(["action_names", "num_actions"], "Its actions are continuous. For discrete ones, use iql.")

    lr: LearningRate = 2e-3
    tau: float = 0.02
    layer_norm: bool = True

    q_weight: float = setting(0.25, "the weight of Q / mean|Q| against cloning in the actor's loss (alpha)", ge=0)

    def make_model(self, spaces: parlkit.Spaces) -> models.Model:
        require(not spaces.discrete, f"td3bc needs continuous actions, not {spaces.action}. Use iql or cql.")
        return self.build_model(models.ActorCritic, spaces, twin=True)

    def make_algorithm(self, model: models.Model, spaces: parlkit.Spaces) -> algorithms.TD3BC:
        return algorithms.TD3BC(model, q_weight=self.q_weight, **self.twin_delayed_options())
