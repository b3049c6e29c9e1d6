"""PPO's settings, presets and wiring."""

from __future__ import annotations

import parlkit
from parlkit import algorithms, models
from parlkit.errors import require
from parlkit.recipes.base.recipe import Preset, setting
from parlkit.recipes.families.on_policy import OnPolicyRecipe
from parlkit.recipes.presets.on_policy import ATARI, GAME, HIDDEN_INFORMATION, IMAGES, RECURRENT

_LONG: Preset = {"steps": 1_000_000, "eval_every": 51_200, "eval_episodes": 5, "log_every": 4_096}
_MUJOCO: Preset = _LONG | {
    "update_every": 2_048,
    "batch_size": 128,
    "lr": 3e-4,
    "gae_lambda": 0.95,
    "entropy_coef": 0.0,
}
_GAME: Preset = GAME | {"hidden": (256,), "epochs": 3, "recompute_advantages": False}
# The paper's settings for MuJoCo (Schulman et al., 2017, table 3).
_REFERENCE: Preset = _MUJOCO | {
    "env": "Hopper-v5",
    "num_envs": 1,
    "batch_size": 64,
    "lr_schedule": "constant",
    "log_std": 0.0,
    "warmup": 0,
    "recompute_advantages": False,
    "normalize_values": False,
}


class PPOSettings(OnPolicyRecipe):
    """PPO."""

    algorithm = "ppo"
    presets = {
        "default": {},
        **dict.fromkeys(["LunarLander-v3", "HalfCheetah-v5", "Hopper-v5", "Walker2d-v5"], _LONG),
        "mujoco": _MUJOCO,
        "image": IMAGES | {"epochs": 4},
        "atari": ATARI | {"steps": 3_000_000, "epochs": 4, "clip_ratio": 0.1},
        "recurrent": RECURRENT,
        "game": _GAME,
        "hidden-information": _GAME | {"hidden": (64,), "epochs": 2} | HIDDEN_INFORMATION,
        "reference": _REFERENCE,
    }

    batch_size: int = setting(256, "steps in each minibatch", ge=1, le=65_536)
    epochs: int = setting(10, "passes over each rollout", ge=1, le=1_000)
    recompute_advantages: bool = setting(True, "compute the advantages anew for each pass, from the present values")
    clip_ratio: float = setting(0.2, "the probability ratio is clipped to 1 +/- this", gt=0)
    target_kl: float | None = setting(None, "end an update once its approximate KL divergence is above this", gt=0)

    def _check(self) -> None:
        super()._check()
        require(self.batch_size <= self.update_every, "--batch_size is more than a rollout. Raise --update_every.")
        require(
            not self.recurrent or self.batch_size % self.sequence_length == 0,
            f"A minibatch holds whole sequences. Make --batch_size a multiple of {self.sequence_length}.",
        )

    @property
    def planned_updates(self) -> int:
        return super().planned_updates * self.epochs * (self.update_every // self.batch_size)

    def make_algorithm(self, model: models.Model, spaces: parlkit.Spaces) -> algorithms.OnPolicyLearner:
        return algorithms.PPO(
            model,
            choices=spaces.choices,
            clip_ratio=self.clip_ratio,
            epochs=self.epochs,
            recompute_advantages=self.recompute_advantages,
            batch_size=self.batch_size,
            target_kl=self.target_kl,
            seed=(self.seed, 1),  # a stream apart from the agent's
            **self.on_policy_options(),
        )
