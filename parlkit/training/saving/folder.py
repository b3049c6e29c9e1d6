"""A run's folder: its names, its lock, and its checkpoints."""

from __future__ import annotations

import itertools
import re
import shlex
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from parlkit import storage
from parlkit.data import State
from parlkit.errors import DamagedFileError, UsageError, require
from parlkit.notices import warn
from parlkit.settings.base import current_folder
from parlkit.settings.loops import RunSettings

POLICIES = ("last", "best")
_KEPT_CHECKPOINTS = 2
_HALF_WRITTEN = (".step-*.partial", ".tmp??????")  # what a kill in mid-save leaves: ours, and safetensors'


class RunFolder:
    """`given` is how messages name it, where that is not `path`."""

    def __init__(self, path: Path, given: Path | None = None) -> None:
        self.path, self.given = path, given or path
        self.config, self.result = path / "config.json", path / "result.json"
        self.metrics, self.visualdl = path / "metrics.csv", path / "vdlrecords.run.log"
        self._checkpoints = path / "checkpoints"
        self._lock = filelock.FileLock(path / ".lock", timeout=0)

    @classmethod
    def claim(cls, settings: RunSettings) -> RunFolder:
        """Make the folder if need be, and hold its lock until `release` or the end of the process."""
        subject = settings.env or Path(getattr(settings, "data", ["data"])[0]).stem
        base = settings._made_in  # an env may change the current folder, even as it is built
        with claiming(settings.logdir, "run"):
            given = Path(settings.logdir) if settings.logdir else new_folder(settings.algorithm, subject, base)
            folder = cls(base / given, given)
            folder.path.mkdir(parents=True, exist_ok=True)
            folder._lock.acquire()
        ours = [folder.config, folder.result, folder.metrics, folder.visualdl, *map(folder.policy, POLICIES)]
        taken = [path.name for path in [*ours, *folder.checkpoints()] if path.exists()]
        if taken and not (settings.resume and folder.config.exists()):
            folder.release()
            remedy = "Add --resume to go on with it, or use" if folder.config.exists() else "Use"
            raise UsageError(f"{given} already holds a run ({taken[0]}). {remedy} another --logdir.")
        if not folder.checkpoints() and (folder.result.exists() or folder.policy("last").exists()):
            folder.release()
            raise UsageError(
                f"{given} has lost its checkpoints, and starting again would overwrite its policy. "
                f"Restore {given / folder._checkpoints.name}, or use another --logdir."
            )
        return folder

    @property
    def reachable(self) -> Path:
        """The path as it was given, while that still leads here."""
        return self.given if current_folder() / self.given == self.path else self.path

    def nothing_to_resume(self, task: str) -> str:
        bare = RunFolder(Path(str(self.given).strip("'\"")))  # cmd.exe passes single quotes on
        hint = f"Did you mean {bare.path}, without the quotes?" if bare.config.exists() else "Is --logdir right?"
        return f"There is nothing to resume in {self.given}, so a new run starts there, on {task}. {hint}"

    def is_claimed(self) -> bool:
        """Whether a run holds the lock."""
        try:
            if self.path.is_dir():
                with self._lock:
                    pass
        except filelock.Timeout:
            return True
        return False

    def release(self) -> None:
        self._lock.release()

    def policy(self, which: str) -> Path:
        return self.path / f"{which}.safetensors"

    def checkpoints(self) -> list[Path]:
        """Newest first."""
        return sorted(self._checkpoints.glob(f"step-{'[0-9]' * 12}.safetensors"), reverse=True)

    def save_checkpoint(self, steps: int, state: State) -> None:
        # The older of the two goes only once the new one is whole.
        storage.save(self._checkpoints / f"step-{steps:012d}.safetensors", state)
        leftovers = [path for pattern in _HALF_WRITTEN for path in self._checkpoints.glob(pattern) if path.is_file()]
        for stale in [*self.checkpoints()[_KEPT_CHECKPOINTS:], *leftovers]:
            stale.unlink()

    def load_checkpoint(self, keys: Collection[str] | None = None, set_aside: bool = False) -> State | None:
        """The newest checkpoint that is whole, or None if there are none. Damaged ones are passed over."""
        faults: dict[Path, DamagedFileError] = {}
        for path in self.checkpoints():
            try:
                state = storage.load(path, keys)
            except DamagedFileError as error:
                faults[path] = error
                continue
            for damaged, fault in faults.items():
                warn(f"{fault.cause} Going back to {path.name}.")
                if set_aside:  # so that it is neither overwritten nor counted as one of the two newest
                    damaged.replace(damaged.with_name(f"{damaged.name}.unreadable-{time.time_ns()}"))
            return state
        if faults:
            raise next(iter(faults.values()))
        return None

    def load_policy(self, which: str) -> State:
        """A saved config and policy. Checkpoints hold the last one too, and stand in if its file is lost."""
        if which == "auto":
            last = self.load_policy("last")
            is_limited = any(map(last.get("config", {}).get("settings", {}).get, ("limit", "episode_limit")))
            return self.load_policy("best") if is_limited and self.policy("best").exists() else last
        require(which in POLICIES, f"checkpoint must be auto, last or best, not {which!r}.")
        keys, path = ("config", "policy"), self.policy(which)
        spare = which == "last" and bool(self.checkpoints())
        require(
            path.exists() or spare,
            f"{self.path} has no {path.name}. Give the folder of a run that has "
            f"{'saved a checkpoint' if which == 'last' else 'been evaluated'}.",
        )
        try:
            if path.exists():
                return storage.load(path, keys)
        except DamagedFileError as error:
            if not spare:
                raise
            warn(f"{error.cause} Reading the policy from the checkpoints.")
        return self.load_checkpoint(keys) or {}


@contextmanager
def claiming(logdir: object, owner: str) -> Iterator[None]:
    """Around the making and the locking of a run's or a sweep's folder."""
    try:
        yield
    except filelock.Timeout:
        raise UsageError(f"Another process is writing to {logdir}. Wait for it, or use another --logdir.") from None
    except OSError as error:
        raise UsageError(f"Can't make the {owner}'s folder: {error}. Use another --logdir.") from error


def read_policy(path: Path, which: str = "auto") -> State:
    """The config and policy of a run's folder, or of one of its files."""
    require(path.exists(), f"There is no run at {path}. Give a run's folder, or a policy file from one.")
    if which == "best" and not path.is_dir():
        warn(f"--checkpoint has no effect on a file. To choose the {which} policy, give the run's folder.")
    state = RunFolder(path).load_policy(which) if path.is_dir() else storage.load(path, ("config", "policy"))
    require("config" in state, f"{path} holds weights but no run's settings. Build the agent and call its restore.")
    return state


def new_folder(kind: str, env: str, base: Path = Path()) -> Path:
    """Make one under `base`, and return its path from there."""
    stem = "-".join([kind, re.sub(r"[^\w.-]+", "_", env).strip("_")[:80], time.strftime("%Y%m%d-%H%M%S")])
    for attempt in itertools.count(1):
        path = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            (base / path).mkdir(parents=True)
        except FileExistsError:
            continue
        return path
    raise AssertionError


def quoted(path: Path) -> str:
    """As one word of a command. cmd.exe knows only double quotes, which PowerShell takes too."""
    if sys.platform != "win32":
        return shlex.quote(str(path))
    return str(path) if re.fullmatch(r"[\w.:/\\-]+", str(path)) else f'"{path}"'


def visualdl_command(path: Path) -> str:
    """Its defaults would report usage to its makers, and its page fails in some browser languages."""
    return f"visualdl --logdir {quoted(path)} --host 127.0.0.1 --disable-telemetry --language en"
