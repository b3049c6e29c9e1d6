"""The services that a training loop gets from its run: evaluations, logs, checkpoints and the result."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from parlkit import storage
from parlkit.data import State
from parlkit.engine.tensors import seed_generators
from parlkit.envs import Envs, EnvSource
from parlkit.errors import require
from parlkit.notices import inform, warn
from parlkit.schedules import Progress
from parlkit.settings.loops import RunSettings
from parlkit.training.logs.tensorboard import import_tensorboard
from parlkit.training.logs.writer import Logs
from parlkit.training.saving import config
from parlkit.training.saving.checkpoints import Checkpoints
from parlkit.training.saving.folder import RunFolder, visualdl_command
from parlkit.training.scoring import Scorer
from parlkit.training.stops import StopRequested, Stops, resume_from_mid_step

if TYPE_CHECKING:
    from parlkit.agents.env_agent import EnvAgent

_CURVE_NAME = re.compile(r"\w\S*( \S+)*")  # one line, and nothing that a spreadsheet would run
_POSITION = "loop"  # the part that holds the envs' state, which a checkpoint from mid-step goes without


def _listeners(hooks: Sequence[Any], event: str) -> list[Any]:
    """The hooks' methods for a frequent event, without those that are still `Hook`'s empty one."""
    methods = [getattr(hook, event) for hook in hooks]
    return [method for method in methods if getattr(method, "__module__", None) != "parlkit.training.hooks"]


class Run:
    """A run in its folder. `start` and `start_offline` give one to a loop, and `parlkit.train` returns it finished.

    It can be passed wherever its folder's path can, as in `parlkit.load(run)`.

    Args:
        agent: the agent that it trains.
        source: the envs on which it evaluates, or None.
        settings: its settings.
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
        self._evaluated_at = self._next_chore = 0
        self._latest: float | None = None
        self._latest_success = 0.0
        self._best: list[float] | None = None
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
        goal = self._stop_value
        return not (last or self._stopped) and (goal is None or self._latest is None or self._latest < goal)

    def updates_due(self) -> int:
        """How many gradient updates to take now. Call it just before them: it seeds what a Model may draw."""
        self._note_progress()
        self._seed_paddle(self.agent.updates)
        return 1

    def record_updates(self, statistics: Sequence[Any]) -> None:
        """Pass some updates' statistics on to the curves and the hooks.

        Args:
            statistics: what `agent.update_many` returned, or what `agent.update` did.
        """
        single = type(statistics) is not list and (isinstance(statistics, dict) or hasattr(statistics, "_fields"))
        for stats in [statistics] if single else statistics:
            for on_update in self._listeners["on_update"]:
                on_update(self, stats)

    def check_signals(self) -> None:
        """End the run with a checkpoint if a signal to stop has come. Call it now and then in a slow hook."""
        if self._signals.received:
            raise StopRequested

    def __str__(self) -> str:
        return "\n".join([*self.remarks, self._summary])

    def __fspath__(self) -> str:
        return str(self.path)

    @contextmanager
    def opened(self, hooks: Sequence[Any], parts: dict[str, Any]) -> Iterator[None]:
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
            self._folder = RunFolder.claim(self.settings)
            cleanup.callback(self._folder.release)
            self._hooks, self._parts, self._checkpoints = hooks, parts, Checkpoints(self._folder, self.agent)
            self._listeners = {event: _listeners(hooks, event) for event in ("on_step", "on_update")}
            stops = Stops(self, self._folder, self._checkpoints, self._save)
            self._signals = cleanup.enter_context(stops.signals)
            self._restore()
            if self.finished:
                yield
                return
            cleanup.callback(self._logs.close)
            with stops.reporting():
                with ExitStack() as ending, stops.saving():
                    self._begin(ending)
                    yield
                    self._finish()
                self._conclude()

    def _begin(self, ending: ExitStack) -> None:
        for hook in self._hooks:
            hook.on_start(self)
            ending.callback(hook.on_end, self)

    def _finish(self) -> None:
        self._catch_up(last=True)
        self._save()
        self.finished = True

    def _note_progress(self) -> None:
        """Tell the schedules. It follows from the counts alone, so a checkpoint needs nothing for it."""
        self._progress.now = min(self.steps, self._progress.rounds - 1)

    def _has_run_its_length(self) -> bool:
        return self.steps >= getattr(self.settings, self._unit)

    def _seed_paddle(self, count: int, stream: int = 0) -> None:
        """Paddle's generator has no portable state to save, so what dropout and noise draw is seeded by the count."""
        seed_generators((self._seed << 31 | count % 2**31) ^ stream)

    def _crossed(self, since: int, every: int) -> bool:
        return self.steps // every > since // every

    def _catch_up(self, last: bool) -> None:
        every, logged_at = self.settings.eval_every, max(0, self._logs.last_step)
        scorer = self._scorer if every and self._crossed(self._evaluated_at, 1 if last else every) else None
        self._waiting = bool(scorer and not last and scorer.must_wait() and self.steps - self._evaluated_at < 2 * every)
        if scorer := None if self._waiting else scorer:
            self._evaluate(scorer)
        if self._crossed(logged_at, 1 if last or scorer else self.settings.log_every):
            for hook in self._hooks:
                hook.on_log(self)
            self._logs.write(self.steps, self._row, self._histograms)
            self._row, self._histograms = {}, {}

    def _evaluate(self, scorer: Scorer) -> None:
        evaluation, curves, histograms = scorer.periodic()
        for name, value in curves.items():
            self.log(name, value)
        self._evaluated_at, self._latest = self.steps, evaluation.mean
        self._histograms = {f"eval/{name}": samples for name, samples in histograms.items()}
        score = [evaluation.success_rate or 0.0, evaluation.mean]
        self._latest_success = score[0]
        if self._best is None or score >= self._best:
            self._save_policy("best")
            self._best = score
        for hook in self._hooks:
            hook.on_evaluation(self, evaluation)

    def _restore(self) -> None:
        self._started, state = time.perf_counter(), None
        if self._folder.config.exists():
            saved = config.migrated(storage.read_json(self._folder.config), bool(self.source and self.source.is_atari))
            changes = config.changes(self.settings, saved)
            config.check_same_task(self._config, saved)
            state = self._folder.load_checkpoint(set_aside=True)
        elif self.settings.resume:
            warn(self._folder.nothing_to_resume(self.settings.env or "the logged data"))
        if state:
            self.agent.set_state({**state["agent"], "policy": state["policy"]})
            own = state["run"]
            self.episodes, self._evaluated_at = own["episodes"], own["evaluated_at"]
            self._latest, self._best = own["latest"], own["best"]
            self._latest_success = own.get("latest_success", self._best and self._best[0])
            self._started -= own["seconds"]
            self._checkpoints.saved_at, self._checkpoints.seconds = self.steps, own["seconds_saving"]
            self.resumed, self.unchanged = True, saved["settings"].keys() - changes.keys()
            done = {self._unit: self.steps, "max_episodes": self.episodes}
            for name in [name for name in done if name in changes]:
                if done[name] > (vars(self.settings)[name] or done[name]):
                    return self._leave_as_it_is(name, done[name])
            news = f", with a new {', '.join(changes.values())}" * bool(changes)
            inform(f"Resuming {self.path} from step {self.steps:,}{news}.")
            for name, part in self._parts.items():
                if name in state:
                    part.set_state(state[name])
            if not own.get("exact", True):
                resume_from_mid_step(self)
        storage.write_json(self._folder.config, self._config)
        self._folder.result.unlink(missing_ok=True)  # its presence says that the run has finished
        self._logs = Logs(self._folder, self._config["settings"], state and state["logs"], self.settings.tensorboard)

    def _leave_as_it_is(self, limit: str, done: int) -> None:
        """A run that is asked for less than it has done. Its files stay as they are, and its result stands."""
        fault = f"{self.path} is at {done:,} already, which is past --{limit} {vars(self.settings)[limit]:,}"
        require(self._folder.result.exists(), f"{fault}. To finish it there, give --{limit} {done}.")
        warn(f"{fault}, so nothing is changed. To train it further, give more.")
        self.result, self.finished = storage.read_json(self._folder.result), True
        self._summary = f"Finished earlier. Run: {self._folder.given}. Curves: {visualdl_command(self._folder.given)}"

    def _save(self, exact: bool = True) -> None:
        self._checkpoints.save(self.steps, lambda: self._get_state(exact))

    def _get_state(self, exact: bool) -> State:
        own: State = {"episodes": self.episodes, "evaluated_at": self._evaluated_at, "latest": self._latest}
        own["latest_success"] = self._latest_success
        own |= {"best": self._best, "seconds": self.seconds, "seconds_saving": self._checkpoints.seconds}
        parts = {name: part.get_state() for name, part in self._parts.items() if exact or name != _POSITION}
        return {"config": self._config, "logs": self._logs.get_state(), "run": own | {"exact": exact}, **parts}

    def _save_policy(self, which: str) -> None:
        self._checkpoints.save_policy(which, self.steps, self._config)

    def _conclude(self) -> None:
        final = self._scorer.final() if self._scorer else None
        self.result = {
            "version": storage.VERSION,
            "steps": self.steps,
            "updates": self.agent.updates,
            "episodes": self.episodes,
            "seconds": round(self.seconds, 3),
            "checkpoint_seconds": round(self._checkpoints.seconds, 3),
            "engine": self.agent.engine,
            "return_mean": final.mean if final else None,
            "return_std": final.std if final else None,
            "final_episodes": len(final.episodes) if final else 0,
            "capped_episodes": sum(episode.capped for episode in final.episodes) if final else 0,
            **({"success_rate": final.success_rate} if final and final.success_rate is not None else {}),
            **({"return_by_agent": final.by_agent} if final and final.by_agent else {}),
        }
        for hook in self._hooks:
            hook.on_result(self)
        storage.write_json(self._folder.result, self.result)
        outcome = f"Final {final}" if final else f"Trained for {self.steps:,} updates"
        self._summary = f"{outcome}. Run: {self._folder.given}. Curves: {visualdl_command(self._folder.given)}"
        if shortfall := self._shortfall():
            (self.remarks.append if self.settings.quiet else inform)(shortfall)
        if self._scorer and final:
            self._scorer.record_best(final, self.path)

    def _shortfall(self) -> str:
        """What to say if the last periodic evaluation was not the best. They play the same episodes."""
        if self._best is None or self._latest is None or [self._latest_success, self._latest] >= self._best:
            return ""
        by_success = self._latest_success < self._best[0]
        last, best = (self._latest_success, self._best[0]) if by_success else (self._latest, self._best[1])
        digits = next(count for count in range(4, 18) if f"{last:.{count}g}" != f"{best:.{count}g}")
        return (
            f"The last evaluation's {'success rate' if by_success else 'return'}, {last:.{digits}g}, is below the "
            f"best one's, {best:.{digits}g}. For the best policy, give --checkpoint best, or use "
            f"parlkit.load({str(self._folder.given)!r}, 'best')."
        )
