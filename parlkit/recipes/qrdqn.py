"""QR-DQN's settings, presets and wiring."""

from __future__ import annotations

import parlkit
from parlkit import algorithms, models
from parlkit.recipes.base.recipe import Preset, setting
from parlkit.recipes.families.discrete import QRecipe
from parlkit.recipes.groups.network import TAKEN
from parlkit.recipes.presets.discrete import ATARI, MOUNTAIN_CAR, PLAIN

# DI-engine's Pong configuration.
_REFERENCE: Preset = PLAIN | {
    "env": "PongNoFrameskip-v4",
    "steps": 10_000_000,
    "num_envs": 8,
    "frame_size": 84,
    "normalize": "bounds",
    "conv": "wide",
    "hidden": (512, 512),
    "quantiles": 64,
    "double_q": True,  # DI-engine picks the next action with the online network
    "lr": 1e-4,
    "batch_size": 32,
    "warmup": 0,
    "update_every": 100,
    "updates_per_round": 10,
    "sync_every": 500,
    "mem_size": 100_000,
    "epsilon_schedule": "exponential",
    "epsilon_end": 0.05,
    "epsilon_steps": 250_000,
    "eval_every": 40_000,  # 4,000 updates
    "eval_episodes": 8,
    "final_episodes": 8,
    "stop_value": 20,
    "log_every": 5_000,
}


class QRDQNSettings(QRecipe):
    """QR-DQN."""

    algorithm = "qrdqn"
    presets = {
        **QRecipe.presets,
        "MountainCar-v0": MOUNTAIN_CAR | {"kappa": 10.0},
        "atari": ATARI | {"quantiles": 8, "adam_epsilon": 6e-4},
        "reference": _REFERENCE,
    }

    quantiles: int = setting(16, "quantiles of each action's return", ge=1, le=1024, fixed=True, needs=TAKEN)
    kappa: float = setting(1.0, "the quantile Huber loss's threshold; 0 is plain quantile regression", ge=0, rare=True)

    def make_algorithm(self, model: models.Model, spaces: parlkit.Spaces) -> algorithms.QLearner:
        return algorithms.QRDQN(model, double_q=self.double_q, kappa=self.kappa, **self.learner_options())
