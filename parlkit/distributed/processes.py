"""One run of a sweep, as an ordinary `parlkit train` in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any, Protocol

from parlkit.training.folder import RunFolder

IN_A_SWEEP = "PARLKIT_IN_A_SWEEP"  # set in each run's environment


class Process(Protocol):
    returncode: int | None

    def poll(self) -> int | None: ...

    def terminate(self) -> None: ...

    def wait(self) -> object: ...


def start_training(run: Path, arguments: list[str], folder: Path | None = None) -> subprocess.Popen[bytes]:
    run.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "parlkit", "train", *arguments, f"--logdir={run}", "--quiet"]
    command += ["--resume"] * RunFolder(run).config.exists()
    with (run / "output.txt").open("ab") as output:
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.STDOUT}
        return subprocess.Popen(command, cwd=folder, env=os.environ | {IN_A_SWEEP: "1"}, **streams)
