"""Trains Stable-Baselines3 or SBX for a score, with RL Zoo's settings, which SBX's users run too.

The settings are those in the hyperparams folder of rl_zoo3 2.9.2, for the env's latest version there.
"""

from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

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
    ("Pendulum-v1", "SAC"): {"steps": 20_000, "learning_rate": 1e-3},
    ("Pendulum-v1", "PPO"): {
        "steps": 100_000, "n_envs": 4, "n_steps": 1_024, "gamma": 0.9, "learning_rate": 1e-3,
        "use_sde": True, "sde_sample_freq": 4,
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
        return self.model.predict(obs, deterministic=True)[0]


def main() -> None:
    watch = Stopwatch()
    package, settings = package_of(watch.library, 1), {"policy": "MlpPolicy"} | ZOO[watch.env, watch.algorithm]
    steps, network = settings.pop("steps"), settings.setdefault("policy_kwargs", {})
    env = make_vec_env(lambda: envs.make(watch.env), settings.pop("n_envs", 1), seed=watch.seed)
    if watch.library == SB3:
        network["optimizer_kwargs"] = {"fused": True} | ({"eps": 1e-5} if watch.algorithm == "PPO" else {})
    getattr(package, watch.algorithm)(env=env, seed=watch.seed, **settings).learn(steps, UntilReached(watch, steps))
    watch.report()


if __name__ == "__main__":
    main()
