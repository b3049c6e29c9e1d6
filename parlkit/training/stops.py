"""What can be saved when a run stops early, and what the user is told.

The call stack at the stop shows how far the step had got, so the loop pays nothing to keep track of that.
"""

from __future__ import annotations

import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from types import FrameType
from typing import Any

from parlkit.envs import Envs
from parlkit.errors import EnvFailure, Interrupted, RunError, UsageError
from parlkit.notices import warn
from parlkit.training.saving.checkpoints import Checkpoints
from parlkit.training.saving.folder import RunFolder, quoted
from parlkit.training.signals import Frames, StopSignals

_INEXACT = "the run won't equal an unbroken one bit for bit"


class StopRequested(Exception):
    """A signal has come, and the loop has asked."""


class Stops:
    """Saves a run that an exception or a signal ends.

    Args:
        run: the run.
        folder: its folder.
        checkpoints: its checkpoints.
        save: writes one, given whether a resume from it will be exact.
    """

    def __init__(self, run: Any, folder: RunFolder, checkpoints: Checkpoints, save: Callable[[bool], None]) -> None:
        self._run, self._folder, self._checkpoints, self._save = run, folder, checkpoints, save
        self.signals = StopSignals(self._busy, self._last_resort)
        self._started, self._exact, self._torn = False, True, False
        self._fault: Exception | None = None  # why the save failed

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Around the loop. Whatever ends it early, what is good is saved before the exception goes on."""
        self._started = True
        try:
            yield
        except BaseException as error:
            self.signals.heed()
            self._torn = _torn(error, self._run.agent)
            if not self._torn:
                self._rescue(_frames_of(error))
            raise

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Around the loop and the final score. An exception keeps its type, and the user learns what was saved."""
        try:
            yield
        except BaseException as error:
            self.signals.heed()
            news = self._news(error)
            # A signal to the whole group also ends a simulator that the env had started.
            if self.signals.received and isinstance(error, StopRequested | Interrupted | EnvFailure):
                stop = self.signals.interruption(news)
                raise (RunError(str(stop)) if self._fault else stop) from self._fault
            if isinstance(error, UsageError | RunError) and len(error.args) == 1:
                error.args = (f"{error} {news}",)
            else:
                with suppress(OSError):  # there may be no terminal any more
                    warn(f"The run was stopped by {type(error).__name__}. {news}")
            raise

    def _rescue(self, frames: Frames) -> None:
        # The second try leaves out the envs' state, which a bad observation can make unreadable.
        for exact in (True, False) if _between_steps(frames, self._run) else (False,):
            if not exact and self._checkpoints.saved_at == self._run.steps:
                return  # the checkpoint from the start of this step is the better one
            try:
                self._save(exact)
            except Exception as fault:
                self._fault = fault
                if isinstance(fault, RunError):
                    return
            else:
                self._exact, self._fault = exact, None
                return

    def _news(self, error: BaseException | None = None) -> str:
        step, how = self._checkpoints.saved_at, f"To go on, add: --resume --logdir {quoted(self._folder.given)}"
        if step == self._run.steps and not self._torn:
            fault = f"{self._fault} " if self._fault and str(self._fault) != str(error) else ""
            return f"{fault}Saved at step {step:,}{'' if self._exact else f', in mid-step, so {_INEXACT}'}. {how}"
        if self._torn:
            why = ": the agent was half changed."
        else:
            why = f": {self._fault}" if self._fault and str(self._fault) != str(error) else "."
        last = "There is no earlier checkpoint." if step is None else f"The last checkpoint is of step {step:,}. {how}"
        return f"Step {self._run.steps:,} was not saved{why.rstrip('.')}. {last}"

    def _busy(self, frames: Frames) -> bool:
        agent = self._run.agent
        writing = inside(frames, self._checkpoints, getattr(self._run, "_logs", None))
        return writing or inside(frames, agent, agent.alg, agent.memory)

    def _last_resort(self, frames: Frames) -> str:
        if not self._started:
            return "The run had not got going, and its checkpoints are as they were."
        if not self._run.finished:
            self._rescue(frames)
        return self._news()


def resume_from_mid_step(run: Any) -> None:
    """Start new episodes: the envs may have been a step ahead of the agent, or at the observation that was refused."""
    envs = getattr(run, "envs", None)
    if envs is not None:
        run.agent.abandon_episodes()
        run.updates_due()  # those of the steps so far have been taken
    if isinstance(envs, Envs):
        envs.reset(from_seed=run.steps + 1)  # past every reset seed that has been used
        envs.set_state(envs.get_state() | {"steps": run.steps})
    anew = "" if envs is None else ", so its episodes start anew"
    warn(f"This checkpoint was saved in mid-step{anew}. All that was learned is kept, but {_INEXACT}.")


def _frames_of(error: BaseException) -> Frames:
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__)]


def inside(frames: Frames, *owners: Any, methods: Collection[str] | None = None) -> bool:
    """Whether a method of one of these objects is running: any method, or one of those named."""
    return any(_is_method(frame, owner, methods) for frame in frames for owner in owners if owner is not None)


def _between_steps(frames: Frames, run: Any) -> bool:
    """Whether no step was half taken, so that a resume is exact."""
    last_call = "record_step" if hasattr(run, "envs") else "record_updates"  # of our loops; a user's may go on
    return inside(frames, run, methods=("going", "_begin", "_finish")) or any(
        _is_method(frame, run, [last_call]) and caller.f_globals.get("__package__") == __package__
        for caller, frame in pairwise(frames)
    )


def _torn(error: BaseException, agent: Any) -> bool:
    """Whether it may have left the agent half changed.

    The agent checks a step before it stores it, and a gradient before it applies it, so its own errors leave it whole.
    An interrupt can come at any line.
    """
    frames = _frames_of(error)
    if isinstance(error, KeyboardInterrupt) and inside(frames, agent, agent.alg, agent.memory):
        return True
    return inside(frames, agent.memory, methods=["add"])


def _is_method(frame: FrameType, owner: Any, methods: Collection[str] | None) -> bool:
    code = frame.f_code
    named = code.co_varnames[:1] == ("self",) and (methods is None or code.co_name in methods)
    return named and frame.f_locals.get("self") is owner
