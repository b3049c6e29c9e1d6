"""DQN's settings, presets and wiring."""

from __future__ import annotations

from typing import Any

import parlkit
from parlkit import agents, algorithms, models
from parlkit.recipes import groups
from parlkit.recipes.base.recipe import Needs, Preset, setting
from parlkit.recipes.families.discrete import QRecipe
from parlkit.recipes.presets.common import has_own_algorithm, has_own_model
from parlkit.recipes.presets.discrete import ATARI, PLAIN
from parlkit.settings.resolution import Draft

_ATARI: Preset = ATARI | {
    "steps": 2_000_000,
    "num_envs": 16,
    "bins": 51,
    "action_gap": 0.5,
    "hidden": (512,),
    "layer_norm": True,
    "n_step": 3,
    "batch_size": 64,
    "update_every": 16,
    "lr": 5e-4,
    "adam_epsilon": 1e-5,
    "mem_size": 500_000,
    "epsilon_end": 0.01,
    "eval_every": 500_000,
}

# Paddle's MountainCar example.
_REFERENCE: Preset = PLAIN | {
    "max_episodes": 4_000,
    "steps": 800_000,
    "normalize": "none",
    "hidden": (256, 128),
    "activation": ("relu", "tanh"),
    "lr": 1e-3,
    "mem_size": 500_000,
    "batch_size": 192,
    "warmup": 1_000,
    "update_every": 4,
    "sync_every": 200,
    "epsilon_end": 0.1,
    "epsilon_steps": 900_000,
    "terminal_time_limits": True,  # without it, Q is -100 everywhere, and the car never finds the flag
    "eval_every": 20_000,
    "log_every": 2_000,
}


def _scalar_if_own(draft: Draft) -> Preset:
    """A Model or a loss of the user's own has no bins, unless they ask for them."""
    is_own = has_own_model(draft) or has_own_algorithm(draft)
    return {"bins": 0, "huber": True} if is_own and draft.preset.get("bins") and not draft.given.get("bins") else {}


class DQNSettings(groups.Bins, QRecipe):
    """DQN."""

    algorithm = "dqn"
    presets = {
        **QRecipe.presets,
        "atari": _ATARI,
        "reference": _REFERENCE,
    }
    _rules = [_scalar_if_own]

    huber: bool = setting(False, "use the Huber loss in place of the squared TD error")
    kappa: float = setting(
        1.0,
        "the Huber loss's threshold",
        gt=0,
        needs=Needs("without --huber", lambda run: run.settings.huber),
        rare=True,
    )
    action_gap: float = setting(
        0.0, "advantage learning: add this share of Q(s, a) - max Q(s, .) to the target", ge=0, le=0.99, rare=True
    )
    terminal_time_limits: bool = setting(
        False, "don't bootstrap at a time limit, as in programs for the old gym", rare=True
    )

    def make_agent(self, algorithm: Any, spaces: parlkit.Spaces, memory: Any) -> agents.QAgent:
        agent = super().make_agent(algorithm, spaces, memory)
        agent.terminal_time_limits = self.terminal_time_limits
        return agent

    def make_algorithm(self, model: models.Model, spaces: parlkit.Spaces) -> algorithms.QLearner:
        options = self.learner_options()
        return algorithms.DQN(
            model, double_q=self.double_q, huber=self.huber, kappa=self.kappa, action_gap=self.action_gap, **options
        )
