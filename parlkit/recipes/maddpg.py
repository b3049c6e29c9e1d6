"""MADDPG's settings and wiring."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from parlkit import agents, algorithms, models, replay, schedules
from parlkit.recipes import groups
from parlkit.recipes.base.recipe import Needs, setting
from parlkit.recipes.families.teams import SHARED_REWARD, TeamRecipe

if TYPE_CHECKING:
    from parlkit.envs import EnvSource, Roster, Spaces


class MADDPGSettings(groups.ActorCritic, groups.Network, groups.ValueNormalization, TeamRecipe):
    """MADDPG."""

    algorithm, _rounds_actions = "maddpg", True
    presets = {"default": {}, "dense": {"gamma": 0.9}}

    env: str = "mpe2.simple_speaker_listener_v4:parallel_env"
    steps: int = 300_000
    num_envs: int = 8
    update_every: int = 8
    batch_size: int = 256
    tau: float = 0.01

    mem_size: int = setting(200_000, "the team's steps that the replay memory holds", ge=1, fixed=True)
    shared_reward: bool | None = setting(None, SHARED_REWARD)
    action_penalty: float = setting(1e-3, "the weight of the mean squared logit or action in the actors' loss", ge=0)
    epsilon: float = setting(0.1, "the probability of a uniformly random action, to which it falls from 1", ge=0, le=1)
    epsilon_steps: int = setting(20_000, "env steps of epsilon's fall", ge=1)
    noise: float = setting(
        0.1,
        "the standard deviation of the noise on continuous actions, which are scaled to [-1, 1]",
        ge=0,
        needs=Needs("on discrete actions"),
    )

    def make_model(self, spaces: Spaces) -> models.Model:
        if not spaces.discrete:
            spaces.box_actions()
        return self.build_model(models.QModel if spaces.discrete else models.Actor, spaces)

    def make_algorithm(self, model: Any, spaces: Spaces) -> algorithms.MADDPG:
        options = self.actor_critic_options()
        return algorithms.MADDPG(model, action_penalty=self.action_penalty, seed=(self.seed, 1), **options)

    def make_memory(self, source: EnvSource) -> replay.ReplayMemory:
        return replay.ReplayMemory(self.mem_size)

    def make_team(self, roster: Roster, source: EnvSource | None) -> agents.ReplayTeam:
        actors = [self.group_settings(index).make_model(group.spaces) for index, group in enumerate(roster.groups)]
        of_critics = self.hidden, self.activation, self.layer_norm
        model = models.TeamActorCritic(actors, agents.ReplayTeam.layout_of(roster), *of_critics)
        epsilon = schedules.Linear(1.0, self.epsilon, self.epsilon_steps)
        explorations = [
            agents.EpsilonGreedy(epsilon) if group.spaces.discrete else agents.ActionNoise(self.noise, epsilon=epsilon)
            for group in roster.groups
        ]
        memory = None if source is None else self.make_memory(source)
        algorithm = self.make_algorithm(model, roster.spaces)
        options = {"shared_reward": self.shared_reward, "clip_rewards": bool(self.clip_rewards), **self.agent_options()}
        return agents.ReplayTeam(algorithm, roster, memory=memory, explorations=explorations, **options)
