"""Gives PettingZoo's parallel API to a Gymnasium env whose Tuple spaces have a part for each agent."""

from typing import Any

import numpy as np
from gymnasium.spaces import Tuple

from parlkit.envs.infos import Info
from parlkit.envs.masks import MASK
from parlkit.errors import require


def has_a_part_for_each_agent(env: object) -> bool:
    both = getattr(env, "observation_space", None), getattr(env, "action_space", None)
    return isinstance(both[0], Tuple) and isinstance(both[1], Tuple) and len(both[0]) == len(both[1])


def names_by_place(count: int) -> list[str]:
    return [f"agent_{index}" for index in range(count)]


class TupleTeam:
    """As in lbforaging and rware. The reward and the two flags have an entry for each agent, or one for all.

    One reward is split evenly, so that the team's return is the env's. Each agent gets the env's `info`, with its own
    part of any `action_mask`.
    """

    def __init__(self, env: Any) -> None:
        self.env, self.possible_agents = env, names_by_place(len(env.action_space))
        self.metadata, self.render_mode = env.metadata, env.render_mode
        self.render, self.close = env.render, env.close

    def observation_space(self, agent: str) -> Any:
        return self.env.observation_space[self.possible_agents.index(agent)]

    def action_space(self, agent: str) -> Any:
        return self.env.action_space[self.possible_agents.index(agent)]

    def reset(self, seed: int | None = None) -> tuple[dict[str, Any], dict[str, Any]]:
        obs, info = self.env.reset(seed=seed)
        self.agents, self._actions = self.possible_agents[:], dict[str, Any]()
        return self._by_agent(obs, "observation"), self._infos(info)

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        self._actions |= actions  # the env still wants one from an agent that is done
        obs, reward, *flags, info = self.env.step(tuple(self._actions[name] for name in self.possible_agents))
        count = len(self.possible_agents)
        rewards = self._by_agent(reward if np.ndim(reward) else [reward / count] * count, "reward")
        terminated, truncated = (self._by_agent(each if np.ndim(each) else [each] * count, "end") for each in flags)
        self.agents = [name for name in self.agents if not (terminated[name] or truncated[name])]
        return self._by_agent(obs, "observation"), rewards, terminated, truncated, self._infos(info)

    def _infos(self, info: Info) -> dict[str, Info]:
        if info.get(MASK) is None:
            return dict.fromkeys(self.possible_agents, info)
        masks = self._by_agent(info[MASK], "action mask")
        return {name: info | {MASK: mask} for name, mask in masks.items()}

    def _by_agent(self, parts: Any, what: str) -> dict[str, Any]:
        count = len(self.possible_agents)
        require(len(parts) == count, f"The env's {what} has {len(parts)} parts. Give one for each of {count} agents.")
        return dict(zip(self.possible_agents, parts, strict=True))
