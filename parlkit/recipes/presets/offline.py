"""The presets for logged data."""

from parlkit.settings.base import Preset

IMAGES: Preset = {
    "updates": 50_000,
    "hidden": (256,),
    "batch_size": 32,
    "lr": 5e-4,
    "normalize": "running",
    "eval_every": 10_000,
    "eval_episodes": 2,
    "final_episodes": 30,
}
LARGE: Preset = {"updates": 50_000, "hidden": (128, 128), "lr": 2e-3, "eval_every": 10_000}
# The settings for D4RL's locomotion tasks that the papers of IQL and TD3+BC share.
AS_PUBLISHED: Preset = {
    "updates": 1_000_000,
    "hidden": (256, 256),
    "batch_size": 256,
    "lr": 3e-4,
    "lr_schedule": "constant",
    "tau": 0.005,
    "n_step": 1,
    "layer_norm": False,
    "normalize_values": False,
    "eval_every": 10_000,
}
