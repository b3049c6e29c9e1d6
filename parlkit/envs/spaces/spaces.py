"""An env's two spaces, and their JSON form."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Env, spaces
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import create_empty_array

from parlkit.data import ObsParts
from parlkit.envs.masks import MASK, has_mask_key
from parlkit.envs.spaces.action_layouts import ActionLayout, action_layout
from parlkit.envs.spaces.actions import MAX_ACTIONS, BoxActions, DiscreteActions, has_locked_numbers, is_integer_box
from parlkit.envs.spaces.factored import FactoredActions
from parlkit.envs.spaces.observations import MAX_FEATURES, ObservationLayout, arrays_of, image_axes
from parlkit.envs.spaces.parts import PartsLayout, observation_layout
from parlkit.errors import UsageError, require
from parlkit.tree import Tree, leaves, take

OLD_API = (
    "Port it to Gymnasium: subclass gymnasium.Env, use gymnasium.spaces, and return (obs, info) from "
    "reset(seed=, options=) and (obs, reward, terminated, truncated, info) from step."
)


class SpaceOptions(NamedTuple):
    """How an agent reads an env's spaces. A run records them.

    Attributes:
        layout: With "flat", only an image on its own gets convolutions, and any matrix with sides of 16 or more is
            one. With "parts", so does each image in a Dict or a Tuple, and an unbounded matrix is not one. With
            "table", nothing is.
        frame_stack: How many of an episode's latest observations the Model sees at once.
        drop_keys: The keys of a Dict observation that are left out. A dot leads into a nested Dict.
        round_actions: Whether a Box of whole numbers is continuous and rounded, and not a set of choices.
        factored: Whether each choice in an action has a head of its own, and not each combination an output.
        action_names: The words for which Discrete actions stand, if they were logged as words.
        locked_outputs: Whether the network has an output even for a number whose bounds are equal, as it has in runs of
            parlkit 0.1.
        team: Whether there are several agents. An env whose Tuple spaces have a part for each is then read as a team.
    """

    layout: str = "flat"
    frame_stack: int = 1
    drop_keys: tuple[str, ...] = ()
    round_actions: bool = False
    factored: bool = False
    action_names: tuple[str, ...] = ()
    locked_outputs: bool = False
    team: bool = False


_PLAIN = SpaceOptions()


def is_team(observation_space: Any) -> bool:
    return isinstance(observation_space, spaces.Dict) and {"agents", "alive", "masks"} <= set(observation_space.spaces)


@dataclass(frozen=True)
class Spaces:
    """One env's observation and action spaces, and the sizes of a network's input and output that follow from them.

    Attributes:
        observation: A Gymnasium Box, Discrete, MultiDiscrete or MultiBinary, or a Tuple or Dict of those.
        action: A Gymnasium Discrete, MultiDiscrete, MultiBinary or Box with finite bounds, or a Tuple or Dict of those.
        options: How an agent reads them.
        shared: For a group of a team: the key of the observation that its agents have in common, and their number.
    """

    observation: spaces.Space[Any]
    action: spaces.Space[Any]
    options: SpaceOptions = _PLAIN
    shared: tuple[str, int] | None = None

    @staticmethod
    def of(env: Env | VectorEnv) -> Spaces:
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
    def observations(self) -> ObservationLayout | PartsLayout:
        """The observation's layout. Its `pack` turns a batch of raw observations into the array that memories store."""
        layout = observation_layout(self.observation, self.options.layout)
        inputs = sum(piece.feature_shape[0] for piece in layout.pieces if not piece.image_axes)
        require(
            inputs <= MAX_FEATURES or is_team(self.observation),  # no one network has all of a team's
            f"The observation makes {inputs:,} inputs, and the limit is {MAX_FEATURES:,}. "
            "Split large Discrete spaces into MultiDiscrete factors. For images, give your Model obs_parts.",
        )
        return layout

    @cached_property
    def actions(self) -> ActionLayout:
        """Converts batches of actions, with `to_env` and `from_env`, between the env's and indices or [-1, 1]."""
        options = self.options
        layout = action_layout(self.action, options.round_actions, options.factored, options.locked_outputs)
        if isinstance(layout, FactoredActions) and layout.size > MAX_ACTIONS and not is_team(self.observation):
            raise UsageError(f"The policy would have {layout.size:,} outputs. The limit is {MAX_ACTIONS:,}.")
        return layout

    @property
    def obs_dim(self) -> Any:
        """The size of a network's input: a number of features, or (channels, height, width)."""
        first, *rest = self.observations.feature_shape
        return (first * self.options.frame_stack, *rest) if rest else first * self.options.frame_stack

    @property
    def obs_parts(self) -> ObsParts:
        """The parts of a network's input, by name."""
        places, start = {}, 0
        for piece in self.observations.pieces:
            for leaf in piece.leaves:
                own = piece.feature_columns(leaf)
                shape = piece.feature_shape if piece.image_axes else (own.stop - own.start,)
                name = leaf.name.removeprefix("obs.")
                require(
                    name not in places or not self.has_images,
                    f"Two parts of the observation are both named {name}. Rename a key of one.",
                )
                places[name] = slice(start + own.start, start + own.stop), shape
            start += math.prod(piece.feature_shape)
        return ObsParts(places, self.options.frame_stack)

    @property
    def has_images(self) -> bool:
        """Whether the observation is an image, or has parts that are read as images."""
        return any(piece.image_axes for piece in self.observations.pieces)

    @property
    def _stored_shape(self) -> tuple[int, ...]:
        """Of a packed stack of observations."""
        first, *rest = self.observations.shape
        return first * self.options.frame_stack, *rest

    def with_options(self, options: SpaceOptions) -> Spaces:
        """The same spaces, read in that way. An option that would change nothing here is left at its default."""
        require(
            options.layout in ("flat", "parts", "table"), f"The layout is flat, parts or table, not {options.layout}."
        )
        images = {path for path, part in arrays_of(self.observation) if image_axes(part, options.layout)}
        same = images == ({()} if image_axes(self.observation, "flat") else set())
        rounds = options.round_actions and any(is_integer_box(part) for _, part in arrays_of(self.action))
        real = all(isinstance(part, spaces.Box) and not is_integer_box(part) for _, part in arrays_of(self.action))
        factored = options.factored and not (real or isinstance(self.action, spaces.Discrete))
        layout, keys = "flat" if same else options.layout, tuple(options.drop_keys)
        names = (
            tuple(options.action_names)
            if isinstance(self.action, spaces.Discrete) and self.action.n == len(options.action_names)
            else ()
        )
        locked = options.locked_outputs and has_locked_numbers(self.action)
        own = SpaceOptions(
            layout, options.frame_stack, keys, rounds, factored, names, locked, is_team(self.observation)
        )
        return replace(self, options=own)

    @cached_property
    def shows_mask(self) -> bool:
        """Whether the observation is a Dict whose key `action_mask` marks the legal actions."""
        if not has_mask_key(self.observation):
            return False
        try:
            self.actions.mask(take(create_empty_array(self.observation[MASK]), 0))  # type: ignore[index]
        except UsageError:
            return False
        return True

    def masks_in(self, observations: Tree) -> np.ndarray:
        """(N, A) bools, true for the legal actions, if the observations show them."""
        actions, masks = self.actions, observations[MASK]
        if isinstance(masks, np.ndarray) and masks[0].size == actions.mask_size:
            return masks.reshape(len(masks), -1) != 0
        return np.stack([actions.mask(take(masks, row)) for row in range(len(leaves(masks)[0]))])

    @property
    def action_names(self) -> tuple[str, ...]:
        """The word for each Discrete action in turn, if the data had words. Otherwise it is empty."""
        return self.options.action_names

    @property
    def act_dim(self) -> int:
        """The number of discrete actions, or of continuous dimensions. For factored actions, the sum over the parts."""
        return self.actions.size

    @property
    def choices(self) -> tuple[int, ...]:
        """The number of values of each choice that a policy makes. A policy's other outputs are continuous."""
        return self.actions.choices

    @property
    def discrete(self) -> bool:
        """Whether the actions are discrete."""
        return isinstance(self.actions, DiscreteActions)

    def discrete_actions(self) -> DiscreteActions:
        """The actions, for an algorithm that needs discrete ones. Continuous ones are refused."""
        self._refuse_factored()
        if not isinstance(self.actions, DiscreteActions):
            raise UsageError(
                f"Q-learning needs discrete actions, and this env's are continuous: {self.action}. "
                "Use sac, td3, ddpg or ppo, or wrap it in gymnasium.wrappers.DiscretizeAction."
            )
        return self.actions

    def box_actions(self) -> BoxActions:
        """The actions, for an algorithm that needs continuous ones. Discrete ones are refused."""
        self._refuse_factored()
        if not isinstance(self.actions, BoxActions):
            raise UsageError(
                f"An actor-critic needs continuous actions, and this env's are discrete: {self.action}. "
                "Use dqn, qrdqn or ppo."
            )
        return self.actions

    def _refuse_factored(self) -> None:
        require(
            not isinstance(self.actions, FactoredActions),
            f"The actions {self.action} mix discrete and continuous parts, or have a head for each. Use ppo or a2c. "
            "For dqn, wrap the env so that each Box is a few choices. For sac, td3 or ddpg, make each choice a Box of "
            "whole numbers.",
        )

    def check_within(self, other: Spaces, kind: str) -> None:
        """Raise a `UsageError` unless an agent with these spaces can run on `other`.

        The network's input must have the same size, and each of the agent's actions must be in `other`'s action space.

        Args:
            other: The spaces of an env or a data set.
            kind: What `other` belongs to, for the message, such as "env".
        """
        other = other.with_options(self.options)
        ours: Any = self.actions
        theirs: Any = other.actions
        fits = self.obs_dim == other.obs_dim and type(ours) is type(theirs) and ours.space.shape == theirs.space.shape
        if fits and isinstance(ours, FactoredActions):
            alike = ours.choices == theirs.choices and np.array_equal(ours.order, theirs.order)
            fits, ours, theirs = alike and np.array_equal(ours.starts, theirs.starts), ours.box, theirs.box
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
        content: dict[str, Any] = {"observation": space_to_json(self.observation), "action": space_to_json(self.action)}
        options = {name: list(x) if isinstance(x, tuple) else x for name, x in self.options._asdict().items()}
        for name in [name for name in ("factored", "action_names") if not options[name]]:
            del options[name]  # so that spaces which were saved before it existed compare as equal
        del options["team"]  # the observation shows it
        del options["locked_outputs"]  # the same, and so it is the lack of those outputs that is recorded
        if has_locked_numbers(self.action) and not self.options.locked_outputs:
            content["locked_outputs"] = False
        plain = self.options._replace(locked_outputs=False, team=False) == _PLAIN
        return content if plain else content | {"options": options}

    @staticmethod
    def from_json(content: dict[str, Any]) -> Spaces:
        """Rebuild saved spaces.

        Args:
            content: What `to_json` returned.
        """
        plain = Spaces(_from_json(content["observation"]), _from_json(content["action"]))
        options = SpaceOptions(**content.get("options", {}), locked_outputs=content.get("locked_outputs", True))
        return plain.with_options(options)


def space_to_json(space: spaces.Space[Any]) -> dict[str, Any]:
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
        return {"type": "Tuple", "spaces": [space_to_json(part) for part in space.spaces]}
    assert isinstance(space, spaces.Dict)
    return {"type": "Dict", "spaces": [[key, space_to_json(space[key])] for key in sorted(space.spaces, key=str)]}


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
