"""Installs each library in a venv of its own, with nothing beside it but the envs."""

import subprocess
import sys
from pathlib import Path

from peers.cases import D3RLPY, OURS, RLTOOLS, SB3, SBX

OUTSIDE = "outside-envs"
_PROJECT = ["--editable", str(Path(__file__).resolve().parents[2])]
TORCH = "torch==2.13.0+cpu"
_GAMES, _ROBOTS = ["ale-py==0.12.1"], ["gymnasium-robotics==1.4.2", "mujoco<3.12"]
_LANDER = ["box2d", "pygame-ce"]
REQUIREMENTS = {
    OURS: [*_PROJECT, *_GAMES, *_ROBOTS, *_LANDER],
    OUTSIDE: [*_PROJECT, "matplotlib", "minigrid==3.3.0", "highway-env==1.12.2", "MinAtar==1.0.15"],
    SB3: [
        TORCH,
        "stable-baselines3==2.9.2",
        "sb3-contrib==2.9.2",
        *_GAMES,
        *_ROBOTS,
        *_LANDER,
        "imageio",
        "MinAtar==1.0.15",
    ],
    SBX: [TORCH, "sbx-rl==0.28.0", "jax==0.10.2", *_GAMES, *_ROBOTS, *_LANDER],
    RLTOOLS: ["rltools[mkl]==2.2.1", "gymnasium"],
    D3RLPY: [TORCH, "d3rlpy==2.8.1", *_GAMES, *_ROBOTS[1:], "imageio"],
}
_FAILED = f"That failed. If pip found no {TORCH}, set PIP_EXTRA_INDEX_URL to PyTorch's index of CPU builds."


def python_of(library: str, folder: Path) -> Path:
    """Its interpreter, installed first if need be."""
    venv, wanted = folder.resolve() / library, REQUIREMENTS[library]
    python, record = venv / "bin" / "python", venv / "installed.txt"
    if not record.exists() or record.read_text().splitlines() != wanted:
        print(f"Installing {library} in {venv}")
        subprocess.run([sys.executable, "-m", "venv", "--clear", venv], check=True)
        # With no bytecode, since its first run compiles the little that it needs.
        if subprocess.call([python, "-m", "pip", "install", "--quiet", "--no-compile", *wanted]):
            sys.exit(_FAILED)
        record.write_text("\n".join(wanted))
    return python
