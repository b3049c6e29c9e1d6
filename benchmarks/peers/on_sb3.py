"""A case on Stable-Baselines3 or on SBX, which has the same interface. Neither writes logs."""

from typing import Any

import numpy as np
import torch
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv

from peers import cases, envs
from peers.pacing import Pacer


class Paced(BaseCallback):
    def __init__(self, pacer: Pacer) -> None:
        super().__init__()
        self._pacer = pacer

    def _on_step(self) -> bool:
        self._pacer.tick(self.num_timesteps)
        return True


class Dense(BaseFeaturesExtractor):
    """The layer that comes before parlkit's recurrent cell."""

    def __init__(self, space: Any, width: int) -> None:
        super().__init__(space, width)
        self.layer = torch.nn.Linear(space.shape[0], width)

    def forward(self, obs: torch.Tensor) -> torch.Tensor:
        return self.layer(obs).tanh()


class WithDropout(BaseFeaturesExtractor):
    def __init__(self, space: Any, hidden: tuple[int, int], rate: float) -> None:
        super().__init__(space, hidden[1])
        nn = torch.nn
        self.layers = nn.Sequential(
            *(nn.Linear(space.shape[0], hidden[0]), nn.ReLU(), nn.Dropout(rate)),
            *(nn.Linear(*hidden), nn.ReLU(), nn.Dropout(rate)),
        )

    def forward(self, obs: torch.Tensor) -> torch.Tensor:
        return self.layers(obs)


def package_of(library: str, cores: int) -> Any:
    """It imports just one of them, so that start-up and memory count just that one."""
    torch.set_num_threads(cores if library == cases.SB3 else 1)
    torch.set_flush_denormal(True)
    if library == cases.SB3:
        import stable_baselines3

        return stable_baselines3
    import jax
    import sbx

    jax.config.update("jax_cpu_enable_async_dispatch", False)  # faster, since each result is needed at once
    return sbx


def build(library: str, case: cases.Case, cores: int) -> Any:
    package, env, on_torch = package_of(library, cores), envs.make(case.env), library == cases.SB3
    network: dict[str, Any] = {"net_arch": [] if on_torch and case.env == cases.PONG else list(case.hidden)}
    if on_torch:
        network["optimizer_kwargs"] = {"fused": True}
    shared = {"env": env, "batch_size": case.batch, "learning_rate": cases.LR, "policy_kwargs": network, "seed": 0}
    if case.algorithm == "ppo":
        shared["env"] = DummyVecEnv([lambda: envs.make(case.env)] * cases.PPO_ENVS)
        shared |= {"n_steps": case.every // cases.PPO_ENVS, "n_epochs": case.updates}
        if not case.lstm:
            return package.PPO("MlpPolicy", **shared)
        from sb3_contrib import RecurrentPPO

        network |= {"lstm_hidden_size": case.lstm, "share_features_extractor": False}
        network |= {"features_extractor_class": Dense, "features_extractor_kwargs": {"width": case.hidden[0]}}
        return RecurrentPPO("MlpLstmPolicy", **shared)
    shared |= {"train_freq": case.every, "gradient_steps": case.updates}
    shared |= {"learning_starts": cases.WARMUP, "buffer_size": cases.MEMORY}
    if case.algorithm == "sac":
        return package.SAC("MlpPolicy", **shared)
    if case.algorithm == "ddpg":
        noise = NormalActionNoise(np.zeros(4), np.full(4, 0.1))
        policy = package.TD3.policy_aliases["MultiInputPolicy"]  # SBX's DDPG takes it, but has no name for it
        return package.DDPG(policy, replay_buffer_class=HerReplayBuffer, action_noise=noise, **shared)
    shared |= {"exploration_initial_eps": cases.EPSILON, "exploration_final_eps": cases.EPSILON}
    shared["target_update_interval"] = cases.SYNC_EVERY * case.every // case.updates
    if case.algorithm == "qrdqn":
        from sb3_contrib import QRDQN

        network |= {"n_quantiles": cases.QUANTILES, "optimizer_class": torch.optim.Adam}
        return QRDQN("MlpPolicy", **shared)
    if case.dropout:
        own = {"hidden": case.hidden, "rate": case.dropout}
        network |= {"net_arch": [], "features_extractor_class": WithDropout, "features_extractor_kwargs": own}
    return package.DQN("CnnPolicy" if case.env == cases.PONG else "MlpPolicy", **shared)


def main() -> None:
    pacer = Pacer()
    model = build(pacer.library, pacer.case, pacer.cores)
    if pacer.case.algorithm == "predict":
        obs = model.observation_space.sample()
        pacer.repeat(lambda: model.predict(obs, deterministic=True))
    model.learn(10**9, Paced(pacer))


if __name__ == "__main__":
    main()
