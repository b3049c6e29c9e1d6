"""Hyperparameters, as changes to the defaults in settings.py.

A preset is named for an env, or for a kind of env: `atari`, `image`, `goal`, or `tabular` (all observations
discrete). `reference` holds published settings, untuned.
"""

from typing import Any

Preset = dict[str, Any]

_HUBER: Preset = {"huber": True}
_MOUNTAIN_CAR: Preset = {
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
_CART_POLE: Preset = {"steps": 50_000, "dueling": True, "n_step": 5, "epsilon_end": 0.05, "hold_exponent": None}
_ACROBOT: Preset = {
    "steps": 100_000,
    "normalize": "none",
    "hidden": (256, 256),
    "dueling": True,
    "mem_size": 50_000,
    "sync_every": 250,
    "epsilon_end": 0.01,
    "epsilon_steps": 8_000,
    "eval_every": 10_000,
}
_LUNAR_LANDER: Preset = {
    "steps": 300_000,
    "hidden": (128, 128),
    "dueling": True,
    "gamma": 0.995,
    "kappa": 10.0,
    "mem_size": 150_000,
    "update_every": 16,
    "updates_per_round": 4,
    # With an epsilon that soon falls to nothing, some seeds learn to hover and never leave off.
    "epsilon_start": 0.2,
    "epsilon_end": 0.02,
    "epsilon_steps": 300_000,
    "hold_exponent": None,
    "eval_every": 30_000,
    "eval_episodes": 5,
    "log_every": 4_000,
}
_TABULAR: Preset = {"n_step": 1, "hold_exponent": None, "epsilon_end": 0.1, "batch_size": 128, "update_every": 4}
_IMAGE: Preset = {"hidden": (256,), "batch_size": 32, "lr": 5e-4, "update_every": 4, "mem_size": 30_000}
_ATARI: Preset = {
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
_GOAL_Q: Preset = {"n_step": 1, "gamma": 0.98, "hidden": (128, 128), "batch_size": 128, "update_every": 4}
_BIT_FLIP: Preset = _GOAL_Q | {
    "steps": 70_000,
    "hidden": (256,),
    "gamma": 0.9,
    "lr": 3e-3,
    "hold_exponent": None,
    "epsilon_end": 0.1,
    "final_episodes": 200,
}

_PENDULUM: Preset = {"steps": 12_000, "hidden": (64, 64), "lr": 3e-3, "gamma": 0.98, "tau": 0.01, "eval_every": 2_000}
_MOUNTAIN_CAR_CONTINUOUS: Preset = {
    "steps": 25_000,
    "hidden": (64, 64),
    "normalize": "bounds",
    "update_every": 2,
    "n_step": 5,
    "tau": 0.01,
    "warmup": 5_000,
    "epsilon": 0.01,
    "hold_exponent": 1.2,
    "max_hold": 40,
}
_GOAL: Preset = {
    "gamma": 0.95,
    "hidden": (128, 128, 128),
    "batch_size": 256,
    "update_every": 5,
    "updates_per_round": 2,
    "tau": 0.01,
    "epsilon": 0.1,
    "hold_exponent": 1.7,
    "max_hold": 8,
}
_FETCH: Preset = _GOAL | {"obs_clip": 5, "obs_raw_clip": 200, "obs_least_std": 0.01}
_FETCH_REACH: Preset = _FETCH | {"steps": 8_000, "hidden": (64, 64), "lr": 3e-3, "eval_every": 1_600}
_FETCH_PUSH: Preset = _FETCH | {
    "steps": 400_000,
    "lr": 1.5e-3,
    "lr_end": 3e-4,
    "update_every": 10,
    "updates_per_round": 5,
    "moved_weight": 20,
    "eval_every": 20_000,
    "eval_episodes": 20,
    "log_every": 5_000,
}
_FETCH_DDPG: Preset = {"noise": 0.2, "action_penalty": 0.3, "target_clip": (-20, 0)}
_FETCH_TASKS: dict[str, Preset] = {
    "FetchReach-v4": _FETCH_REACH,
    "FetchPush-v4": _FETCH_PUSH,
    "FetchSlide-v4": _FETCH_PUSH | {"steps": 600_000, "eval_every": 50_000},
    "FetchPickAndPlace-v4": _FETCH_PUSH | {"steps": 800_000, "eval_every": 50_000},
}
_CONTINUOUS: dict[str, Preset] = {
    "default": {},
    "Pendulum-v1": _PENDULUM,
    "MountainCarContinuous-v0": _MOUNTAIN_CAR_CONTINUOUS,
    "image": _IMAGE,
    "goal": _GOAL,
    **_FETCH_TASKS,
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

# Intel Coach's Fetch preset, after OpenAI Baselines. It is the same for all four tasks.
_DDPG_REFERENCE: Preset = {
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
_TWIN_REFERENCE: Preset = {"hidden": (256, 256), "lr": 3e-4, "lr_schedule": "constant", "batch_size": 256}

_HIERARCHY: Preset = {"update_every": 8, "updates_per_round": 4, "hold_exponent": None, "epsilon_end": 0.05}
_CHAIN: Preset = _HIERARCHY | {"steps": 12_000, "hidden": (32,), "lr": 3e-3, "eval_every": 2_000, "eval_episodes": 200}
_CHAIN |= {"final_episodes": 2_000, "meta_epsilon_end": 0.2}
_KEY_DOOR: Preset = _HIERARCHY | {"steps": 30_000, "lr": 2e-3, "other_subgoals": 5, "mem_size": 180_000}
_KEY_DOOR |= {"epsilon_steps": 10_000, "meta_epsilon_steps": 20_000, "eval_every": 3_000, "eval_episodes": 20}
_MONTEZUMA: Preset = {
    "steps": 450_000,
    "hidden": (128, 128),
    "dueling": True,
    "batch_size": 128,
    "update_every": 16,
    "updates_per_round": 4,
    "n_step": 3,
    "mem_size": 1_500_000,
    "controller_gamma": 0.95,
    "option_steps": 40,
    "other_subgoals": 5,
    "failing_epsilon": 0.25,
    "epsilon_end": 0.01,
    "epsilon_steps": 5_000,
    "max_hold": 12,
    "meta_epsilon_end": 0.15,
    "meta_epsilon_steps": 200_000,
    "eval_every": 25_000,
    "eval_episodes": 5,
    "final_episodes": 30,
    "log_every": 10_000,
}
# The common tutorial's choices, with the paper's single discount for an option.
_HDQN_REFERENCE: Preset = _PLAIN | {
    "env": "parlkit/StochasticChain-v0",
    "discount_steps": False,
    "other_subgoals": 0,
    "controller_gamma": 0.99,
    "clip_value": 1.0,
    "epsilon_schedule": "exponential",
    "epsilon_end": 0.1,
}

_DISCRETE_CQL: Preset = {"quantiles": 8, "min_q_weight": 2.0, "dueling": True, "n_step": 3}
_CONTINUOUS_CQL: Preset = {
    "updates": 10_000,
    "lr": 3e-3,
    "n_step": 3,
    "tau": 0.01,
    "sampled_actions": 3,
    "cloning_updates": 1_000,
    "cloning_weight": 0.3,
    # A policy that is held to an entropy strays from narrow data, and its penalised values then drag Q down.
    "learn_alpha": False,
    "alpha": 0.02,
}
_LOGGED_IMAGES: Preset = {
    "updates": 50_000,
    "hidden": (256,),
    "batch_size": 32,
    "lr": 5e-4,
    "normalize": "running",
    "eval_every": 10_000,
    "eval_episodes": 2,
    "final_episodes": 30,
}
# DI-engine's Pong and D4RL configurations.
_REFERENCE_DISCRETE_CQL: Preset = {
    "updates": 500_000,
    "hidden": (512, 512),
    "conv": "wide",
    "quantiles": 200,
    "lr": 5e-5,
    "batch_size": 32,
    "sync_every": 2_000,
    "min_q_weight": 10.0,
}
_REFERENCE_CONTINUOUS_CQL: Preset = {
    "updates": 500_000,
    "hidden": (256, 256),
    "lr": 3e-4,
    "batch_size": 256,
    "tau": 0.005,
    "learn_alpha": False,
}
_AS_PUBLISHED: Preset = {"lr_schedule": "constant", "reward_scale": 1.0, "eval_every": 10_000}

PRESETS: dict[str, dict[str, Preset]] = {
    "dqn": {
        "default": {},
        "reference": _DQN_REFERENCE,
        "MountainCar-v0": _MOUNTAIN_CAR,
        "CartPole-v1": _CART_POLE | _HUBER,
        "Acrobot-v1": _ACROBOT | _HUBER,
        "LunarLander-v3": _LUNAR_LANDER | _HUBER,
        "tabular": _TABULAR,
        "image": _IMAGE,
        "goal": _GOAL_Q,
        "parlkit/BitFlip-v0": _BIT_FLIP,
        "atari": _ATARI | _HUBER | {"adam_epsilon": 1.5e-4},
    },
    "qrdqn": {
        "default": {},
        "reference": _QRDQN_REFERENCE,
        "MountainCar-v0": _MOUNTAIN_CAR | {"kappa": 10.0},
        "CartPole-v1": _CART_POLE,
        "Acrobot-v1": _ACROBOT,
        "LunarLander-v3": _LUNAR_LANDER,
        "tabular": _TABULAR,
        "image": _IMAGE,
        "goal": _GOAL_Q,
        "parlkit/BitFlip-v0": _BIT_FLIP,
        "atari": _ATARI | {"quantiles": 8, "adam_epsilon": 6e-4},
    },
    "ddpg": _CONTINUOUS
    | {env: preset | _FETCH_DDPG for env, preset in _FETCH_TASKS.items()}
    | {"reference": _DDPG_REFERENCE},
    "td3": _CONTINUOUS | {"reference": _TWIN_REFERENCE},
    "sac": _CONTINUOUS | {"reference": _TWIN_REFERENCE | {"learn_alpha": False}},
    "hdqn": {
        "default": _HIERARCHY,
        "reference": _HDQN_REFERENCE,
        "image": _HIERARCHY | _IMAGE | {"updates_per_round": 1, "other_subgoals": 0, "meta_mem_size": 5_000},
        "parlkit/StochasticChain-v0": _CHAIN,
        "parlkit/StochasticChain20-v0": _CHAIN,
        "parlkit/KeyDoor-v0": _KEY_DOOR,
        "MontezumaRoom-v0": _MONTEZUMA,  # in examples/hdqn/montezuma.py
    },
    "cql": {
        "default": {},
        "discrete": _DISCRETE_CQL,
        "continuous": _CONTINUOUS_CQL,
        "image-discrete": _DISCRETE_CQL | _LOGGED_IMAGES,
        "image-continuous": _CONTINUOUS_CQL | _LOGGED_IMAGES,
        "reference-discrete": _REFERENCE_DISCRETE_CQL | _AS_PUBLISHED,
        "reference-continuous": _REFERENCE_CONTINUOUS_CQL | _AS_PUBLISHED,
    },
    "bc": {
        "default": {},
        "discrete": {},
        "continuous": {},
        "image-discrete": _LOGGED_IMAGES,
        "image-continuous": _LOGGED_IMAGES,
    },
}
