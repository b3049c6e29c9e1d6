"""QMIX's settings and wiring."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from parlkit import agents, algorithms, models, replay
from parlkit.errors import require
from parlkit.recipes import groups
from parlkit.recipes.base.recipe import Needs, setting
from parlkit.recipes.families.teams import TeamRecipe

if TYPE_CHECKING:
    from parlkit.envs import EnvSource, Roster, Spaces


class QMIXSettings(
    groups.QLearning,
    groups.EpsilonGreedy,
    groups.Recurrence,
    groups.Replay,
    groups.Network,
    groups.ValueNormalization,
    TeamRecipe,
):
    """QMIX."""

    algorithm = "qmix"
    presets = {"default": {}, "dense": {"gamma": 0.9}, "recurrent": {"recurrent": "gru"}}
    omits = {"search": "To explore further, give --hold_exponent."}

    steps: int = 700_000
    num_envs: int = 16
    update_every: int = 16
    hidden: tuple[int, ...] = (128, 128)
    layer_norm: bool = True  # without it, the team's value can diverge
    batch_size: int = 256
    mem_size: int = 200_000
    search: bool = False
    epsilon_end: float = 0.05

    mixer: Literal["qmix", "vdn"] = setting(
        "qmix", "how the agents' Q-values make the team's: by a monotonic network, or by their sum", fixed=True
    )
    mixer_width: int = setting(
        32, "the width of that network", ge=1, le=1_024, fixed=True, needs=Needs("with --mixer vdn")
    )
    burn_in: int = setting(
        4,
        "steps before each sequence that only bring its stored state up to date",
        ge=0,
        le=256,
        needs=Needs("without --recurrent"),
        rare=True,
    )

    def make_model(self, spaces: Spaces) -> models.Model:
        require(spaces.discrete, f"qmix needs discrete actions, not {spaces.action}. Use mappo or maddpg.")
        return self.build_model(models.QModel, spaces)

    def make_algorithm(self, model: Any, spaces: Spaces) -> algorithms.QMIX:
        return algorithms.QMIX(model, double_q=self.double_q, **self.learner_options())

    def make_memory(self, source: EnvSource) -> replay.ReplayMemory:
        if not self.recurrent:
            return replay.ReplayMemory(self.mem_size, self.n_step, self.make_priorities())
        lengths = {"sequence_length": self.sequence_length, "burn_in": self.burn_in}
        return replay.SequenceMemory(self.mem_size, self.n_step, self.make_priorities(), **lengths)

    def make_team(self, roster: Roster, source: EnvSource | None) -> agents.ReplayTeam:
        networks = [self.group_settings(index).make_model(group.spaces) for index, group in enumerate(roster.groups)]
        layout = agents.ReplayTeam.layout_of(roster)
        sizes = layout.agents, layout.state_dim, self.mixer_width
        mixer = models.SumMixer() if self.mixer == "vdn" else models.Mixer(*sizes, self.layer_norm)
        return agents.ReplayTeam(
            self.make_algorithm(models.TeamQ(networks, layout, mixer), roster.spaces),
            roster,
            memory=None if source is None else self.make_memory(source),
            explorations=[self.make_exploration() for _ in networks],
            sync_every=self.sync_every,
            **self.agent_options(),
        )
