"""The driver's side: starts a library's process on given cores, and asks it for timed windows."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from peers.cases import D3RLPY, OURS, RLTOOLS, ROOFLINE, SB3, SBX
from peers.venvs import python_of

_MODULES = {OURS: "on_parlkit", SB3: "on_sb3", SBX: "on_sb3", D3RLPY: "on_d3rlpy", ROOFLINE: "on_roofline"}
_MODULES[RLTOOLS] = "on_rltools"


def started(
    library: str, arguments: Sequence[object], cores: int, venvs: Path, **more: str
) -> AbstractContextManager["Process"]:
    """The library's own Python, with these arguments, and with `more` in its environment."""
    python = python_of(OURS if library == ROOFLINE else library, venvs)
    variables = os.environ | {"PYTHONPATH": str(Path(__file__).resolve().parent.parent), "PYTHONDONTWRITEBYTECODE": ""}
    return started_with(library, [python, *arguments], cores, variables | more)


@contextmanager
def started_with(library: str, command: Sequence[object], cores: int, variables: dict[str, str]) -> Iterator["Process"]:
    """The command, held to that many cores, in a folder of its own."""
    allowed = sorted(os.sched_getaffinity(0))[-cores:]
    with tempfile.TemporaryDirectory() as folder, Path(folder, "output").open("w") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env=variables,
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=output,
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )
        with process:
            try:
                yield Process(library, process, Path(folder))
            finally:
                process.kill()


class Process:
    def __init__(self, library: str, process: subprocess.Popen, folder: Path) -> None:
        self.library, self.folder, self._process = library, folder, process
        self._started = time.perf_counter()
        self.megabytes = 0.0

    def ready(self) -> float:
        """Wait for its first rounds, and give the seconds since it started."""
        self._reply()
        return time.perf_counter() - self._started

    def rate(self, seconds: float) -> float:
        print(seconds, file=self._process.stdin, flush=True)
        return self._reply()["rate"]

    def finish(self) -> None:
        self._process.communicate()
        if self._process.returncode:
            self._fail()

    def _reply(self) -> dict:
        for line in self._process.stdout:
            if line.startswith('{"rate"'):  # an import may print before the worker has taken stdout
                reply = json.loads(line)
                self.megabytes = reply["megabytes"]
                return reply
        self._fail()

    def _fail(self) -> None:
        sys.exit(f"{self.library} failed:\n{(self.folder / 'output').read_text()[-3_000:]}")


def on_case(library: str, case: str, cores: int, venvs: Path, **more: str) -> AbstractContextManager[Process]:
    return started(library, ["-m", f"peers.{_MODULES[library]}", library, case], cores, venvs, **more)
