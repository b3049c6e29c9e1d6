"""What the presets of several families share."""

from parlkit.settings.base import Preset

UNNORMALIZED: Preset = {"layer_norm": False, "normalize_values": False}
IMAGES: Preset = {"hidden": (256,), "batch_size": 32, "lr": 5e-4, "update_every": 4, "mem_size": 30_000}
GAMES: Preset = {
    "gamma": 1.0,
    "conv": "game",
    "hidden": (64,),
    "eval_every": 100_000,
    "eval_episodes": 100,
    "final_episodes": 1_000,
    "log_every": 10_000,
}
