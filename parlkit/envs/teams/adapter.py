"""Shows a PettingZoo parallel env as one Gymnasium env, whose observations and actions are by agent."""

from collections.abc import Collection, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from parlkit.envs.game import Game
from parlkit.envs.infos import RETURNS, Info, success_of
from parlkit.envs.masks import MASK, has_mask_key
from parlkit.envs.spaces.observations import walk
from parlkit.envs.spaces.seats import blank
from parlkit.envs.teams.masks import TeamMasks
from parlkit.envs.teams.tuples import TupleTeam, has_a_part_for_each_agent
from parlkit.errors import UsageError, require
from parlkit.tree import Tree

MAX_AGENTS = 256
STATE_FAULT = "state_fault"
_OF_SUPERSUIT = ("par_env", "vec_envs", "idx_starts")  # an attribute of each of its three vector envs


def as_one_env(env: Any, for_a_team: bool = False) -> Any:
    """A `Game` or a `Team` around a PettingZoo env. Any other is left as it is.

    With `for_a_team`, a Gymnasium env that has a part for each agent becomes a `Team` too.
    """
    inner = getattr(env, "venv", env)  # under its wrapper for Stable-Baselines3
    require(
        not (hasattr(env, "num_envs") and any(hasattr(inner, name) for name in _OF_SUPERSUIT)),
        "This is SuperSuit's vector env, which shows each agent as an env of its own. Have the factory return the "
        "PettingZoo parallel env, without pettingzoo_env_to_vec_env, and train it with mappo. With "
        "--no_central_critic, that is PPO with shared weights.",
    )
    if isinstance(env, gymnasium.Env):
        return Team(TupleTeam(env)) if for_a_team and has_a_part_for_each_agent(env) else env
    if not hasattr(env, "possible_agents") and not callable(getattr(env, "observation_space", None)):
        return env
    return Game(env) if hasattr(type(env), "agent_iter") else Team(env)


class Team(gymnasium.Env):
    """Its reward is the sum of the agents'. Its episode ends when they have all left.

    An observation has each agent's own under `agents`, by its name as text; who is `alive`; their `masks`, as
    `TeamMasks` has them; and the env's `state`, if it has one. Agents are in the order of their sorted names. One that
    has left keeps its last observation, and one that a time limit has just cut off still counts as alive.

    `info` has arrays of who `acted`, of their `rewards`, of who `terminated` and of who has `left` in any way, and
    each one's own under `agents`. Where `state()` fails, the last state stands. If that happens while agents are still
    acting, `state_fault` says how, for a learner that needs the state.
    """

    def __init__(self, env: Any) -> None:
        self.env = env
        infos = self._reset_env(seed=0)[1]  # only then do some envs list their agents, and have a state
        everyone = getattr(env, "possible_agents", ())
        self._ids = {str(each): each for each in sorted(everyone, key=str)}
        require(
            0 < len(self._ids) == len(everyone) <= MAX_AGENTS,
            f"The env needs from 1 to {MAX_AGENTS} possible_agents, with names that differ. It has {len(everyone):,}.",
        )
        self.metadata, self.render_mode = getattr(env, "metadata", {}), getattr(env, "render_mode", None)
        actions = {name: env.action_space(each) for name, each in self._ids.items()}
        declared = {name: env.observation_space(each) for name, each in self._ids.items()}
        masked = [name for name in declared if has_mask_key(declared[name]) or name in _masks_in(infos)]
        self._masks = TeamMasks(actions, any(not isinstance(actions[name], spaces.Discrete) for name in masked))
        parts = {"agents": spaces.Dict({name: _without_mask(space) for name, space in declared.items()})}
        flags = {"alive": spaces.MultiBinary(len(declared)), "masks": spaces.MultiBinary(self._masks.size)}
        self._state_space = _state_space(env)
        state = {} if self._state_space is None else {"state": self._state_space}
        self.observation_space, self.action_space = spaces.Dict(parts | flags | state), spaces.Dict(actions)
        self._blank, self._known = blank(self.observation_space), set(everyone)

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[Tree, Info]:
        obs, infos = self._reset_env(seed)
        self._obs, self._returns, self._state_fault = self._blank, np.zeros(len(self._ids)), ""
        present = set(self.env.agents)
        self._check_known(present)
        return self._observe(obs, infos, alive=present, going_on=present), {}

    def step(self, action: Tree) -> tuple[Tree, float, bool, bool, Info]:
        acting, ids = set(self.env.agents), self._ids
        obs, rewards, terminations, truncations, infos = self.env.step(
            {each: action[name] for name, each in ids.items() if each in acting}
        )
        self._check_known({*self.env.agents, *(each for each in rewards.keys() - self._known if np.any(rewards[each]))})
        infos = infos or {}
        acted = np.array([each in acting for each in ids.values()])
        terminated = np.array([each in acting and bool(terminations.get(each)) for each in ids.values()])
        try:
            paid = np.array([_number(rewards.get(each, 0.0)) for each in ids.values()])
        except (TypeError, ValueError):
            raise UsageError(f"The env's rewards are {rewards}. Give each agent one number.") from None
        self._returns = self._returns + paid
        going_on = {each for each in self.env.agents if not (terminations.get(each) or truncations.get(each))}
        alive = going_on | {each for each in acting if not terminations.get(each)}
        own = {name: infos[each] for name, each in ids.items() if isinstance(infos.get(each), dict)}
        info = {"acted": acted, "rewards": paid, "terminated": terminated, "agents": own}
        info["left"] = np.array([each not in going_on for each in ids.values()])
        info[RETURNS] = dict(zip(ids, self._returns.tolist(), strict=True))
        if successes := [success for success in map(success_of, own.values()) if success is not None]:
            info["is_success"] = all(successes)
        # What an env lists for an agent that left before this step may be anything.
        obs = self._observe({each: obs.get(each) for each in acting | going_on}, infos, alive, going_on)
        if self._state_fault:
            info[STATE_FAULT] = self._state_fault
        return obs, float(paid.sum()), not alive, bool(alive and not going_on), info

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _reset_env(self, seed: int | None) -> tuple[Any, Any]:
        result = self.env.reset(seed=seed)
        require(isinstance(result, tuple), "The env's reset must give observations and infos, as in PettingZoo 1.24.")
        return result[0], result[1] or {}

    def _check_known(self, agents: set[Any]) -> None:
        if unknown := agents - self._known:
            raise UsageError(
                f"The env has the agent {_listed(unknown)}, which is not in its possible_agents. List there every "
                "agent that can ever appear."
            )

    def _observe(self, observations: Mapping[Any, Any], infos: Any, alive: set[Any], going_on: set[Any]) -> Any:
        if blind := [each for each in going_on if observations.get(each) is None]:
            raise UsageError(
                f"The env gave no observation for {_listed(blind)}, which is in env.agents and so must act. Give one "
                "at every step, or leave the agent out of env.agents until it is to act."
            )
        own = {str(each): obs for each, obs in observations.items() if obs is not None}
        self._obs = joined(self._masks, self._obs, own, _masks_in(infos), set(map(str, alive)))
        if self._state_space is not None:
            try:
                self._obs["state"] = _state_of(self.env, self._state_space)
            except Exception as error:  # as multiwalker's does, once its walkers are gone
                if going_on:
                    self._state_fault = f"{type(error).__name__}: {error}"
        return self._obs


def joined(
    layout: TeamMasks, before: Any, observations: Mapping[str, Any], masks: Mapping[str, Any], alive: set[str]
) -> Any:
    """A team's observation, from some agents' own and their masks. The other agents keep those that they had before."""
    agents, legal = dict(before["agents"]), {}
    for name in agents:
        obs, mask = observations.get(name, agents[name]), masks.get(name)
        if isinstance(obs, dict) and MASK in obs:
            mask, obs = obs[MASK] if mask is None else mask, _rest(obs)
        agents[name] = obs
        if mask is not None and name in alive:
            legal[name] = mask
    flags = np.array([name in alive for name in layout.columns], np.int8)
    return before | {"agents": agents, "alive": flags, "masks": layout.row(legal)}


def _number(reward: Any) -> float:
    return reward if isinstance(reward, float) else np.asarray(reward, float).item()


def _rest(parts: Mapping[str, Any]) -> Any:
    """PettingZoo puts the rest beside a mask, under `observation`."""
    rest = {key: part for key, part in parts.items() if key != MASK}
    return rest["observation"] if list(rest) == ["observation"] else rest


def _listed(agents: Collection[object]) -> str:
    return ", ".join(sorted(map(str, agents)))


def _masks_in(infos: Mapping[Any, Any]) -> dict[str, Any]:
    return {str(each): info[MASK] for each, info in infos.items() if isinstance(info, dict) and MASK in info}


def _without_mask(space: Any) -> Any:
    if not has_mask_key(space):
        return space
    return spaces.Dict(rest) if isinstance(rest := _rest(space.spaces), dict) else rest


def _state_space(env: Any) -> Any:
    """None if it has no state that works. An env may have one and declare no space for it, or one of another shape."""
    try:
        state, declared = env.state(), getattr(env, "state_space", None)
        if state is None:
            return None
        if isinstance(declared, spaces.Space) and (declared.shape is None or declared.shape == np.shape(state)):
            list(walk(declared))  # it refuses a space that no network can read
            return declared
        return spaces.Box(-np.inf, np.inf, np.asarray(state, np.float32).shape, np.float32)
    except Exception:  # NotImplementedError is the convention, but rps, for one, has an attribute of that name
        return None


def _state_of(env: Any, space: Any) -> Any:
    state = env.state()
    if state is None or (space.shape is not None and space.shape != np.shape(state)):
        raise ValueError(f"it gave {'None' if state is None else np.shape(state)} for {space}")
    return state
