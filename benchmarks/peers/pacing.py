"""The worker's side: it holds a library's own loop still, and lets it run for a timed window when told to."""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

from peers.cases import CASES, DEFAULT_LOOPS


class Pacer:
    """Reads LIBRARY CASE from the command line. Each line on stdin is a window's length, in seconds."""

    def __init__(self) -> None:
        self.library, self.cores = sys.argv[1], len(os.sched_getaffinity(0))
        self.case = (CASES | DEFAULT_LOOPS)[sys.argv[2]]
        self._replies = os.fdopen(os.dup(1), "w", buffering=1)
        os.dup2(2, 1)  # what the library prints must not mix with the replies
        self._first: int | None = None
        self._started = self._deadline = 0.0

    def tick(self, count: int) -> None:
        """Call it after each step. A window holds whole rounds."""
        if count % self.case.every or count < self.case.warm or (now := time.perf_counter()) < self._deadline:
            return
        rate = None if self._first is None else (count - self._first) / (now - self._started)
        print(json.dumps({"rate": rate, "megabytes": _peak_megabytes()}), file=self._replies)
        if not (line := sys.stdin.readline()):
            os._exit(0)
        self._first, self._started = count, time.perf_counter()
        self._deadline = self._started + float(line)

    def repeat(self, call: Callable[[], object], counts_as: int = 1) -> None:
        for count in range(counts_as, sys.maxsize, counts_as):
            call()
            self.tick(count)


def _peak_megabytes() -> float:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e6
