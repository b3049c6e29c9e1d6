"""DDPG's settings, presets and wiring."""

from __future__ import annotations

import parlkit
from parlkit import algorithms, models
from parlkit.recipes.base.recipe import Needs, Preset, setting
from parlkit.recipes.families.continuous import DeterministicRecipe
from parlkit.recipes.presets.continuous import GOAL_PRESETS, PLAIN
from parlkit.settings.resolution import Draft

_FOR_GOALS: Preset = {"action_penalty": 0.06, "saturation_penalty": 0.0, "bound_targets": True}
# Intel Coach's Fetch preset, after OpenAI Baselines. It is the same for all four tasks.
_REFERENCE: Preset = PLAIN | {
    "env": "FetchPush-v4",
    "steps": 2_000_000,
    "hidden": (256, 256, 256),
    "lr": 1e-3,
    "lr_schedule": "constant",
    "batch_size": 256,
    "gamma": 0.98,
    "warmup": 0,
    "update_every": 50,  # an episode
    "updates_per_round": 40,
    "sync_every": 40,
    "tau": 0.05,
    "bootstrap_terminals": True,
    "target_clip": (-50, 0),
    "action_penalty": 1.0,
    "epsilon": 0.3,
    "noise": 0.2,
    "obs_clip": 5,
    "obs_raw_clip": 200,
    "mem_size": 1_000_000,
    "eval_every": 5_000,  # 100 episodes
    "eval_episodes": 10,
    "video": "mp4",
    "log_every": 2_500,
}


def _clip_for_the_discount(draft: Draft) -> Preset:
    """A preset's `target_clip` holds for its own discount, and grows with the horizon 1 / (1 - gamma)."""
    if "target_clip" not in draft.preset:
        return {}
    tuned_for, gamma = draft.recipe.presets[draft.name].get("gamma", draft.default("gamma")), draft.value("gamma")
    ends = [round(end * (1 - tuned_for) / (1 - gamma), 6) for end in draft.preset["target_clip"] if gamma < 1]
    return {"target_clip": tuple(ends)}


class DDPGSettings(DeterministicRecipe):
    """DDPG."""

    algorithm = "ddpg"
    presets = {
        **DeterministicRecipe.presets,
        **{name: preset | _FOR_GOALS for name, preset in GOAL_PRESETS.items()},
        "reference": _REFERENCE,
    }
    _rules = [_clip_for_the_discount]

    sync_every: int = setting(1, "gradient updates between soft updates of the target networks", ge=1)
    target_clip: tuple[float, ...] = setting((), "LOW HIGH: clip the critic's target to this range of returns")
    bound_targets: bool = setting(
        False,
        "clip the critic's target to the range of r / (1 - gamma) over the rewards so far",
        needs=Needs("with --target_clip", lambda run: not run.settings.target_clip),
    )
    action_penalty: float = setting(0.0, "the weight of mean(action^2) in the actor's loss", ge=0)
    bootstrap_terminals: bool = setting(False, "bootstrap at the end of an episode too, as at a time limit")

    def make_algorithm(self, model: models.Model, spaces: parlkit.Spaces) -> algorithms.DDPG:
        return algorithms.DDPG(
            model,
            sync_every=self.sync_every,
            target_clip=self.target_clip,
            bound_targets=self.bound_targets,
            action_penalty=self.action_penalty,
            saturation_penalty=self.saturation_penalty,
            bootstrap_terminals=self.bootstrap_terminals,
            **self.actor_critic_options(),
        )
