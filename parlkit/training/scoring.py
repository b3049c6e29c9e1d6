"""The envs on which a run scores its agent: periodically, at the end, and for a video."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from parlkit.envs import Envs, EnvSource
from parlkit.envs.stepper import TEST, VALIDATION
from parlkit.notices import inform
from parlkit.training.evaluation import Evaluation, play, record
from parlkit.training.settings import RunSettings
from parlkit.training.video import Video

if TYPE_CHECKING:
    from parlkit.agents.env_agent import EnvAgent


class Scorer(ExitStack):
    """It closes its envs on exit. `on_step` is called before each of their steps."""

    def __init__(self, agent: EnvAgent, source: EnvSource, settings: RunSettings, on_step: Callable[[], None]) -> None:
        super().__init__()
        self._agent, self._source, self._settings, self._on_step = agent, source, settings, on_step
        self._periodic_episodes, self._final_episodes = settings.eval_episodes, settings.final_episodes
        self._max_steps, self._warned_of_cap = settings.eval_max_steps, False
        self._validation: Envs | None = None
        self._camera: Envs | None = None

    def prepare_video(self) -> None:
        """Draws one picture now, so that a video that can't be made is refused before the training."""
        if (kind := self._settings.video) == "none":
            return
        self._camera = self._source.open(seed=self._settings.seed, family=TEST, max_steps=self._max_steps, render=True)
        self.enter_context(self._camera).reset()
        with tempfile.TemporaryDirectory() as scratch, closing(Video(Path(scratch, f"a.{kind}"), 1)) as video:
            video.add(self._camera.render())

    def periodic(self) -> tuple[Evaluation, dict[str, np.ndarray]]:
        """The same episodes each time, and the agent's histograms at the start of the first."""
        self._validation = self._validation or self._open(VALIDATION, self._periodic_episodes)
        evaluation = self._play(self._validation, self._periodic_episodes)
        self._validation.reset(from_seed=0)
        return evaluation, self._agent.histograms(self._validation.obs)

    def final(self) -> Evaluation:
        return self._play(self._open(TEST, self._final_episodes), self._final_episodes)

    def record_best(self, final: Evaluation, folder: Path) -> None:
        if self._camera is not None:
            ranks = [(bool(episode.success), episode.total_reward) for episode in final.episodes]
            video = folder / f"best-episode.{self._settings.video}"
            record(self._agent, self._camera, 1, video, first=ranks.index(max(ranks)))
            inform(f"The best of the final episodes is in {video}.")

    def _open(self, family: int, episodes: int) -> Envs:
        settings = self._settings
        size, subprocesses = getattr(settings, "num_envs", 1), getattr(settings, "subprocesses", False)
        # An env that has played its share steps on until the slowest has, so open only those that run at once.
        envs = self._source.open(
            min(episodes, size, size if subprocesses else settings.threads),
            seed=settings.seed,
            family=family,
            subprocesses=subprocesses,
            threads=settings.threads,
            max_steps=self._max_steps,
        )
        return self.enter_context(envs)

    def _play(self, envs: Envs, episodes: int) -> Evaluation:
        evaluation = play(self._agent, envs, episodes, self._on_step, warn_of_cap=not self._warned_of_cap)
        self._warned_of_cap |= any(episode.capped for episode in evaluation.episodes)
        return evaluation
