"""What can be saved when a run stops early, and what the user is told. The run's phase decides both."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from parlkit.agents.env_agent import EnvAgent
from parlkit.envs.phase import BETWEEN_STEPS, LEARNING, MID_STEP, Phase
from parlkit.errors import EnvFailure, Interrupted, RunError, UsageError
from parlkit.notices import warn
from parlkit.training.saving.checkpoints import Checkpoints
from parlkit.training.saving.folder import RunFolder, quoted
from parlkit.training.signals import StopSignals

INEXACT = "the run won't equal an unbroken one bit for bit"


class StopRequested(Exception):
    """A signal has come, and the loop has asked."""


class Stoppable(Protocol):
    """What `Stops` asks of a run."""

    agent: EnvAgent
    finished: bool
    _phase: Phase
    _folder: RunFolder
    _checkpoints: Checkpoints

    @property
    def steps(self) -> int: ...

    def _save(self, exact: bool) -> None:
        """Write a checkpoint, given whether a resume from it will be exact."""


class Stops:
    """Saves a run that an exception or a signal ends."""

    def __init__(self, run: Stoppable) -> None:
        self._run, self._phase, self._folder, self._checkpoints = run, run._phase, run._folder, run._checkpoints
        self.signals = StopSignals(self._busy, self._last_resort)
        self._started, self._exact, self._torn, self._writing = False, True, False, False
        self._fault: Exception | None = None  # why the save failed

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Around a write to the run's folder, which a signal waits for."""
        self._writing = True
        try:
            yield
        finally:
            self._writing = False

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Around the loop. Whatever ends it early, what is good is saved before the exception goes on."""
        self._started = True
        try:
            yield
        except BaseException as error:
            self.signals.heed()
            # The agent checks a step before it stores it, and a gradient before it applies it, so its own errors leave
            # it whole. An interrupt can come at any line.
            broken_into = isinstance(error, KeyboardInterrupt) and self._phase.now == LEARNING
            self._torn = broken_into or getattr(self._run.agent.memory, "half_written", False)
            self._rescue()
            self._phase.now = MID_STEP  # so that Ctrl-C can break into a hook's `on_end`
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

    def _rescue(self) -> None:
        if self._torn:
            return
        # The second try leaves out the envs' state, which a bad observation can make unreadable.
        for exact in (True, False) if self._phase.now == BETWEEN_STEPS else (False,):
            if not exact and self._checkpoints.saved_at == self._run.steps:
                return  # the checkpoint from the start of this step is the better one
            try:
                self._run._save(exact)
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
            return f"{fault}Saved at step {step:,}{'' if self._exact else f', in mid-step, so {INEXACT}'}. {how}"
        if self._torn:
            why = ": the agent was half changed."
        else:
            why = f": {self._fault}" if self._fault and str(self._fault) != str(error) else "."
        last = "There is no earlier checkpoint." if step is None else f"The last checkpoint is of step {step:,}. {how}"
        return f"Step {self._run.steps:,} was not saved{why.rstrip('.')}. {last}"

    def _busy(self) -> bool:
        return self._writing or self._phase.now == LEARNING

    def _last_resort(self) -> str:
        if not self._started:
            return "The run had not got going, and its checkpoints are as they were."
        if not self._run.finished:
            self._rescue()
        return self._news()
