"""How code joins the training loop without copying it."""

from __future__ import annotations

from typing import Any

from parlkit import training
from parlkit.data import Step
from parlkit.envs import Episode
from parlkit.training.evaluation import Evaluation


class Hook:
    """Override the events that you need. A hook's own attributes are not checkpointed."""

    def on_start(self, run: training.Run) -> None:
        """Before the first step, and after any checkpoint has been restored."""

    def on_step(self, run: training.Run, step: Step) -> None:
        """After the agent has observed a step of the envs.

        Args:
            step: a row for each env that took a real step, in the envs' units.
        """

    def on_update(self, run: training.Run, stats: Any) -> None:
        """For each gradient update. Updates that are taken together all come before the first call.

        Args:
            stats: what the algorithm's `update` returned, such as a `QStats`.
        """

    def on_episode(self, run: training.Run, episode: Episode) -> None:
        """After each training episode.

        Args:
            episode: its return, length and success.
        """

    def on_evaluation(self, run: training.Run, evaluation: Evaluation) -> None:
        """After each periodic evaluation.

        Args:
            evaluation: the episodes that the greedy policy played.
        """

    def on_log(self, run: training.Run) -> None:
        """Just before a row of the logs is written.

        Args:
            run: the run, whose `log` adds to that row.
        """

    def on_end(self, run: training.Run) -> None:
        """When training ends, for any reason.

        Args:
            run: the run, whose `finished` says whether it reached its end.
        """

    def on_result(self, run: training.Run) -> None:
        """When the run has finished and been scored, just before result.json is written.

        Args:
            run: the run, whose `result` is that file's contents, and may be added to.
        """
