"""The training envs of a turn-based game: who sits where, the random openings, and the pool of past policies."""

import copy
from statistics import fmean
from typing import Any

import numpy as np

from parlkit.agents.env_agent import EnvAgent
from parlkit.agents.resumable import ResumableController
from parlkit.data import State, Step
from parlkit.envs import Envs, Episode
from parlkit.envs.spaces.actions import flattened
from parlkit.envs.spaces.seats import SEAT
from parlkit.errors import require
from parlkit.training.games.opponents import RANDOM, Opponent, twin_of
from parlkit.training.games.turns import Turns
from parlkit.tree import Tree

_POOL = 20  # past policies, taken at even intervals over the run
_SWAP_EVERY = 2_000  # moves, after which another of them is drawn
_RECENT_GAMES = 500  # whose mean length sets that of the openings
_EVERYONE = -1


class SelfPlay(Envs):
    """Each env is a table. Its steps are as `Turns` gives them, and have no rows for openings or opponents."""

    def __init__(self, agent: EnvAgent, settings: Any, *arguments: Any) -> None:
        super().__init__(*arguments)
        fits = not any(policy.policy.carrier for policy in agent.policies().values()) and len(agent.policies()) == 1
        require(fits, "In a game, a policy remembers no earlier move. Put the history in the observation instead.")
        self._agent, self._settings, self._seats = agent, settings, len(self.spaces.options.seats)
        self._rng = np.random.default_rng([settings.seed, 4])
        self._random, fixed = Opponent(RANDOM, self.spaces, self._rng), settings._opponent()
        self._rule = None
        if fixed is not None and not isinstance(fixed, str | EnvAgent):
            self._rule = fixed = ResumableController(fixed, self.spaces)
        self._fixed, self._opponent = fixed is not None, None if fixed is None else self._seated(fixed)
        self._pool: list[State] = []
        self._drawn: int | None = None  # the place in the pool of the policy that is seated
        self._games, self._mean_length = 0, 0.0
        self._learner = np.full(self.size, _EVERYONE)  # the agent's seat at each table
        self._opening = np.zeros(self.size, np.int64)  # the random moves that are yet to come there
        self._turns = Turns(self.spaces, self.size)

    def reset(self, from_seed: int | None = None) -> None:
        super().reset(from_seed)
        self._turns.clear()
        for table in range(self.size):
            self._deal(table)

    def send(self, actions: Tree) -> None:
        actions, opening = np.array(flattened(actions, self._nesting)), self._opening > 0
        opposing = (self._learner != _EVERYONE) & (self._learner != self.obs[SEAT]) & ~opening
        for player, tables in ((self._random, opening), (self._opponent, opposing)):
            if player and tables.any():
                actions[tables] = player.moves(self.obs, self.mask, np.flatnonzero(tables))
        self._opening[opening] -= 1
        self._own = ~(opening | opposing)
        super().send(actions)

    def receive(self) -> tuple[Step, list[Episode]]:
        step, episodes = super().receive()
        moves = self._agent.annotate(step._replace(info=None).select(self._own))
        rows = self._agent._as_its_latest(self._turns.follow(step, moves))
        episodes = list(map(self._concluded, episodes))
        if not self._fixed and self._settings.past_opponents:
            self._tend_the_pool()
        return rows, episodes

    def get_state(self) -> State:
        tables = {"learner": self._learner, "opening": self._opening, "turns": self._turns.get_state()}
        counts = {"drawn": self._drawn, "games": self._games, "mean_length": self._mean_length}
        own = tables | counts | {"pool": self._pool, "rng": self._rng.bit_generator.state}
        return super().get_state() | {"self_play": own | (self._rule.get_state() if self._rule else {})}

    def set_state(self, state: State) -> bool:
        own = state["self_play"]
        self._pool, self._drawn = list(own["pool"]), own["drawn"]
        self._games, self._mean_length = own["games"], own["mean_length"]
        if self._drawn is not None and not self._fixed:
            self._seat_from_the_pool()
        if not super().set_state(state):
            return False
        self._rng.bit_generator.state = own["rng"]
        self._learner, self._opening = np.array(own["learner"]), np.array(own["opening"])
        self._turns.set_state(own["turns"])
        if self._rule:
            self._rule.set_state(own)
        return True

    def _seated(self, player: Any) -> Opponent:
        return Opponent(player, self.spaces, self._rng)

    def _deal(self, table: int) -> None:
        settings, rng = self._settings, self._rng
        opposed = self._opponent is not None and (self._fixed or rng.random() < settings.past_opponents)
        self._learner[table] = rng.integers(self._seats) if opposed else _EVERYONE
        self._opening[table] = rng.integers(1 + int(settings.random_opening * self._mean_length))
        if self._opponent:
            self._opponent.reset(table)

    def _concluded(self, episode: Episode) -> Episode:
        """Its return is the mean over the agent's seats."""
        returns, seat = list((episode.by_agent or {}).values()), self._learner[episode.env]
        self._games += 1
        self._mean_length += (episode.length - self._mean_length) / min(self._games, _RECENT_GAMES)
        self._deal(episode.env)
        return episode._replace(total_reward=fmean(returns) if seat == _EVERYONE else returns[seat])

    def _tend_the_pool(self) -> None:
        if self._agent.steps * _POOL >= (len(self._pool) + 1) * self._settings.steps:
            self._pool.append(copy.deepcopy(self._agent.get_policy()))
        if self._pool and self._steps % _SWAP_EVERY < self.size:
            self._drawn = int(self._rng.integers(len(self._pool)))
            self._seat_from_the_pool()

    def _seat_from_the_pool(self) -> None:
        policy = self._pool[self._drawn or 0]
        self._opponent = self._opponent or self._seated(twin_of(self._agent, self._settings))
        self._opponent.player.set_policy(policy)  # type: ignore[union-attr]
