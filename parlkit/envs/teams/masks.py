"""Lays the action masks of a team's agents out in one row."""

from collections.abc import Mapping

import numpy as np
from gymnasium.spaces import Dict, Discrete, Space

from parlkit.envs.spaces.action_layouts import ActionLayout
from parlkit.envs.spaces.spaces import SpaceOptions, Spaces
from parlkit.errors import UsageError, require
from parlkit.tree import Tree


class TeamMasks:
    """Each agent has an entry for each value of each of its choices, in the order of the agents' sorted names.

    An agent with no choice has one entry, which says nothing. Unless `by_choice`, so has any whose actions are not
    Discrete, as in an env that masks none of those.
    """

    def __init__(self, actions: Mapping[str, Space], by_choice: bool) -> None:
        self.layouts: dict[str, ActionLayout] = {}
        self.columns: dict[str, slice] = {}
        self.size = 0
        for name, space in sorted(actions.items()):
            layout = Spaces(space, space).with_options(SpaceOptions(factored=True)).actions
            if layout.mask_size and (by_choice or isinstance(space, Discrete)):
                self.layouts[name] = layout
            width = layout.mask_size if name in self.layouts else 1
            self.columns[name], self.size = slice(self.size, self.size + width), self.size + width

    @staticmethod
    def of(team: Spaces) -> "TeamMasks":
        assert isinstance(team.observation, Dict) and isinstance(team.action, Dict)
        narrow = TeamMasks(team.action, by_choice=False)
        fits = team.observation["masks"].shape == (narrow.size,)
        return narrow if fits else TeamMasks(team.action, by_choice=True)

    def row(self, masks: dict[str, Tree]) -> np.ndarray:
        """From some agents' masks, as the env gives them. The other agents may take any action."""
        row = np.ones(self.size, np.int8)
        for name, mask in masks.items():
            require(
                name in self.layouts,
                f"{name} has an action mask that can't be used. Masks are for discrete actions, and unless those are "
                "one Discrete, the env must give a mask from its reset on.",
            )
            try:
                row[self.columns[name]] = self.layouts[name].mask(mask)
            except UsageError as error:
                raise UsageError(f"{name}'s action mask doesn't fit. {error}") from None
        return row
