"""Runs a sweep's trial on a node of a Ray cluster, and keeps a copy of its folder here. No shared disk is needed."""

import os
import re
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import IO, Any

from parlkit import storage
from parlkit.errors import RunError, require
from parlkit.notices import warn
from parlkit.sweeps.processes import start_training
from parlkit.training.saving.folder import RunFolder

MAX_SOURCES = 2_000  # Python files that travel with a trial
_PIECE = 16_000_000  # bytes
_SECONDS_BETWEEN_COPIES, _ATTEMPTS = 2.0, 3
_CODE = re.compile(r"[^{]+:\w[\w./-]*")  # module:Name, file.py:Name or module:Id-v0
_RUN = Path(".runs")


def inputs(arguments: list[str]) -> list[Path]:
    """The files under the current folder that these arguments need: those they name, and for code, all Python."""
    words = [word.partition("=")[2] if word.startswith("--") else word for word in arguments]
    named = [Path(word) for word in words if word and os.path.exists(word) and not os.path.isabs(word)]
    files = [file for path in named if ".." not in path.parts for file in _files(path)]
    sources = list(_sources()) if any(map(_CODE.fullmatch, words)) else []
    require(
        len(sources) <= MAX_SOURCES,
        f"This folder holds over {MAX_SOURCES:,} Python files, too many to send to the nodes. Run from a smaller one.",
    )
    return list(dict.fromkeys([*files, *sources]))


def _files(path: Path) -> list[Path]:
    return [path] if path.is_file() else [file for file in path.rglob("[!.]*") if file.is_file()]


def _sources() -> Iterator[Path]:
    for folder, folders, names in os.walk("."):
        skipped = ("pyvenv.cfg", "conda-meta")  # the marks of an installation
        folders[:] = [d for d in folders if d[0] != "." and not any(Path(folder, d, m).exists() for m in skipped)]
        yield from (Path(folder, name) for name in names if name.endswith(".py"))


def _in_safe_order(run: Path) -> list[Path]:
    """Checkpoints come before the logs, which must reach at least as far, and the mark of a finished run last."""
    folder = RunFolder(run)
    rank = {folder.config: 0, **dict.fromkeys(folder.checkpoints(), 1), folder.result: 3}
    return sorted(_files(run), key=lambda path: rank.get(path, 2))


class Host:
    """The node's side, as a Ray actor: a scratch folder, and the training process in it."""

    def __init__(self, name: str) -> None:
        self._scratch = Path(tempfile.mkdtemp(prefix="parlkit-trial-"))
        self._run, self._sent = self._scratch / _RUN / name, dict[Path, tuple[int, int]]()
        self._open: dict[str, IO[bytes]] = {}

    def write(self, name: str, piece: bytes) -> None:
        (self._scratch / name).parent.mkdir(parents=True, exist_ok=True)
        with (self._scratch / name).open("ab") as file:
            file.write(piece)

    def start(self, arguments: list[str]) -> None:
        self._process = start_training(self._run, arguments, self._scratch)

    def stop(self) -> None:
        self._process.terminate()

    def changes(self) -> tuple[int | None, list[str], list[str]]:
        """The exit status if there is one; the files that are new, now open for `read`; and the live checkpoints."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_BETWEEN_COPIES)
        status, result = self._process.returncode, RunFolder(self._run).result
        paths = [path for path in _in_safe_order(self._run) if path != result or status is not None]
        for path in paths:
            try:
                facts = path.stat()
                if self._sent.get(path) != (facts.st_size, facts.st_mtime_ns):
                    self._open[path.relative_to(self._run).as_posix()] = path.open("rb")
                    self._sent[path] = facts.st_size, facts.st_mtime_ns
            except FileNotFoundError:  # an old checkpoint, which has just been removed
                continue
        return status, list(self._open), [path.name for path in paths]

    def read(self, name: str) -> bytes:
        """The next piece, and at the file's end none."""
        piece = self._open[name].read(_PIECE)
        if not piece:
            self._open.pop(name).close()
        return piece

    def clear(self) -> None:
        shutil.rmtree(self._scratch, ignore_errors=True)


class RemoteRun:
    """Our side, with the methods of a local process. If its node is lost, it goes on elsewhere from our copy."""

    def __init__(self, ray: ModuleType, cpus: int, run: Path, arguments: list[str]) -> None:
        self._ray, self._run, self._arguments, self._inputs = ray, run, arguments, inputs(arguments)
        self._host = ray.remote(num_cpus=cpus, scheduling_strategy="SPREAD")(Host)
        self._stopping = False
        self.returncode: int | None = None
        run.mkdir(parents=True, exist_ok=True)
        self._thread = threading.Thread(target=self._see_through, daemon=True)
        self._thread.start()

    def poll(self) -> int | None:
        return self.returncode

    def terminate(self) -> None:
        self._stopping = True

    def wait(self) -> None:
        self._thread.join()

    def _see_through(self) -> None:
        status = 1
        try:
            for attempts_left in reversed(range(_ATTEMPTS)):
                host = self._host.remote(self._run.name)
                try:
                    status = self._attempt(host)
                    break
                except self._ray.exceptions.RayError as error:
                    self._ray.kill(host)
                    # Only a RayTaskError comes from our own code. The others are a lost worker, node or reply.
                    if isinstance(error, self._ray.exceptions.RayTaskError) or not attempts_left or self._stopping:
                        raise
                    cause = type(error).__name__
                    warn(f"The worker of {self._run} was lost ({cause}). Going on from its last checkpoint.")
        except (self._ray.exceptions.RayError, RunError, OSError) as error:
            with (self._run / "output.txt").open("a", encoding="utf-8") as output:
                print(str(error).strip(), file=output)
        finally:
            self.returncode = status

    def _attempt(self, host: Any) -> int:
        ray, run = self._ray, self._run
        placed = host.write.remote(".placed", b"")
        while not ray.wait([placed], timeout=0.25)[0]:  # it waits for a free CPU
            if self._stopping:
                ray.kill(host)
                return 1
        for path in self._inputs:
            self._upload(host, path, path)
        for path in _files(run):
            self._upload(host, path, _RUN / run.name / path.relative_to(run))
        ray.get(host.start.remote(self._arguments))
        status, stopped = None, False
        while status is None:
            if self._stopping and not stopped:
                stopped = ray.get(host.stop.remote()) is None  # it saves a checkpoint first
            status, changed, present = ray.get(host.changes.remote())
            for name in changed:
                self._download(host, name)
            for stale in [path for path in RunFolder(run).checkpoints()[2:] if path.name not in present]:
                stale.unlink()
        ray.get(host.clear.remote())
        ray.kill(host)
        return status

    def _upload(self, host: Any, path: Path, name: Path) -> None:
        with path.open("rb") as file:
            while True:
                self._ray.get(host.write.remote(name.as_posix(), piece := file.read(_PIECE)))
                if len(piece) < _PIECE:
                    return

    def _download(self, host: Any, name: str) -> None:
        with storage.replacing(self._run / name) as partial, partial.open("wb") as file:
            while piece := self._ray.get(host.read.remote(name)):
                file.write(piece)
