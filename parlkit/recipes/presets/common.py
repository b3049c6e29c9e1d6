"""What the presets of several families share."""

from parlkit.settings.base import Preset
from parlkit.settings.resolution import Draft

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


def has_own_model(draft: Draft) -> bool:
    """Beside its `make_model`, a class says with `_fits_presets` that the presets were made for its Model."""
    return bool(draft.given.get("model")) or not vars(_author_of("make_model", draft)).get("_fits_presets")


def has_own_algorithm(draft: Draft) -> bool:
    return "_built_in" not in vars(_author_of("make_algorithm", draft))


def _author_of(method: str, draft: Draft) -> type:
    return next(cls for cls in draft.recipe.__mro__ if method in vars(cls))
