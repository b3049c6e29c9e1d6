"""The envs on which a run scores its agent: periodically, at the end, and for a video."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np

from parlkit.agents.env_agent import EnvAgent
from parlkit.envs import Envs, EnvSource
from parlkit.envs.stepper import TEST, VALIDATION
from parlkit.errors import require
from parlkit.notices import inform, warn
from parlkit.settings.loops import RunSettings
from parlkit.training.evaluation import MAX_STEPS, Evaluation, match, record
from parlkit.training.league import League
from parlkit.training.logs.info_curves import InfoMeans
from parlkit.training.video import Video


class Scorer(ExitStack):
    """It closes its envs on exit. `on_step` is called before each of their steps.

    Where a second env can't be open, it borrows the `training` envs, whose episodes then start anew.
    """

    def __init__(
        self,
        agent: EnvAgent,
        source: EnvSource,
        settings: RunSettings,
        on_step: Callable[[], None],
        training: Envs | None,
    ) -> None:
        super().__init__()
        self._agent, self._source, self._settings, self._on_step = agent, source.evaluation or source, settings, on_step
        self._training, self.infos = training, InfoMeans(settings.log_info)
        self._apart = source.evaluation is not None
        self._borrows = training is not None and source.single
        self._periodic_episodes, self._final_episodes = settings.eval_episodes, settings.final_episodes
        self._max_steps, self._warned_of_cap = settings.eval_max_steps, False
        self._validation: Envs | None = None
        self.steps = 0  # that the evaluations have taken
        self._share = self._spare = None
        if budget := settings.budget:
            length = getattr(settings, settings.unit)
            self._spare = budget - (length + training.size - 1 if training else 0)
            self._share = self._spare // (1 + (-(-length // settings.eval_every) if settings.eval_every else 0))
            require(self._share >= 1, "--budget leaves no steps for some evaluations. Raise it, or --eval_every.")
            self._max_steps = min(
                self._max_steps, self._share // (training.size if source.is_vector and training else 1)
            )
        self.league = League(agent, settings)
        self._camera: Envs | None = None
        self._periodic_envs = self.enter_context(ExitStack())

    def prepare_video(self) -> None:
        """Draws one picture now, so that a video that can't be made is refused before the training."""
        if self._apart:
            self._agent.spaces.check_within(self._source.spaces, "--eval_env")
        if (kind := self._settings.video) == "none":
            return
        require(not self._borrows, "--video needs an env of its own. Leave it out, and run parlkit eval --video later.")
        self._camera = self._source.open(seed=self._settings.seed, family=TEST, max_steps=self._max_steps, render=True)
        self.enter_context(self._camera).reset()
        with tempfile.TemporaryDirectory() as scratch, closing(Video(Path(scratch, f"a.{kind}"), 1)) as video:
            video.add(self._camera.render())

    def can_afford(self) -> bool:
        """Whether the budget has room for a periodic evaluation, besides the final one."""
        return self._spare is None or self._share is None or self.steps + 2 * self._share <= self._spare

    def must_wait(self) -> bool:
        """Whether evaluating now would cut a training episode short."""
        return self._borrows and self._training is not None and all(self._training.lengths)

    def periodic(self) -> tuple[Evaluation, dict[str, float], dict[str, np.ndarray]]:
        """The same episodes each time, the curves of their infos, and the agent's histograms at the first's start."""
        self._validation = self._validation or self._open(VALIDATION, self._periodic_episodes)
        try:
            against = partial(self._play, self._validation, self._share)
            evaluation = self.league.evaluate(against, self._periodic_episodes, joins=True)
            self._validation.reset(from_seed=0)
            histograms = self._agent.histograms(self._validation.obs)
        finally:
            if self._borrows:
                self._agent.abandon_episodes()
        if self._borrows and self._training is not None:
            self._training.reset()
        return evaluation, self.infos.curves("eval"), histograms

    def final(self) -> Evaluation:
        if self._validation is not None and not self._borrows:  # so that two at once are all that a run needs
            self._periodic_envs.close()
        left = None if self._spare is None else self._spare - self.steps
        against = partial(self._play, self._open(TEST, self._final_episodes), left)
        return self.league.evaluate(against, self._final_episodes, joins=False)

    def record_best(self, final: Evaluation, folder: Path) -> None:
        if self._camera is not None:
            ranks = [(bool(episode.success), episode.total_reward) for episode in final.episodes]
            video = folder / f"best-episode.{self._settings.video}"
            record(self._agent, self._camera, 1, video, first=ranks.index(max(ranks)))
            inform(f"{'A game in each seat' if final.by_seat else 'The best of the final episodes'} is in {video}.")

    def _open(self, family: int, episodes: int) -> Envs:
        if not self._borrows:
            try:
                return self._open_more(family, episodes)
            except Exception as error:  # as from a simulator with one licence, or a port that is taken
                if self._training is None or self._apart:
                    raise
                self._borrows, reason = True, f"{type(error).__name__}: {error}".partition("\n")[0]
                warn(f"A second env can't be built ({reason}), so the run evaluates as with --single_env.")
        assert self._training is not None
        return self._training._lend(family, self._max_steps)

    def _open_more(self, family: int, episodes: int) -> Envs:
        settings = self._settings
        size, subprocesses = getattr(settings, "num_envs", 1), getattr(settings, "subprocesses", False)
        # An env that has played its share steps on until the slowest has, so open only those that run at once.
        envs = self._source.open(
            1 if settings.budget else min(episodes, size, size if subprocesses else settings.threads),
            seed=settings.seed,
            family=family,
            subprocesses=subprocesses,
            threads=settings.threads,
            max_steps=self._max_steps,
        )
        return (self._periodic_envs if family == VALIDATION else self).enter_context(envs)

    def _play(self, envs: Envs, allowance: int | None, episodes: int, opponent: object) -> Evaluation:
        before = envs._steps
        evaluation = match(
            self._agent,
            envs,
            episodes,
            opponent,
            on_step=self._on_step,
            warn_of_cap=not self._warned_of_cap,
            quiet=self._settings.quiet,
            stop_at_cap=self._max_steps >= MAX_STEPS,
            watch=(lambda step: self.infos.add(step.info or ())) if self._settings.log_info else None,
            keys=self._settings._cost_keys,
            allowance=allowance,
        )
        self.steps += envs._steps - before
        self._warned_of_cap |= any(episode.capped for episode in evaluation.episodes)
        return evaluation
