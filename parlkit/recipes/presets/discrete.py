"""The presets of the online Q-learners."""

from parlkit.recipes.presets.common import GAMES, IMAGES, UNNORMALIZED
from parlkit.settings.base import Preset

BARE_NETWORK: Preset = UNNORMALIZED | {"dueling": False}  # for a preset that was published or tuned without these
MOUNTAIN_CAR: Preset = BARE_NETWORK | {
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
_TABULAR: Preset = {"n_step": 1, "search": False, "epsilon_end": 0.1, "batch_size": 128, "update_every": 4}
ATARI: Preset = BARE_NETWORK | {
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
    "eval_every": 75_000,
    "eval_episodes": 2,
    "final_episodes": 30,
    "log_every": 10_000,
}
_RECURRENT: Preset = {"recurrent": "gru", "batch_size": 256, "update_every": 8}
_GAME: Preset = GAMES | {
    "steps": 300_000,
    "num_envs": 32,
    "n_step": 1,
    "batch_size": 256,
    "update_every": 32,
    "search": False,
    "epsilon_end": 0.1,
}
_GOAL_Q: Preset = {"n_step": 1, "gamma": 0.98, "hidden": (128, 128), "batch_size": 128, "update_every": 4}

# What a published configuration leaves out is off, whatever our own defaults are.
PLAIN: Preset = BARE_NETWORK | {"n_step": 1, "double_q": False, "lr_schedule": "constant"}

PRESETS: dict[str, Preset] = {
    "default": {},
    "MountainCar-v0": MOUNTAIN_CAR,
    "CartPole-v1": {"steps": 50_000},
    "Acrobot-v1": {},
    "LunarLander-v3": {"steps": 300_000},
    "tabular": _TABULAR,
    "image": IMAGES,
    "goal": _GOAL_Q,
    "game": _GAME,
    "parlkit/BitFlip-v0": _GOAL_Q | {"steps": 70_000, "final_episodes": 200},
    "atari": ATARI,
    "recurrent": _RECURRENT,
}
