"""Saves the small runs of a new format version. It refuses a version that has them already."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np

import parlkit
from parlkit import storage

TINY = {"steps": 64, "warmup": 16, "hidden": (4,), "batch_size": 4, "mem_size": 40, "eval_every": 32, "log_every": 16}
TINY |= {"eval_episodes": 1, "final_episodes": 1, "eval_max_steps": 5, "lr": 0.02, "quiet": True}
RUNS = {
    "masks": ("dqn", "Taxi-v4", {"prioritized": True, "hidden": (2,)}),
    "frames": ("qrdqn", "ALE/Breakout-v5", {"frame_size": 8, "frame_stack": 2, "num_envs": 2, "conv": "board"}),
    "goals": ("dqn", "parlkit/BitFlip-v0", {"env_kwargs": {"bits": 5}}),
    "noise": ("td3", "Pendulum-v1", {"noise_kind": "ou"}),
    "temperature": ("sac", "Pendulum-v1", {}),
}

folder = Path(__file__).parent / f"v{storage.VERSION}"
folder.mkdir()
for name, (algorithm, env, settings) in RUNS.items():
    run = parlkit.train(algorithm, env, logdir=folder / name, **TINY | settings)
    (run.path / ".lock").unlink(missing_ok=True)
    space = run.agent.spaces.observation
    space.seed(0)
    observations = [space.sample() for _ in range(8)]
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(run.path, Path(scratch, "run"))
        later = parlkit.train(algorithm, logdir=copy, resume=True, steps=run.steps + 16, quiet=True).agent
    expected = {
        "observations": space.to_jsonable(observations),
        "actions": np.array([run.agent.predict(obs) for obs in observations]).tolist(),
        "updates_16_steps_later": later.updates,
        "weight_sums_16_steps_later": {key: np.abs(weight).sum().item() for key, weight in later.get_weights().items()},
    }
    (run.path / "expected.json").write_text(json.dumps(expected) + "\n")
