"""Finds an env's action masks, and puts them where the loops look: in `info["action_mask"]`.

Users keep a mask in `info`, in a key of a Dict observation (as RLlib and PettingZoo do), or behind a method
`action_masks()` (as sb3-contrib does).
"""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Dict, MultiDiscrete
from gymnasium.vector import VectorEnv, VectorWrapper

from parlkit.envs import infos
from parlkit.envs.layers import has_attribute, layers_of
from parlkit.tree import Tree, take

MASK, METHOD = "action_mask", "action_masks"


def with_masks(env: Any) -> Any:
    """The env with its masks in its infos. A mask that `info` has already is left as it is."""
    if isinstance(env, VectorEnv):
        by_method = has_attribute(env, METHOD)
        return _VectorMasks(env, by_method) if by_method or has_mask_key(env.single_observation_space) else env
    # A mask is of no use above a wrapper that has changed the actions.
    layers = [layer for layer in layers_of(env) if getattr(layer, "action_space", None) == env.action_space]
    if any(isinstance(layer, _Masks) for layer in layers):
        return env
    if methods := [getattr(layer, METHOD) for layer in layers if callable(getattr(layer, METHOD, None))]:
        return _Masks(env, lambda _: _by_choice(methods[0](), env.action_space))
    keyed = [layer for layer in layers if has_mask_key(getattr(layer, "observation_space", None))]
    if not keyed:
        return env
    # Wrappers may flatten the observation or stack it, so the mask is read under those.
    holder = next(each for each in keyed if each.observation_space[MASK] == keyed[-1].observation_space[MASK])
    if holder is env:
        return _Masks(env, itemgetter(MASK))
    above = next(layer for layer in layers_of(env) if layer.env is holder)
    above.env = _Masks(holder, itemgetter(MASK))
    return env


def has_mask_key(observation_space: object) -> bool:
    return isinstance(observation_space, Dict) and MASK in observation_space.spaces


class _Masks(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, read: Callable[[Tree], Tree]) -> None:
        super().__init__(env)
        self._read = read

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        obs, info = self.env.reset(seed=seed, options=options)
        return obs, {MASK: self._read(obs), **info}

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if not terminated:  # nothing follows a terminal state, and the method may not expect one
            info = {MASK: self._read(obs), **info}
        return obs, reward, terminated, truncated, info


class _VectorMasks(VectorWrapper):
    """It gives a list of infos, one for each env."""

    def __init__(self, env: VectorEnv, by_method: bool) -> None:
        super().__init__(env)
        self._by_method = by_method

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        obs, info = self.env.reset(seed=seed, options=options)
        return obs, self._infos(obs, info)

    def step(self, actions: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(actions)
        return obs, reward, terminated, truncated, self._infos(obs, info)

    def _infos(self, obs: Tree, info: infos.Info) -> infos.Infos:
        own = infos.split(info, self.num_envs)
        if self._by_method:
            *_, inner = layers = list(layers_of(self.env))
            methods = [getattr(layer, METHOD) for layer in layers if hasattr(layer, METHOD)]
            masks = [_by_choice(x, self.single_action_space) for x in (methods[0]() if methods else inner.call(METHOD))]
        else:
            masks = [take(obs[MASK], env) for env in range(self.num_envs)]
            for ended in [each for each in own if each.get("final_obs") is not None]:  # in SameStep mode
                ended["final_info"] = {MASK: ended["final_obs"][MASK], **(ended.get("final_info") or {})}
        return [{MASK: mask, **each} for mask, each in zip(masks, own, strict=True)]


def _by_choice(mask: Tree, space: object) -> Tree:
    """The method gives the masks of a MultiDiscrete's choices in one row, which could be taken for combinations."""
    if isinstance(space, MultiDiscrete) and isinstance(mask, np.ndarray | list) and len(mask) == space.nvec.sum():
        return tuple(np.split(np.asarray(mask), np.cumsum(space.nvec)[:-1]))
    return mask
