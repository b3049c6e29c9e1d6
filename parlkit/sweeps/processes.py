"""One run of a sweep, as an ordinary `parlkit train` in a process of its own."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import psutil

from parlkit.training.saving.folder import RunFolder

IN_A_SWEEP = "PARLKIT_IN_A_SWEEP"  # set in each run's environment
_LEADER = "PARLKIT_SWEEP_LEADER"  # likewise: the id of the process that started it, and then its stop file
_STOP, _PROCESS = ".stop", ".process"  # in a run's folder: a request to stop, and its process's id and start time
_SECONDS_BETWEEN_LOOKS = 0.25


class Process(Protocol):
    returncode: int | None

    def poll(self) -> int | None: ...

    def terminate(self) -> None: ...

    def wait(self) -> object: ...


class _Training(subprocess.Popen[bytes]):
    stop_file: Path

    def terminate(self) -> None:
        """Have it save and end. Windows has no signal for that: its `terminate` kills at once."""
        if sys.platform == "win32":
            self.stop_file.touch()
        else:
            super().terminate()


def start_training(run: Path, arguments: list[str], folder: Path | None = None) -> subprocess.Popen[bytes]:
    run.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "parlkit", "train", *arguments, f"--logdir={run}", "--quiet"]
    if RunFolder(run).config.exists():
        command.append("--resume")
    stop_file = (run / _STOP).absolute()
    stop_file.unlink(missing_ok=True)
    environment = os.environ | {IN_A_SWEEP: "1", _LEADER: f"{os.getpid()} {stop_file}"}
    with (run / "output.txt").open("ab") as log:
        process = _Training(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    process.stop_file = stop_file
    with suppress(psutil.Error, OSError):
        (run / _PROCESS).write_text(f"{process.pid} {psutil.Process(process.pid).create_time()}")
    return process


def in_use(run: Path) -> bool:
    """Whether some process is training there, or was started to and has yet to take the lock."""
    with suppress(psutil.Error, OSError, ValueError):
        pid, started = (run / _PROCESS).read_text().split()
        process = psutil.Process(int(pid))
        if abs(process.create_time() - float(started)) < 1 and _alive(process):
            return True
    return RunFolder(run).is_claimed()


def follow_sweep() -> None:
    """In a run of a sweep: stop as for SIGTERM when the sweep asks for that, or is gone."""
    pid, _, stop_file = os.environ.pop(_LEADER, "").partition(" ")

    def follow() -> None:
        with suppress(psutil.NoSuchProcess):
            leader = psutil.Process(int(pid))
            while _alive(leader) and not os.path.exists(stop_file):
                time.sleep(_SECONDS_BETWEEN_LOOKS)
        signal.raise_signal(signal.SIGTERM)

    if pid:
        threading.Thread(target=follow, name="parlkit-sweep", daemon=True).start()


def _alive(process: psutil.Process) -> bool:
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
