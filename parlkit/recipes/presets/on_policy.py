"""The presets of the on-policy algorithms."""

from parlkit.recipes.presets.common import GAMES
from parlkit.settings.base import Preset
from parlkit.settings.resolution import Draft

IMAGES: Preset = {"hidden": (256,), "activation": ("relu",), "shared_torso": True, "gae_lambda": 0.95, "lr": 5e-4}
ATARI: Preset = IMAGES | {
    "frame_size": 42,
    "normalize": "running",
    "conv": "small",
    "eval_every": 250_000,
    "eval_episodes": 2,
    "final_episodes": 30,
    "log_every": 10_000,
}
RECURRENT: Preset = {"recurrent": "gru", "lr": 1e-3, "entropy_coef": 0.0}
GAME: Preset = GAMES | {
    "steps": 1_000_000,
    "num_envs": 64,
    "update_every": 2_048,
    "activation": ("relu",),
    "layer_norm": True,
    "shared_torso": True,
    "lr": 3e-3,
    "gae_lambda": 0.5,
    "entropy_coef": 0.15,
}
HIDDEN_INFORMATION: Preset = {"stochastic": True, "magnet": 0.2, "entropy_coef": 0.01, "gae_lambda": 1.0}
HIDDEN_INFORMATION |= {"random_opening": 0.0, "past_opponents": 0.0}


def one_env_if_single(draft: Draft) -> Preset:
    """These recipes step several envs by default, which `--single_env` rules out."""
    return {"num_envs": 1} if draft.given.get("single_env", draft.preset.get("single_env")) else {}
