"""Runs a Python command, and measures it."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path


def measure(arguments: Sequence[object], folder: str | Path | None = None, quiet: bool = False) -> tuple[float, float]:
    """Seconds from start to exit, and the peak resident memory in MB."""
    words, started = list(map(str, arguments)), time.perf_counter()
    process = subprocess.Popen([sys.executable, *words], cwd=folder, stderr=subprocess.DEVNULL if quiet else None)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: python {' '.join(words)}")
    return time.perf_counter() - started, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def parlkit_command(*arguments: object) -> tuple[float, float]:
    return measure(["-m", "parlkit", *arguments])
