"""Learn a board game by self-play, and then play against the policy at the terminal.

    python examples/games/play.py
    python examples/games/play.py --game connect_four --steps 2000000 --first

A second command with the same --logdir skips the training. It needs the `pettingzoo` extra.
"""

import argparse
from pathlib import Path

import numpy as np
import pettingzoo

import parlkit

GAMES = {"tictactoe": "classic/tictactoe-v3", "connect_four": "classic/connect_four-v3"}


def show(obs: dict) -> None:
    """An observation has a plane of the player's own pieces, and one of the other's."""
    cells = np.array([".", "X", "O"])[obs["observation"] @ [1, 2]]
    numbers = np.arange(1, len(obs["action_mask"]) + 1).astype(str)
    if len(numbers) == cells.size:  # a move is a cell
        cells = np.where(cells == ".", numbers.reshape(cells.shape), cells)
    else:  # a move is a column
        cells = np.vstack([numbers, cells])
    print("", *(" ".join(row) for row in cells), sep="\n")


def ask(obs: dict) -> int:
    show(obs)
    legal = [str(move + 1) for move in np.flatnonzero(obs["action_mask"])]
    while (answer := input("You are X. Your move: ").strip()) not in legal:
        print(f"Pick one of {', '.join(legal)}.")
    return int(answer) - 1


def play(agent: parlkit.Agent, env: pettingzoo.AECEnv, first: bool) -> None:
    env.reset()
    person = env.possible_agents[0 if first else 1]
    while not any(env.terminations.values()):
        mover = env.agent_selection
        obs = env.observe(mover)
        env.step(ask(obs) if mover == person else agent.predict({mover: obs})[mover])
    show(env.observe(person))
    print({1: "You win.", 0: "It is a draw.", -1: "The policy wins."}[env.rewards[person]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--game", choices=GAMES, default="tictactoe")
    parser.add_argument("--steps", type=int, default=200_000)
    parser.add_argument("--first", action="store_true", help="make the first move yourself")
    parser.add_argument("--logdir")
    given = parser.parse_args()
    logdir = given.logdir or f"runs/{given.game}"
    run = parlkit.train("ppo", GAMES[given.game], steps=given.steps, logdir=logdir, resume=Path(logdir).exists())
    print(run)
    play(parlkit.load(run), pettingzoo.make("aec", GAMES[given.game]), given.first)
