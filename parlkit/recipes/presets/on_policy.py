"""The presets of the on-policy algorithms."""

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


def one_env_if_single(draft: Draft) -> Preset:
    """These recipes step several envs by default, which `--single_env` rules out."""
    return {"num_envs": 1} if draft.given.get("single_env", draft.preset.get("single_env")) else {}
