"""Trains d3rlpy's IQL or TD3+BC on a file in D4RL's layout, and writes the mean return and the seconds to a file."""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import d3rlpy
import gymnasium
import h5py
import torch
from d3rlpy import algos, preprocessing


def config_of(algorithm: str, ours: bool) -> Any:
    """As in d3rlpy's reproductions of the papers, or with our preset's settings, but for beta and Q's weight.

    IQL also gets the observation scaler, since ours has one. The rate is the mean of ours, which falls to 0.
    """
    shared: dict[str, Any] = {"batch_size": 256, "observation_scaler": preprocessing.StandardObservationScaler()}
    iql: dict[str, Any] = {"reward_scaler": preprocessing.ReturnBasedRewardScaler(multiplier=1000.0)}
    if ours:
        encoder = d3rlpy.models.VectorEncoderFactory([128, 128])
        shared |= {"actor_learning_rate": 1e-3, "critic_learning_rate": 1e-3, "tau": 0.02, "batch_size": 128}
        shared |= {"actor_encoder_factory": encoder, "critic_encoder_factory": encoder}
        iql |= {"value_encoder_factory": encoder, "expectile": 0.8, "max_weight": 3.0}
    return algos.TD3PlusBCConfig(**shared) if algorithm == "td3bc" else algos.IQLConfig(**shared, **iql)


def read(path: Path, ours: bool) -> Any:
    with h5py.File(path) as file:
        arrays = {name: file[name][:] for name in ("observations", "actions", "rewards", "terminals", "timeouts")}
    arrays["timeouts"][-1] = not arrays["terminals"][-1]
    picker = d3rlpy.dataset.MultiStepTransitionPicker(n_steps=3, gamma=0.99) if ours else None
    arrays = {name: array.astype("float32") for name, array in arrays.items()}
    return d3rlpy.dataset.MDPDataset(**arrays, transition_picker=picker)


def mean_return(algorithm: Any, name: str, episodes: int, seed: int) -> float:
    env, total = gymnasium.make(name), 0.0
    for episode in range(episodes):
        obs, over = env.reset(seed=seed + episode)[0], False
        while not over:
            obs, reward, terminated, truncated, _ = env.step(algorithm.predict(obs[None].astype("float32"))[0])
            total, over = total + float(reward), terminated or truncated
    return total / episodes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    kinds = {"algorithm": str, "env": str, "data": Path, "result": Path, "settings": str}
    for name, kind in (kinds | dict.fromkeys(["updates", "seed", "episodes", "evaluation_seed"], int)).items():
        parser.add_argument(f"--{name}", type=kind, required=True)
    given = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    d3rlpy.seed(given.seed)
    ours = given.settings == "ours"
    learner, data = config_of(given.algorithm, ours).create(device="cpu"), read(given.data, ours)
    quiet = {"show_progress": False, "logger_adapter": d3rlpy.logging.NoopAdapterFactory()}
    started = time.perf_counter()
    learner.fit(data, n_steps=given.updates, n_steps_per_epoch=given.updates, save_interval=2, **quiet)
    seconds = time.perf_counter() - started
    score = mean_return(learner, given.env, given.episodes, given.evaluation_seed)
    given.result.write_text(json.dumps({"return": score, "seconds": seconds}))
