"""What every team of agents shares: each group acts through an ordinary agent, on its own observations."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from parlkit.agents.env_agent import EnvAgent
from parlkit.agents.member import Member
from parlkit.agents.model_agent import ModelAgent
from parlkit.algorithms import Algorithm
from parlkit.data import State, Step, batch_of_one, plain_names
from parlkit.envs import Group, Roster
from parlkit.envs.actions import flattened
from parlkit.envs.teams import blank, joined
from parlkit.errors import MismatchError, require

_OF_EACH_AGENT = ("acted", "rewards", "terminated", "left")


class Team(EnvAgent):
    """A subclass says how it observes and updates. `agents` has one for each of the roster's groups."""

    def __init__(self, algorithm: Algorithm, roster: Roster, agents: Sequence[ModelAgent], memory: Any) -> None:
        super().__init__(algorithm, roster.spaces, memory)
        self.roster, self.agents = roster, list(agents)
        self._pairs: list[tuple[Group, Any]] = list(zip(roster.groups, agents, strict=True))
        self._blank = blank(roster.spaces.observation)

    def act(self, observations: Any, explore: bool = False, mask: np.ndarray | None = None) -> Any:
        """Every agent's actions for a batch of the team's observations, by name.

        Args:
            observations: one from each of N envs, as `run.envs` has them.
            explore: add exploration. Otherwise the actions are greedy.
            mask: not used, because the team's observations hold their masks.
        """
        actions: dict[str, Any] = {}
        for group, agent in self._pairs:
            own = self._observations(group, observations)
            actions |= group.by_agent(agent.act(own, explore, _playable(group.masks(observations))))
            for row in np.flatnonzero(group.rows(observations["alive"]) == 0).tolist() if not explore else ():
                agent.reset_greedy(row)  # so that one who joins later starts with no memories
        return actions

    def predict(self, obs: Mapping[Any, Any], mask: Mapping[Any, Any] | None = None) -> dict[Any, Any]:
        """The greedy action of each agent that has an observation, ready for the PettingZoo env's `step`.

        Args:
            obs: each agent's observation, as the env gives them.
            mask: each agent's legal actions, if those come in the env's infos and not in its observations.
        """
        return self._act_once(obs, False, mask)

    def reset(self) -> None:
        for agent in self.agents:
            agent.reset()

    def reset_greedy(self, env: int) -> None:
        for group, agent in self._pairs:
            for row in range(env * len(group), (env + 1) * len(group)):
                agent.reset_greedy(row)

    def abandon_episodes(self) -> None:
        for agent in self.agents:
            agent.abandon_episodes()

    def policies(self) -> dict[str, Any]:
        members = [
            Member(name, agent, index, self._learner_of(agent))
            for group, agent in self._pairs
            for index, name in enumerate(group.names)
        ]
        tags = [name.replace(" ", "_") for name in plain_names([member.name for member in members])]
        return {f".{tag}": member for tag, member in zip(tags, members, strict=True)}

    def get_policy(self) -> State:
        own = [{key: part for key, part in agent.get_policy().items() if key != "weights"} for agent in self.agents]
        return super().get_policy() | {"groups": own}

    def set_policy(self, policy: State) -> None:
        if len(policy.get("groups", self.agents)) != len(self.agents):
            raise MismatchError("The saved team shared its weights in another way. Build it as it was saved.")
        super().set_policy(policy)
        for agent, own in zip(self.agents, policy.get("groups", ()), strict=False):  # bare weights have none
            agent.set_policy({**own, "weights": agent.get_weights()})

    def _act_once(self, obs: Any, explore: bool, mask: Any) -> Any:
        known = self._blank["agents"].keys()
        require(
            isinstance(obs, Mapping) and known >= set(map(str, obs)) and isinstance(mask or {}, Mapping),
            f"A team takes a dict of observations, and any masks, by agent: {', '.join(known)}.",
        )
        own, masks = ({str(name): value for name, value in each.items()} for each in (obs, mask or {}))
        actions = self.act(batch_of_one(joined(self.spaces.action, self._blank, own, masks, set(own))), explore)
        nesting: Any = self.spaces.actions.nesting
        everyone = nesting.one(nesting.flat(actions)[0])
        return {name: everyone[str(name)] for name in obs}

    def _observations(self, group: Group, team_obs: Any) -> Any:
        """Those of a group's agent."""
        return group.observations(team_obs)

    def _learner_of(self, agent: ModelAgent) -> Algorithm:
        return self.alg

    def _steps_of(self, step: Step) -> list[tuple[Step, np.ndarray]]:
        """For each group, its rows of the team's step, and which of them acted."""
        require(step.info, "A team learns from the steps that run.envs gives, whose info has each agent's reward.")
        acted, rewards, terminated, left = (np.stack([info[key] for info in step.info or ()]) for key in _OF_EACH_AGENT)
        nesting: Any = self.spaces.actions.nesting
        actions, cut = nesting.nested(flattened(step.action, nesting)), step.truncated[:, None] | left
        steps = []
        for group, agent in self._pairs:
            obs, next_obs = (self._observations(group, each) for each in (step.obs, step.next_obs))
            action = flattened(group.rows(actions), agent.spaces.actions.nesting)
            ends = group.rows(terminated), group.rows(cut & ~terminated)
            env = (step.env[:, None] * len(group) + np.arange(len(group))).ravel()
            masks = _playable(group.masks(step.obs)), _playable(group.masks(step.next_obs))
            steps.append((Step(obs, action, group.rows(rewards), next_obs, *ends, env, *masks), group.rows(acted)))
        return steps


def _playable(masks: np.ndarray | None) -> np.ndarray | None:
    """An agent with no legal action is about to leave, and may choose any."""
    return masks if masks is None else masks | ~masks.any(axis=1, keepdims=True)
