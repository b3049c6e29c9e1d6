"""`gym.make` and `gym.register`, over Gymnasium's envs and the program's own."""

import re
from dataclasses import replace
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from parlkit import user_code
from parlkit.compat.env.old_gym import Adapted, TimeLimit, old_space
from parlkit.envs.makers import find_spec, make_env
from parlkit.notices import inform

_own: dict[str, EnvSpec] = {}
_OLDEST_MUJOCO = 4  # earlier versions need mujoco-py, which is gone


def register(id: str, entry_point: Any = None, **fields: Any) -> None:
    """Register an env of the program's own, which has the old calls."""
    _own[id] = EnvSpec(id, entry_point, **fields)


def spec(id: str) -> EnvSpec:
    """For a version that Gymnasium has dropped, that of the next one that it has."""
    module, _, name = id.rpartition(":")
    if module:
        user_code.import_module(module)
    if name in _own:
        return _own[name]
    task, version = re.fullmatch(r"(.*?)(?:-v(\d+))?", name).groups()  # type: ignore[union-attr]
    newest = find_spec(name if name in gymnasium.registry and "-v" not in name else task)
    if version is None:
        return newest
    first = max(int(version), _OLDEST_MUJOCO * ("mujoco" in str(newest.entry_point).split(":")[0].split(".")))
    later = [f"{task}-v{number}" for number in range(first, (newest.version or 0) + 1)]
    found = find_spec(next((each for each in later if each in gymnasium.registry), name))
    if found.id != name:
        inform(f"{name} is gone from Gymnasium, so this is {found.id}. Its scores may differ.")
    return found


def make(id: str, max_episode_steps: int | None = None, **kwargs: Any) -> Any:
    found = spec(id)
    found = replace(found, max_episode_steps=max_episode_steps or found.max_episode_steps)
    if found.id in _own:
        create: Any = found.entry_point if callable(found.entry_point) else load_env_creator(str(found.entry_point))
        env = create(**found.kwargs | kwargs)
    else:  # the limit is the old gym's own wrapper, which programs peel off or change
        env = Adapted(make_env(replace(found, max_episode_steps=None, order_enforce=False), **kwargs))
    env.spec = found
    return TimeLimit(env) if found.max_episode_steps else env


def make_new(id: str, **kwargs: Any) -> gymnasium.Env[Any, Any]:
    """As in gym 0.26."""
    env = make_env(spec(id), **kwargs)
    env.action_space, env.observation_space = old_space(env.action_space), old_space(env.observation_space)
    return env
