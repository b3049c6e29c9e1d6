"""Hyperparameters, as changes to the defaults in settings.py.

A preset is named for an env, or for a kind of env: `atari`, `image`, or `tabular` (all observations
discrete). `reference` holds published settings, untuned.
"""

from typing import Any

Preset = dict[str, Any]

_MOUNTAIN_CAR: Preset = {
    "steps": 60_000,
    "normalize": "bounds",
    "lr": 3e-3,
    "mem_size": 50_000,
    "double_q": False,
    "epsilon_end": 0.005,
    "hold_exponent": 1.5,
}
_CART_POLE: Preset = {"steps": 50_000, "hold_exponent": None}
_ACROBOT: Preset = {"steps": 60_000}
_LUNAR_LANDER: Preset = {
    "steps": 200_000,
    "hidden": (128, 128),
    "mem_size": 200_000,
    "dueling": True,
    "sync_every": 250,
    "update_every": 4,
    "hold_exponent": None,
    "eval_every": 20_000,
    "log_every": 2_000,
}
_TABULAR: Preset = {"n_step": 1, "hold_exponent": None, "epsilon_end": 0.1, "batch_size": 128, "update_every": 4}
_IMAGE: Preset = {"hidden": (256,), "batch_size": 32, "lr": 5e-4, "update_every": 4, "mem_size": 30_000}
_ATARI: Preset = {
    "steps": 400_000,
    "num_envs": 8,
    "frame_size": 42,
    "normalize": "running",
    "conv": "small",
    "hidden": (256,),
    "dueling": True,
    "double_q": False,
    "n_step": 5,
    "lr": 5e-4,
    "lr_end": 5e-5,
    "adam_epsilon": 1.5e-4,
    "batch_size": 32,
    "update_every": 4,
    "sync_every": 500,
    "warmup": 8_000,
    "epsilon_end": 0.01,
    "epsilon_steps": 60_000,
    "hold_exponent": None,
    "eval_every": 50_000,
    "eval_episodes": 8,
    "final_episodes": 30,
    "log_every": 5_000,
}

# What both sources leave out is off, whatever our own defaults are.
_PLAIN: Preset = {"n_step": 1, "double_q": False, "lr_schedule": "constant", "hold_exponent": None}

# Paddle's MountainCar example.
_DQN_REFERENCE: Preset = _PLAIN | {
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
    "eval_every": 20_000,
    "log_every": 2_000,
}
# DI-engine's Pong configuration.
_QRDQN_REFERENCE: Preset = _PLAIN | {
    "env": "PongNoFrameskip-v4",
    "steps": 10_000_000,
    "num_envs": 8,
    "frame_size": 84,
    "normalize": "bounds",
    "conv": "wide",
    "hidden": (512, 512),
    "quantiles": 64,
    "double_q": True,  # DI-engine picks the next action with the online network
    "lr": 1e-4,
    "batch_size": 32,
    "warmup": 0,
    "update_every": 100,
    "updates_per_round": 10,
    "sync_every": 500,
    "mem_size": 100_000,
    "epsilon_schedule": "exponential",
    "epsilon_end": 0.05,
    "epsilon_steps": 250_000,
    "eval_every": 40_000,  # 4,000 updates
    "eval_episodes": 8,
    "final_episodes": 8,
    "stop_value": 20,
    "log_every": 5_000,
}

PRESETS: dict[str, dict[str, Preset]] = {
    "dqn": {
        "default": {},
        "reference": _DQN_REFERENCE,
        "MountainCar-v0": _MOUNTAIN_CAR,
        "CartPole-v1": _CART_POLE,
        "Acrobot-v1": _ACROBOT,
        "LunarLander-v3": _LUNAR_LANDER,
        "tabular": _TABULAR,
        "image": _IMAGE,
        "atari": _ATARI | {"huber": True},
    },
    "qrdqn": {
        "default": {},
        "reference": _QRDQN_REFERENCE,
        "MountainCar-v0": _MOUNTAIN_CAR,
        "CartPole-v1": _CART_POLE,
        "Acrobot-v1": _ACROBOT,
        "LunarLander-v3": _LUNAR_LANDER,
        "tabular": _TABULAR,
        "image": _IMAGE,
        "atari": _ATARI,
    },
}
