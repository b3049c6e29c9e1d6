"""Takes a round of updates for a loop."""

from collections.abc import Sequence

import paddle

from parlkit.training.hooks import Hook
from parlkit.training.run import Run


class Updater:
    """A Model that draws from Paddle's generator, as dropout does, runs eagerly. That generator has no
    portable state to save, so it is seeded anew for each round until the agent is seen to run compiled.
    """

    def __init__(self) -> None:
        self._eager = True

    def update(self, run: Run, count: int, hooks: Sequence[Hook]) -> None:
        agent = run.agent
        if self._eager:
            paddle.seed(run.settings.seed << 31 | agent.updates % 2**31)
        results = agent.update_many(count) if count > 1 else [agent.update()]
        self._eager = self._eager and agent.engine == "eager"
        for stats in results:
            for hook in hooks:
                hook.on_update(run, stats)
