"""What the on-policy algorithms share: their settings, their Model, their memory and their agent."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal

from parlkit import agents, models, replay
from parlkit.errors import require
from parlkit.recipes import groups
from parlkit.recipes.base.online import LOGGED_DATA, OnlineRecipe
from parlkit.recipes.base.recipe import Needs, setting
from parlkit.recipes.groups.network import TAKEN
from parlkit.recipes.presets.on_policy import ATARI, GAME, IMAGES, RECURRENT, one_env_if_single
from parlkit.settings.fields import LearningRate

if TYPE_CHECKING:
    from parlkit.envs import EnvSource, Spaces

_OWN_STEPS = "It learns from its own steps. Clone the data with `parlkit train bc`, and give that run as --init_from."
_GAUSSIAN = Needs("on discrete actions", lambda run: run.agent.spaces.act_dim > sum(run.agent.spaces.choices))


class OnPolicyRecipe(
    groups.Optimizer, groups.Recurrence, groups.Network, groups.ValueNormalization, groups.Atari, OnlineRecipe
):
    """An on-policy actor-critic, with a `PolicyValue`, a `RolloutBuffer` and an `OnPolicyAgent`.

    A subclass writes `make_algorithm`.
    """

    algorithm, _factors_actions = "custom", True
    presets = {"default": {}, "image": IMAGES, "atari": ATARI, "recurrent": RECURRENT, "game": GAME}
    omits = {
        **dict.fromkeys(LOGGED_DATA, _OWN_STEPS),
        "updates_per_round": "It updates once for each rollout, whose length is --update_every.",
    }
    _rules = [one_env_if_single]

    env: str = "CartPole-v1"
    num_envs: int = 8
    activation: tuple[Literal["relu", "tanh", "elu", "silu", "gelu"], ...] = ("tanh",)
    lr: LearningRate = 2e-3
    clip_norm: float | None = 0.5
    adam_epsilon: float = 1e-5
    eval_every: int = 10_240
    log_every: int = 1_024

    update_every: int = setting(1_024, "env steps in a rollout, summed over the envs", ge=2, fixed=True)
    warmup: int = setting(
        1_000, "the rollouts that begin within so many steps only set the normaliser", ge=0, fixed=True
    )
    gae_lambda: float = setting(0.9, "GAE's lambda: 0 gives one-step TD errors, and 1 whole returns", ge=0, le=1)
    value_coef: float = setting(0.5, "the weight of the value's loss", ge=0)
    entropy_coef: float = setting(0.01, "the weight of the entropy bonus", ge=0)
    normalize_advantages: bool = setting(True, "standardise the advantages of each rollout")
    log_std: float = setting(
        -0.5,
        "the log standard deviation of continuous actions at the start; they are scaled to [-1, 1]",
        ge=-10,
        le=2,
        fixed=True,
        needs=(TAKEN, _GAUSSIAN),
    )
    squash_mean: bool = setting(
        False, "put the mean of continuous actions through tanh", fixed=True, needs=(TAKEN, _GAUSSIAN)
    )
    shared_torso: bool = setting(False, "the policy and the value share their hidden layers", fixed=True, needs=TAKEN)

    stochastic: bool = setting(False, "the trained policy samples its actions, in predict and in an export", fixed=True)
    magnet: float = setting(
        0.0, "the weight of the KL divergence from a slowly moving copy of the policy, for self-play", ge=0, fixed=True
    )

    def _check(self) -> None:
        super()._check()
        require(
            self.update_every >= self.num_envs * max(1, self.actors),
            f"A rollout of {self.update_every} steps has none for some of the envs. Raise --update_every.",
        )

    @property
    def planned_updates(self) -> int:
        return max(0, self.steps // self.update_every - math.ceil(self.warmup / self.update_every))

    def make_model(self, spaces: Spaces) -> models.Model:
        if self.model:
            return self.build_model(models.PolicyValue, spaces)
        own = {"continuous": spaces.act_dim - sum(spaces.choices), "log_std": self.log_std}
        return self.build_model(
            models.PolicyValue, spaces, **own, **{name: getattr(self, name) for name in ("shared_torso", "squash_mean")}
        )

    def make_memory(self, source: EnvSource) -> replay.RolloutBuffer:
        return replay.RolloutBuffer(self.update_every, self.sequence_length if self.recurrent else None)

    def make_agent(self, algorithm: Any, spaces: Spaces, memory: Any) -> agents.OnPolicyAgent:
        if self.magnet and memory is not None:  # the copy forgets at the pace of a tenth of the run
            algorithm.pull_towards_a_copy(self.magnet, min(1, 10 * self.update_every / self.steps))
        options: dict[str, Any] = self.agent_options() | {"stochastic": self.stochastic}
        return agents.OnPolicyAgent(algorithm, spaces, memory=memory, **options)

    def agent_options(self) -> dict[str, Any]:
        """The arguments of an `OnPolicyAgent`: `warmup`, `normalize`, `normalize_values` and `seed`."""
        normalization = {"normalize": self._normalization(), "normalize_values": self.normalize_values}
        return {"warmup": self.warmup, "seed": self.seed, **normalization}

    def on_policy_options(self) -> dict[str, Any]:
        """The arguments that PPO and A2C both obey: those of GAE, the losses' weights and the `optimizer_options`."""
        names = "gamma", "gae_lambda", "value_coef", "entropy_coef", "normalize_advantages"
        return {name: getattr(self, name) for name in names} | self.optimizer_options()
