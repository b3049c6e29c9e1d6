"""Times parlkit beside Stable-Baselines3, SBX and d3rlpy, and writes the tables and the chart in docs/.

    python benchmarks/compare.py           # all of it, in about 40 minutes
    python benchmarks/compare.py loops     # or one part: loops, ppo, recurrent, footprint or solved

It needs Linux, 2 cores, a quiet machine and 5 GB of disk for the venvs. It exits with an error if a target is missed.
"""

import argparse
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import psutil
from peers import chart
from peers.cases import CASES, D3RLPY, OURS, PEERS, ROOFLINE, SB3, SBX, SOLVED, UNSOLVED
from peers.workers import on_case, started
from report import IMAGES, ROOT, publish

import parlkit

REPEATS, WINDOW, STARTS, SEEDS = 9, 1.0, 5, range(20, 23)
NEAR = 1.1  # where nothing more is asked, a peer may be better by this factor
LEAST_RATIOS = {("small", SB3): 5.0, ("small", D3RLPY): 5.0, ("small", SBX): 1.0}
LEAST_RATIOS |= {("wide", SB3): 1.5, ("wide", D3RLPY): 1.5}


def spread(values: Sequence[float]) -> str:
    middle, low, high = (f"{x:,.{0 if x >= 100 else 1}f}" for x in (median(values), min(values), max(values)))
    return f"{middle} ({low} to {high})"


def least_ratio(name: str, peer: str) -> float:
    ahead = peer != SBX and name not in ("nature", "predict")
    return LEAST_RATIOS.get((name, peer), 1.0 if ahead else 1 / NEAR)


def rates_of(
    name: str, cores: int, venvs: Path, others: Sequence[str] = (ROOFLINE,)
) -> tuple[dict[str, list[float]], float]:
    """The libraries take turns, and each waits while another runs. Also gives the share of their time stolen."""
    with ExitStack() as stack:
        workers = []
        for library in (OURS, *CASES[name].peers, *others):
            workers.append(stack.enter_context(on_case(library, name, cores, venvs)))
            workers[-1].ready()
        before, start = psutil.cpu_times().steal, time.perf_counter()
        rounds = [[worker.rate(WINDOW) for worker in workers] for _ in range(REPEATS)]
        stolen = (psutil.cpu_times().steal - before) / (cores * (time.perf_counter() - start))
    return {worker.library: list(own) for worker, own in zip(workers, zip(*rounds, strict=True), strict=True)}, stolen


def loops(venvs: Path) -> list[str]:
    rows, misses, medians = [], [], {}
    for name, case in [each for each in CASES.items() if each[1].algorithm != "ppo"]:
        for cores in case.cores:
            rates, stolen = rates_of(name, cores, venvs)
            ratios = {other: median(x / y for x, y in zip(rates[OURS], rates[other], strict=True)) for other in rates}
            peers = [f"{spread(rates[peer])}, **{ratios[peer]:.2f}x**" if peer in rates else "" for peer in PEERS]
            shares = f"{ratios[ROOFLINE]:.0%}", f"{stolen:.0%}"
            rows.append([case.title, cores, spread(rates[OURS]), *peers, spread(rates[ROOFLINE]), *shares])
            print(*rows[-1], sep=" | ", flush=True)
            slow = [peer for peer in case.peers if ratios[peer] < least_ratio(name, peer)]
            misses += [f"{case.title} on {cores}: {least_ratio(name, peer):.2g} times {peer}" for peer in slow]
            medians[case.title, cores] = {library: median(own) for library, own in rates.items()}
    chart.draw(medians, IMAGES / "compare.png")
    publish("loops", ["Case", "Cores", OURS, *PEERS, "Roofline", "Our share of it", "Stolen"], rows)
    return misses


def on_policy(name: str, least_ratios: dict[str, float], venvs: Path) -> list[str]:
    rates, _ = rates_of(name, 1, venvs, others=())
    ratios = {other: median(x / y for x, y in zip(rates[OURS], rates[other], strict=True)) for other in rates}
    rows = [[library, spread(own), f"{ratios[library]:.2f}"] for library, own in rates.items()]
    publish(f"{name}-speed", ["", "Steps a second", "parlkit's over that"], rows)
    return [f"{name}: {least} times {peer}" for peer, least in least_ratios.items() if ratios[peer] < least]


def ppo(venvs: Path) -> list[str]:
    return on_policy("ppo", {SB3: 3, SBX: 2}, venvs)


def recurrent(venvs: Path) -> list[str]:
    return on_policy("recurrent", {SB3: 2}, venvs)


def footprint(venvs: Path) -> list[str]:
    libraries = OURS, *PEERS
    seconds, megabytes = ({library: [] for library in libraries} for _ in range(2))
    for _ in range(1 + STARTS):  # the first warms the disk's cache
        for library in libraries:
            with on_case(library, "small", 1, venvs) as worker:
                seconds[library].append(worker.ready())
                worker.rate(WINDOW)
                megabytes[library].append(worker.megabytes)
    figures = {"Seconds from the command to the first updates": seconds, "Peak resident memory, MB": megabytes}
    rows = [[title, *(spread(own[1:]) for own in each.values())] for title, each in figures.items()]
    publish("footprint", ["", *libraries], rows)
    ours, *others = (median(own[1:]) for own in megabytes.values())
    return ["peak memory within 10% of the least"] * (ours > NEAR * min(others))


def solve(library: str, seed: int, venvs: Path) -> tuple[float, bool]:
    own = [ROOT / "examples/dqn/train.py", "--env", "MountainCar-v0", "--seed", seed, "--logdir", "run"]
    with started(library, own if library == OURS else ["-m", "peers.solve_on_sb3", library, seed], 1, venvs) as process:
        seconds, code = process.finish((0, UNSOLVED))
        if library == OURS:
            policy = parlkit.load(process.folder / "run")
            return seconds, parlkit.evaluate(policy, "MountainCar-v0", 100, seed=2_000).mean >= SOLVED
    return seconds, code != UNSOLVED


def solved(venvs: Path) -> list[str]:
    runs: dict[str, list[tuple[float, bool]]] = {OURS: [], SB3: [], SBX: []}
    for seed in SEEDS:
        for library, own in runs.items():
            own.append(solve(library, seed, venvs))
    medians = {library: median(seconds for seconds, _ in own) for library, own in runs.items()}
    rows = [
        [
            library,
            ", ".join(f"{seconds:.1f}{'' if done else ' (unsolved)'}" for seconds, done in own),
            f"{medians[library]:.1f}",
            f"{medians[library] / medians[OURS]:.1f}",
        ]
        for library, own in runs.items()
    ]
    publish("solved", ["", f"Seconds, seeds {SEEDS[0]} to {SEEDS[-1]}", "Median", "Times parlkit's"], rows)
    return ["every seed solves MountainCar"] * (not all(done for _, done in runs[OURS]))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (loops, ppo, recurrent, footprint, solved)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", nargs="?", choices=list(parts))
    parser.add_argument("--venvs", type=Path, default=Path("runs/venvs"), help="where the libraries are installed")
    given = parser.parse_args()
    missed = [miss for name, part in parts.items() if given.part in (None, name) for miss in part(given.venvs)]
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)
