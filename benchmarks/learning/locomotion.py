"""Makes data sets in the manner of D4RL's locomotion tasks (Fu et al., 2020), from one PPO run for each env.

    python benchmarks learning.locomotion

- `medium` is the play of the policy after a fifth of its training, with noise on its actions.
- `medium-replay` is every step of that training.
- `medium-expert` is the `medium` file, and as many steps of the final policy.
"""

import argparse
import shutil
from pathlib import Path

import h5py
import numpy as np

import parlkit
from parlkit.data import Step
from parlkit.training import Hook, Run

ENVS = ("Hopper-v5", "HalfCheetah-v5")
SETS = {"medium": ["medium"], "medium-replay": ["medium-replay"], "medium-expert": ["medium", "expert"]}
STEPS, TRANSITIONS = 1_000_000, 200_000
NOISE, EXPERT_NOISE = 0.2, 0.05  # at 0.2, the expert's Hopper falls about as soon as the medium one
_FIELDS = {"observations": "obs", "actions": "action", "rewards": "reward", "next_observations": "next_obs"}
_FIELDS |= {"terminals": "terminated", "timeouts": "truncated"}


class Medium(Hook):
    """Keeps the first steps of a run in D4RL's layout, and then the play of the policy that they led to."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.steps: list[Step] | None = []

    def on_step(self, run: Run, step: Step) -> None:
        if self.steps is None:
            return
        self.steps.append(step)
        if run.steps >= TRANSITIONS:
            _write(self.steps, self.folder / "medium-replay.hdf5")
            parlkit.collect(run.agent, self.folder / "medium.hdf5", TRANSITIONS, env=run.settings.env, noise=NOISE)
            self.steps = None


def _write(steps: list[Step], path: Path) -> None:
    envs = np.concatenate([step.env for step in steps])
    order = np.argsort(envs, kind="stable")
    arrays = {name: np.concatenate([getattr(step, own) for step in steps])[order] for name, own in _FIELDS.items()}
    arrays["timeouts"] |= np.diff(envs[order], append=-1) != 0  # each env's last episode is cut short
    arrays["timeouts"] &= ~arrays["terminals"]
    with h5py.File(path, "w") as file:
        file.update(arrays)


def made(env: str, out: Path) -> Path:
    """The folder with that env's files, and the `expert` run."""
    folder = out / "locomotion" / env
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        expert = partial / "expert"
        options = {
            "preset": "mujoco",
            "steps": STEPS,
            "seed": 20,
            "eval_every": 0,
            "final_episodes": 1,
            "video": "none",
        }
        parlkit.train("ppo", env, hooks=[Medium(partial)], logdir=expert, **options)
        parlkit.collect(expert, partial / "expert.hdf5", TRANSITIONS, noise=EXPERT_NOISE, seed=1)
        partial.rename(folder)
    return folder


def files_of(env: str, kind: str, out: Path) -> list[Path]:
    return [made(env, out) / f"{name}.hdf5" for name in SETS[kind]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"), help="where the files go")
    given = parser.parse_args()
    for name in ENVS:
        print(made(name, given.out))
