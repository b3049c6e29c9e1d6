"""Sets and graphs, on default settings apart from gamma.

python benchmarks learning.sets picking | highway | growth

`highway` needs `pip install highway-env`.
"""

import argparse
import multiprocessing
import resource
import runpy
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from report import ROOT, publish
from tasks import sets

import parlkit

SEEDS, FRESH, EPISODES = (20, 21, 22), 2_000, 1_000
TOURS = runpy.run_path(str(ROOT / "examples" / "sets" / "tours.py"))
HIGHWAY = "highway_env:highway-fast-v0"


def trained(algorithm: str, env: Any, seed: int, steps: int, **settings: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        quickly = {"eval_every": 0, "final_episodes": 1, "quiet": True}
        run = parlkit.train(algorithm, env, seed=seed, steps=steps, logdir=Path(folder, "run"), **quickly, **settings)
        return parlkit.load(run)


def score(policy: Any, env: Any, episodes: int = EPISODES) -> float:
    return parlkit.evaluate(policy, env, episodes, seed=FRESH).mean


def figures(scores: list[float]) -> list[str]:
    return [", ".join(f"{each:.4g}" for each in scores), f"**{np.median(scores):.4g}**"]


def picking() -> None:
    rows, misses = [], []

    def add(task: str, algorithm: str, steps: int, scores: list[float], rule: float, least: float) -> None:
        rows.append([task, algorithm, f"{steps:,}", *figures(scores), f"{rule:.4g}"])
        print(*rows[-1], sep=" | ", flush=True)
        if np.median(scores) <= least:
            misses.append(f"{algorithm} on {task}")

    queues = {"Jobs": sets.Jobs, "Jobs, in queues three times as long": sets.long_queues}
    rules = {env: score(sets.shortest_weighted_first, env) for env in queues.values()}
    for algorithm, steps in ("ppo", 100_000), ("dqn", 100_000):
        agents = [trained(algorithm, sets.Jobs, seed, steps, pick_from="obs", gamma=0.9) for seed in SEEDS]
        for task, env in queues.items():
            add(task, algorithm, steps, [score(agent, env) for agent in agents], rules[env], rules[env])
    agents = [trained("ppo", TOURS["Tours"], seed, 1_000_000, pick_from="cities", gamma=1.0) for seed in SEEDS]
    for cities, episodes, least in (20, EPISODES, -4.2), (60, 200, -np.inf):
        env = partial(TOURS["Tours"], cities)
        scores = [score(agent, env, episodes) for agent in agents]
        add(f"Tours of {cities} cities", "ppo", 1_000_000, scores, score(TOURS["nearest"], env, episodes), least)
    best = score(sets.shortest_path, sets.Routing)
    for task, with_edges in ("Routing", True), ("Routing, without the edges", False):
        env = partial(sets.Routing, with_edges=with_edges)
        agents = [trained("ppo", env, seed, 60_000, pick_from="obs", gamma=1.0) for seed in SEEDS]
        add(task, "ppo", 60_000, [score(agent, env) for agent in agents], best, 1.1 * best if with_edges else -np.inf)
    publish("picking", ["Task", "Algorithm", "Steps", "Return of each seed", "Median", "The rule"], rows, misses)


def highway() -> None:
    rows = []
    for network, settings in ("flat", {}), ("`--entities obs`", {"entities": ["obs"]}):
        agents = [trained("dqn", HIGHWAY, seed, 5_000, gamma=0.8, **settings) for seed in SEEDS]
        rows.append([network, *figures([score(agent, HIGHWAY, 30) for agent in agents])])
    publish("highway", ["Network", "Return of each seed", "Median"], rows)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6  # on Linux


def one_size(kind: str, size: int) -> tuple[float, float]:
    """An update's milliseconds, and the megabytes by which updates raise the process's peak."""
    env = partial(sets.Routing, size, with_edges=kind == "graph")
    settings = parlkit.recipes.resolve(parlkit.recipes.DQNSettings, {"env": env, "pick_from": "obs", "mem_size": 1_000})
    source = settings.make_source()
    agent = settings.new_agent(source)
    with source.open(seed=0) as envs:
        envs.reset()
        for _ in range(300):
            envs.send(agent.act(envs.obs, True, envs.mask))
            agent.observe(envs.receive()[0])
    before = peak_megabytes()
    agent.update_many(70)  # past the audits of its first 64
    started = time.perf_counter()
    for _ in range(50):
        agent.update()
    return 20 * (time.perf_counter() - started), peak_megabytes() - before


def growth() -> None:
    rows, misses, sizes = [], [], (20, 50, 100, 200)
    for kind in "set", "graph":
        with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
            times, memory = np.transpose(pool.starmap(one_size, [(kind, size) for size in sizes], chunksize=1))
        rows.append([kind, *(f"{ms:.1f} ms, {mb:.0f} MB" for ms, mb in zip(times, memory, strict=True))])
        if max(times[-1] / times[0], memory[-1] / memory[0]) > 1.3 * sizes[-1] / sizes[0]:
            misses.append(f"a {kind}'s update grows faster than its size")
    publish("set-growth", ["", *(f"{size} entities" for size in sizes)], rows, misses)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["picking", "highway", "growth"])
    globals()[parser.parse_args().part]()
