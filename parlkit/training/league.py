"""Rates the policy of a run whose agents compete."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from parlkit.agents.env_agent import EnvAgent
from parlkit.data import State
from parlkit.envs.spaces.spaces import is_team
from parlkit.notices import warn
from parlkit.training.evaluation import Evaluation
from parlkit.training.games.opponents import RANDOM, Opponent, twin_of
from parlkit.training.games.ratings import rating
from parlkit.training.games.seating import sides_of

_EARLIER = 3  # policies


class League:
    """With `--opponent`, that has an Elo of 0, and the rating goes by that match alone.

    Otherwise a random player has 0. A policy soon beats it every time, so it also meets those of the last few
    evaluations, which keep the ratings that they had.
    """

    def __init__(self, agent: EnvAgent, settings: Any) -> None:
        self._agent, self._settings = agent, settings
        self._fixed = settings._opponent()
        if self._fixed is not None and (agent.spaces.seats or is_team(agent.spaces.observation)):
            Opponent(self._fixed, agent.spaces, np.random.default_rng(0))  # which refuses one that doesn't fit
        self._earlier: list[State] = []
        self._twin: EnvAgent | None = None

    def evaluate(self, against: Callable[..., Evaluation], episodes: int, joins: bool) -> Evaluation:
        """`against` plays some episodes against an opponent. If the policy `joins`, later ones will meet it."""
        if not sides_of(self._agent, self._fixed is not None):
            if self._fixed is not None and not joins and is_team(self._agent.spaces.observation):
                warn("--opponent has no effect: no training episode has ended with different returns for the agents.")
            return against(episodes, None)
        is_rule = not isinstance(self._fixed, str | EnvAgent | None)  # training has the object itself
        first = against(episodes, copy.deepcopy(self._fixed) if is_rule else self._fixed)
        if self._agent._sides.cooperate():  # so its opponent is a partner
            return first
        matches, named = [(0.0, first.episodes)], {RANDOM: first}
        if self._fixed not in (None, RANDOM):
            named = {"opponent": first} | ({} if self._settings.budget else {RANDOM: against(episodes, RANDOM)})
        for each in self._earlier:
            self._twin = self._twin or twin_of(self._agent, self._settings)
            self._twin.set_policy(each["policy"])
            matches.append((each["elo"], against(-(-episodes // len(self._earlier)), self._twin).episodes))
        if self._earlier:
            named["earlier"] = Evaluation([game for _, games in matches[1:] for game in games])
        elo = rating(matches)
        if joins and self._fixed is None and hasattr(self._settings, "saved_agent") and not self._settings.budget:
            joining = {"elo": elo, "policy": copy.deepcopy(self._agent.get_policy())}
            self._earlier = [*self._earlier, joining][-_EARLIER:]
        return Evaluation(first.episodes, elo, named)

    def get_state(self) -> State:
        return {"earlier": self._earlier}

    def set_state(self, state: State) -> None:
        self._earlier = list(state["earlier"])
