"""An env's two spaces, and how an agent reads them."""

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
from parlkit.envs.spaces.observations import MAX_FEATURES, ObservationLayout, arrays_of, image_axes, part_name
from parlkit.envs.spaces.padding import padded_space
from parlkit.envs.spaces.parts import PartsLayout, observation_layout
from parlkit.envs.spaces.saved import space_from_json, space_to_json
from parlkit.envs.spaces.seats import Seats
from parlkit.envs.spaces.sets import PickActions, SetLayout, sets_in
from parlkit.errors import UsageError, require
from parlkit.settings.loops import SETS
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
        entities: The Boxes that are sets, with a row for each entity: each as KEY, or as KEY:MASK_KEY.
        pick_from: The set or graph into which the Discrete action is an index.
        max_entities: The size to which each Sequence and Graph is padded. 0 is 32, or with `pick_from` the number of
            actions.
        max_edges: The same for a Graph's edges. 0 is four for each entity.
        seats: For a turn-based game, each seat's name, with its number of actions if those differ, and else 0.
    """

    layout: str = "flat"
    frame_stack: int = 1
    drop_keys: tuple[str, ...] = ()
    round_actions: bool = False
    factored: bool = False
    action_names: tuple[str, ...] = ()
    locked_outputs: bool = False
    team: bool = False
    entities: tuple[str, ...] = ()
    pick_from: str = ""
    max_entities: int = 0
    max_edges: int = 0
    seats: tuple[tuple[str, int], ...] = ()


_PLAIN = SpaceOptions()
_LATER_OPTIONS = ("factored", "action_names", "seats", *SETS)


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
        layout = observation_layout(self.observation, self.options.layout, self.sets)
        inputs = sum(piece.feature_shape[0] for piece in layout.pieces if not piece.image_axes)
        require(
            inputs <= MAX_FEATURES or is_team(self.observation),  # no one network has all of a team's
            f"The observation makes {inputs:,} inputs, and the limit is {MAX_FEATURES:,}. "
            "Split large Discrete spaces into MultiDiscrete factors. For images, give your Model obs_parts.",
        )
        return layout

    @cached_property
    def sets(self) -> list[SetLayout]:
        """The layouts of the observation's sets and graphs."""
        return sets_in(self.observation, self.options.entities)

    @cached_property
    def seats(self) -> Seats | None:
        """How a turn-based game's seats share these spaces, or None."""
        return Seats(self.observation, self.action, self.options.seats) if self.options.seats else None

    @cached_property
    def picked(self) -> SetLayout | None:
        """That of the set whose entities are the actions, or None."""
        return next((each for each in self.sets if each.name == self.options.pick_from), None)

    @cached_property
    def actions(self) -> ActionLayout:
        """Converts batches of actions, with `to_env` and `from_env`, between the env's and indices or [-1, 1]."""
        options = self.options
        if self.picked:
            return PickActions(spaces.Discrete(self.picked.capacity))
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
        places, start, sets = {}, 0, {each.name: each.parts for each in self.sets}
        for piece in self.observations.pieces:
            for leaf in piece.leaves:
                own = piece.feature_columns(leaf)
                shape = piece.feature_shape if piece.image_axes else (own.stop - own.start,)
                shape, name = leaf.space.shape if piece in self.sets else shape, part_name(leaf.path)
                require(
                    name not in places or not (self.has_images or self.sets),
                    f"Two parts of the observation are both named {name}. Rename a key of one.",
                )
                places[name] = slice(start + own.start, start + own.stop), shape
            start += math.prod(piece.feature_shape)
        return ObsParts(places, self.options.frame_stack, sets, self.options.pick_from or None)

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
        capacity = options.max_entities or (getattr(self.action, "n", 0) if options.pick_from else 0)
        observation = padded_space(self.observation, int(capacity), options.max_edges)
        images = {path for path, part in arrays_of(observation) if image_axes(part, options.layout)}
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
        own = options._replace(layout=layout, drop_keys=keys, round_actions=rounds, factored=factored)
        own = own._replace(action_names=names, locked_outputs=locked, team=is_team(observation))
        own = own._replace(entities=tuple(options.entities), seats=tuple((name, size) for name, size in options.seats))
        read = replace(self, observation=observation, options=own)
        read._check_sets()
        return read

    def _check_sets(self) -> None:
        name, known = self.options.pick_from, ", ".join(each.name for each in self.sets)
        require(not self.sets or self.options.frame_stack == 1, "Sets can't be stacked. Use --recurrent gru instead.")
        require(
            not name or self.picked,
            f"--pick_from names {name}, and the observation's sets are: {known or 'none'}. A Box is one by --entities.",
        )
        require(
            not name or (isinstance(self.action, spaces.Discrete) and self.action.start == 0),
            f"With --pick_from, an action is the index of an entity. Make {self.action} a Discrete that starts at 0.",
        )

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
        if self.picked:
            return self.picked.pickable(observations, observations[MASK] if self.shows_mask else ())
        actions, masks = self.actions, observations[MASK]
        if isinstance(masks, np.ndarray) and masks[0].size == actions.mask_size:
            return masks.reshape(len(masks), -1) != 0
        return np.stack([actions.mask(take(masks, row)) for row in range(len(leaves(masks)[0]))])

    def _restricts(self, observations: Tree, masks: np.ndarray | None) -> bool:
        """Whether there are masks, which say more than that padding can't be picked."""
        return masks is not None and not (self.picked and np.array_equal(masks, self.picked.pickable(observations)))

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
        fits = self._widths == other._widths and type(ours) is type(theirs) and ours.space.shape == theirs.space.shape
        if fits and isinstance(ours, FactoredActions):
            alike = ours.choices == theirs.choices and np.array_equal(ours.order, theirs.order)
            fits, ours, theirs = alike and np.array_equal(ours.starts, theirs.starts), ours.box, theirs.box
        if fits and type(ours) is DiscreteActions:
            fits = (ours.table.min(0) >= theirs.table.min(0)).all() and (ours.table.max(0) <= theirs.table.max(0)).all()
        elif fits and isinstance(ours, BoxActions) and isinstance(theirs, BoxActions):
            fits = bool((abs(ours.centre - theirs.centre) + ours.radius <= theirs.radius * (1 + 1e-6)).all())
        require(
            fits,
            f"The agent observes {self.observation} and acts in {self.action}, but this {kind} has {other.observation} "
            f"and {other.action}. Use the env that it was trained on.",
        )

    @property
    def _widths(self) -> Any:
        """The sizes that a network is built for, which leave out the numbers of entities and edges."""
        if not self.sets:
            return self.obs_dim
        rows = {name for each in self.sets for name in each.parts}
        return {name: shape[1:] if name in rows else shape for name, shape in self.obs_parts.items()}

    def to_json(self) -> dict[str, Any]:
        """Both spaces as plain data that JSON can hold."""
        content: dict[str, Any] = {"observation": space_to_json(self.observation), "action": space_to_json(self.action)}
        options = {name: list(x) if isinstance(x, tuple) else x for name, x in self.options._asdict().items()}
        options["seats"] = list(map(list, self.options.seats))
        for name in [name for name in _LATER_OPTIONS if not options[name]]:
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
        plain = Spaces(space_from_json(content["observation"]), space_from_json(content["action"]))
        options = SpaceOptions(**content.get("options", {}), locked_outputs=content.get("locked_outputs", True))
        return plain.with_options(options)
