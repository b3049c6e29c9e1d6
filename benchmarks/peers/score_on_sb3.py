"""Trains Stable-Baselines3 or SBX for a score, with RL Zoo's settings, which SBX's users run too.

The settings are those in the hyperparams folder of rl_zoo3 2.9.2, for the env's latest version there.
"""

from typing import Any

import torch
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from peers import envs
from peers.cases import SB3
from peers.on_sb3 import package_of
from peers.scores import Stopwatch

_WIDE = {"net_arch": [256, 256]}
# fmt: off
ZOO: dict[tuple[str, str], dict[str, Any]] = {
    ("MountainCar-v0", "DQN"): {
        "steps": 120_000, "learning_rate": 4e-3, "batch_size": 128, "buffer_size": 10_000, "learning_starts": 1_000,
        "gamma": 0.98, "target_update_interval": 600, "train_freq": 16, "gradient_steps": 8,
        "exploration_fraction": 0.2, "exploration_final_eps": 0.07, "policy_kwargs": _WIDE,
    },
    ("LunarLander-v3", "DQN"): {
        "steps": 100_000, "learning_rate": 6.3e-4, "batch_size": 128, "buffer_size": 50_000, "learning_starts": 0,
        "target_update_interval": 250, "train_freq": 4, "gradient_steps": 4,
        "exploration_fraction": 0.12, "exploration_final_eps": 0.1, "policy_kwargs": _WIDE,
    },
    ("LunarLander-v3", "PPO"): {
        "steps": 1_000_000, "n_envs": 16, "n_steps": 1_024, "batch_size": 64, "gae_lambda": 0.98, "gamma": 0.999,
        "n_epochs": 4, "ent_coef": 0.01,
    },
    ("Pendulum-v1", "SAC"): {"steps": 20_000, "learning_rate": 1e-3},
    ("Pendulum-v1", "PPO"): {
        "steps": 100_000, "n_envs": 4, "n_steps": 1_024, "gamma": 0.9, "learning_rate": 1e-3,
        "use_sde": True, "sde_sample_freq": 4,
    },
    ("Hopper-v5", "PPO"): {
        "steps": 1_000_000, "normalize": True, "batch_size": 32, "n_steps": 512, "gamma": 0.999,
        "learning_rate": 9.80828e-05, "ent_coef": 0.00229519, "n_epochs": 5, "gae_lambda": 0.99, "max_grad_norm": 0.7,
        "vf_coef": 0.835671, "relu": True, "policy_kwargs": _WIDE | {"log_std_init": -2, "ortho_init": False},
    },
    ("HalfCheetah-v5", "SAC"): {"steps": 1_000_000, "learning_starts": 10_000},
    ("HalfCheetah-v5", "PPO"): {
        "steps": 1_000_000, "normalize": True, "batch_size": 64, "n_steps": 512, "gamma": 0.98,
        "learning_rate": 2.0633e-05, "ent_coef": 0.000401762, "clip_range": 0.1, "n_epochs": 20, "gae_lambda": 0.92,
        "max_grad_norm": 0.8, "vf_coef": 0.58096, "relu": True,
        "policy_kwargs": _WIDE | {"log_std_init": -2, "ortho_init": False},
    },
    ("FetchPush-v4", "TQC"): {
        "steps": 1_000_000, "policy": "MultiInputPolicy", "batch_size": 2_048, "gamma": 0.95, "learning_rate": 1e-3,
        "tau": 0.05, "replay_buffer_class": HerReplayBuffer, "policy_kwargs": {"net_arch": [512] * 3, "n_critics": 2},
    },
}
# fmt: on


class UntilReached(BaseCallback):
    def __init__(self, stopwatch: Stopwatch, steps: int) -> None:
        super().__init__()
        self._stopwatch, self._steps = stopwatch, steps

    def _on_step(self) -> bool:
        last = self.num_timesteps >= self._steps
        return self._stopwatch.goes_on(self.num_timesteps, self._act, last) and not last

    def _act(self, obs: Any) -> Any:
        normalizer = self.model.get_vec_normalize_env()
        return self.model.predict(normalizer.normalize_obs(obs) if normalizer else obs, deterministic=True)[0]


def main() -> None:
    watch = Stopwatch()
    package, settings = package_of(watch.library, 1), {"policy": "MlpPolicy"} | ZOO[watch.env, watch.algorithm]
    steps, network = settings.pop("steps"), settings.setdefault("policy_kwargs", {})
    env = make_vec_env(lambda: envs.make(watch.env), settings.pop("n_envs", 1), seed=watch.seed)
    env = VecNormalize(env, gamma=settings["gamma"]) if settings.pop("normalize", False) else env
    if watch.library == SB3:
        network["optimizer_kwargs"] = {"fused": True} | ({"eps": 1e-5} if watch.algorithm == "PPO" else {})
        relu = torch.nn.ReLU
        if watch.algorithm == "TQC":
            import sb3_contrib as package
    else:
        from jax.nn import relu
    if settings.pop("relu", False):
        network["activation_fn"] = relu
    getattr(package, watch.algorithm)(env=env, seed=watch.seed, **settings).learn(steps, UntilReached(watch, steps))
    watch.report()


if __name__ == "__main__":
    main()
