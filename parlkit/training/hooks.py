"""How code joins the training loop without copying it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from parlkit.errors import require

if TYPE_CHECKING:
    from parlkit.data import Step
    from parlkit.envs import Episode
    from parlkit.training.evaluation import Evaluation
    from parlkit.training.run import Run


class Hook:
    """Override the events that you need. `run` has `agent`, `steps`, `log(name, value)` and `stop()`."""

    def on_start(self, run: Run) -> None:
        """Before the first step, and after any checkpoint has been restored."""

    def on_step(self, run: Run, step: Step) -> None:
        """After the agent has observed a step of the envs."""

    def on_update(self, run: Run, stats: Any) -> None:
        """For each update, with the algorithm's statistics. A round's updates all come before the first call."""

    def on_episode(self, run: Run, episode: Episode) -> None:
        """After each training episode."""

    def on_evaluation(self, run: Run, evaluation: Evaluation) -> None:
        """After each periodic evaluation."""

    def on_log(self, run: Run) -> None:
        """Just before a row of the logs is written."""

    def on_end(self, run: Run) -> None:
        """When training ends, for any reason."""

    def on_result(self, run: Run) -> None:
        """When it has finished and been scored, just before `run.result` is written to result.json."""


def check_hooks(hooks: Sequence[Hook]) -> None:
    require(all(isinstance(hook, Hook) for hook in hooks), "hooks must be instances of subclasses of parlkit.Hook.")
