"""Times every algorithm on its defaults, and the other commands, and finds the share of the graphs, the env and Python.

    python benchmarks speed.shares    # in about four minutes, on a quiet machine

Each job is a `parlkit` command in a process of its own. The API runs the same loops, once the flags are parsed.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from types import FrameType
from typing import Any

from report import publish

WARM, TIMED, INTERVAL = 1.0, 1.5, 0.001  # seconds
_ENDLESS, _GREEDY = "--steps 1000000000 --warmup 1000 --eval_every 0", "--epsilon_steps 1000"
_OFFLINE = "--data pendulum.hdf5 --updates 1000000000 --estimate_updates 0"
TRAINING = {
    "dqn": f"--env CartPole-v1 {_ENDLESS} {_GREEDY}",
    "qrdqn": f"--env CartPole-v1 {_ENDLESS} {_GREEDY}",
    "hdqn": f"{_ENDLESS} {_GREEDY}",
    **dict.fromkeys(("ddpg", "td3", "sac", "ppo", "a2c", "mappo"), _ENDLESS),
    **dict.fromkeys(("qmix", "maddpg"), f"{_ENDLESS} {_GREEDY}"),
    **dict.fromkeys(("iql", "td3bc", "cql"), _OFFLINE),
    "bc": "--data pendulum.hdf5 --updates 1000000000",
}
OTHERS = {
    "`collect`, 20,000 steps": "collect run --out more.hdf5 --transitions 20000",
    "`eval`, 20,000 steps": "eval run --episodes 100",
    "`export` to ONNX": "export run --out policy.onnx",
    "`inspect`, 20,000 rows": "inspect pendulum.hdf5",
}
_IN_GRAPHS = "run_with_iobinding", "Staged.bound.<locals>.run"
_IN_THE_ENV = "_stepped", "Solo.reset", "Several.reset"


class Sampler:
    """Notes at short intervals what the process is doing."""

    def __init__(self) -> None:
        self.counts, self.started = Counter[str](), time.perf_counter()
        signal.signal(signal.SIGALRM, self._sample)
        signal.setitimer(signal.ITIMER_REAL, INTERVAL, INTERVAL)

    def _sample(self, _: int, frame: FrameType | None) -> None:
        part = "Python"
        while frame and part == "Python":
            name, frame = frame.f_code.co_qualname, frame.f_back
            part = "graphs" if name.endswith(_IN_GRAPHS) else "env" if name in _IN_THE_ENV else part
        self.counts[part] += 1

    def finish(self, **more: float) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        shares = [f"{self.counts[part] / self.counts.total():.0%}" for part in ("graphs", "env", "Python")]
        Path("found.json").write_text(json.dumps({"shares": shares, **more}))
        os._exit(0)


def timing_hook() -> Any:
    import parlkit

    class Timing(parlkit.Hook):
        first: float | None = None  # when it took its first update
        sampler: Sampler | None = None
        steps = 0

        def on_update(self, run: Any, stats: Any) -> None:
            if run.steps == self.steps:  # a window holds whole rounds
                return
            self.first, self.steps = self.first or time.time(), run.steps
            if not self.sampler and time.time() > self.first + WARM:
                self.sampler, self.since = Sampler(), run.steps
            elif self.sampler and (seconds := time.perf_counter() - self.sampler.started) > TIMED:
                self.sampler.finish(rate=(run.steps - self.since) / seconds, at=self.first)

    return Timing()


def work(command: list[str]) -> None:
    import parlkit.cli

    if command[0] == "train":
        parlkit.cli.main([*command, "--hooks", "speed.shares:timing_hook"])
    sampler = Sampler()
    parlkit.cli.main(command)
    sampler.finish(at=time.time())


def measured(command: str, folder: str) -> dict[str, Any]:
    started, call = time.time(), f"from speed.shares import work; work({command.split()!r})"
    done = subprocess.run([sys.executable, "-c", call], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr[-2_000:])
    found = json.loads(Path(folder, "found.json").read_text())
    return found | {"seconds": f"{found['at'] - started:.1f}"}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        first = "train sac --steps 1100 --final_episodes 1 --logdir run"
        for command in first, "collect run --out pendulum.hdf5 --transitions 20000 --noise 0.3":
            subprocess.run(
                [sys.executable, "-m", "parlkit", *command.split()], cwd=folder, capture_output=True, check=True
            )
        rows = []
        for name, flags in TRAINING.items():
            small, large = (measured(f"train {name} {flags} {size}", folder) for size in ("", "--hidden 512 512"))
            cells = [cell for each in (small, large) for cell in (f"{each['rate']:,.0f}", " / ".join(each["shares"]))]
            rows.append([f"`{name}`", small["seconds"], *cells])
            print(*rows[-1], flush=True)
        shares = "Graphs / env / Python"
        publish("shares", ["Algorithm", "Seconds to its first update", "Speed", shares, "Speed, large", shares], rows)
        found = {title: measured(command, folder) for title, command in OTHERS.items()}
        rows = [[title, each["seconds"], " / ".join(each["shares"])] for title, each in found.items()]
        publish("commands", ["Command", "Seconds", shares], rows)


if __name__ == "__main__":
    main()
