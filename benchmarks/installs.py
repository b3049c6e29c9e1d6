"""Installs the committed project into bare venvs, outside the checkout, and solves MountainCar in each.

python benchmarks/installs.py ways --pythons python3.10 python3.13    # a wheel, an sdist and a git URL
python benchmarks/installs.py paddles --pythons python3.11            # paddlepaddle-gpu, and Paddle 2.6 to 3.3
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from report import ROOT, publish
from safetensors.numpy import load_file

SOLVED, HELP_SECONDS = -110, 0.5
SHORT = ["train", "sac", "--env=Pendulum-v1", "--warmup=100", "--lr=1e-4", "--lr_schedule=constant", "--eval_every=0"]


def run(*words: object, check: bool = True, **variables: str) -> subprocess.CompletedProcess:
    # Bytecode is written as it is needed, which is quicker than pip's compiling of everything.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")} | variables
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, env=environment, check=False)
    if check and done.returncode:
        sys.exit(f"This failed: {' '.join(map(str, words))}\n{done.stdout}{done.stderr}")
    return done


def installed(python: str, *requirements: object, **variables: str) -> Path:
    """The bin folder of a new venv, in which `pip check` is clean."""
    shutil.rmtree("venv", ignore_errors=True)
    run(python, "-m", "venv", "venv")
    run("venv/bin/pip", "install", "--no-compile", *requirements, **variables)
    run("venv/bin/pip", "check")
    return Path("venv/bin")


def help_seconds(commands: Path) -> float:
    started = time.perf_counter()
    run(commands / "parlkit", "--help")
    return time.perf_counter() - started


def ways(pythons: list[str]) -> None:
    run(sys.executable, "-m", "build", "--outdir=dist", "clone")
    sources = {"wheel": next(Path("dist").glob("*.whl")), "sdist": next(Path("dist").glob("*.tar.gz"))}
    rows, misses = [], []
    for python in pythons:
        for name, source in {**sources, "git URL": f"git+{Path('clone').resolve().as_uri()}"}.items():
            commands, folder = installed(python, source), Path(f"run-{len(rows)}")
            run(
                commands / "parlkit",
                "train",
                "dqn",
                "--env=MountainCar-v0",
                f"--seed={10 + len(rows)}",
                "--logdir",
                folder,
            )
            result, seconds = (
                json.loads((folder / "result.json").read_text()),
                min(help_seconds(commands) for _ in range(3)),
            )
            version = run(commands / "python", "--version").stdout.split()[1]
            rows.append([version, name, result["engine"], f"{result['return_mean']:.1f}", f"{seconds:.2f}"])
            print(*rows[-1])
            if result["return_mean"] < SOLVED or result["engine"] != "compiled" or seconds >= HELP_SECONDS:
                misses.append(f"{name} on {version}")
    publish("installs", ["Python", "From", "Engine", "Return", "Seconds for `--help`"], rows, misses)


def paddles(pythons: list[str]) -> None:
    def train(commands: Path, folder: str, steps: int) -> subprocess.CompletedProcess:
        return run(
            commands / "parlkit",
            *SHORT,
            f"--steps={steps}",
            "--final_episodes=1",
            f"--logdir={folder}",
            "--resume",
            check=False,
        )

    def gap(folder: str) -> float:
        own, whole = (load_file(f"{name}/last.safetensors") for name in (folder, "whole"))
        return max(float(np.abs(own[name] - whole[name]).max()) for name in own if "/weights/" in name)

    commands = installed(pythons[0], "./clone", PARLKIT_PADDLE="gpu")
    run(commands / "pip", "install", "--no-compile", "./clone[plot]")  # with no variable
    run(commands / "pip", "check")
    builds = [line for line in run(commands / "pip", "freeze").stdout.split() if line.startswith("paddlepaddle")]
    tried = train(commands, "gpu", 200)
    outcome = (
        "trains on the CPU" if not tried.returncode else f"does not run here: {tried.stderr.strip().splitlines()[-1]}"
    )
    rows = [["`PARLKIT_PADDLE=gpu`, and then an extra", f"installs {' and '.join(builds)}, which {outcome}"]]
    misses = [] if [build.split("==")[0] for build in builds] == ["paddlepaddle-gpu"] else ["the GPU build alone"]

    old, new = installed(pythons[0], "./clone", "paddlepaddle==2.6.2"), Path(sys.executable).parent
    for first, second, name in ((new, old, "3.3 to 2.6.2"), (old, new, "2.6.2 to 3.3")):
        shutil.rmtree("whole", ignore_errors=True)
        train(first, name, 150).check_returncode()
        shutil.copytree(name, "whole")
        train(first, "whole", 200).check_returncode()
        train(second, name, 200).check_returncode()
        rows.append([f"A SAC run resumed from Paddle {name}", f"after 50 more updates, weights within {gap(name):.0e}"])
        misses += [name] * (gap(name) > 1e-4)
    publish("paddles", ["Check", "Outcome"], rows, misses)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("check", choices=["ways", "paddles"])
    parser.add_argument("--pythons", nargs="+", default=[sys.executable], help="the interpreters to make venvs with")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        run("git", "clone", ROOT, "clone")
        {"ways": ways, "paddles": paddles}[given.check](given.pythons)
