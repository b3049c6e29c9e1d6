"""Shows a PettingZoo parallel env as one Gymnasium env, whose observations and actions are by agent."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import create_empty_array

from parlkit.data import map_batch
from parlkit.envs.infos import success_of
from parlkit.envs.observations import arrays_of
from parlkit.errors import UsageError, require

MAX_AGENTS = 256
MASK, RETURNS = "action_mask", "returns_by_agent"


def as_one_env(env: Any) -> Any:
    """A `Team` around a PettingZoo env. Any other is left as it is."""
    if isinstance(env, gymnasium.Env) or not hasattr(env, "possible_agents"):
        return env
    require(
        not hasattr(type(env), "agent_iter"),
        "This is a turn-based (AEC) PettingZoo env, and parlkit's algorithms need all agents to act at once. If they "
        "do, name its parallel_env, or convert it with pettingzoo.utils.aec_to_parallel.",
    )
    return Team(env)


def is_team(observation_space: Any) -> bool:
    return isinstance(observation_space, spaces.Dict) and {"agents", "alive", "masks"} <= set(observation_space.spaces)


class Team(gymnasium.Env[Any, Any]):
    """Its reward is the sum of the agents'. Its episode ends when they have all left.

    An observation has each agent's own under `agents`, by its name as text; who is `alive`; the `masks` of Discrete
    actions, one after another; and the env's `state`, if it has one. Agents are in the order of their sorted names. One
    that has left keeps its last observation, and one that a time limit has just cut off still counts as alive.

    `info` has arrays of who `acted`, of their `rewards`, of who `terminated` and of who has `left` in any way, and
    each one's own under `agents`.
    """

    def __init__(self, env: Any) -> None:
        self.env, self._ids = env, dict(sorted((str(each), each) for each in env.possible_agents))
        require(
            0 < len(self._ids) == len(env.possible_agents) <= MAX_AGENTS,
            f"The env needs from 1 to {MAX_AGENTS} possible_agents, with names that differ. It has "
            f"{len(env.possible_agents):,}.",
        )
        self.metadata, self.render_mode = getattr(env, "metadata", {}), getattr(env, "render_mode", None)
        limit = getattr(getattr(env, "unwrapped", env), "max_cycles", None)  # PettingZoo's name for a time limit
        self.max_cycles = limit if isinstance(limit, int) else None
        self.action_space = spaces.Dict({name: env.action_space(each) for name, each in self._ids.items()})
        own = {name: _without_mask(env.observation_space(each)) for name, each in self._ids.items()}
        counts = {"alive": len(own), "masks": sum(map(mask_size, self.action_space.spaces.values()))}
        parts = {"agents": spaces.Dict(own), **{key: spaces.MultiBinary(count) for key, count in counts.items()}}
        self._has_state = (state := _state_space(env)) is not None
        self.observation_space = spaces.Dict(parts | ({"state": state} if self._has_state else {}))
        self._blank, self._returns = blank(self.observation_space), np.zeros(len(own))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        result = self.env.reset(seed=seed)
        require(isinstance(result, tuple), "The env's reset must give observations and infos, as in PettingZoo 1.24.")
        self._obs, self._returns = self._blank, np.zeros(len(self._ids))
        return self._observe(result[0], result[1], set(self.env.agents)), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        acting, ids = set(self.env.agents), self._ids
        obs, rewards, terminations, truncations, infos = self.env.step(
            {each: action[name] for name, each in ids.items() if each in acting}
        )
        acted = np.array([each in acting for each in ids.values()])
        terminated = acted & [bool(terminations.get(each)) for each in ids.values()]
        try:
            paid = np.array([np.asarray(rewards.get(each, 0.0), float).item() for each in ids.values()])
        except (TypeError, ValueError):
            raise UsageError(f"The env's rewards are {rewards}. Give each agent one number.") from None
        self._returns = self._returns + paid
        going_on = {each for each in self.env.agents if not (terminations.get(each) or truncations.get(each))}
        alive = going_on | {each for each in acting if not terminations.get(each)}
        own = {name: infos[each] for name, each in ids.items() if each in infos}
        info = {"acted": acted, "rewards": paid, "terminated": terminated, "agents": own}
        info["left"] = np.array([each not in going_on for each in ids.values()])
        info[RETURNS] = dict(zip(ids, self._returns.tolist(), strict=True))
        if successes := [success for success in map(success_of, own.values()) if success is not None]:
            info["is_success"] = all(successes)
        return self._observe(obs, infos, alive), float(paid.sum()), not alive, bool(alive and not going_on), info

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _observe(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any], alive: set[Any]) -> Any:
        masks = {str(each): info[MASK] for each, info in infos.items() if isinstance(info, dict) and MASK in info}
        own = {str(each): obs for each, obs in observations.items()}
        self._obs = joined(self.action_space, self._obs, own, masks, set(map(str, alive)))
        return self._obs | ({"state": self.env.state()} if self._has_state else {})


def joined(
    actions: Any, before: Any, observations: Mapping[str, Any], masks: Mapping[str, Any], alive: set[str]
) -> Any:
    """A team's observation, from some agents' own and their masks. The other agents keep those that they had before."""
    agents, legal = dict(before["agents"]), []
    for name in sorted(agents):
        obs, mask, size = observations.get(name, agents[name]), masks.get(name), mask_size(actions[name])
        if isinstance(obs, dict) and MASK in obs:
            mask, obs = obs[MASK] if mask is None else mask, _rest(obs)
        agents[name] = obs
        if mask is not None and name in alive:
            require(
                isinstance(actions[name], spaces.Discrete) and np.size(mask) == size,
                f"{name}'s action mask doesn't fit {actions[name]}. Give an entry for each action of a Discrete space.",
            )
        legal.append(np.ones(size, np.int8) if mask is None or name not in alive else np.ravel(mask) != 0)
    flags = np.array([name in alive for name in sorted(agents)], np.int8)
    return before | {"agents": agents, "alive": flags, "masks": np.concatenate(legal, dtype=np.int8)}


def mask_size(action_space: Any) -> int:
    """Actions of other kinds have one entry, which says nothing."""
    return int(action_space.n) if isinstance(action_space, spaces.Discrete) else 1


def blank(space: Any) -> Any:
    """The observation nearest to zeros."""
    batch: Any = create_empty_array(space, 1)
    for path, part in arrays_of(space):
        array = batch
        for key in path:
            array = array[key]
        array[...] = array.clip(part.low, part.high) if isinstance(part, spaces.Box) else getattr(part, "start", 0)
    return map_batch(lambda array: array[0], batch)


def _rest(parts: Mapping[str, Any]) -> Any:
    """PettingZoo puts the rest beside a mask, under `observation`."""
    rest = {key: part for key, part in parts.items() if key != MASK}
    return rest["observation"] if list(rest) == ["observation"] else rest


def _without_mask(space: Any) -> Any:
    if not isinstance(space, spaces.Dict) or MASK not in space.spaces:
        return space
    return spaces.Dict(rest) if isinstance(rest := _rest(space.spaces), dict) else rest


def _state_space(env: Any) -> Any:
    """None if it has no state. An env may have one and declare no space for it."""
    with suppress(NotImplementedError, AttributeError):
        env.reset(seed=0)
        shape = np.shape(state := env.state())
        declared = getattr(env, "state_space", None)
        return declared if declared is not None or state is None else spaces.Box(-np.inf, np.inf, shape, np.float32)
    return None
