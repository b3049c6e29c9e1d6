"""Times the whole MountainCar command against the same recipe in plain Paddle. Run it on a quiet machine."""

import tempfile
from statistics import median

from processes import measure
from report import ROOT, publish

ROUNDS = 3
COMMANDS = {
    "parlkit": [ROOT / "examples/dqn/train.py", "--env", "MountainCar-v0"],
    "Plain Paddle": [ROOT / "benchmarks/speed/plain_paddle.py"],
}


def measure_afresh(arguments: list) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        return measure(arguments, folder, quiet=True)


def main() -> None:
    rounds = [{name: measure_afresh(arguments) for name, arguments in COMMANDS.items()} for _ in range(ROUNDS)]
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
