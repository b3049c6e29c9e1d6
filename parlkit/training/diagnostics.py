"""Plain-word warnings for the usual reasons that a run doesn't learn."""

import math
from typing import Any

from parlkit.data import State, Step
from parlkit.notices import warn
from parlkit.replay import LoggedMemory
from parlkit.training.experience import Experience
from parlkit.training.hooks import Hook
from parlkit.training.run import Run

SAME_REWARD_STEPS = 20_000
ENDLESS_STEPS = 30_000  # above Atari's limit of 27,000
_Q_MARGIN = 3.0  # Q is "far outside" at this many times the largest possible magnitude


class Diagnostics(Hook):
    """Each warning is given once in a process. Checks run when a row is logged, and at the end."""

    def __init__(self, experience: Experience) -> None:
        self._experience = experience
        self._lowest, self._highest, self._terminated = math.inf, -math.inf, False
        self._stats: Any = None
        self._bonus = 0.0  # the most that entropy has added to a reward
        self._given: set[str] = set()

    def on_step(self, run: Run, step: Step) -> None:
        for reward in step.reward.tolist():
            if not self._lowest <= reward <= self._highest:
                self._lowest, self._highest = min(self._lowest, reward), max(self._highest, reward)
        self._terminated = self._terminated or any(step.terminated.tolist())

    def on_update(self, run: Run, stats: Any) -> None:
        self._stats = stats
        if alpha := getattr(stats, "alpha", None):
            self._bonus = max(self._bonus, alpha * abs(getattr(stats, "entropy", None) or 0.0))

    def on_log(self, run: Run) -> None:
        self._check(run, finished=False)

    def on_end(self, run: Run) -> None:
        self._check(run, finished=run.finished)

    def get_state(self) -> State:
        return {"lowest": self._lowest, "highest": self._highest, "terminated": self._terminated, "bonus": self._bonus}

    def set_state(self, state: State) -> None:
        self._lowest, self._highest, self._terminated = state["lowest"], state["highest"], state["terminated"]
        self._bonus = state["bonus"]

    def _check(self, run: Run, finished: bool) -> None:
        # A constant reward other than 0 does teach, once some episode has ended: it makes length matter.
        uninformative = self._lowest == self._highest and (self._lowest == 0 or not self._terminated)
        hindsight = getattr(run.agent.memory, "goals", None) is not None  # it makes rewards that the env never paid
        if uninformative and not hindsight and (finished or run.steps >= SAME_REWARD_STEPS):
            remedy = "an off-policy algorithm" if run.agent.on_policy else "--hold_exponent 1.5"
            self._warn(
                "reward",
                f"Every reward in {run.steps:,} steps was {self._lowest:g}, so no action has looked better than "
                f"another. Check the env's reward, or explore further with more steps or {remedy}.",
            )
        longest = self._experience.longest_episode
        if longest >= ENDLESS_STEPS or (finished and not run.episodes and longest >= 1_000):
            self._warn(
                "episode",
                f"An episode has not ended in {longest:,} steps, so the agent may never see the start again. "
                "Give the env a time limit, for example with --env_kwargs max_episode_steps=1000.",
            )
        largest = max(-self._lowest, self._highest, hindsight) * run.agent.rewards_per_discount + self._bonus
        if message := _divergence(self._stats, run.agent, self._lowest, self._highest, largest):
            self._warn("q", f"{message} Lower --lr, or sync the target less often.")

    def _warn(self, kind: str, message: str) -> None:
        if kind not in self._given:
            self._given.add(kind)
            warn(message)


class OfflineDiagnostics(Hook):
    """The data's own faults are known before training, so this watches Q alone."""

    def __init__(self, memory: LoggedMemory) -> None:
        self._lowest, self._highest = float(memory.rewards.min()), float(memory.rewards.max())
        self._stats: Any = None
        self._warned = False

    def on_update(self, run: Run, stats: Any) -> None:
        self._stats = stats

    def on_log(self, run: Run) -> None:
        largest = max(-self._lowest, self._highest)
        message = _divergence(self._stats, run.agent, self._lowest, self._highest, largest)
        if message and not self._warned:
            self._warned = True
            conservative = "Raise --min_q_weight" if hasattr(run.settings, "min_q_weight") else "Add --layer_norm"
            warn(f"{message} {conservative}, or lower --lr.")


def _divergence(stats: Any, agent: Any, lowest: float, highest: float, largest: float) -> str | None:
    q, gamma = getattr(stats, "q", None) or 0.0, agent.alg.gamma
    if gamma == 1 or abs(q) <= _Q_MARGIN * max(largest / (1 - gamma), agent.value_unit):
        return None
    return (
        f"Q averages {q:.3g}, but rewards from {lowest:g} to {highest:g} at gamma {gamma:g} "
        f"allow at most {largest / (1 - gamma):.3g} in size: the values are diverging."
    )
