"""The agent for MAPPO and independent PPO."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium.spaces import Dict

from parlkit.agents.on_policy import OnPolicyAgent
from parlkit.agents.sides import Sides
from parlkit.agents.teams.credit import Credit
from parlkit.agents.teams.team import Outcomes, Team
from parlkit.algorithms import MAPPO
from parlkit.data import State, Step, plain_names
from parlkit.envs import Group, Roster, Spaces
from parlkit.replay.absences import Absences
from parlkit.tree import map_tree


@dataclass
class _Rollouts:
    """The groups' rollout buffers as one, which is full after so many steps of the team."""

    capacity: int
    nbytes: int
    steps: int = 0

    @property
    def room(self) -> int:
        return max(0, self.capacity - self.steps)


class OnPolicyTeam(Team):
    """A team with an `OnPolicyAgent` for each group, which learns from its agents' steps.

    Args:
        agents: one for each group. Its spaces are the group's, or for a central critic, `with_state` of them. Its
            memory holds a rollout for each of the group's agents.
        shared_reward: whether each agent learns from the team's mean reward, even after it has left, and not from its
            own. None does so while the rewards have varied over time and never between agents.
        clip_rewards: whether each agent's rewards are clipped to [-1, 1].
    """

    on_policy = True

    def __init__(
        self,
        roster: Roster,
        agents: Sequence[OnPolicyAgent],
        *,
        shared_reward: bool | None = None,
        clip_rewards: bool = False,
    ) -> None:
        buffers = [agent.memory for agent in agents if agent.memory is not None]
        length = buffers[0].capacity // len(roster.groups[0]) if buffers else 0
        memory = _Rollouts(length, sum(buffer.nbytes for buffer in buffers)) if buffers else None
        self.agents, players = list(agents), [agent.player for agent in agents]
        credit = Credit(shared_reward, clip_rewards)
        super().__init__(MAPPO([agent.alg for agent in agents]), roster, players, memory, credit)
        self._reads_state = "team" in agents[0].spaces.observation.spaces  # type: ignore[attr-defined]
        self._absences = [
            Absences(agent.memory, agent.alg.gamma, agent.spaces.observations.pack) for agent in agents if buffers
        ]

    @staticmethod
    def with_state(roster: Roster, group: Group) -> Spaces:
        """A group's spaces, with what a central critic sees under `team`.

        Args:
            group: one of them.
        """
        own: Any = group.spaces.observation
        whole = replace(
            group.spaces, observation=Dict(**own.spaces, team=roster.state_space), shared=("team", len(group))
        )
        return whole.with_options(group.spaces.options._replace(layout="parts"))

    def abandon_episodes(self) -> None:
        for agent in self.agents:
            agent.abandon_episodes()
        for absences in self._absences:
            absences.clear()

    def update(self) -> dict[str, float] | None:
        """Have each group learn from its rollout. It returns their statistics, or None in the warm-up."""
        self.memory.steps, stats = 0, dict[str, float]()
        names = plain_names([group.names[0] for group in self.roster.groups])
        for name, agent in zip(names, self.agents, strict=True):
            if len(agent.memory) > 1 and (own := agent.update()) is not None:
                stats |= {key + f"/{name}" * (len(names) > 1): value for key, value in own._asdict().items()}
            agent.memory.clear()
        self.updates += bool(stats)
        return stats or None

    def get_policy(self) -> State:
        own = [{key: part for key, part in agent.get_policy().items() if key != "weights"} for agent in self.agents]
        return super().get_policy() | {"groups": own}

    def get_state(self) -> State:
        counts = [self.steps, self.updates, self.memory.steps if self.memory else 0]
        return {
            "policy": self.get_policy(),
            "groups": [agent.get_state() for agent in self.agents],
            "counts": counts,
            "credit": self._credit.get_state(),
            "absences": [each.get_state() for each in self._absences],
        }

    def set_state(self, state: State) -> None:
        for agent, own in zip(self.agents, state["groups"], strict=True):
            agent.set_state(own)
        self.steps, self.updates, waiting = state["counts"]
        if self.memory:
            self.memory.steps = waiting
        self._credit.set_state(state["credit"])
        self._sides = Sides(**state["policy"].get("sides", {}))
        for absences, own in zip(self._absences, state["absences"], strict=False):
            absences.set_state(own)

    def _observe(self, step: Step, outcomes: Outcomes) -> None:
        steps = self._steps_of(step, outcomes._replace(rewards=self._credit.rewards(outcomes.rewards)))
        for agent, absences, (own, acted) in zip(self.agents, self._absences, steps, strict=True):
            over = np.repeat(step.terminated | step.truncated, len(own.env) // len(step.env))
            absences.follow(own, acted, over)
            first, leaving = len(agent.memory), (own.terminated | own.truncated) & acted & ~over
            agent.observe(own if acted.all() else own.select(acted))
            if leaving.any() and self._credit.reaches_the_absent:
                absences.hold(first, leaving[acted])
        self.memory.steps += len(step.env)

    def _observations(self, group: Group, team_obs: Any) -> Any:
        if not self._reads_state:
            return group.observations(team_obs)
        state = map_tree(lambda array: np.repeat(array, len(group), axis=0), self.roster.state(team_obs))
        return group.observations(team_obs) | {"team": state}

    def _set_group(self, group: int, policy: State) -> None:
        self.agents[group].set_policy(policy | {"weights": self.agents[group].get_weights()})

    def _learner_of(self, group: int) -> Any:
        return self.agents[group].alg
