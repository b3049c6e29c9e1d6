"""CQL's settings, presets and wiring, for discrete and for continuous actions."""

from __future__ import annotations

import parlkit
from parlkit import algorithms, models
from parlkit.recipes import groups
from parlkit.recipes.base.offline import OfflineRecipe
from parlkit.recipes.base.recipe import Needs, Preset, setting
from parlkit.recipes.groups.network import TAKEN
from parlkit.recipes.presets.offline import IMAGES, LARGE

_DISCRETE: Preset = {"quantiles": 8, "min_q_weight": 2.0, "dueling": True, "n_step": 3}
_CONTINUOUS: Preset = {
    "updates": 10_000,
    "lr": 3e-3,
    "n_step": 3,
    "tau": 0.01,
    "sampled_actions": 3,
    "cloning_updates": 1_000,
    "cloning_weight": 1.0,
    "cloning_min_std": 0.4,
    # A policy that is held to an entropy strays from narrow data, and its penalised values then drag Q down.
    "learn_alpha": False,
    "alpha": 0.02,
}
# DI-engine's Pong and D4RL configurations.
_REFERENCE_DISCRETE: Preset = {
    "updates": 500_000,
    "hidden": (512, 512),
    "conv": "wide",
    "quantiles": 200,
    "lr": 5e-5,
    "batch_size": 32,
    "sync_every": 2_000,
    "min_q_weight": 10.0,
}
_REFERENCE_CONTINUOUS: Preset = {
    "updates": 500_000,
    "hidden": (256, 256),
    "lr": 3e-4,
    "batch_size": 256,
    "tau": 0.005,
    "learn_alpha": False,
}
_AS_PUBLISHED: Preset = {"lr_schedule": "constant", "reward_scale": 1.0, "eval_every": 10_000}

_ON_DISCRETE, _ON_CONTINUOUS = Needs("on continuous actions"), Needs("on discrete actions")


class CQLSettings(
    groups.QLearning,
    groups.ActorCritic,
    groups.Temperature,
    groups.LoggedReplay,
    groups.Network,
    groups.Normalization,
    OfflineRecipe,
):
    """CQL.

    With discrete actions it stands on DQN or QR-DQN, and with continuous ones on SAC.
    """

    algorithm = "cql"
    presets = {
        "default": {},
        "discrete": _DISCRETE,
        "continuous": _CONTINUOUS,
        "large-continuous": _CONTINUOUS | LARGE | {"updates": 12_000},  # in the time that IQL takes
        "image-discrete": _DISCRETE | IMAGES,
        "image-continuous": _CONTINUOUS | IMAGES,
        "reference-discrete": _REFERENCE_DISCRETE | _AS_PUBLISHED,
        "reference-continuous": _REFERENCE_CONTINUOUS | _AS_PUBLISHED,
    }

    min_q_weight: float = setting(1.0, "the weight of the CQL penalty; 0 leaves the plain learner", ge=0)
    reward_scale: float | None = setting(
        None, "rewards are multiplied by this; none gives them a root mean square of 1", gt=0, fixed=True
    )
    quantiles: int | None = setting(
        None,
        "discrete actions: stand on QR-DQN with this many quantiles; none is DQN",
        ge=1,
        le=1024,
        fixed=True,
        needs=TAKEN,
    )
    kappa: float = setting(1.0, "discrete actions: the Huber loss's threshold", gt=0, needs=_ON_DISCRETE)
    sampled_actions: int = setting(
        10,
        "continuous actions: samples from each of the penalty's three distributions",
        ge=1,
        le=1_000,
        needs=_ON_CONTINUOUS,
    )
    lagrange_thresh: float | None = setting(
        None,
        "continuous actions: learn a Lagrange multiplier that holds the penalty here",
        fixed=True,
        needs=_ON_CONTINUOUS,
    )
    cloning_updates: int = setting(
        0, "continuous actions: the actor clones the data for this many updates first", ge=0, needs=_ON_CONTINUOUS
    )
    cloning_weight: float = setting(
        0.0, "continuous actions: the weight of cloning in the actor's loss after that", ge=0, needs=_ON_CONTINUOUS
    )
    cloning_min_std: float = setting(
        0.0,
        "continuous actions: cloning takes the policy's standard deviation to be at least this",
        ge=0,
        needs=_ON_CONTINUOUS,
    )
    backup_entropy: bool = setting(
        False, "continuous actions: keep SAC's entropy term in the critics' target", needs=_ON_CONTINUOUS
    )

    def make_model(self, spaces: parlkit.Spaces) -> models.Model:
        if spaces.discrete:
            return self.build_model(models.QModel, spaces)
        return self.build_model(models.ActorCritic, spaces, twin=True, gaussian=True)

    def make_algorithm(self, model: models.Model, spaces: parlkit.Spaces) -> algorithms.Algorithm:
        if spaces.discrete:
            options = self.learner_options()
            return algorithms.DiscreteCQL(
                model, min_q_weight=self.min_q_weight, double_q=self.double_q, kappa=self.kappa, **options
            )
        return algorithms.CQL(
            model,
            min_q_weight=self.min_q_weight,
            sampled_actions=self.sampled_actions,
            with_lagrange=self.lagrange_thresh is not None,
            lagrange_thresh=self.lagrange_thresh or 0.0,
            policy_eval_start=self.cloning_updates,
            cloning_weight=self.cloning_weight,
            cloning_min_std=self.cloning_min_std,
            backup_entropy=self.backup_entropy,
            alpha=self.alpha,
            with_automatic_entropy_tuning=self.learn_alpha,
            log_space=self.log_space,
            target_entropy=self.target_entropy,
            seed=(self.seed, 1),  # a stream apart from the agent's
            **self.actor_critic_options(),
        )

    def _reward_scale(self) -> float | None:
        return self.reward_scale
