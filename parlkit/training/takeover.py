"""The controller in service acts during the warm-up, and takes over whenever a limit is being broken."""

from typing import Any

import numpy as np

from parlkit.agents.resumable import ResumableController
from parlkit.data import State, Step
from parlkit.training.hooks import Hook
from parlkit.training.prices import Prices
from parlkit.training.run import Run
from parlkit.tree import take

_WINDOW = 300  # steps


class Takeover(Hook):
    """The controller sees every observation, whoever acts."""

    def __init__(self, controller: ResumableController, prices: Prices | None) -> None:
        self._controller, self._prices = controller, prices
        self._costs = np.zeros((0, len(prices.limits) if prices else 0))  # of the latest steps
        self._guided, self._shares, self.steps = False, list[bool](), 0

    def on_start(self, run: Run) -> None:
        self._run, agent = run, run.agent
        agent._guide = self._guide  # type: ignore[attr-defined]

    def on_end(self, run: Run) -> None:
        run.agent._guide = None  # type: ignore[attr-defined]

    def on_step(self, run: Run, step: Step) -> None:
        self._shares.append(self._guided)
        self.steps += self._guided * len(step.env)
        if self._prices and len(step.env):
            self._costs = np.vstack([self._costs, self._prices.costs(step)])[-_WINDOW:]

    def on_log(self, run: Run) -> None:
        if self._shares:
            run.log("train/controller_share", float(np.mean(self._shares)))
        self._shares = []

    def on_result(self, run: Run) -> None:
        run.result["controller_steps"] = self.steps

    def get_state(self) -> State:
        return {"costs": self._costs, "steps": self.steps, **self._controller.get_state()}

    def set_state(self, state: State) -> None:
        self._costs, self.steps = np.array(state["costs"]), state["steps"]
        self._controller.set_state(state)

    def _guide(self, observations: Any, mask: np.ndarray | None) -> tuple[Any, bool] | None:
        run, actions = self._run, []
        for env, length in enumerate(run.envs.lengths):  # type: ignore[attr-defined]
            if not length:
                self._controller.reset_greedy(env)
            actions.append(self._controller.one(env, take(observations, env), take(mask, env)))
        prices = self._prices
        is_broken = bool(prices and len(self._costs) and (self._costs.mean(axis=0) > prices.levels()).any())
        self._guided = is_broken or run.steps < run.settings.warmup
        if prices:
            prices.guided = self._guided
        return (np.stack(actions), not is_broken) if self._guided else None
