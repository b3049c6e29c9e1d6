"""Times the whole MountainCar command against the same recipe in plain Paddle. Run it on a quiet machine."""

import os
import subprocess
import sys
import tempfile
import time
from statistics import median

from report import ROOT, publish

ROUNDS = 3
COMMANDS = {
    "parlkit": [ROOT / "examples/dqn/train.py", "--env", "MountainCar-v0"],
    "Plain Paddle": [ROOT / "benchmarks/plain_paddle.py"],
}


def measure(arguments: list) -> tuple[float, float]:
    """Seconds from start to exit, and the peak resident memory in MB."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{arguments[0]} failed. Run it on its own to see why.")
        return time.perf_counter() - started, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def main() -> None:
    rounds = [{name: measure(arguments) for name, arguments in COMMANDS.items()} for _ in range(ROUNDS)]
    seconds = {name: [each[name][0] for each in rounds] for name in COMMANDS}
    peaks = {name: max(each[name][1] for each in rounds) for name in COMMANDS}
    ratios = {name: median(seconds[name]) / median(seconds["parlkit"]) for name in COMMANDS}
    rows = [
        [name, f"{median(own):.1f} ({min(own):.1f} to {max(own):.1f})", f"{ratios[name]:.1f}", f"{peaks[name]:.0f} MB"]
        for name, own in seconds.items()
    ]
    checks = {"5 times faster": ratios["Plain Paddle"] >= 5, "under 1 GB": peaks["parlkit"] < 1000}
    header = ["", f"Seconds, median of {ROUNDS} (range)", "Times parlkit's", "Peak memory"]
    publish("speed", header, rows, [name for name, met in checks.items() if not met])


if __name__ == "__main__":
    main()
