"""Plain-word warnings for the usual reasons that a run doesn't learn."""

import math

from parlkit.data import State, Step
from parlkit.envs.spaces.spaces import is_team
from parlkit.notices import warn
from parlkit.training.experience import Experience
from parlkit.training.hooks import Hook
from parlkit.training.run import Run

SAME_REWARD_STEPS = 20_000
ENDLESS_STEPS = 30_000  # above Atari's limit of 27,000
_Q_MARGIN = 3.0  # Q is "far outside" at this many times the largest possible magnitude


class _Checks(Hook):
    """Each warning is given once in a process. `lowest` and `highest` are the extremes of the rewards so far."""

    def __init__(self, lowest: float, highest: float) -> None:
        self._lowest, self._highest = lowest, highest
        self._stats: object = None
        self._given: set[str] = set()

    def on_update(self, run: Run, stats: object) -> None:
        self._stats = stats

    def _check_values(self, run: Run, largest_reward: float, remedy: str) -> None:
        q, gamma = getattr(self._stats, "q", None) or 0.0, run.agent.alg.gamma
        if gamma == 1 or abs(q) <= _Q_MARGIN * max(largest_reward / (1 - gamma), run.agent.value_unit):
            return
        self._warn(
            "q",
            f"Q averages {q:.3g}, but rewards in [{self._lowest:g}, {self._highest:g}] at gamma {gamma:g} "
            f"allow at most {largest_reward / (1 - gamma):.3g} in size: the values are diverging. {remedy}",
        )

    def _warn(self, kind: str, message: str) -> None:
        if kind not in self._given:
            self._given.add(kind)
            warn(message)


class Diagnostics(_Checks):
    """Checks run when a row is logged, and at the end."""

    def __init__(self, experience: Experience) -> None:
        super().__init__(math.inf, -math.inf)
        self._experience, self._terminated = experience, False
        self._bonus = 0.0  # the most that entropy has added to a reward

    def on_start(self, run: Run) -> None:
        self._of_a_team = is_team(run.agent.spaces.observation)

    def on_step(self, run: Run, step: Step) -> None:
        rewards = step.reward.tolist()
        if self._of_a_team and step.info and not any(rewards):  # their sum may hide the agents' own
            rewards = [reward for info in step.info for reward in info["rewards"].tolist()]
        for reward in rewards:
            if not self._lowest <= reward <= self._highest:
                self._lowest, self._highest = min(self._lowest, reward), max(self._highest, reward)
        self._terminated = self._terminated or any(step.terminated.tolist())

    def on_update(self, run: Run, stats: object) -> None:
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
        longest = max(self._experience.lengths)
        if longest >= ENDLESS_STEPS or (finished and not run.episodes and longest >= 1_000):
            self._warn(
                "episode",
                f"An episode has not ended in {longest:,} steps, so the agent may never see the start again. "
                "Give the env a time limit, for example with --env_kwargs max_episode_steps=1000.",
            )
        largest = max(-self._lowest, self._highest, hindsight) * run.agent.rewards_per_discount + self._bonus
        self._check_values(run, largest, "Lower --lr, or sync the target less often.")


class OfflineDiagnostics(_Checks):
    """The data's own faults are known before training, so this watches Q alone."""

    def on_log(self, run: Run) -> None:
        conservative = "Raise --min_q_weight" if hasattr(run.settings, "min_q_weight") else "Add --layer_norm"
        self._check_values(run, max(-self._lowest, self._highest), f"{conservative}, or lower --lr.")
