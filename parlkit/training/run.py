"""The book-keeping of a run: evaluations, rows of the logs, checkpoints and the result."""

from __future__ import annotations

import re
import shlex
import signal
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from parlkit import storage
from parlkit.data import State
from parlkit.envs import Envs, EnvSource
from parlkit.envs.stepper import TEST, VALIDATION
from parlkit.errors import EnvFailure, Interrupted, require
from parlkit.notices import inform
from parlkit.training.evaluation import Evaluation, play, record
from parlkit.training.folder import RunFolder, check_resumable, describe, visualdl_command
from parlkit.training.hooks import Hook
from parlkit.training.logs import Logs
from parlkit.training.settings import RunSettings
from parlkit.training.signals import StopSignals
from parlkit.training.video import Video

if TYPE_CHECKING:
    from parlkit.agents.env_agent import EnvAgent

# With no --checkpoint_every, the wait is 60 times what the last checkpoint took, and at least 30 seconds.
# That holds the cost near 2% of the run, whatever the size of the memory and the speed of the disk.
_LEAST_WAIT, _WAIT_PER_SECOND_SAVING = 30.0, 60
_CURVE_NAME = re.compile(r"\w[\w ./-]*")  # no % for VisualDL, and nothing that a spreadsheet would run


class _StopRequested(Exception):
    pass


class Run:
    """Hooks may use `agent`, `settings`, `path`, `steps`, `episodes`, `seconds`, `log` and `stop`.

    After training, `result` holds the contents of result.json. `opened` and `going` are for the loop.
    """

    def __init__(
        self, agent: EnvAgent, source: EnvSource | None, settings: RunSettings, data: int | None = None
    ) -> None:
        self.agent, self._source = agent, source
        self.settings: Any = settings
        self.remarks: list[str] = []  # lines that go before the summary
        self.episodes, self.finished = 0, False
        self.result: dict[str, Any] = {}
        self._config = describe(settings, agent.spaces.to_json())
        if data is not None:
            self._config["data_crc32"] = data
        self._row: dict[str, float] = {}
        self._histograms: dict[str, np.ndarray] = {}
        self._evaluated_at = self._saved_at = self._next_chore = 0
        self._seconds_saving = 0.0
        self._latest: float | None = None
        self._best: list[float] | None = None
        self._stopped = self._warned_of_cap = False
        self._validation: Envs | None = None
        self._summary = f"{settings.algorithm} on {settings.env or 'logged data'}, not finished"

    @property
    def steps(self) -> int:
        return getattr(self.agent, self.settings.unit)

    @property
    def seconds(self) -> float:
        """The loop's wall time, summed over resumes."""
        return time.perf_counter() - self._started

    def log(self, name: str, value: float) -> None:
        """Put a value in the next row of the logs."""
        require(
            _CURVE_NAME.fullmatch(name) and name != "step",
            f"Can't log {name!r}. Name a curve with letters, digits and _ . / -, and not just 'step'.",
        )
        self._row[name] = float(value)

    def stop(self) -> None:
        """End training after this step, as if it had reached its last."""
        self._stopped = True

    def __str__(self) -> str:
        return "\n".join([*self.remarks, self._summary])

    @contextmanager
    def opened(self, hooks: Sequence[Hook], parts: dict[str, Any]) -> Iterator[None]:
        """Claim the folder, restore the agent and `parts`, and see that whatever ends the block, saves."""
        with ExitStack() as self._cleanup:
            self._camera = None if self.settings.video == "none" else self._open_camera()
            self._folder = RunFolder.claim(self.settings)
            self._cleanup.callback(self._folder.release)
            self.path, self._hooks, self._parts = self._folder.path, hooks, parts
            self._signals = self._cleanup.enter_context(StopSignals())
            self._restore()
            try:
                with ExitStack() as ending:
                    for hook in hooks:
                        hook.on_start(self)
                        ending.callback(hook.on_end, self)
                    yield
                    self._catch_up(last=True)
                    self._save()
                    self.finished = True
                self._conclude()
            except (_StopRequested, EnvFailure) as reason:
                if not self.finished:
                    self._save()
                advice = f"Saved at step {self.steps:,}. To go on, add: --resume --logdir {shlex.quote(str(self.path))}"
                if number := self._signals.received:
                    raise Interrupted(f"Stopped by {signal.Signals(number).name}. {advice}", number) from None
                raise EnvFailure(f"{reason} {advice}") from reason.__cause__

    def going(self) -> bool:
        """Do what is due between two steps, and say whether to take another."""
        settings, steps = self.settings, self.steps
        if steps >= self._next_chore:
            self._catch_up(last=False)
            if settings.checkpoint_every and self._crossed(self._saved_at, settings.checkpoint_every):
                self._save()
            periods = filter(None, (settings.log_every, settings.eval_every, settings.checkpoint_every))
            self._next_chore = min(steps - steps % period + period for period in periods)
        if not settings.checkpoint_every and time.perf_counter() >= self._save_due:
            self._save()
        self.check_signals()
        goal = self.settings.stop_value
        return not self._stopped and (goal is None or self._latest is None or self._latest < goal)

    def _crossed(self, since: int, every: int) -> bool:
        return self.steps // every > since // every

    def check_signals(self) -> None:
        if self._signals.received:
            raise _StopRequested

    def _catch_up(self, last: bool) -> None:
        every, logged_at = self.settings.eval_every, max(0, self._logs.last_step)
        evaluating = bool(every and self._source) and self._crossed(self._evaluated_at, 1 if last else every)
        if evaluating:
            self._evaluate()
        if self._crossed(logged_at, 1 if last or evaluating else self.settings.log_every):
            for hook in self._hooks:
                hook.on_log(self)
            self._logs.write(self.steps, self._row, self._histograms)
            self._row, self._histograms = {}, {}

    def _evaluate(self) -> None:
        if self._validation is None:
            self._validation = self._open_envs(VALIDATION, self.settings.eval_episodes)
        evaluation = self._play(self._validation, self.settings.eval_episodes)
        self._evaluated_at, self._latest = self.steps, evaluation.mean
        self._validation.reset(from_seed=0)
        self._histograms = {f"eval/{k}": v for k, v in self.agent.histograms(self._validation.obs).items()}
        score = [evaluation.success_rate or 0.0, evaluation.mean]
        if self._best is None or score >= self._best:
            self._save_policy("best")
            self._best = score
        for hook in self._hooks:
            hook.on_evaluation(self, evaluation)

    def _open_envs(self, family: int, episodes: int) -> Envs:
        settings = self.settings
        assert self._source is not None
        size, subprocesses = getattr(settings, "num_envs", 1), getattr(settings, "subprocesses", False)
        # An env that has played its share steps on until the slowest has, so open only those that run at once.
        envs = self._source.open(
            min(episodes, size, size if subprocesses else settings.threads),
            seed=settings.seed,
            family=family,
            subprocesses=subprocesses,
            threads=settings.threads,
            max_steps=settings.eval_max_steps,
        )
        return self._cleanup.enter_context(envs)

    def _open_camera(self) -> Envs:
        """Draws one picture now, so that a video that can't be made is refused before the training."""
        settings = self.settings
        assert self._source is not None
        envs = self._source.open(seed=settings.seed, family=TEST, max_steps=settings.eval_max_steps, render=True)
        self._cleanup.enter_context(envs).reset()
        with tempfile.TemporaryDirectory() as scratch, closing(Video(Path(scratch, f"a.{settings.video}"), 1)) as video:
            video.add(envs.render())
        return envs

    def _play(self, envs: Envs, episodes: int) -> Evaluation:
        evaluation = play(self.agent, envs, episodes, self.check_signals, warn_of_cap=not self._warned_of_cap)
        self._warned_of_cap |= any(episode.capped for episode in evaluation.episodes)
        return evaluation

    def _restore(self) -> None:
        self._started, state = time.perf_counter(), None
        if self._folder.config.exists():
            check_resumable(self.settings, storage.read_json(self._folder.config), self._config)
            state = self._folder.load_checkpoint(set_aside=True)
        if state:
            self.agent.set_state({**state["agent"], "policy": state["policy"]})
            own = state["run"]
            self.episodes, self._evaluated_at = own["episodes"], own["evaluated_at"]
            self._latest, self._best, self._saved_at = own["latest"], own["best"], self.steps
            self._started -= own["seconds"]
            self._seconds_saving = own["seconds_saving"]
            inform(f"Resuming {self.path} from step {self.steps:,}.")
            for name, part in self._parts.items():
                part.set_state(state[name])
        storage.write_json(self._folder.config, self._config)
        self._folder.result.unlink(missing_ok=True)  # its presence says that the run has finished
        self._logs = Logs(self._folder, self._config["settings"], state and state["logs"])
        self._save_due = time.perf_counter() + _LEAST_WAIT

    def _save(self) -> None:
        started, agent = time.perf_counter(), self.agent.get_state()
        state: State = {
            "config": self._config,
            "policy": agent.pop("policy"),
            "agent": agent,
            "logs": self._logs.get_state(),
            "run": {
                "episodes": self.episodes,
                "evaluated_at": self._evaluated_at,
                "latest": self._latest,
                "best": self._best,
                "seconds": self.seconds,
                "seconds_saving": self._seconds_saving,
            },
            **{name: part.get_state() for name, part in self._parts.items()},
        }
        self._folder.save_checkpoint(self.steps, state)
        self._save_policy("last")
        now = time.perf_counter()
        self._seconds_saving += now - started
        self._saved_at, self._save_due = self.steps, now + max(_LEAST_WAIT, _WAIT_PER_SECOND_SAVING * (now - started))

    def _save_policy(self, which: str) -> None:
        policy = {"config": self._config, "policy": self.agent.get_policy(), "steps": self.steps}
        storage.save(self._folder.policy(which), policy)

    def _conclude(self) -> None:
        episodes = self.settings.final_episodes if self._source else 0
        final = self._play(self._open_envs(TEST, episodes), episodes) if episodes else None
        self.result = {
            "version": storage.VERSION,
            "steps": self.steps,
            "updates": self.agent.updates,
            "episodes": self.episodes,
            "seconds": round(self.seconds, 3),
            "checkpoint_seconds": round(self._seconds_saving, 3),
            "engine": self.agent.engine,
            "return_mean": final.mean if final else None,
            "return_std": final.std if final else None,
            "final_episodes": episodes,
            "capped_episodes": sum(episode.capped for episode in final.episodes) if final else 0,
            **({"success_rate": final.success_rate} if final and final.success_rate is not None else {}),
        }
        for hook in self._hooks:
            hook.on_result(self)
        storage.write_json(self._folder.result, self.result)
        outcome = f"Final {final}" if final else f"Trained for {self.steps:,} updates"
        self._summary = f"{outcome}. Run: {self.path}. Curves: {visualdl_command(self.path)}"
        if final and self._camera is not None:
            ranks = [(bool(episode.success), episode.total_reward) for episode in final.episodes]
            video = self.path / f"best-episode.{self.settings.video}"
            record(self.agent, self._camera, 1, video, first=ranks.index(max(ranks)))
            inform(f"The best of the final episodes is in {video}.")
