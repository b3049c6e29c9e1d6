"""Times parlkit beside Stable-Baselines3, SBX and d3rlpy, and writes the tables and the chart in docs/.

    python benchmarks speed.compare           # all of it, in about 40 minutes
    python benchmarks speed.compare loops     # or one part: loops, more, rltools, onednn, precision or footprint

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
from peers.cases import CASES, D3RLPY, OURS, PEERS, RLTOOLS, ROOFLINE, SB3, SBX
from peers.workers import on_case
from report import IMAGES, publish

REPEATS, WINDOW, STARTS = 9, 1.0, 5
NEAR = 1.1  # where nothing more is asked, a peer may be better by this factor
LEAST_RATIOS = {("small", SB3): 5.0, ("small", D3RLPY): 5.0, ("small", SBX): 1.0}
LEAST_RATIOS |= {("wide", SB3): 1.5, ("wide", D3RLPY): 1.5}
SIDE_CASES = {"ppo": {SB3: 3, SBX: 2}, "recurrent": {SB3: 2}, "dropout": {SB3: 2}}  # no roofline; the least ratios
RLTOOLS_CASES = "small-sac", "swing"
WIDE_CASES = "wide", "qrdqn", "her", "sac", "cql", "nature"


def spread(values: Sequence[float]) -> str:
    middle, low, high = (f"{x:,.{0 if x >= 100 else 1}f}" for x in (median(values), min(values), max(values)))
    return f"{middle} ({low} to {high})"


def ratio(ours: Sequence[float], theirs: Sequence[float]) -> float:
    return median(x / y for x, y in zip(ours, theirs, strict=True))


def beside(rates: dict[str, list[float]], peer: str) -> str:
    return f"{spread(rates[peer])}, **{ratio(rates[OURS], rates[peer]):.2f}x**" if peer in rates else ""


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
    for name, case in [each for each in CASES.items() if each[0] not in (*SIDE_CASES, *RLTOOLS_CASES)]:
        for cores in case.cores:
            rates, stolen = rates_of(name, cores, venvs)
            ratios = {other: ratio(rates[OURS], rates[other]) for other in rates}
            peers = [beside(rates, peer) for peer in PEERS]
            shares = f"{ratios[ROOFLINE]:.0%}", f"{stolen:.0%}"
            rows.append([case.title, cores, spread(rates[OURS]), *peers, spread(rates[ROOFLINE]), *shares])
            print(*rows[-1], sep=" | ", flush=True)
            slow = [peer for peer in case.peers if ratios[peer] < least_ratio(name, peer)]
            misses += [f"{case.title} on {cores}: {least_ratio(name, peer):.2g} times {peer}" for peer in slow]
            medians[case.title, cores] = {library: median(own) for library, own in rates.items()}
    chart.draw(medians, IMAGES / "compare.png")
    publish("loops", ["Case", "Cores", OURS, *PEERS, "Roofline", "Our share of it", "Stolen"], rows)
    return misses


def more(venvs: Path) -> list[str]:
    rows, misses = [], []
    for name, least_ratios in SIDE_CASES.items():
        rates, _ = rates_of(name, 1, venvs, others=())
        rows.append([CASES[name].title, spread(rates[OURS]), *(beside(rates, peer) for peer in (SB3, SBX))])
        slow = {peer: least for peer, least in least_ratios.items() if ratio(rates[OURS], rates[peer]) < least}
        misses += [f"{name}: {least} times {peer}" for peer, least in slow.items()]
    publish("more-loops", ["Case", OURS, SB3, SBX], rows)
    return misses


def rltools(venvs: Path) -> list[str]:
    rates = {name: rates_of(name, 1, venvs, others=())[0] for name in RLTOOLS_CASES}
    rows = [[CASES[name].title, spread(own[OURS]), beside(own, RLTOOLS)] for name, own in rates.items()]
    publish("rltools", ["Case", OURS, RLTOOLS], rows)
    return []


def in_turns(name: str, venvs: Path, first: dict[str, str], second: dict[str, str]) -> tuple[list[str], float]:
    """The row of a case on parlkit with each of two sets of environment variables, and its ratio."""
    with on_case(OURS, name, 1, venvs, **first) as one, on_case(OURS, name, 1, venvs, **second) as other:
        one.ready(), other.ready()
        rates = list(zip(*((one.rate(WINDOW / 4), other.rate(WINDOW / 4)) for _ in range(4 * REPEATS)), strict=True))
    return [CASES[name].title, *map(spread, rates), f"**{ratio(*rates):.2f}x**"], ratio(*rates)


def onednn(venvs: Path) -> list[str]:
    rows = [in_turns(name, venvs, {}, {"PARLKIT_ONEDNN": "0"})[0] for name in WIDE_CASES]
    publish("onednn", ["Case", "With oneDNN", "Without", "Ratio"], rows)
    return []


def precision(venvs: Path) -> list[str]:
    found = {name: in_turns(name, venvs, {"PRECISION": "bfloat16"}, {}) for name in ("sac", "nature")}
    publish("bfloat16", ["Case", "bfloat16", "float32", "Ratio"], [row for row, _ in found.values()])
    return [f"{name}: 1.25 times float32" for name, (_, gain) in found.items() if gain < 1.25]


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


if __name__ == "__main__":
    parts = {part.__name__: part for part in (loops, more, rltools, onednn, precision, footprint)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", nargs="?", choices=list(parts))
    parser.add_argument("--venvs", type=Path, default=Path("runs/venvs"), help="where the libraries are installed")
    given = parser.parse_args()
    missed = [miss for name, part in parts.items() if given.part in (None, name) for miss in part(given.venvs)]
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)
