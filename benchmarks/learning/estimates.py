"""Sets fitted Q evaluation beside true returns, for the policies that `offline.py mixed` trained. Run that first."""

import argparse
import sys
from pathlib import Path
from statistics import fmean

import gymnasium
from report import publish

import parlkit
from learning.offline import EXPERTS, cloning, halves, reading
from learning.presets import EVALUATION_SEED, folder_of
from parlkit import datasets, recipes

GAMMA, EPISODES = 0.99, 200


def discounted_return(agent: parlkit.Agent, env: gymnasium.Env, seed: int) -> float:
    (obs, info), total, weight, done = env.reset(seed=seed), 0.0, 1.0, False
    while not done:
        obs, reward, terminated, truncated, info = env.step(agent.predict(obs, info.get("action_mask")))
        total, weight, done = total + weight * float(reward), weight * GAMMA, terminated or truncated
    return total


def main(out: Path) -> None:
    rows, misses = [], []
    for name in EXPERTS:
        files, env, pairs = halves(name, out), gymnasium.make(name), []
        data, task = datasets.load(files, name), reading(name, *files)
        for each in (task, cloning(task)):
            run = folder_of(each, out) / "trial-000" / "seed-0"
            if not (run / "result.json").exists():
                sys.exit(f"There is no finished run in {run}. First run: python benchmarks learning.offline mixed")
            agent = parlkit.load(run)
            found = recipes.estimate(agent, data, gamma=GAMMA)
            true = fmean(discounted_return(agent, env, EVALUATION_SEED + index) for index in range(EPISODES))
            figures = (f"{figure:.4g}" for figure in (found.value, true, found.logged))
            rows.append([name, each.algorithm, *figures, "yes" if found.warnings else "no"])
            pairs.append((found.value, true))
        misses += [f"{name} is ranked wrongly"] * ((pairs[0][0] > pairs[1][0]) != (pairs[0][1] > pairs[1][1]))
    publish("estimates", ["Env", "Policy", "Estimated", "True", "The data's", "Warned"], rows, misses)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"), help="where the runs are")
    main(parser.parse_args().out / "mixed")
