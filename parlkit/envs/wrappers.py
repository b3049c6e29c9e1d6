"""What goes around a user's env: their wrappers, with its own reward kept, and the adapters to what an agent reads."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import wrappers
from gymnasium.spaces import Dict
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space

from parlkit.envs.game import Game
from parlkit.envs.infos import Info
from parlkit.envs.layers import has_running_statistics, layers_of
from parlkit.envs.masks import with_masks
from parlkit.envs.spaces.observations import only_declared
from parlkit.envs.spaces.padding import has_padding, padded
from parlkit.envs.spaces.seats import OWN
from parlkit.envs.spaces.spaces import SpaceOptions, Spaces
from parlkit.errors import UsageError, require
from parlkit.tree import Tree, paths

OWN_REWARD = "own_reward"  # in `info`, under the user's wrappers
Wrapper = Callable[[Any], Any]
StepResult = tuple[Tree, SupportsFloat, bool, bool, Info]


class SumReward(gymnasium.RewardWrapper):
    """Pays the sum of a vector reward, such as a multi-objective env gives.

    Args:
        env: The env to wrap.
    """

    def reward(self, reward: Any) -> float:
        """The sum.

        Args:
            reward: The env's reward for one step.
        """
        return float(np.sum(reward))


def scalar_reward(reward: Any) -> float:
    if reward is not None and np.size(reward) != 1:
        raise UsageError(
            f"The env's reward is {np.size(reward)} numbers, {reward}, and it must be one. To sum them, add "
            "--wrappers parlkit.envs:SumReward."
        )
    try:
        return float(np.ravel(reward)[0])
    except (TypeError, ValueError):
        raise UsageError(f"The env's reward is {reward!r}. Make its step return a number.") from None


class _Meter(gymnasium.Wrapper):
    """Lies under the user's wrappers, and notes what the env itself takes, shows and pays."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self.paid: list[Any] = []
        self.action: Any = None
        self.obs: Any = None

    def step(self, action: Any) -> StepResult:
        result = self.env.step(action)
        self.action, self.obs = action, result[0]
        self.paid.append(result[1])
        return result


class _OwnReward(gymnasium.Wrapper):
    """Lies over them, and reports that. A wrapper may take several steps for one, or turn a vector into a number."""

    def __init__(self, env: gymnasium.Env, meter: _Meter, shaped: bool, unchanged: Sequence[str]) -> None:
        super().__init__(env)
        self._meter, self._shaped, self._unchanged = meter, shaped, unchanged

    def step(self, action: Any) -> StepResult:
        paid = self._meter.paid = list[Any]()
        obs, reward, terminated, truncated, info = self.env.step(action)
        own = sum(map(scalar_reward, paid)) if all(np.size(each) == 1 for each in paid) else scalar_reward(reward)
        if self._unchanged:
            meter = self._meter
            self._refuse_changes(rewards=(own, reward), observations=(meter.obs, obs), actions=(meter.action, action))
        return obs, reward if self._shaped else own, terminated, truncated, {**info, OWN_REWARD: own}

    def _refuse_changes(self, **pairs: tuple[Any, Any]) -> None:
        """Values of another size need no check: logged rows that fit the wrapped spaces must be wrapped ones."""
        for name in self._unchanged:
            own, wrapped = map(_numbers_in, pairs[name])
            require(
                len(own) != len(wrapped) or np.allclose(own, wrapped, rtol=1e-5, atol=0),
                f"The --wrappers change the env's {name}, and those in --data are the env's own, so the memory would "
                f"mix two scales. Leave one of the two out. Or log the wrapped {name}, and put the wrappers inside the "
                "env's factory.",
            )


def _numbers_in(value: Tree) -> np.ndarray:
    arrays = [np.ravel(leaf) for _, leaf in sorted(paths(value), key=lambda named: named[0])]
    return np.concatenate([array for array in arrays if array.dtype.kind in "biuf"], dtype=float)


def with_wrappers(env: Any, own: Sequence[Wrapper], shaped: bool, unchanged: Sequence[str]) -> Any:
    """The first of them is the innermost. Unless `shaped`, the env's own reward is paid."""
    if not own:
        return env
    require(
        not isinstance(env, VectorEnv), "--wrappers go around one env. Have the factory build one, or wrap it there."
    )
    Spaces.of(env)  # it explains what is no env
    require(not isinstance(env.unwrapped, Game), "--wrappers are for Gymnasium envs. Wrap a game in its factory.")
    env = meter = _Meter(env)
    for wrapper in own:
        env = wrapper(env)
        require(isinstance(env, gymnasium.Env), f"The wrapper {wrapper} gave {env!r}. Make it return the wrapped env.")
    return _OwnReward(env, meter, shaped, unchanged)


def unsaved_statistics(env: object) -> str | None:
    """Why a policy would not score again what it scores in this env, and the remedy; or None."""
    if has_running_statistics(env, "obs_rms"):
        return (
            "The env normalises its observations by running statistics, as NormalizeObservation does. Each copy of the "
            "env has its own, and they are not saved, so the saved policy would not score what the run reports. Leave "
            "that wrapper out: parlkit normalises observations itself, and saves the statistics."
        )
    scored = next((layer.env for layer in layers_of(env) if isinstance(layer, _Meter)), env)
    if has_running_statistics(scored, "return_rms"):
        return (
            "The env scales its rewards by running statistics, as NormalizeReward does, so its scores would have no "
            "fixed unit. Leave that wrapper out: parlkit normalises values itself. Or give it as --wrappers, under "
            "which scores are the env's own."
        )
    return None


def adapted(env: Any, options: SpaceOptions, grows: bool = False) -> tuple[Any, Spaces]:
    """The env with its masks in its infos, its sets padded, no dropped keys and flat actions; and an agent's spaces.

    With `grows`, a set may be larger than those spaces say.
    """
    declared, vector = Spaces.of(env), isinstance(env, VectorEnv)
    paths = [tuple(key.split(".")) for key in options.drop_keys]
    observation = declared.observation
    for key, path in zip(options.drop_keys, paths, strict=True):
        observation = _space_without(observation, path, key)
    game = env.unwrapped if isinstance(env.unwrapped, Game) else None
    options = options._replace(seats=game.seats.described if game else ())
    if game and OWN in game.seats.observation.spaces:  # which is what the user knows as the whole observation
        entities = tuple(OWN if name == "obs" else name for name in options.entities)
        options = options._replace(
            entities=entities, pick_from=OWN if options.pick_from == "obs" else options.pick_from
        )
    spaces = Spaces(observation, declared.action).with_options(options)
    if spaces.choices and not game:
        env = with_masks(env)
    if paths:
        env = _transformed(env, "Observation", partial(only_declared, observation), observation, vector)
    if has_padding(spaces.observation):
        require(not vector, "A vector env can't hold a Sequence or a Graph. Build one env, and use --num_envs.")
        pad = partial(padded, spaces.observation, grows=grows)
        env = _transformed(env, "Observation", pad, spaces.observation, vector)
    if nesting := spaces.actions.nesting:
        env = _transformed(env, "Action", nesting.nested if vector else nesting.one, spaces.actions.space, vector)
    return env, spaces


def _transformed(env: Any, what: str, function: Any, space: Any, vector: bool) -> Any:
    if vector:
        return getattr(wrappers.vector, f"Transform{what}")(env, function, batch_space(space, env.num_envs), space)
    return getattr(wrappers, f"Transform{what}")(env, function, space)


def _space_without(space: Any, path: tuple[str, ...], key: str) -> Any:
    parts = dict(space.spaces) if isinstance(space, Dict) else {}
    if key in parts:  # a key with a dot in it
        path = (key,)
    require(
        path[0] in parts, f"--drop_keys names {key}, and the observation has {', '.join(map(str, parts)) or 'no keys'}."
    )
    if path[1:]:
        return Dict(parts | {path[0]: _space_without(parts[path[0]], path[1:], key)})
    return Dict({name: part for name, part in parts.items() if name != path[0]})
