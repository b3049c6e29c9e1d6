"""Runs the programs in examples/parl under parlkit.compat, and checks that they learn. Three use Ray."""

import argparse
import re
import subprocess
import sys
import tempfile
from statistics import median

from report import ROOT, publish

TABLES = {  # each program with the least median return; CQL reads what SAC's run saved
    "parl": [
        (["policy_gradient.py"], 150),
        (["dqn.py"], 150),
        *((["pendulum.py", "--algorithm", name], -250) for name in ("DDPG", "TD3", "SAC", "CQL")),
    ],
    "parl-more": [
        *(([f"{name}.py"], 150) for name in ("ppo", "a2c", "impala", "es")),
        (["ppo.py", "--env", "Pendulum-v1"], -250),
        (["pendulum.py", "--algorithm", "OAC"], -250),
    ],
    "parl-teams": [(["maddpg.py"], -40)],
}


def score(words: list[str], seed: int, folder: str) -> float:
    command = [sys.executable, "-m", "parlkit.compat", ROOT / "examples/parl" / words[0], *words[1:], f"--seed={seed}"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode or "eagerly" in done.stderr:
        sys.exit(f"{' '.join(words)} failed, or was not compiled:\n{done.stderr}")
    return float(re.findall(r"Return (\S+)", done.stdout)[-1])


def scores_of(table: str, seed: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        return [score(words, seed, folder) for words, _ in TABLES[table]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", choices=list(TABLES), default="parl")
    parser.add_argument("--seeds", type=int, default=3, help="how many")
    given = parser.parse_args()
    table, seeds, rows, misses = given.table, range(given.seeds), [], []
    by_seed = [scores_of(table, seed) for seed in seeds]
    for (words, least), scores in zip(TABLES[table], zip(*by_seed, strict=True), strict=True):
        rows.append([f"`{' '.join(words)}`", ", ".join(f"{each:g}" for each in scores), f"median {least}"])
        misses += [" ".join(words)] * (median(scores) < least)
    publish(
        table,
        ["Program", f"Return of seeds 0 to {seeds[-1]}" if seeds[-1] else "Return of seed 0", "Target"],
        rows,
        misses,
    )
