"""Shows a PettingZoo turn-based (AEC) env as one Gymnasium env, in which a step is one move by any seat."""

import copy
from typing import Any

import gymnasium

from parlkit.envs.infos import RETURNS, Info
from parlkit.envs.masks import MASK
from parlkit.envs.spaces.seats import Seats
from parlkit.errors import UsageError, require
from parlkit.tree import Tree

MAX_SEATS = 64


class Game(gymnasium.Env):
    """Its observation is that of the seat which is to move, as `Seats` has it. Its reward is the mover's.

    `info` is the mover's own. It also has every seat's `rewards` for the move, and who has `left`, by seat: None for
    one that terminated, and for one that was cut off, its last observation and an info with its mask.
    """

    def __init__(self, env: Any) -> None:
        self.env = env
        env.reset(seed=0)  # only then do some envs list their agents
        self._ids = list(env.possible_agents)
        self._places = {each: place for place, each in enumerate(self._ids)}
        require(
            2 <= len(set(map(str, self._ids))) == len(self._ids) <= MAX_SEATS,
            f"A game needs from 2 to {MAX_SEATS} possible_agents, with names that differ. It has {len(self._ids):,}.",
        )
        self.seats = Seats.joining(
            {str(each): env.observation_space(each) for each in self._ids},
            {str(each): env.action_space(each) for each in self._ids},
        )
        self.observation_space, self.action_space = self.seats.observation, self.seats.action
        self.metadata, self.render_mode = getattr(env, "metadata", {}), getattr(env, "render_mode", None)

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[Tree, Info]:
        self.env.reset(seed=seed)
        self._returns = [0.0] * len(self._ids)
        self._obs, info = self._turn_of(self.env.agent_selection)
        return self._obs, info

    def step(self, action: Tree) -> tuple[Tree, float, bool, bool, Info]:
        env, mover = self.env, self._seat
        env.step(self.seats.own_action(mover, action))
        paid = env.rewards
        try:
            rewards = [float(paid.get(each, 0.0)) for each in self._ids]
        except (TypeError, ValueError):
            raise UsageError(f"The env's rewards are {paid}. Give each agent one number.") from None
        self._returns = [total + reward for total, reward in zip(self._returns, rewards, strict=True)]
        info = {key: value for key, value in (env.infos.get(self._ids[mover]) or {}).items() if key != MASK}
        left, next_up = self._retire()
        if next_up is not None:
            self._obs, mask = self._turn_of(next_up)
            info |= mask
        info |= {"rewards": rewards, "left": left, RETURNS: dict(zip(self.seats.names, self._returns, strict=True))}
        cut_off = next_up is None and any(last is not None for last in left.values())
        return self._obs, rewards[mover], next_up is None and not cut_off, cut_off, info

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _retire(self) -> tuple[dict[int, Any], Any]:
        """Step past the agents whose games are over. Also returns the agent that is to move, if one is left."""
        env, left = self.env, dict[int, Any]()
        while env.agents:
            agent = env.agent_selection
            terminated = env.terminations[agent]
            if not terminated and not env.truncations[agent]:
                return left, agent
            require(self._place(agent) not in left, f"{agent} stays in the game after its end. Call _was_dead_step.")
            left[self._place(agent)] = None if terminated else copy.deepcopy(self._turn_of(agent))
            env.step(None)
        return left, None

    def _turn_of(self, agent: Any) -> tuple[Tree, Info]:
        self._seat, obs = self._place(agent), self.env.observe(agent)
        mask = self.seats.mask(self._seat, obs, (self.env.infos.get(agent) or {}).get(MASK))
        return self.seats.shown(self._seat, obs), {} if mask is None else {MASK: mask}

    def _place(self, agent: Any) -> int:
        if agent not in self._places:
            raise UsageError(f"The env has the agent {agent}, which is not in its possible_agents. List it there.")
        return self._places[agent]
