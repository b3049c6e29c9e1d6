"""Who takes the other seats: a random player, a controller or another policy."""

from typing import Any

import numpy as np

from parlkit.agents.controller import Controller
from parlkit.agents.env_agent import EnvAgent
from parlkit.engine.tensors import random_state_kept
from parlkit.envs import SpaceOptions, Spaces
from parlkit.envs.spaces.actions import DiscreteActions, flattened
from parlkit.envs.spaces.factored import FactoredActions
from parlkit.envs.spaces.seats import SEAT
from parlkit.envs.spaces.spaces import is_team
from parlkit.envs.teams.masks import TeamMasks
from parlkit.errors import require
from parlkit.tree import Tree, leaves, take

RANDOM = "random"


class Opponent:
    """Its draws come from `rng`, even those of a stochastic policy.

    Args:
        player: `random`, an agent, or a controller, which has a copy for each seat of each env.
    """

    def __init__(self, player: Any, spaces: Spaces, rng: np.random.Generator) -> None:
        self._spaces, self._rng = spaces, rng
        require(
            player == RANDOM or not isinstance(player, str),
            f"An opponent is {RANDOM!r}, a loaded policy or a controller, not {player!r}.",
        )
        self.player = player if isinstance(player, str | EnvAgent | Controller) else Controller(player, spaces)
        if isinstance(player, EnvAgent):
            player.spaces.check_within(spaces, "game")

    def moves(self, obs: Tree, mask: np.ndarray | None, envs: np.ndarray) -> np.ndarray:
        """Flat actions for these envs, from the observations and masks of all."""
        player, count = self.player, len(leaves(obs)[0])
        if isinstance(player, Controller):
            return np.stack(
                [player.one(self._copy(env, obs[SEAT][env]), take(obs, env), take(mask, env)) for env in envs]
            )
        if isinstance(player, EnvAgent):
            with player._drawing_from(self._rng):  # for all envs, since each size of batch is compiled anew
                actions = player.act(obs, False, player._all_legal(count) if mask is None else mask)
            return flattened(actions, player.spaces.actions.nesting)[envs]
        if is_team(self._spaces.observation):
            return self._of_a_random_team(obs["masks"][envs] != 0)
        return _uniform(self._spaces.actions, len(envs), take(mask, envs), self._rng)

    def reset(self, env: int) -> None:
        """A game starts in this env."""
        if isinstance(self.player, Controller):
            for seat in range(len(self._spaces.options.seats)):
                self.player.reset_greedy(self._copy(env, seat))
        elif isinstance(self.player, EnvAgent):
            self.player.reset_greedy(env)

    def _copy(self, env: int, seat: int) -> int:
        return int(env * len(self._spaces.options.seats) + seat)

    def _of_a_random_team(self, masks: np.ndarray) -> np.ndarray:
        team, spaces = TeamMasks.of(self._spaces), self._spaces
        actions = []
        for name, columns in team.columns.items():
            own = spaces.action[name]  # type: ignore[index]
            layout = team.layouts.get(name) or Spaces(own, own).with_options(SpaceOptions(factored=True)).actions
            drawn = _uniform(layout, len(masks), masks[:, columns] if name in team.layouts else None, self._rng)
            actions.append(drawn.reshape(len(masks), -1))
        return np.concatenate(actions, axis=1)


def twin_of(agent: EnvAgent, settings: Any) -> EnvAgent:
    """Another agent like this one, which only acts."""
    require(hasattr(settings, "saved_agent"), "Playing against past policies needs a recipe's settings. Give those.")
    with random_state_kept():  # building seeds Paddle
        return settings.saved_agent(agent.spaces, agent.get_policy())


def _uniform(layout: Any, count: int, masks: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    if isinstance(layout, DiscreteActions):
        size = layout.size if masks is None else masks.shape[1]
        return layout.to_env((rng.random((count, size)) + (0 if masks is None else masks)).argmax(axis=1))
    if isinstance(layout, FactoredActions):
        return layout.to_env(np.stack([layout.uniform(take(masks, row), rng) for row in range(count)]))
    return layout.to_env(rng.uniform(-1, 1, (count, layout.size)))
