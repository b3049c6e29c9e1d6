"""Trains RL Zoo's MountainCar recipe on Stable-Baselines3 or SBX, and stops as soon as the task is solved.

The settings are those of hyperparams/dqn.yml in DLR-RM/rl-baselines3-zoo, which SBX's users run too.
It exits with UNSOLVED if the recipe's steps run out first.
"""

import sys

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from peers.cases import SB3, SOLVED, UNSOLVED
from peers.on_sb3 import package_of

ENV, STEPS, CHECK_EVERY = "MountainCar-v0", 120_000, 5_000
RECIPE = {"learning_rate": 4e-3, "batch_size": 128, "buffer_size": 10_000, "learning_starts": 1_000, "gamma": 0.98}
RECIPE |= {"target_update_interval": 600, "train_freq": 16, "gradient_steps": 8}
RECIPE |= {"exploration_fraction": 0.2, "exploration_final_eps": 0.07}


class UntilSolved(BaseCallback):
    def _on_step(self) -> bool:
        if self.num_timesteps % CHECK_EVERY == 0 and self._score(10) >= SOLVED - 5 and self._score(100) >= SOLVED:
            sys.exit(0)
        return True

    def _score(self, episodes: int) -> float:
        return evaluate_policy(self.model, make_vec_env(ENV, episodes, seed=self.num_timesteps), episodes)[0]


if __name__ == "__main__":
    library, seed = sys.argv[1], int(sys.argv[2])
    network = {"net_arch": [256, 256]} | ({"optimizer_kwargs": {"fused": True}} if library == SB3 else {})
    package_of(library, 1).DQN("MlpPolicy", ENV, policy_kwargs=network, seed=seed, **RECIPE).learn(STEPS, UntilSolved())
    sys.exit(UNSOLVED)
