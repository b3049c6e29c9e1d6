"""MAPPO's settings and wiring."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from parlkit import agents, models
from parlkit.recipes.base.recipe import Needs, Preset, setting
from parlkit.recipes.families.teams import SHARED_REWARD, TeamRecipe
from parlkit.recipes.ppo import PPOSettings
from parlkit.recipes.presets.on_policy import RECURRENT
from parlkit.settings.base import changed

if TYPE_CHECKING:
    from parlkit.envs import EnvSource, Roster, Spaces

_FOR_EACH_AGENT = ("steps", "update_every", "batch_size", "warmup")
_DENSE: Preset = {
    "gamma": 0.9,
    "num_envs": 16,
    "hidden": (128, 128),
    "activation": ("relu",),
    "update_every": 2_048,
    "epochs": 5,
    "gae_lambda": 0.5,
    "entropy_coef": 0.03,
}


class MAPPOSettings(TeamRecipe, PPOSettings):
    """MAPPO.

    Each group of agents is trained as PPO is, by `make_model`, `make_algorithm`, `make_memory` and `make_agent`.
    """

    algorithm, _head_for_each_choice = "mappo", True
    presets = {"default": {}, "dense": _DENSE, "recurrent": RECURRENT}
    omits = {
        **dict.fromkeys(["frame_size", "life_loss"], "That is for Atari games with one player."),
        **dict.fromkeys(["stochastic", "magnet"], "That is for ppo, in a turn-based game."),
    }

    central_critic: bool = setting(
        True, "the critic sees the env's state, or else all observations; false is independent PPO", fixed=True
    )
    shared_reward: bool | None = setting(None, SHARED_REWARD)
    shared_torso: bool = setting(
        False,
        "the policy and the value share their hidden layers",
        fixed=True,
        needs=Needs("with a central critic", lambda run: not run.settings.central_critic),
    )

    def make_team(self, roster: Roster, source: EnvSource | None) -> agents.OnPolicyTeam:
        from parlkit.data import Column
        from parlkit.models.recurrent import lay_out_state
        from parlkit.ram import check_fits

        parts, needed = [], 0
        for index, group in enumerate(roster.groups):
            # A step of the team is one of each of the group's agents.
            own = changed(self.group_settings(index), **{x: getattr(self, x) * len(group) for x in _FOR_EACH_AGENT})
            spaces = agents.OnPolicyTeam.with_state(roster, group) if self.central_critic else group.spaces
            model = own._with_central_critic(group.spaces, spaces) if self.central_critic else own.make_model(spaces)
            memory = None if source is None else own.make_memory(source)
            needed += 0 if memory is None else memory._bytes_for(spaces, {"state": Column((lay_out_state(model),))})
            parts.append((own, own.make_algorithm(model, spaces), spaces, memory))
        if needed:  # before any group's own check, which would count its agents' steps and not the team's
            check_fits(self.update_every, needed, "rollout", "--update_every")
        team = [own.make_agent(algorithm, spaces, memory) for own, algorithm, spaces, memory in parts]
        return agents.OnPolicyTeam(roster, team, shared_reward=self.shared_reward, clip_rewards=bool(self.clip_rewards))

    def _with_central_critic(self, own: Spaces, whole: Spaces) -> models.CentralValue:
        actor = changed(self, shared_torso=True).make_model(own)
        if not self.model:
            actor.critic = None  # with a shared torso, that was all of its value
        cell = "gru" if self.recurrent == "own" else self.recurrent
        options: dict[str, Any] = {"activation": self.activation, "layer_norm": self.layer_norm, "conv": self.conv}
        options |= {"obs_parts": whole.obs_parts, "recurrent": cell, "recurrent_size": self.recurrent_size}
        critic = models.QModel(whole.obs_dim, 1, self.hidden, **options)
        return models.CentralValue(actor, critic, whole.obs_parts, list(own.obs_parts))
