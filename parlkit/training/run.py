"""The services that a training loop gets from its run: evaluations, logs, checkpoints and the result."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from parlkit import storage
from parlkit.agents.env_agent import EnvAgent
from parlkit.data import State
from parlkit.engine.tensors import seed_generators
from parlkit.envs import Envs, EnvSource
from parlkit.envs.phase import BETWEEN_STEPS, LEARNING, MID_STEP, Phase
from parlkit.errors import require
from parlkit.limits import as_records, excess, from_records, verdict
from parlkit.notices import inform, warn
from parlkit.schedules import Progress
from parlkit.settings.loops import RunSettings
from parlkit.training.hooks import Hook
from parlkit.training.logs.metrics import read_metrics
from parlkit.training.logs.tensorboard import import_tensorboard
from parlkit.training.logs.writer import Logs
from parlkit.training.outcome import Scores, final_figures, match_lines
from parlkit.training.saving import config
from parlkit.training.saving.checkpoints import Checkpoints
from parlkit.training.saving.folder import RunFolder, visualdl_command
from parlkit.training.scoring import Scorer
from parlkit.training.stops import INEXACT, StopRequested, Stops

_CURVE_NAME = re.compile(r"\w\S*( \S+)*")  # one line, and nothing that a spreadsheet would run
_ALWAYS_SHOWN = {"env", "seed", "lr", "gamma", "batch_size"}  # in VisualDL, with the settings that are no default
_POSITION = "loop"  # the part that holds the envs' state, which a checkpoint from mid-step goes without


class Stateful(Protocol):
    """A part of a checkpoint."""

    def get_state(self) -> State: ...
    def set_state(self, state: State) -> None: ...


class Run:
    """A run in its folder. `start` and `start_offline` give one to a loop, and `parlkit.train` returns it finished.

    It can be passed wherever its folder's path can, as in `parlkit.load(run)`.

    Args:
        data: the fingerprint of an offline run's data set.

    Attributes:
        episodes: the training episodes that have ended.
        resumed: whether it went on from a checkpoint.
        result: after training, the contents of result.json.
    """

    def __init__(
        self, agent: EnvAgent, source: EnvSource | None, settings: RunSettings, data: int | None = None
    ) -> None:
        self.agent, self.source = agent, source
        self.settings: Any = settings
        self.remarks: list[str] = []  # lines that go before the summary
        self.episodes, self.resumed, self.finished = 0, False, False
        self.result: dict[str, Any] = {}
        self.unchanged: set[str] = set()  # the settings that a resumed run had already
        self._config = config.describe(settings, agent)
        if data is not None:
            self._config["data_crc32"] = data
        self._unit, self._checkpoint_every = settings.unit, settings.checkpoint_every
        self._stop_value = settings.stop_value
        self._row: dict[str, float] = {}
        self._histograms: dict[str, np.ndarray] = {}
        self._scores, self._next_chore, self._phase = Scores(settings._limits), 0, Phase()
        # The phase in the loop's own code. A loop that has never asked for `updates_due` may update at any line.
        self._in_the_loop = LEARNING
        # The phases in the hooks. The standard loops know which of these ends their step; a user's loop may go on.
        self._after_updates = self._after_step = MID_STEP
        self._training_envs: Envs | None = None
        self._stopped, self._seed = False, settings.seed
        self._progress = Progress(0, getattr(settings, self._unit))
        for schedule in settings._schedules:
            schedule.progress = self._progress
        self._draws_when_acting = agent._start_run()
        self._summary = f"{settings.algorithm} on {settings.env or 'logged data'}, not finished"

    @property
    def path(self) -> Path:
        """Its folder: as `logdir` gave it, or absolute if the current folder has changed since."""
        return self._folder.reachable

    @property
    def steps(self) -> int:
        """Env steps so far, or in an offline run, updates."""
        return getattr(self.agent, self._unit)

    @property
    def seconds(self) -> float:
        """The loop's wall time, summed over resumes."""
        return time.perf_counter() - self._started

    @property
    def metrics(self) -> Any:
        """Its curves so far, as a pandas DataFrame with a row for each logged step. A curve with no value is NaN."""
        import pandas as pd  # which is slow to import

        return pd.DataFrame(read_metrics(self._folder.metrics) or {"step": []}).set_index("step")

    def log(self, name: str, value: float) -> None:
        """Put a value in the next row of the logs.

        Args:
            name: the curve's name, such as `train/speed`.
            value: its value at this step.
        """
        require(
            _CURVE_NAME.fullmatch(name) and name != "step",
            f"Can't log {name!r}. A curve's name starts with a letter or a digit, has single spaces, and isn't 'step'.",
        )
        self._row[name] = float(value)

    def stop(self) -> None:
        """End training after this step, as if it had reached its last."""
        self._stopped = True

    def going(self) -> bool:
        """Evaluate, log and save whatever is due between two steps, and say whether to take another."""
        if self.finished:
            return False
        self._phase.now = BETWEEN_STEPS
        self._note_progress()
        steps, last = self.steps, self._stopped or self._has_run_its_length()
        if steps >= self._next_chore:
            self._catch_up(last)
            if self._checkpoint_every and self._crossed(self._checkpoints.saved_at or 0, self._checkpoint_every):
                self._save()
            periods = filter(None, (self.settings.log_every, self.settings.eval_every, self._checkpoint_every))
            self._next_chore = 0 if self._waiting else min(steps - steps % period + period for period in periods)
        if not self._checkpoint_every and time.perf_counter() >= self._checkpoints.due:
            self._save()
        self.check_signals()
        goal, latest = self._stop_value, self._scores.latest
        is_reached = goal is not None and latest is not None and latest >= goal and not self._scores.latest_excess
        goes_on = not (last or self._stopped) and not is_reached
        self._phase.now = self._in_the_loop if goes_on else MID_STEP
        return goes_on

    def updates_due(self) -> int:
        """How many gradient updates to take now. Call it just before them: it seeds what a Model may draw."""
        self._in_the_loop = MID_STEP
        self._before_updates()
        return 1

    def record_updates(self, statistics: Sequence[Any]) -> None:
        """Pass some updates' statistics on to the curves and the hooks.

        Args:
            statistics: what `agent.update_many` returned, or what `agent.update` did.
        """
        self._phase.now = self._after_updates
        single = type(statistics) is not list and (isinstance(statistics, dict) or hasattr(statistics, "_fields"))
        for stats in [statistics] if single else statistics:
            for hook in self._hooks:
                hook.on_update(self, stats)
        self._phase.now = self._in_the_loop

    def check_signals(self) -> None:
        """End the run with a checkpoint if a signal to stop has come. Call it now and then in a slow hook."""
        if self._signals.received:
            raise StopRequested

    def __str__(self) -> str:
        return "\n".join([*self.remarks, self._summary])

    def __repr__(self) -> str:
        return f"<Run: {self._summary.partition('. Curves: ')[0]}>"

    def __fspath__(self) -> str:
        return str(self.path)

    @contextmanager
    def opened(self, hooks: Sequence[Hook], parts: dict[str, Stateful]) -> Iterator[None]:
        """Claim the folder, restore the last checkpoint, and save when the block ends. `start` calls this.

        Args:
            hooks: every `Hook` of the run, those for the standard curves included.
            parts: by name, more objects whose `get_state` and `set_state` belong in a checkpoint.
        """
        if self.settings.tensorboard:
            import_tensorboard()  # refused before a folder is made
        with ExitStack() as cleanup:
            self._scorer = None
            if self.source is not None:
                self._scorer = cleanup.enter_context(
                    Scorer(self.agent, self.source, self.settings, self.check_signals, self._training_envs)
                )
                self._scorer.prepare_video()
                parts = parts | {"league": self._scorer.league}
            self._folder = RunFolder.claim(self.settings)
            cleanup.callback(self._folder.release)
            self._hooks, self._parts, self._checkpoints = hooks, parts, Checkpoints(self._folder, self.agent)
            self._stops = stops = Stops(self)
            self._signals = cleanup.enter_context(stops.signals)
            self._restore()
            if self.finished:
                yield
                return
            cleanup.callback(self._logs.close)
            with stops.reporting():
                with ExitStack() as ending, stops.saving():
                    for hook in hooks:
                        hook.on_start(self)
                        ending.callback(hook.on_end, self)
                    self._phase.now = MID_STEP
                    yield
                    self._phase.now = BETWEEN_STEPS
                    self._catch_up(last=True)
                    self._save()
                    self.finished = True
                self._conclude()

    def _before_updates(self) -> None:
        self._note_progress()
        self._seed_paddle(self.agent.updates)
        self._phase.now = LEARNING

    def _note_progress(self) -> None:
        """Tell the schedules. It follows from the counts alone, so a checkpoint needs nothing for it."""
        self._progress.now = min(self.steps, self._progress.rounds - 1)

    def _training_steps(self) -> int:
        return 0

    def _has_run_its_length(self) -> bool:
        return self.steps >= getattr(self.settings, self._unit)

    def _seed_paddle(self, count: int, stream: int = 0) -> None:
        """Paddle's generator has no portable state to save, so what dropout and noise draw is seeded by the count."""
        seed_generators((self._seed << 31 | count % 2**31) ^ stream)

    def _crossed(self, since: int, every: int) -> bool:
        return self.steps // every > since // every

    def _catch_up(self, last: bool) -> None:
        every, logged_at = self.settings.eval_every, max(0, self._logs.last_step)
        evaluated_at = self._scores.evaluated_at
        scorer = self._scorer if every and self._crossed(evaluated_at, 1 if last else every) else None
        scorer = scorer if scorer and scorer.can_afford() else None
        self._waiting = bool(scorer and not last and scorer.must_wait() and self.steps - evaluated_at < 2 * every)
        if scorer := None if self._waiting else scorer:
            self._evaluate(scorer)
        if self._crossed(logged_at, 1 if last or scorer else self.settings.log_every):
            for hook in self._hooks:
                hook.on_log(self)
            with self._stops.writing():
                self._logs.write(self.steps, self._row, self._histograms)
            self._row, self._histograms = {}, {}

    def _evaluate(self, scorer: Scorer) -> None:
        evaluation, curves, histograms = scorer.periodic()
        for name, value in curves.items():
            self.log(name, value)
        self._scores.add(evaluation, self.steps)
        self._histograms = {f"eval/{name}": samples for name, samples in histograms.items()}
        if self._scores.latest_is_best():
            with self._stops.writing():
                self._checkpoints.save_policy("best", self.steps, self._config)
                self._scores.keep_as_best()
        for hook in self._hooks:
            hook.on_evaluation(self, evaluation)

    def _restore(self) -> None:
        self._started, state = time.perf_counter(), None
        if self._folder.config.exists():
            saved = storage.read_json(self._folder.config)
            changes = config.changes(self.settings, saved)
            config.check_same_task(self._config, saved)
            state = self._folder.load_checkpoint(set_aside=True)
        elif self.settings.resume:
            warn(self._folder.nothing_to_resume(self.settings.env or "the logged data"))
        if state:
            self.agent.set_state({**state["agent"], "policy": state["policy"]})
            own = state["run"]
            self.episodes = own["episodes"]
            self._scores.set_state(own)
            self._started -= own["seconds"]
            if self._scorer:
                self._scorer.steps = own.get("evaluation_steps", 0)
            self._checkpoints.saved_at, self._checkpoints.seconds = self.steps, own["seconds_saving"]
            self.resumed, self.unchanged = True, saved["settings"].keys() - changes.keys()
            done = {self._unit: self.steps, "max_episodes": self.episodes}
            for name in [name for name in done if name in changes]:
                if done[name] > (vars(self.settings)[name] or done[name]):
                    return self._leave_as_it_is(name, done[name])
            news = f", with a new {', '.join(changes.values())}" if changes else ""
            inform(f"Resuming {self.path} from step {self.steps:,}{news}.")
            for name, part in self._parts.items():
                if name in state:
                    part.set_state(state[name])
            if not own["exact"]:
                self._resume_from_mid_step()
        storage.write_json(self._folder.config, self._config)
        self._folder.result.unlink(missing_ok=True)  # its presence says that the run has finished
        telling = self.settings._chosen | _ALWAYS_SHOWN
        shown = {name: value for name, value in self._config["settings"].items() if name in telling}
        self._logs = Logs(self._folder, shown, state and state["logs"], self.settings.tensorboard)

    def _resume_from_mid_step(self, consequence: str = "") -> None:
        warn(f"This checkpoint was saved in mid-step{consequence}. All that was learned is kept, but {INEXACT}.")

    def _leave_as_it_is(self, limit: str, done: int) -> None:
        """A run that is asked for less than it has done. Its files stay as they are, and its result stands."""
        fault = f"{self.path} is at {done:,} already, which is past --{limit} {vars(self.settings)[limit]:,}"
        require(self._folder.result.exists(), f"{fault}. To finish it there, give --{limit} {done}.")
        warn(f"{fault}, so nothing is changed. To train it further, give more.")
        self.result, self.finished = storage.read_json(self._folder.result), True
        self._sum_up("Finished earlier")

    def _save(self, exact: bool = True) -> None:
        with self._stops.writing():
            self._checkpoints.save(self.steps, lambda: self._get_state(exact))

    def _get_state(self, exact: bool) -> State:
        own: State = {"episodes": self.episodes, **self._scores.get_state(), "seconds": self.seconds}
        own |= {"seconds_saving": self._checkpoints.seconds, "exact": exact}
        own["evaluation_steps"] = self._scorer.steps if self._scorer else 0
        parts = {name: part.get_state() for name, part in self._parts.items() if exact or name != _POSITION}
        return {"config": self._config, "logs": self._logs.get_state(), "run": own, **parts}

    def _conclude(self) -> None:
        limits = self.settings._limits
        if limits and not self._scores.latest_is_best():  # the one that `load` returns
            self.agent.set_policy(self._folder.load_policy("best")["policy"])
        final = self._scorer.final() if self._scorer else None
        spent = self._training_steps() + (self._scorer.steps if self._scorer else 0)
        self.result = {
            "version": storage.VERSION,
            "steps": self.steps,
            "env_steps": spent,
            "updates": self.agent.updates,
            "episodes": self.episodes,
            "seconds": round(self.seconds, 3),
            "checkpoint_seconds": round(self._checkpoints.seconds, 3),
            "engine": self.agent.engine,
            **final_figures(final),
            **({"info": means} if self._scorer and (means := self._scorer.infos.take()) else {}),
            **as_records(final._against(limits) if final else {}),
        }
        for hook in self._hooks:
            hook.on_result(self)
        storage.write_json(self._folder.result, self.result)
        self._sum_up(
            f"Final {final}, after {spent:,} env steps in all" if final else f"Trained for {self.steps:,} updates"
        )
        if shortfall := self._scores.shortfall(self._folder.given):
            (self.remarks.append if self.settings.quiet else inform)(shortfall)
        if self._scorer and final:
            self._scorer.record_best(final, self.path)

    def _sum_up(self, outcome: str) -> None:
        if measured := from_records(self.result):
            failure = "No policy was found that keeps the limits. " if excess(measured) else ""
            basis = " in the final episodes" if self._scorer else ", by estimate"
            self.remarks.insert(0, failure + verdict(measured, basis))
        self.remarks += match_lines(self.result)
        self._summary = f"{outcome}. Run: {self._folder.given}. Curves: {visualdl_command(self._folder.given)}"
