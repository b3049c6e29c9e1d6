"""The presets for logged data, and how far a policy may stray from the logged actions."""

from collections.abc import Callable

from parlkit.settings.base import Preset
from parlkit.settings.resolution import Draft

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
_NARROW, _MOST_FREEDOM = 0.05, 5.0  # the variance of actions in [-1, 1] up to which a log is narrow; a multiple of that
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


def by_action_variance(settings_for: Callable[[float], Preset]) -> Callable[[Draft], Preset]:
    """A rule that weakens the policy constraint in proportion to the variance of a large log's actions.

    `settings_for(freedom)` gives the settings of the constraint, where narrow data has a freedom of 1. The rule leaves
    them alone if the user, a preset or a subclass has chosen any of them.
    """

    def rule(draft: Draft) -> Preset:
        chosen = any(name in draft.given or draft.value(name) != value for name, value in settings_for(1.0).items())
        if draft.name != "large-continuous" or chosen or (variance := draft.task.action_variance()) is None:
            return {}
        return settings_for(round(min(max(1.0, variance / _NARROW), _MOST_FREEDOM), 1))

    return rule
