"""One run of a sweep, as an ordinary `parlkit train` in a process of its own."""

import subprocess
import sys
from pathlib import Path
from typing import Protocol


class Process(Protocol):
    returncode: int | None

    def poll(self) -> int | None: ...

    def terminate(self) -> None: ...

    def wait(self) -> object: ...


def start_training(run: Path, arguments: list[str], folder: Path | None = None) -> subprocess.Popen[bytes]:
    run.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "parlkit", "train", *arguments, f"--logdir={run}", "--resume", "--quiet"]
    with (run / "output.txt").open("ab") as output:
        return subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT)
