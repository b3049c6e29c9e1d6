"""A user's function or object, such as a PID, in the place of an agent."""

import copy
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from parlkit.agents.env_agent import EnvAgent
from parlkit.envs import Spaces
from parlkit.envs.spaces.actions import DiscreteActions
from parlkit.envs.spaces.observations import arrays_of, part_at
from parlkit.envs.spaces.padding import unpadded
from parlkit.envs.spaces.seats import SEAT
from parlkit.envs.spaces.spaces import is_team
from parlkit.errors import UsageError, require
from parlkit.tree import leaves, map_tree, take


class Controller:
    """Plays `control` in several episodes at once. The first has the object itself, and each other one a copy.

    Args:
        control: a function from one observation to one action, or an object with such a `predict`, or its class. Its
            `reset`, if it has one, is called before each episode. With an argument `mask`, it gets the legal actions.
    """

    wrappers: tuple[str, ...] = ()
    input_names: tuple[str, ...] = ()

    def __init__(self, control: Any, spaces: Spaces) -> None:
        require(not is_team(spaces.observation), "A controller acts for one agent, and this env has several.")
        control = control() if isinstance(control, type) else control
        predict = getattr(control, "predict", control)
        require(
            callable(predict),
            f"{control!r} can't act. Give a function from an observation to an action, or an object with `predict`.",
        )
        self.spaces, self.members = spaces, [control]
        self._takes_mask = "mask" in inspect.signature(predict).parameters

    def act(self, observations: Any, explore: bool = False, mask: np.ndarray | None = None) -> Any:
        """The actions for envs 0 to N - 1. Continuous ones are clipped to their bounds, as an actuator would."""
        rows = range(len(leaves(observations)[0]))
        actions = np.stack([self.one(row, take(observations, row), take(mask, row)) for row in rows])
        return nesting.nested(actions) if (nesting := self.spaces.actions.nesting) else actions

    def one(self, env: int, obs: Any, mask: np.ndarray | None) -> np.ndarray:
        """One env's action, as a flat array."""
        member, layout = self.member(env), self.spaces.actions
        seats = self.spaces.seats
        options = {"mask": seats.own_mask(obs[SEAT], mask) if seats else mask} if self._takes_mask else {}
        obs = unpadded(self.spaces.observation, obs) if self.spaces.sets else obs
        given = getattr(member, "predict", member)(
            map_tree(copy.copy, seats.own_observation(obs) if seats else obs), **options
        )
        given = seats.joint_action(obs[SEAT], given) if seats else given
        space: Any = layout.space
        try:
            action = np.reshape(layout.nesting.flat(given) if layout.nesting else np.asarray(given, float), space.shape)
            valid = bool(np.isfinite(action).all()) and all(
                isinstance(part, Box) or np.reshape(part_at(given, path), part.shape).astype(part.dtype)[()] in part
                for path, part in (arrays_of(self.spaces.action) if layout.nesting else ())
            )
            action = action.clip(space.low, space.high) if hasattr(space, "low") else action
            valid = valid and action.astype(space.dtype) in space
        except (TypeError, ValueError, KeyError, IndexError):
            valid = False
        if not valid or (np.dtype(space.dtype).kind != "f" and (action % 1).any()):
            raise UsageError(f"The controller gave {given!r}. Make it give one action in {self.spaces.action}.")
        action = action.astype(space.dtype)
        if mask is not None and isinstance(layout, DiscreteActions):
            legal = mask[layout.from_env(action[None])[0]]
            require(legal, f"The controller gave {given!r}, which the mask forbids. Give it an argument `mask`.")
        return action

    def member(self, env: int) -> Any:
        while len(self.members) <= env:
            self.members.append(copy.deepcopy(self.members[0]))
        return self.members[env]

    def reset_greedy(self, env: int) -> None:
        if callable(reset := getattr(self.member(env), "reset", None)):
            reset()

    @contextmanager
    def _aside(self) -> Iterator[None]:
        yield

    def _all_legal(self, count: int) -> None:
        return None

    def _overrule(self, actions: Any) -> None:
        """It is not told what the envs took."""


Actor = EnvAgent | Controller
