"""Joins the spaces of a turn-based game's seats, so that one policy can play them all."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import create_empty_array

from parlkit.envs.masks import MASK
from parlkit.envs.spaces.actions import mask_entries
from parlkit.envs.spaces.observations import arrays_of, part_at
from parlkit.envs.spaces.padding import padded_space, unpadded
from parlkit.errors import require
from parlkit.tree import Tree, map_tree

SEAT, OWN = "seat", "own"


class Seats:
    """An observation is a Dict of the `seat` that is to move, and of what that seat observes.

    Where all seats have one space, that is its keys, or else `own`. Otherwise each seat has a key, and the others' are
    blank. Discrete actions of different sizes are the largest, with a mask. Other actions that differ have a key for
    each seat.

    Args:
        seats: each one's name, and its number of actions if that differs between the seats, or else 0.
    """

    def __init__(self, observation: Any, action: Any, seats: Sequence[tuple[str, int]]) -> None:
        self.names, self._sizes = [name for name, _ in seats], [size for _, size in seats]
        self.observation, self.action = observation, action
        self._blank = None
        if self.names[0] in observation.spaces:  # in which a set is empty
            self._blank = unpadded(fixed := padded_space(observation, 1, 1), blank(fixed))
        self._acts_apart = isinstance(action, spaces.Dict) and set(action.spaces) == set(self.names)

    @classmethod
    def joining(cls, observations: Mapping[str, Any], actions: Mapping[str, Any]) -> "Seats":
        seen, done = next(iter(observations.values())), next(iter(actions.values()))
        parts = dict(seen.spaces) if isinstance(seen, spaces.Dict) and OWN not in seen.spaces else {OWN: seen}
        parts = parts if all(space == seen for space in observations.values()) else dict(observations)
        require(SEAT not in parts, f"parlkit adds the key {SEAT} to a game's observation. Rename the env's own.")
        sizes = dict.fromkeys(actions, 0)
        if any(space != done for space in actions.values()):
            if all(isinstance(space, spaces.Discrete) and space.start == 0 for space in actions.values()):
                sizes = {name: int(space.n) for name, space in actions.items()}
            done = spaces.Discrete(max(sizes.values())) if any(sizes.values()) else spaces.Dict(dict(actions))
        return cls(spaces.Dict(parts | {SEAT: spaces.Discrete(len(actions))}), done, list(sizes.items()))

    @property
    def described(self) -> tuple[tuple[str, int], ...]:
        return tuple(zip(self.names, self._sizes, strict=True))

    def index(self, agent: object) -> int:
        require(str(agent) in self.names, f"The game has no agent {agent!r}. Its seats are {', '.join(self.names)}.")
        return self.names.index(str(agent))

    def shown(self, seat: int, obs: Tree) -> Tree:
        """The joint observation, from a seat's own."""
        if self._blank is not None:
            return self._blank | {self.names[seat]: obs, SEAT: seat}
        return {OWN: obs, SEAT: seat} if OWN in self.observation.spaces else {**obs, SEAT: seat}

    def own_observation(self, obs: Tree) -> Tree:
        if self._blank is not None:
            return obs[self.names[obs[SEAT]]]
        return obs[OWN] if OWN in obs else {key: part for key, part in obs.items() if key != SEAT}

    def mask(self, seat: int, obs: Tree, given: Tree) -> Tree:
        """The joint mask or None, from a seat's own observation and any mask that came beside it."""
        mask = obs.get(MASK) if given is None and isinstance(obs, dict) else given
        require(mask is None or not self._acts_apart, "Seats with masks need one action space, or a Discrete each.")
        if not (size := self._sizes[seat]):
            return mask
        joint = np.arange(self.action.n) < size
        joint[:size] &= True if mask is None else mask_entries(mask)
        return joint

    def own_mask(self, seat: int, mask: Tree) -> Tree:
        return mask[: self._sizes[seat]] if self._sizes[seat] else mask

    def own_action(self, seat: int, action: Tree) -> Tree:
        return action[self.names[seat]] if self._acts_apart else action

    def joint_action(self, seat: int, action: Tree) -> Tree:
        return blank(self.action) | {self.names[seat]: action} if self._acts_apart else action


def blank(space: Any) -> Any:
    """The value nearest to zeros."""
    batch: Any = create_empty_array(space, 1)
    for path, part in arrays_of(space):
        array = part_at(batch, path)
        array[...] = array.clip(part.low, part.high) if isinstance(part, spaces.Box) else getattr(part, "start", 0)
    return map_tree(lambda array: array[0], batch)
