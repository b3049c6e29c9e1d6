"""What the online Q-learners share: their groups of settings, their presets and their agent."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from parlkit import agents, models
from parlkit.recipes import groups
from parlkit.recipes.base.online import IMAGES, OnlineRecipe
from parlkit.recipes.base.recipe import Preset
from parlkit.settings.base import changed
from parlkit.settings.migrations import Q_DEFAULTS

if TYPE_CHECKING:
    from parlkit.data import State
    from parlkit.envs import Spaces

MOUNTAIN_CAR: Preset = Q_DEFAULTS | {
    "steps": 25_000,
    "update_every": 16,
    "updates_per_round": 32,
    "batch_size": 32,
    "eval_episodes": 5,
    "normalize": "bounds",
    "lr": 3e-3,
    "mem_size": 50_000,
    "double_q": False,
    "epsilon_end": 0.005,
    "epsilon_steps": 11_000,
    "hold_exponent": 1.2,
    "max_hold": 40,
}
_TABULAR: Preset = {"n_step": 1, "hold_exponent": None, "epsilon_end": 0.1, "batch_size": 128, "update_every": 4}
ATARI: Preset = Q_DEFAULTS | {
    "steps": 750_000,
    "num_envs": 8,
    "frame_size": 42,
    "normalize": "running",
    "conv": "small",
    "hidden": (256,),
    "dueling": True,
    "double_q": False,
    "n_step": 5,
    "lr": 7e-4,
    "lr_schedule": "cosine",
    "lr_end": 2e-5,
    "batch_size": 32,
    "update_every": 8,
    "sync_every": 250,
    "warmup": 8_000,
    "epsilon_end": 0.005,
    "epsilon_steps": 80_000,
    "hold_exponent": None,
    "eval_every": 75_000,
    "eval_episodes": 2,
    "final_episodes": 30,
    "log_every": 10_000,
}
_RECURRENT: Preset = {"recurrent": "gru", "batch_size": 256, "update_every": 8}
_GOAL_Q: Preset = {"n_step": 1, "gamma": 0.98, "hidden": (128, 128), "batch_size": 128, "update_every": 4}
_BIT_FLIP: Preset = (
    Q_DEFAULTS
    | _GOAL_Q
    | {
        "steps": 70_000,
        "hidden": (256,),
        "gamma": 0.9,
        "lr": 3e-3,
        "hold_exponent": None,
        "epsilon_end": 0.1,
        "final_episodes": 200,
    }
)

# What a published configuration leaves out is off, whatever our own defaults are.
PLAIN: Preset = Q_DEFAULTS | {"n_step": 1, "double_q": False, "lr_schedule": "constant", "hold_exponent": None}


@dataclass(frozen=True, kw_only=True)
class QRecipe(
    groups.QLearning,
    groups.EpsilonGreedy,
    groups.SequenceReplay,
    groups.Network,
    groups.ValueNormalization,
    groups.Atari,
    OnlineRecipe,
):
    """An online Q-learner, with a `QModel`, a replay memory and a `QAgent`. A subclass writes `make_algorithm`."""

    algorithm = "custom"
    presets = {
        "default": {},
        "MountainCar-v0": MOUNTAIN_CAR,
        "CartPole-v1": {"steps": 50_000},
        "Acrobot-v1": {},
        "LunarLander-v3": {"steps": 300_000},
        "tabular": _TABULAR,
        "image": IMAGES,
        "goal": _GOAL_Q,
        "parlkit/BitFlip-v0": _BIT_FLIP,
        "atari": ATARI,
        "recurrent": _RECURRENT,
    }

    dueling: bool = True

    def make_model(self, spaces: Spaces) -> models.Model:
        spaces.discrete_actions()
        return self.build_model(models.QModel, spaces)

    def saved_agent(self, spaces: Spaces, policy: State) -> Any:
        """A script may have built its own `QModel`, and left out `dueling`, which was once off by default.

        Args:
            spaces: the spaces that the run recorded.
            policy: what the agent's `get_policy` gave.
        """
        layers = {name.partition(".")[0] for name in policy["weights"]}
        return OnlineRecipe.saved_agent(
            changed(self, dueling=False) if layers == {"torso", "head"} else self, spaces, policy
        )

    def make_agent(self, algorithm: Any, spaces: Spaces, memory: Any) -> agents.QAgent:
        exploration, options = self.make_exploration(), self.agent_options()
        return agents.QAgent(
            algorithm, spaces, memory=memory, exploration=exploration, sync_every=self.sync_every, **options
        )
