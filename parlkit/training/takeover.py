"""The controller in service acts during the warm-up, and takes over whenever a limit is being broken."""

from typing import Any

import numpy as np
from gymnasium.vector.utils import create_empty_array

from parlkit.agents.controller import Controller
from parlkit.data import State, Step
from parlkit.envs.stepper import MAX_REPLAY
from parlkit.training.hooks import Hook
from parlkit.training.prices import Prices
from parlkit.training.run import Run
from parlkit.tree import leaves, map_tree, take

_WINDOW = 300  # steps


class Takeover(Hook):
    """The controller sees every observation, whoever acts.

    A checkpoint has its `get_state`, if it has one. Otherwise it is shown its episode's observations again.
    """

    def __init__(self, controller: Controller, prices: Prices | None) -> None:
        self._controller, self._prices = controller, prices
        self._costs = np.zeros((0, len(prices.limits) if prices else 0))  # of the latest steps
        self._seen: dict[int, list[Any]] = {}  # each env's observations and masks in this episode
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
        state: State = {"costs": self._costs, "steps": self.steps}
        if hasattr(self._controller.member(0), "get_state") and not hasattr(self._controller.member(0), "policies"):
            return state | {"own": [member.get_state() for member in self._controller.members]}
        stacked = {env: map_tree(lambda *rows: np.stack(rows), *seen) for env, seen in self._seen.items()}
        return state | {"seen": [[env, _in_order(self._like(), obs), mask] for env, (obs, mask) in stacked.items()]}

    def set_state(self, state: State) -> None:
        self._costs, self.steps = np.array(state["costs"]), state["steps"]
        for env, own in enumerate(state.get("own", ())):
            self._controller.member(env).set_state(own)
        for env, arrays, masks in state.get("seen", ()):
            parts = iter(arrays)
            observations = map_tree(lambda _, parts=parts: next(parts), self._like())
            self._controller.reset_greedy(env)
            for row in range(len(arrays[0])):
                self._show(env, take(observations, row), take(masks, row))

    def _like(self) -> Any:
        return create_empty_array(self._controller.spaces.observation)

    def _show(self, env: int, obs: Any, mask: np.ndarray | None) -> np.ndarray:
        if len(seen := self._seen.setdefault(env, [])) < MAX_REPLAY:
            seen.append(map_tree(np.array, (obs, mask)))
        return self._controller.one(env, obs, mask)

    def _guide(self, observations: Any, mask: np.ndarray | None) -> tuple[Any, bool] | None:
        run, actions = self._run, []
        for env, length in enumerate(run.envs.lengths):  # type: ignore[attr-defined]
            if not length:
                self._controller.reset_greedy(env)
                self._seen.pop(env, None)
            actions.append(self._show(env, take(observations, env), take(mask, env)))
        prices = self._prices
        is_broken = bool(prices and len(self._costs) and (self._costs.mean(axis=0) > prices.levels()).any())
        self._guided = is_broken or run.steps < run.settings.warmup
        if prices:
            prices.guided = self._guided
        return (np.stack(actions), not is_broken) if self._guided else None


def _in_order(like: Any, obs: Any) -> list[np.ndarray]:
    """The env's keys may be in another order than its space's."""
    return leaves(map_tree(lambda _, part: part, like, obs))
