"""TD3's settings, presets and wiring."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from parlkit import algorithms, models
from parlkit.recipes.continuous import TWIN_REFERENCE, ActorCriticRecipe
from parlkit.recipes.recipe import Needs, setting

if TYPE_CHECKING:
    from parlkit.envs import Spaces


@dataclass(frozen=True, kw_only=True)
class TD3Settings(ActorCriticRecipe):
    """TD3."""

    algorithm = "td3"
    presets = {**ActorCriticRecipe.presets, "reference": TWIN_REFERENCE}

    policy_noise: float = setting(
        0.2,
        "target policy smoothing: the standard deviation of the noise on the target's action",
        ge=0,
        needs=Needs("with --noise_clip 0", lambda run: run.settings.noise_clip),
    )
    noise_clip: float = setting(
        0.5,
        "the noise on the target's action is clipped to +/- this",
        ge=0,
        needs=Needs("with --policy_noise 0", lambda run: run.settings.policy_noise),
    )
    policy_freq: int = setting(2, "the policy delay: critic updates for each update of the actor and the targets", ge=1)

    def make_model(self, spaces: Spaces) -> models.Model:
        spaces.box_actions()
        return self.build_model(models.ActorCritic, spaces, twin=True)

    def make_algorithm(self, model: models.Model, spaces: Spaces) -> algorithms.TD3:
        return algorithms.TD3(
            model,
            policy_noise=self.policy_noise,
            noise_clip=self.noise_clip,
            policy_freq=self.policy_freq,
            seed=(self.seed, 1),  # a stream apart from the agent's
            **self.actor_critic_options(),
        )

    def actor_critic_options(self) -> dict[str, Any]:
        return super().actor_critic_options() | {"actor_lr": self.make_actor_lr(delay=self.policy_freq)}
