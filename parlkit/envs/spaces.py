"""An env's two spaces, and their JSON form."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import Env, spaces
from gymnasium.vector import VectorEnv

from parlkit.envs.actions import BoxActions, DiscreteActions, action_layout
from parlkit.envs.observations import ObservationLayout
from parlkit.errors import UsageError, require

OLD_API = (
    "Port it to Gymnasium: subclass gymnasium.Env, use gymnasium.spaces, and return (obs, info) from "
    "reset(seed=, options=) and (obs, reward, terminated, truncated, info) from step."
)


@dataclass(frozen=True)
class Spaces:
    """One env's observation and action spaces, and the sizes of a network's input and output that follow from them.

    Attributes:
        observation: A Gymnasium Box, Discrete, MultiDiscrete or MultiBinary, or a Tuple or Dict of those.
        action: A Gymnasium Discrete, MultiDiscrete or MultiBinary, or a Box with finite bounds.
    """

    observation: spaces.Space[Any]
    action: spaces.Space[Any]

    @staticmethod
    def of(env: Env[Any, Any] | VectorEnv[Any, Any, Any]) -> Spaces:
        """The spaces of an env.

        Args:
            env: A Gymnasium env, or a vector env, for which they are those of a single env.
        """
        if isinstance(env, VectorEnv):
            return Spaces(env.single_observation_space, env.single_action_space)
        if not isinstance(env, Env):
            raise UsageError(f"{type(env).__name__} is not a Gymnasium env; it may be an old gym one. {OLD_API}")
        if not hasattr(env, "observation_space") or not hasattr(env, "action_space"):
            raise UsageError(f"{type(env).__name__} declares no spaces. Set observation_space and action_space.")
        return Spaces(env.observation_space, env.action_space)

    @cached_property
    def observations(self) -> ObservationLayout:
        """The observation's layout. Its `pack` turns a batch of raw observations into the array that memories store."""
        return ObservationLayout(self.observation)

    @cached_property
    def actions(self) -> DiscreteActions | BoxActions:
        """Converts batches of actions, with `to_env` and `from_env`, between the env's and indices or [-1, 1]."""
        return action_layout(self.action)

    @property
    def obs_dim(self) -> Any:
        """The size of a network's input: a number of features, or (channels, height, width)."""
        shape = self.observations.feature_shape
        return shape[0] if len(shape) == 1 else shape

    @property
    def act_dim(self) -> int:
        """The number of discrete actions, or of continuous dimensions."""
        return self.actions.size

    @property
    def discrete(self) -> bool:
        """Whether the actions are discrete."""
        return isinstance(self.actions, DiscreteActions)

    def discrete_actions(self) -> DiscreteActions:
        """The actions, for an algorithm that needs discrete ones. Continuous ones are refused."""
        if not isinstance(self.actions, DiscreteActions):
            raise UsageError(
                f"Q-learning needs discrete actions, and this env's are continuous: {self.action}. "
                "Use sac, td3 or ddpg, or wrap it in gymnasium.wrappers.DiscretizeAction."
            )
        return self.actions

    def box_actions(self) -> BoxActions:
        """The actions, for an algorithm that needs continuous ones. Discrete ones are refused."""
        if not isinstance(self.actions, BoxActions):
            raise UsageError(
                f"An actor-critic needs continuous actions, and this env's are discrete: {self.action}. "
                "Use dqn or qrdqn."
            )
        return self.actions

    def check_within(self, other: Spaces, kind: str) -> None:
        """Raise a `UsageError` unless an agent with these spaces can run on `other`.

        The network's input must have the same size, and each of the agent's actions must be in `other`'s action space.

        Args:
            other: The spaces of an env or a data set.
            kind: What `other` belongs to, for the message, such as "env".
        """
        ours, theirs = self.actions, other.actions
        fits = (
            self.obs_dim == other.obs_dim and self.discrete == other.discrete and ours.space.shape == theirs.space.shape
        )
        if fits and isinstance(ours, DiscreteActions) and isinstance(theirs, DiscreteActions):
            fits = (ours.table.min(0) >= theirs.table.min(0)).all() and (ours.table.max(0) <= theirs.table.max(0)).all()
        elif fits and isinstance(ours, BoxActions) and isinstance(theirs, BoxActions):
            fits = bool((abs(ours.centre - theirs.centre) + ours.radius <= theirs.radius * (1 + 1e-6)).all())
        require(
            fits,
            f"The agent observes {self.observation} and acts in {self.action}, but this {kind} has {other.observation} "
            f"and {other.action}. Use the env that it was trained on.",
        )

    def to_json(self) -> dict[str, Any]:
        """Both spaces as plain data that JSON can hold."""
        return {"observation": _to_json(self.observation), "action": _to_json(self.action)}

    @staticmethod
    def from_json(content: dict[str, Any]) -> Spaces:
        """Rebuild saved spaces.

        Args:
            content: What `to_json` returned.
        """
        return Spaces(_from_json(content["observation"]), _from_json(content["action"]))


def _to_json(space: spaces.Space[Any]) -> dict[str, Any]:
    if isinstance(space, spaces.Box):
        bounds = {"low": _bound(space.low), "high": _bound(space.high)}
        return {"type": "Box", "shape": list(map(int, space.shape)), "dtype": str(space.dtype), **bounds}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start), **_dtype(space)}
    if isinstance(space, spaces.MultiDiscrete):
        return {"type": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist(), **_dtype(space)}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "shape": list(map(int, space.shape))}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [_to_json(part) for part in space.spaces]}
    assert isinstance(space, spaces.Dict)
    return {"type": "Dict", "spaces": [[key, _to_json(space[key])] for key in sorted(space.spaces, key=str)]}


def _dtype(space: spaces.Space[Any]) -> dict[str, Any]:
    return {} if space.dtype == np.int64 else {"dtype": str(space.dtype)}


def _bound(bound: np.ndarray) -> Any:
    """One value if all are the same, else a flat list. JSON has no infinity, so that is a string."""
    flat = bound.reshape(-1)
    values = [
        value if abs(value) != np.inf else str(value)
        for value in flat[: 1 if (flat == flat[0]).all() else None].tolist()
    ]
    return values[0] if len(values) == 1 else values


def _from_json(content: dict[str, Any]) -> spaces.Space[Any]:
    own = {"dtype": np.dtype(content["dtype"]).type} if "dtype" in content else {}
    match content["type"]:
        case "Box":
            dtype, shape = own["dtype"], content["shape"]
            low, high = (np.resize(np.array(content[side], object).astype(dtype), shape) for side in ("low", "high"))
            return spaces.Box(low, high, dtype=dtype)
        case "Discrete":
            return spaces.Discrete(content["n"], start=content["start"], **own)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(content["nvec"], start=content["start"], **own)
        case "MultiBinary":
            return spaces.MultiBinary(content["shape"] if len(content["shape"]) != 1 else content["shape"][0])
        case "Tuple":
            return spaces.Tuple([_from_json(part) for part in content["spaces"]])
        case "Dict":
            return spaces.Dict({key: _from_json(part) for key, part in content["spaces"]})
    raise UsageError(f"The saved space type {content['type']!r} is unknown. Upgrade parlkit to open it.")
