"""Installs the committed project into bare venvs, outside the checkout, and solves MountainCar in each.

python benchmarks/installs.py ways --pythons python3.10 python3.13    # a wheel, an sdist and a git URL
python benchmarks/installs.py paddles --pythons python3.11            # paddlepaddle-gpu, and Paddle 2.6 to 3.3
python benchmarks/installs.py bounds --pythons python3.10 python3.13  # the oldest and the newest of every dependency
"""

import argparse
import json
import os
import re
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
EAGER_PADDLES = ["2.6.2", "3.0.0", "3.1.0", "3.2.0"]
EAGER_TESTS = ["tests/engine/optim/test_adam.py", "tests/models/test_model.py", "tests/compat/test_on_policy.py"]
TESTS = [  # between them, they use every dependency
    "tests/compat/test_multiagent.py",
    "tests/datasets/test_layouts.py",
    "tests/datasets/arrays/test_minari.py",
    "tests/datasets/tables/test_tables.py",
    "tests/distributed/test_ray.py::test_a_private_ray_listens_on_loopback_and_runs_a_sweep_and_parls_remote_classes",
    "tests/engine/onnx/test_portable.py",
    "tests/engine/test_runner.py",
    "tests/engine/onednn/test_stages.py",
    "tests/envs/test_atari.py",
    "tests/envs/test_goals.py::test_fetch_needs_no_import_resumes_exactly_and_reports_success",
    "tests/settings/test_config_files.py",
    "tests/test_storage.py",
    "tests/training/test_evaluation.py",
    "tests/training/saving/test_export.py",
    "tests/training/logs/test_logs.py::test_tensorboard_reads_each_step_once_after_a_kill_and_a_resume",
    "tests/training/logs/test_plots.py",
]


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


def resolved(python: str, resolution: str) -> None:
    """A new venv with every extra. It is made by uv, since pip can't choose the oldest versions."""
    shutil.rmtree("venv", ignore_errors=True)
    run(sys.executable, "-m", "uv", "venv", "--python", python, "venv")
    uv_pip("install", f"--resolution={resolution}", "--editable", "./clone[dev]")


def uv_pip(*words: str) -> str:
    return run(sys.executable, "-m", "uv", "pip", *words, "--python=venv").stdout


def checked(dependencies: str, tests: list[str], solves: bool) -> tuple[list[str], bool]:
    """The present venv's row of the table, and whether all went well."""
    uv_pip("check")
    versions = {each["name"]: each["version"] for each in json.loads(uv_pip("list", "--format=json"))}
    python = run("venv/bin/python", "--version").stdout.split()[1]
    row = [python, dependencies, *(versions[name] for name in ("paddlepaddle", "numpy", "onnxruntime"))]

    shutil.rmtree("run", ignore_errors=True)
    length = [] if solves else ["--steps=1500", "--final_episodes=1"]
    run("venv/bin/python", "clone/examples/dqn/train.py", "--env=MountainCar-v0", "--logdir=run", *length)
    score = json.loads(Path("run/result.json").read_text())["return_mean"]
    tested = run("venv/bin/pytest", "-n0", *(f"clone/{test}" for test in tests), check=False)
    outcome = ", ".join(re.findall(r"\d+ (?:passed|failed|skipped|error)", tested.stdout.strip().rpartition("\n")[2]))
    row += [f"{score:.1f}" if solves else "a short run", outcome]
    print(*row, tested.stdout if tested.returncode else "", flush=True)
    return row, tested.returncode == 0 and (score >= SOLVED or not solves)


def bounds(pythons: list[str]) -> None:
    """The first Python gets every lower bound, with each Paddle in turn. The last gets the newest versions."""
    resolved(pythons[0], "lowest-direct")
    results = []
    for paddle in EAGER_PADDLES:
        uv_pip("install", f"paddlepaddle=={paddle}")
        results.append(checked("oldest", EAGER_TESTS, solves=False))
    uv_pip("install", "paddlepaddle==3.3.0")
    results.append(checked("oldest", TESTS, solves=True))
    resolved(pythons[-1], "highest")
    results.append(checked("newest", TESTS, solves=True))
    header = ["Python", "Dependencies", "Paddle", "NumPy", "ONNX Runtime", "MountainCar", "Tests"]
    publish("bounds", header, [row for row, _ in results], [" ".join(row[:3]) for row, good in results if not good])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("check", choices=["ways", "paddles", "bounds"])
    parser.add_argument("--pythons", nargs="+", default=[sys.executable], help="the interpreters to make venvs with")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        run("git", "clone", ROOT, "clone")
        {"ways": ways, "paddles": paddles, "bounds": bounds}[given.check](given.pythons)
