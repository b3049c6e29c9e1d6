"""What every team of agents shares: each group acts by a policy of its own, on its own observations."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from parlkit.agents.env_agent import EnvAgent
from parlkit.agents.policy.network import NetworkPolicy
from parlkit.agents.policy.player import Player
from parlkit.agents.teams.credit import Credit
from parlkit.agents.teams.member import Member
from parlkit.algorithms import Algorithm
from parlkit.data import State, Step, plain_names
from parlkit.envs import Group, Roster
from parlkit.envs.spaces.actions import flattened
from parlkit.envs.spaces.seats import blank
from parlkit.envs.teams.adapter import MASK, STATE_FAULT, joined
from parlkit.envs.teams.masks import TeamMasks
from parlkit.envs.teams.tuples import names_by_place
from parlkit.errors import MismatchError, UsageError, require
from parlkit.tree import batch_of_one, leaves

_LARGEST = np.finfo(np.float32).max


class Outcomes(NamedTuple):
    """What a step's infos say of each agent, as (E, N) arrays."""

    acted: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    left: np.ndarray


class Team(EnvAgent):
    """A subclass writes `_observe` and how it updates. `players` has one for each of the roster's groups."""

    _reads_state = True

    def __init__(
        self,
        algorithm: Algorithm,
        roster: Roster,
        players: Sequence[Player],
        memory: Any,
        credit: Credit,
    ) -> None:
        super().__init__(algorithm, roster.spaces, memory, players)
        self.roster, self._pairs = roster, list(zip(roster.groups, players, strict=True))
        self._policies = [cast(NetworkPolicy, player.policy) for player in players]
        self._blank, self._mask_layout = blank(roster.spaces.observation), TeamMasks.of(roster.spaces)
        self._credit = credit

    def act(self, observations: Any, explore: bool = False, mask: np.ndarray | None = None) -> Any:
        """Every agent's actions for a batch of the team's observations, by name.

        Args:
            observations: one from each of N envs, as `run.envs` has them.
            explore: add exploration. Otherwise the actions are greedy.
            mask: not used, because the team's observations hold their masks.
        """
        actions: dict[str, Any] = {}
        for group, player in self._pairs:
            own, masks = self._observations(group, observations), group.masks(observations)
            if masks is None and player.policy.masked:
                masks = np.ones((len(observations["alive"]) * len(group), group.spaces.actions.mask_size), bool)
            try:
                actions |= group.by_agent(player.act(own, explore, masks))
            except UsageError:
                self._refuse_non_finite(self._parts(observations), numbered=explore)
                raise
            for row in np.flatnonzero(group.rows(observations["alive"]) == 0).tolist() if not explore else ():
                player.reset_greedy(row)  # so that one who joins later starts with no memories
        return actions

    def predict(self, obs: Any, mask: Any = None) -> Any:
        """The greedy action of each agent that has an observation, ready for the PettingZoo env's `step`.

        Args:
            obs: each agent's observation, as the env gives them: in a dict, or for Tuple spaces in a tuple.
            mask: each agent's legal actions in the same form, if those come in the env's infos and not in its
                observations. An agent that was trained with masks needs an entry, which is None if all are legal.
        """
        return self._act_once(obs, False, mask)

    def observe(self, step: Step) -> None:
        require(self.memory is not None, "This team has no memory. Build it, or for MAPPO its agents, with memory=...")
        require(step.info, "A team learns from the steps that run.envs gives, whose info has each agent's reward.")
        infos = step.info or []
        outcomes = Outcomes(*(np.stack([info[key] for info in infos]) for key in Outcomes._fields))
        for row, info in enumerate(infos if self._reads_state and self.roster.has_state else ()):
            if STATE_FAULT in info:
                raise UsageError(
                    f"The env's state() failed at step {self.steps + row + 1} ({info[STATE_FAULT]}). Fix it, or give "
                    "--no_env_state, so that the critics see all the observations in its place."
                )
        self._credit.observe(outcomes.rewards, outcomes.acted)
        try:
            require(np.isfinite(step.reward).all(), "The team's reward is not finite.")
            self._observe(step, outcomes)
        except UsageError:  # a group's agent knows neither the team's step nor who a row is
            rewards = zip(self._mask_layout.columns, outcomes.rewards.T, strict=True)
            paid = [(f"The reward of {name}", own) for name, own in rewards]
            self._refuse_non_finite([*self._parts(step.obs), *paid, *self._parts(step.next_obs)], numbered=True)
            raise
        self.steps += len(step.env)

    def reset_greedy(self, env: int) -> None:
        for group, player in self._pairs:
            for row in range(env * len(group), (env + 1) * len(group)):
                player.reset_greedy(row)

    def policies(self) -> dict[str, Any]:
        members = [
            Member(name, policy, index, self._learner_of(at))
            for at, (group, policy) in enumerate(zip(self.roster.groups, self._policies, strict=True))
            for index, name in enumerate(group.names)
        ]
        tags = [name.replace(" ", "_") for name in plain_names([member.name for member in members])]
        if len({tag.casefold() for tag in tags}) < len(tags):  # some file systems ignore case
            tags = [f"{index}-{tag}" for index, tag in enumerate(tags)]
        return {f".{tag}": member for tag, member in zip(tags, members, strict=True)}

    def get_policy(self) -> State:
        return super().get_policy() | {"groups": [policy.get_state() for policy in self._policies]}

    def set_policy(self, policy: State) -> None:
        if len(policy.get("groups", self._pairs)) != len(self._pairs):
            raise MismatchError("The saved team shared its weights in another way. Build it as it was saved.")
        super().set_policy(policy)
        for group, own in enumerate(policy.get("groups", ())):  # bare weights have none
            self._set_group(group, own)

    def _set_group(self, group: int, policy: State) -> None:
        self._policies[group].set_state(policy)

    def _act_once(self, obs: Any, explore: bool, mask: Any) -> Any:
        known = self._blank["agents"].keys()
        if isinstance(obs, tuple | list) and known == set(names := names_by_place(len(obs))):
            by_name = None if mask is None else dict(zip(names, mask, strict=False))
            return tuple(self._act_once(dict(zip(names, obs, strict=True)), explore, by_name).values())
        require(
            isinstance(obs, Mapping) and known >= set(map(str, obs)) and isinstance(mask, Mapping | None),
            f"A team takes a dict of observations, and any masks, by agent: {', '.join(known)}.",
        )
        own, masks = ({str(name): value for name, value in each.items()} for each in (obs, mask or {}))
        for name in [
            name for group, player in self._pairs if player.policy.masked for name in group.names if name in own
        ]:
            require(
                name in masks or (isinstance(own[name], dict) and MASK in own[name]),
                f"{name} was trained with action masks, and without one it would take illegal actions. Give "
                "mask={name: infos[name].get('action_mask') for name in env.agents}.",
            )
        actions = self.act(batch_of_one(joined(self._mask_layout, self._blank, own, masks, set(own))), explore)
        nesting: Any = self.spaces.actions.nesting
        everyone = nesting.one(nesting.flat(actions)[0])
        return {name: everyone[str(name)] for name in obs}

    def _observations(self, group: Group, team_obs: Any) -> Any:
        """Those of a group's agent."""
        return group.observations(team_obs)

    def _learner_of(self, group: int) -> Algorithm:
        return self.alg

    def _observe(self, step: Step, outcomes: Outcomes) -> None:
        raise NotImplementedError

    def _steps_of(self, step: Step, outcomes: Outcomes) -> list[tuple[Step, np.ndarray]]:
        """For each group, its rows of the team's step, and which of them acted."""
        acted, rewards, terminated, left = outcomes
        nesting: Any = self.spaces.actions.nesting
        actions, cut = nesting.nested(flattened(step.action, nesting)), step.truncated[:, None] | left
        steps = []
        for group in self.roster.groups:
            obs, next_obs = (self._observations(group, each) for each in (step.obs, step.next_obs))
            action = flattened(group.rows(actions), group.spaces.actions.nesting)
            ends = group.rows(terminated), group.rows(cut & ~terminated)
            env = (step.env[:, None] * len(group) + np.arange(len(group))).ravel()
            masks = group.masks(step.obs), group.masks(step.next_obs)
            steps.append((Step(obs, action, group.rows(rewards), next_obs, *ends, env, *masks), group.rows(acted)))
        return steps

    def _parts(self, team_obs: Any) -> list[tuple[str, Any]]:
        """What the team reads of a batch of observations, and what a message calls each part."""
        parts = [(f"The observation of {name}", own) for name, own in team_obs["agents"].items()]
        if self._reads_state and self.roster.has_state:
            parts.append(("The env's state", team_obs["state"]))
        return parts

    def _refuse_non_finite(self, parts: list[tuple[str, Any]], numbered: bool) -> None:
        """The rows are `numbered` if they are the next steps of training."""
        for what, array in [(what, np.asarray(array)) for what, part in parts for array in leaves(part)]:
            for place in np.argwhere(~(np.abs(array) <= _LARGEST))[:1] if array.dtype.kind == "f" else ():
                where = f" in {place[1:].tolist()}" if array.ndim > 1 else ""
                when = f" at step {self.steps + place[0] + 1}" if numbered else ""
                raise UsageError(
                    f"{what} is {array[tuple(place)]}{where}{when}. Make the env return finite numbers that fit in "
                    "float32."
                ) from None
