"""Sorts a team's agents into groups that share a policy, and turns the team's batches into each group's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Discrete

from parlkit.envs.spaces.spaces import SpaceOptions, Spaces, is_team
from parlkit.envs.teams.masks import TeamMasks
from parlkit.errors import require
from parlkit.tree import Tree, map_tree, take


class Group:
    """n agents with the same spaces. A batch of E envs makes E * n rows: row `e * n + k` is agent k in env e.

    Args:
        team: The whole team's spaces.
        names: The agents' names.

    Attributes:
        spaces: Those of their policy. It sees a Dict of an agent's own `obs`, and if n > 1, `who` it is.
    """

    def __init__(self, team: Spaces, names: Sequence[str], options: SpaceOptions) -> None:
        agents: Any = team.observation["agents"]  # type: ignore[index]
        actions: Any = team.action
        self.names, everyone = list(names), sorted(agents.spaces)
        self._places = np.array([everyone.index(name) for name in names])
        masks = TeamMasks.of(team)
        self._mask_columns = np.r_[tuple(masks.columns[name] for name in names)]
        self._choices: Any = masks.layouts.get(names[0])
        who: Any = {"who": Discrete(len(names))} if len(names) > 1 else {}
        self.spaces = Spaces(Dict(obs=agents[names[0]], **who), actions[names[0]]).with_options(options)

    def __len__(self) -> int:
        return len(self.names)

    def observations(self, team_obs: Tree) -> Tree:
        """The policy's observations."""
        who = {"who": np.tile(np.arange(len(self)), len(team_obs["alive"]))} if len(self) > 1 else {}
        return {"obs": self.rows(team_obs["agents"]), **who}

    def masks(self, team_obs: Tree) -> np.ndarray | None:
        """(E * n, A) bools, true for the legal actions. None if all are.

        An agent with no legal value for a choice is about to leave, and may take any.
        """
        masks = team_obs["masks"][:, self._mask_columns] != 0
        if masks.all():
            return None
        masks, counts = masks.reshape(len(masks) * len(self), -1), self._choices.choices
        playable = np.logical_or.reduceat(masks, np.cumsum([0, *counts[:-1]]), axis=1)
        masks |= ~playable.repeat(counts, axis=1)
        actions = self.spaces.actions
        if type(actions) is type(self._choices):
            return masks
        require(self.spaces.discrete, f"{self.names[0]}'s actions are continuous here, and can't be masked. Use mappo.")
        return np.stack([actions.mask(self._choices.masks_by_number(row)) for row in masks])  # one for each combination

    def rows(self, by_agent: Tree) -> Tree:
        """One batch of rows.

        Args:
            by_agent: A batch for each agent, by name; or an (E, N) array, with a column for each of the team's agents.
        """
        if isinstance(by_agent, np.ndarray):
            return by_agent[:, self._places].ravel()
        stacked = map_tree(lambda *own: np.stack(own, axis=1), *(by_agent[name] for name in self.names))
        return map_tree(lambda array: array.reshape(-1, *array.shape[2:]), stacked)

    def by_agent(self, rows: Tree) -> dict[str, Any]:
        """A batch for each agent, by name.

        Args:
            rows: One batch of rows.
        """
        return {name: take(rows, slice(index, None, len(self))) for index, name in enumerate(self.names)}


class Roster:
    """A team's groups, and what its critics see.

    Args:
        spaces: The spaces of a PettingZoo env, as an `EnvSource` gives them.
        share_weights: Whether like agents are one group. They are alike if they have the same spaces, and the same name
            up to a number at its end.
        env_state: Whether critics see the env's state, if it has one.

    Attributes:
        groups: The `Group`s.
        state_space: A Dict of who is `alive`, and the env's `state`, or if it has none, all the agents' observations.
    """

    def __init__(
        self, spaces: Spaces, share_weights: bool = True, options: SpaceOptions | None = None, env_state: bool = True
    ) -> None:
        require(
            not spaces.seats,
            "This is a turn-based (AEC) env, and a team's agents act at once. Train it by self-play with ppo or dqn, "
            "or name its parallel_env.",
        )
        require(
            is_team(spaces.observation),
            "This algorithm is for several agents, and the env has one. Give --env a PettingZoo parallel env, as "
            "module:parallel_env, or an env whose Tuple spaces have a part for each agent; or use ppo, dqn or sac.",
        )
        team: Any = spaces.observation
        actions: Any = spaces.action
        alike: list[tuple[Any, list[str]]] = []
        for name in sorted(team["agents"].spaces):
            kind = name.rstrip("0123456789") if share_weights else name, team["agents"][name], actions[name]
            if names := next((names for other, names in alike if other == kind), None):
                names.append(name)
            else:
                alike.append((kind, [name]))
        self.spaces, self.has_state = spaces, env_state and "state" in team.spaces
        self.groups = [Group(spaces, names, options or SpaceOptions("parts")) for _, names in alike]
        self.state_space = Dict(alive=team["alive"], state=team["state" if self.has_state else "agents"])

    def __str__(self) -> str:
        def listed(names: list[str]) -> str:
            return ", ".join(names if len(names) <= 4 else [names[0], f"... ({len(names)} in all)", names[-1]])

        return "; ".join(f"one policy for {listed(group.names)}" for group in self.groups)

    def state(self, team_obs: Tree) -> Tree:
        """A batch in `state_space`."""
        return {"alive": team_obs["alive"], "state": team_obs["state" if self.has_state else "agents"]}
