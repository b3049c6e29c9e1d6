"""OpenSpiel's games as PettingZoo envs, and its tree search as an opponent. It needs `pip install open_spiel`."""

from functools import cache

import numpy as np
import pyspiel
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary
from pettingzoo import AECEnv


class Spiel(AECEnv):
    """A seat observes its information state where the game hides something, and else the board."""

    metadata = {"name": "spiel"}  # noqa: RUF012

    def __init__(self, game: str) -> None:
        self.game = pyspiel.load_game(game)
        self.possible_agents = [f"player_{seat}" for seat in range(self.game.num_players())]
        first, actions = self.game.new_initial_state(), self.game.num_distinct_actions()
        while first.is_chance_node():
            first.apply_action(first.legal_actions()[0])
        board = Box(0, np.inf if "mancala" in game else 1, seen_by(0, first)["observation"].shape)
        self.spaces = Dict(observation=board, action_mask=MultiBinary(actions)), Discrete(actions)

    def observation_space(self, agent: str) -> Dict:
        return self.spaces[0]

    def action_space(self, agent: str) -> Discrete:
        return self.spaces[1]

    def reset(self, seed: int | None = None, options: dict | None = None) -> None:
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.position, self.agents = self.game.new_initial_state(), list(self.possible_agents)
        self._cumulative_rewards, self.infos = dict.fromkeys(self.agents, 0.0), {name: {} for name in self.agents}
        self.truncations = dict.fromkeys(self.agents, False)
        self.advance()

    def observe(self, agent: str) -> dict:
        return seen_by(self.possible_agents.index(agent), self.position)

    def step(self, action: int | None) -> None:
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        self.position.apply_action(int(action))
        self.advance()
        self._accumulate_rewards()

    def advance(self) -> None:
        position = self.position
        while position.is_chance_node():
            outcomes, chances = zip(*position.chance_outcomes(), strict=True)
            position.apply_action(outcomes[self.rng.choice(len(outcomes), p=chances)])
        self.terminations = dict.fromkeys(self.agents, position.is_terminal())
        self.rewards = dict(zip(self.agents, position.returns(), strict=True))  # which are 0 until the end
        self.agent_selection = self.agents[max(position.current_player(), 0)]


def seen_by(seat: int, position: pyspiel.State) -> dict:
    game = position.get_game()
    if game.get_type().information == pyspiel.GameType.Information.IMPERFECT_INFORMATION:
        board = np.float32(position.information_state_tensor(seat))
    else:
        board = np.float32(position.observation_tensor(seat)).reshape(game.observation_tensor_shape())
    return {"observation": board, "action_mask": np.int8(position.legal_actions_mask(seat))}


@cache
def search(game: str, rollouts: int) -> pyspiel.MCTSBot:
    """As in OpenSpiel's own example: UCT with c = 2, one random rollout for each leaf, and solved states backed up."""
    evaluator = pyspiel.RandomRolloutEvaluator(1, 0)
    return pyspiel.MCTSBot(pyspiel.load_game(game), evaluator, 2.0, rollouts, 1_000, True, 0, False)


class ConnectFourSearch:
    """An opponent in PettingZoo's Connect Four. It follows the game by the column that has grown."""

    def __init__(self, rollouts: int) -> None:
        self.rollouts = rollouts

    def reset(self) -> None:
        self.moves: list[int] = []

    def predict(self, obs: dict) -> int:
        heights = obs["observation"].sum(axis=(0, 2))
        self.moves += np.flatnonzero(heights - np.bincount(self.moves, minlength=7)).tolist()
        position = pyspiel.load_game("connect_four").new_initial_state()
        for move in self.moves:
            position.apply_action(move)
        self.moves.append(search("connect_four", self.rollouts).step(position))
        return self.moves[-1]
