"""The settings of the replay memory."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from parlkit import replay
from parlkit.errors import require
from parlkit.recipes.groups.base import Group, OfflineGroup, with_flag
from parlkit.recipes.groups.network import VECTOR_GOALS
from parlkit.settings.base import Preset
from parlkit.settings.fields import Needs, setting
from parlkit.settings.resolution import Draft

if TYPE_CHECKING:
    from parlkit.datasets import Dataset
    from parlkit.envs import EnvSource, Spaces

N_STEP = "n-step returns: steps of real reward before bootstrapping"
_UNIFORM = Needs("with --prioritized", lambda run: not run.settings.prioritized)
_GOALS = Needs("without hindsight replay, which needs an env with goals")


def _no_practice_with_actors(draft: Draft) -> Preset:
    return {"practice": 0.0} if draft.given.get("actors") else {}


class Replay(Group):
    """The replay memory."""

    mem_size: int = setting(100_000, "transitions that the replay memory holds", ge=1, fixed=True)
    n_step: int = setting(3, N_STEP, ge=1, le=100, fixed=True)
    prioritized: bool = setting(False, "prioritised replay: sample by TD error, with importance weights", fixed=True)
    priority_alpha: float = setting(
        0.6,
        "a transition's priority is |TD error| to this power",
        ge=0,
        le=2,
        fixed=True,
        needs=with_flag("prioritized"),
        rare=True,
    )
    priority_beta: float = setting(
        0.4,
        "the exponent of the importance weights at the start; it rises to 1",
        ge=0,
        le=1,
        needs=with_flag("prioritized"),
        rare=True,
    )

    def _check(self) -> None:
        super()._check()
        require(
            self.batch_size <= self.mem_size,
            f"--batch_size {self.batch_size} is more than the memory holds. Raise --mem_size from {self.mem_size}.",
        )

    def make_priorities(self) -> replay.Priorities | None:
        """What makes a memory prioritised, or None without `--prioritized`."""
        beta = self._over_the_run("linear", self.priority_beta, 1.0)
        return replay.Priorities(self.priority_alpha, beta) if self.prioritized else None

    def make_memory(self, source: EnvSource) -> replay.ReplayMemory:
        """A `ReplayMemory`, or for images a `FrameMemory`, which stores each frame once."""
        stacked = source.spaces.options.frame_stack > 1
        return self._plain_memory(
            source.spaces, source.spaces.observations.shape[0] if stacked else source.new_channels
        )

    def _plain_memory(self, spaces: Spaces, new_channels: int | None = None) -> replay.ReplayMemory:
        if spaces.has_images:
            return replay.FrameMemory(self.mem_size, self.n_step, self.make_priorities(), new_channels=new_channels)
        return replay.ReplayMemory(self.mem_size, self.n_step, self.make_priorities())


class Hindsight(Replay):
    """Hindsight experience replay (HER), for an env with goals."""

    _rules = [_no_practice_with_actors]

    her: Literal["auto", "future", "final", "episode", "off"] = setting(
        "auto", "the strategy that picks goals to relabel with; auto is future if the env has goals", fixed=True
    )
    her_ratio: float = setting(4.0, "relabelled transitions for each real one", ge=0, needs=_GOALS, rare=True)
    goal_threshold: float | None = setting(
        None,
        "reward 0 within this distance of the goal and -1 beyond, in place of compute_reward",
        ge=0,
        fixed=True,
        needs=_GOALS,
        rare=True,
    )
    balance: float = setting(
        0.0,
        "draw a new goal with weight (n + 50)^-balance, where n steps' achieved goals had moved as it has",
        ge=0,
        le=1,
        fixed=True,
        needs=(_GOALS, _UNIFORM),
        rare=True,
    )
    practice: float = setting(
        0.0,
        "the share of episodes that explore towards a goal which --balance draws, while the env's is out of reach",
        ge=0,
        le=1,
        needs=(
            _GOALS,
            _UNIFORM,
            Needs("with --balance 0", lambda run: run.settings.balance > 0),
            VECTOR_GOALS,
        ),
        rare=True,
    )
    moved_weight: float = setting(
        1.0,
        "episodes whose achieved goal moved are sampled this many times as often",
        ge=1,
        le=1000,
        needs=_GOALS,
        rare=True,
    )
    moved_distance: float = setting(
        0.05,
        "the distance from which an achieved goal counts as moved",
        ge=0,
        fixed=True,
        needs=(_GOALS, Needs("with --moved_weight 1", lambda run: run.settings.moved_weight > 1)),
        rare=True,
    )

    def _check(self) -> None:
        super()._check()
        require(
            self.her != "off" or self.goal_threshold is None, "--goal_threshold is for hindsight. Drop it or --her off."
        )
        require(
            not (self.practice and vars(self).get("actors")),
            "--practice draws its goals from the replay memory, which actors don't have. Give --practice 0, or use "
            "--num_envs and --subprocesses in place of --actors.",
        )

    def _settled(self, agent: Any) -> dict[str, Any]:
        strategy = getattr(agent.memory, "strategy", None)
        return super()._settled(agent) | ({"her": strategy} if strategy else {})

    def uses_hindsight(self, spaces: Spaces) -> bool:
        """Whether `--her` asks for it, or is auto and the env has goals."""
        from parlkit.envs.goals import has_goals

        return self.her != "off" and (self.her != "auto" or has_goals(spaces))

    def make_memory(self, source: EnvSource) -> replay.ReplayMemory:
        """A `HindsightMemory` if it `uses_hindsight`, and else a plain memory."""
        if not self.uses_hindsight(source.spaces):
            return super().make_memory(source)
        return replay.HindsightMemory(
            self.mem_size,
            source.goals(self.goal_threshold),
            self.n_step,
            self.make_priorities(),
            strategy="future" if self.her == "auto" else self.her,
            ratio=self.her_ratio,
            moved_weight=self.moved_weight,
            moved_distance=self.moved_distance,
            balance=self.balance,
            practice=self.practice,
        )


class LoggedReplay(OfflineGroup):
    """Sampling logged data."""

    n_step: int = setting(1, N_STEP, ge=1, le=100, fixed=True, needs=Needs("on data of n-step windows"))
    clip_rewards: bool = setting(False, "clip the logged rewards to [-1, 1]", fixed=True)

    def make_memory(self, source: Dataset) -> replay.LoggedMemory:
        """A `LoggedMemory` of the episodes that are not held out."""
        return replay.LoggedMemory(
            source,
            self.n_step if source.length is None else 1,
            held_out=source.held_out(self.held_out or 0),
            reward_scale=self._reward_scale(),
            clip_rewards=self.clip_rewards,
        )

    def _settled(self, agent: Any) -> dict[str, Any]:
        fitted = {"reward_scale": agent.memory.reward_scale} if vars(self).get("reward_scale", 1) is None else {}
        return super()._settled(agent) | fitted

    def _reward_scale(self) -> float | None:
        return 1.0
