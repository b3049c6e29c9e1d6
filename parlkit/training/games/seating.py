"""Seats a policy on one side of a match, and its opponent on the others."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from statistics import fmean
from typing import Any

import numpy as np

from parlkit.agents.controller import Actor
from parlkit.agents.env_agent import EnvAgent
from parlkit.agents.sides import Side, Sides
from parlkit.envs import Envs, Episode
from parlkit.envs.spaces.seats import SEAT
from parlkit.training.games.opponents import RANDOM, Opponent


def sides_of(actor: Actor, opposed: bool = False) -> list[Side]:
    """Those who play against each other. Unless the user has named an opponent, the returns say whether any do."""
    seen = actor._sides if isinstance(actor, EnvAgent) else Sides()
    if not (seats := actor.spaces.seats):
        return seen.found() if opposed else seen.zero_sum()
    if seen.cooperate() and not opposed:
        return []
    return seen.found() or [(name,) for name in seats.names]


class Seated:
    """It acts for every side of `envs`, as `play` needs. The same `seed` gives the same random moves.

    Two policies that never sample would repeat one game, so then each seat's first move is random.
    """

    def __init__(self, actor: Actor, opponent: Any, side: Side, sides: list[Side], envs: Envs, seed: int) -> None:
        self.spaces, self._side, self._sides, self._envs = actor.spaces, side, sides, envs
        players = actor, opponent, RANDOM
        self._players = [
            Opponent(each, actor.spaces, np.random.default_rng([seed, n])) for n, each in enumerate(players)
        ]
        self._opens_at_random = all(map(_is_greedy, (actor, opponent)))
        self._moved: dict[int, set[int]] = {}  # the seats that have, in each env's game

    def act(self, observations: Any, explore: bool, mask: np.ndarray | None) -> Any:
        layout, everyone = self.spaces.actions, np.arange(self._envs.size)
        if not (seats := self.spaces.seats):
            assert layout.nesting
            ours, theirs = (layout.nesting.nested(x.moves(observations, mask, everyone)) for x in self._players[:2])
            return theirs | {name: ours[name] for name in self._side}
        actions = np.zeros((len(everyone), *layout.space.shape), layout.space.dtype)
        movers = []  # as places among the players
        for env, seat in enumerate(observations[SEAT].tolist()):
            is_random = self._opens_at_random and seat not in self._moved[env]
            movers.append(2 if is_random else int(seats.names[seat] not in self._side))
            self._moved[env].add(seat)
        for mover in set(movers):
            tables = everyone[np.equal(movers, mover)]
            actions[tables] = self._players[mover].moves(observations, mask, tables)
        return actions

    def judged(self, game: Episode) -> Episode:
        """A side's return is the mean of its members'."""
        by_agent = game.by_agent or {}
        returns = {side: fmean(by_agent[name] for name in side) for side in (self._side, *self._sides)}
        own = game._replace(total_reward=returns.pop(self._side), by_agent={x: by_agent[x] for x in self._side})
        return own._replace(seat=", ".join(self._side), rivals=tuple(returns.values())) if returns else own

    def reset_greedy(self, env: int) -> None:
        self._moved[env] = set()
        for player in self._players:
            player.reset(env)

    def _all_legal(self, count: int) -> None:
        return None

    @contextmanager
    def _aside(self) -> Iterator[None]:
        with ExitStack() as stack:
            for each in self._players:
                if not isinstance(each.player, str):
                    stack.enter_context(each.player._aside())
            yield


def _is_greedy(player: Any) -> bool:
    return isinstance(player, EnvAgent) and not any(each.policy.sampler for each in player.policies().values())
