"""Turn-based games by self-play, on the presets for games. It needs `pip install open_spiel`.

python benchmarks learning.games tic_tac_toe | connect_four | poker | set_aside [--seeds 23 24 25]
"""

import argparse
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyspiel
from open_spiel.python import policy as spiel_policies
from open_spiel.python.algorithms.exploitability import exploitability
from report import publish
from tasks.games import ConnectFourSearch, Spiel, search, seen_by

import parlkit

FRESH, DRAWS = 2_000, 20_000
TIC_TAC_TOE, CONNECT_FOUR = "classic/tictactoe-v3", "classic/connect_four-v3"
SET_ASIDE = {"Hex, 5 x 5": "hex(board_size=5)", "Mancala": "mancala"}
_LINES = [[0, 1, 2], [3, 4, 5], [6, 7, 8], [0, 3, 6], [1, 4, 7], [2, 5, 8], [0, 4, 8], [2, 4, 6]]


def trained(algorithm: str, env: Any, folder: Path, seed: int, steps: int, **settings: Any) -> tuple[Any, dict]:
    settings = {"seed": seed, "steps": steps, "eval_every": steps // 5, "resume": True, "quiet": True} | settings
    run = parlkit.train(algorithm, env, logdir=folder / f"{algorithm}-{seed}", **settings)
    return parlkit.load(run), run.result


def cost(result: dict) -> list[str]:
    return [f"{result['env_steps']:,}", f"{result['seconds']:.0f}"]


def lost_lines(agent: Any) -> int:
    """Of every line of play at tic-tac-toe, in both seats."""

    @cache
    def lost(seat: str, ours: frozenset[int], theirs: frozenset[int], our_move: bool) -> int:
        if any(ours.issuperset(line) or theirs.issuperset(line) for line in _LINES):
            return int(our_move)
        free = sorted({*range(9)} - ours - theirs)
        if not (our_move and free):
            return sum(lost(seat, ours, theirs | {cell}, True) for cell in free)
        planes = np.int8([[cell in ours, cell in theirs] for cell in range(9)])
        obs = {"observation": planes.reshape(3, 3, 2), "action_mask": 1 - planes.max(axis=1)}
        return lost(seat, ours | {agent.predict({seat: obs})[seat]}, theirs, False)

    return sum(lost(seat, frozenset(), frozenset(), seat == "player_1") for seat in ("player_1", "player_2"))


def totals(evaluation: parlkit.training.Evaluation) -> np.ndarray:
    return np.sum(list(evaluation.by_seat.values()), axis=0)


def shown(counts: np.ndarray) -> str:
    return " / ".join(map(str, counts))


def tic_tac_toe(seeds: list[int], out: Path) -> None:
    rows, misses = [], []
    for algorithm, steps in ("ppo", 600_000), ("dqn", 300_000):
        for seed in seeds:
            agent, result = trained(algorithm, TIC_TAC_TOE, out / "tic-tac-toe", seed, steps)
            games, lines = totals(parlkit.evaluate(agent, TIC_TAC_TOE, 1_000, seed=FRESH)), lost_lines(agent)
            rows.append([algorithm, seed, *cost(result), shown(games), lines])
            if games[2] or result["env_steps"] > 1_000_000 or (lines and algorithm == "ppo"):
                misses.append(f"{algorithm} on seed {seed}")
    header = ["Algorithm", "Seed", "Moves", "Seconds", "Against a random player", "Lines of play that it loses"]
    publish("tic-tac-toe", header, rows, misses)


def connect_four(seeds: list[int], out: Path) -> None:
    rows, wins = [], []
    for seed in seeds:
        agent, result = trained("ppo", CONNECT_FOUR, out / "connect-four", seed, 5_000_000)
        search.cache_clear()
        opponents = ConnectFourSearch(100), ConnectFourSearch(1_000)
        games = [totals(parlkit.evaluate(agent, CONNECT_FOUR, 200, seed=FRESH, opponent=each)) for each in opponents]
        rows.append([seed, *cost(result), *map(shown, games)])
        wins.append([each[0] / 2 for each in games])
    misses = [] if (np.median(wins, axis=0) >= [75, 45]).all() else ["the median wins too few"]
    publish("connect-four", ["Seed", "Moves", "Seconds", "Against 100 rollouts", "Against 1,000"], rows, misses)


def exploitability_of(agent: Any, name: str) -> float:
    """Its probabilities are estimated from its own sampled actions."""
    table = spiel_policies.TabularPolicy(pyspiel.load_game(name))
    for position, chances in zip(table.states, table.action_probability_array, strict=True):
        seat = position.current_player()
        obs = {
            key: np.repeat([part], DRAWS, axis=0) for key, part in (seen_by(seat, position) | {"seat": seat}).items()
        }
        chances[:] = np.bincount(agent.act(obs), minlength=len(chances)) / DRAWS
    return exploitability(table.game, table)


def poker(seeds: list[int], out: Path) -> None:
    rows, misses = [], []
    for game in "kuhn_poker", "leduc_poker":
        runs = [
            trained("ppo", partial(Spiel, game), out / game, x, 2_000_000, preset="hidden-information") for x in seeds
        ]
        found = [exploitability_of(agent, game) for agent, _ in runs]
        figures = [", ".join(f"{each:.3f}" for each in found), f"**{np.median(found):.3f}**"]
        rows.append([game.partition("_")[0].title(), *cost(runs[0][1]), *figures])
        if game == "kuhn_poker" and np.median(found) >= 0.03:
            misses.append("Kuhn poker's median is 0.03 or more")
    publish("poker", ["Game", "Moves", "Seconds", "Exploitability of each seed", "Median"], rows, misses)


def against_search(agent: Any, game: str, rollouts: int, count: int = 200) -> np.ndarray:
    outcomes = []
    for number in range(count):
        position, seat = pyspiel.load_game(game).new_initial_state(), number % 2
        while not position.is_terminal():
            if position.current_player() == seat:
                (move,) = agent.predict({f"player_{seat}": seen_by(seat, position)}).values()
            else:
                move = search(game, rollouts).step(position)
            position.apply_action(move)
        outcomes.append(1 - int(np.sign(position.returns()[seat])))
    return np.bincount(outcomes, minlength=3)


def set_aside(seeds: list[int], out: Path) -> None:
    rows = []
    for name, game in SET_ASIDE.items():
        for seed in seeds:
            env = partial(Spiel, game)
            agent, result = trained("ppo", env, out / game.partition("(")[0], seed, 1_000_000)
            search.cache_clear()
            games = [totals(parlkit.evaluate(agent, env, 1_000, seed=FRESH))]
            games += [against_search(agent, game, rollouts) for rollouts in (100, 1_000)]
            rows.append([name, seed, *cost(result), *map(shown, games)])
    header = ["Game", "Seed", "Moves", "Seconds", "Against a random player", "Against 100 rollouts", "Against 1,000"]
    publish("games-set-aside", header, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["tic_tac_toe", "connect_four", "poker", "set_aside"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[23, 24, 25])
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"), help="where the runs go")
    given = parser.parse_args()
    globals()[given.part](given.seeds, given.out)
