"""Saves the small runs, data sets and sweep of the current format version. It leaves alone those that are there."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np

import parlkit
from parlkit import cli, datasets, storage
from parlkit.recipes.registry import BUILT_IN

LENGTH = {"steps": {"steps": 64, "warmup": 16, "mem_size": 40}, "updates": {"updates": 64}}
TINY = {"hidden": (4,), "batch_size": 4, "eval_every": 32}
TINY |= {"log_every": 16, "eval_episodes": 1, "final_episodes": 1, "eval_max_steps": 5, "lr": 0.02, "quiet": True}
MEMORY = {"recurrent_size": 2, "sequence_length": 2}
RUNS = {
    "masks": ("dqn", "Taxi-v4", {"prioritized": True, "hidden": (2,)}),
    "frames": ("qrdqn", "ALE/Breakout-v5", {"frame_size": 8, "frame_stack": 2, "num_envs": 2, "conv": "board"}),
    "goals": ("dqn", "parlkit/BitFlip-v0", {"env_kwargs": {"bits": 5}}),
    "noise": ("td3", "Pendulum-v1", {"noise_kind": "ou"}),
    "temperature": ("sac", "Pendulum-v1", {}),
    "options": ("hdqn", "parlkit/KeyDoor-v0", {"option_steps": 5, "meta_mem_size": 20}),
    "logged": ("cql", "Pendulum-v1", {"data": "temperature.hdf5", "lagrange_thresh": 1, "cloning_updates": 8}),
    "stacked": ("sac", "Pendulum-v1", {"frame_stack": 3, "clip_rewards": True, "optimizer": "rmsprop"}),
    "rollout": ("ppo", "Pendulum-v1", {"num_envs": 2, "update_every": 12, "warmup": 1, "epochs": 2}),
    "sequences": ("dqn", "CartPole-v1", MEMORY | {"recurrent": "lstm", "last_action": True, "burn_in": 1}),
    "recurrent": ("ppo", "Pendulum-v1", MEMORY | {"recurrent": "gru", "num_envs": 2, "update_every": 12}),
    "cloned": ("bc", "Taxi-v4", {"data": "masks.hdf5", "hidden": (2,)}),
    "implicit": ("iql", "Pendulum-v1", {"data": "temperature.hdf5"}),
    "implicit-masks": ("iql", "Taxi-v4", {"data": "masks.hdf5", "hidden": (1,)}),
    "anchored": ("td3bc", "Pendulum-v1", {"data": "temperature.hdf5"}),
    "mixer": ("qmix", None, {"mixer_width": 2}),
    "team-critics": ("maddpg", None, {}),
    "team-rollout": ("mappo", None, {"num_envs": 2, "update_every": 12, "warmup": 1, "epochs": 2}),
}
COLLECTED = ("masks", "frames", "goals", "temperature")


def action_of(agent, obs):
    """A team is given its agents' observations, and their actions are listed."""
    is_team = isinstance(obs, dict) and "agents" in obs
    if is_team:
        return list(agent.predict(obs["agents"]).values())
    return agent.predict(obs, [True] * agent.spaces.actions.mask_size if agent.masked else None)


def resumed(name):
    """The agent of a copy of this run, 16 steps later."""
    config = storage.read_json(Path(name, "config.json"))
    further = {unit: config["settings"][unit] + 16 for unit in ("steps", "updates") if unit in config["settings"]}
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(name, Path(scratch, "run"))
        return parlkit.train(config["algorithm"], logdir=copy, resume=True, quiet=True, **further).agent


def save_run(name, algorithm, env, settings):
    length = {
        key: value for key, value in LENGTH[BUILT_IN[algorithm].unit].items() if hasattr(BUILT_IN[algorithm], key)
    }
    run = parlkit.train(algorithm, env, logdir=name, **TINY | length | settings)
    (run.path / ".lock").unlink(missing_ok=True)
    space, agent = run.agent.spaces.observation, parlkit.load(name)
    space.seed(0)
    observations = [space.sample() for _ in range(8)]
    later = resumed(name)
    expected = {
        "observations": space.to_jsonable(observations),
        "actions": np.array([action_of(agent, obs) for obs in observations]).tolist(),
        "updates_16_steps_later": later.updates,
        "weight_sums_16_steps_later": {key: np.abs(weight).sum().item() for key, weight in later.get_weights().items()},
    }
    (run.path / "expected.json").write_text(json.dumps(expected) + "\n")


def save_data(name):
    cli.main(["collect", name, "--out", f"{name}.hdf5", "--transitions=40", "--epsilon=0.5", "--quiet"])
    data = datasets.load(f"{name}.hdf5")
    next_obs = data.spaces.observations.pack(next(data.steps()).next_obs)
    expected = {"transitions": len(data), "fingerprint": data.fingerprint, "next_obs_sum": next_obs.sum(dtype=float)}
    Path(f"{name}.json").write_text(json.dumps(expected) + "\n")


def save_sweep():
    """Half done, as the tests expect: its first trial only."""
    settings = {"steps": 64, "warmup": 16, "hidden": 4, "batch_size": 4, "mem_size": 40, "eval_every": 32}
    settings |= {"eval_episodes": 1, "final_episodes": 1, "env_kwargs": {"sutton_barto_reward": False}}
    parlkit.sweep("dqn", "CartPole-v1", seeds=[0], grid={"n_step": [1, 2]}, logdir="sweep", **settings)
    shutil.rmtree("sweep/trial-001")
    for path in [*Path("sweep").rglob(".*lock"), *Path("sweep").glob("*.png")]:
        path.unlink()


if __name__ == "__main__":
    folder = Path(__file__).parent / f"v{storage.VERSION}"
    folder.mkdir(exist_ok=True)
    os.chdir(folder)  # so that the runs name their data by relative paths
    for name, recipe in RUNS.items():
        if not Path(name).exists():
            save_run(name, *recipe)
        if not Path(name, "weights_16_steps_later.npz").exists():
            np.savez_compressed(Path(name, "weights_16_steps_later.npz"), **resumed(name).get_weights())
        if name in COLLECTED and not Path(f"{name}.hdf5").exists():
            save_data(name)
    if not Path("sweep").exists():
        save_sweep()
