"""Sets d3rlpy's IQL and TD3+BC beside ours, on two files of locomotion.py and with as many updates.

    python benchmarks learning.offline_peers

It resumes if run again, and exits with an error if one of ours is behind.
"""

import argparse
import json
import subprocess
from pathlib import Path
from statistics import fmean, median

from peers.cases import D3RLPY
from peers.venvs import python_of
from report import ROOT, publish

import parlkit
from learning import locomotion
from learning.presets import EVALUATION_SEED, train
from learning.suites import UNSEEN, Task

FILES = [("Hopper-v5", "medium"), ("HalfCheetah-v5", "medium-replay")]
ALGORITHMS, UPDATES, EPISODES = ("iql", "td3bc"), 50_000, 20
SETTINGS = {"published": "d3rlpy, as published", "ours": "d3rlpy, with our settings"}


def ours(algorithm: str, env: str, file: Path, out: Path, workers: int) -> tuple[list[float], float]:
    """Each seed's return, and the median seconds."""
    flags = [f"--data={file}", f"--updates={UPDATES}", "--eval_every=0", "--final_episodes=1"]
    runs = train(Task(algorithm, env, seeds=UNSEEN[:3], flags=flags), out / "beside-d3rlpy", workers)
    returns = [parlkit.evaluate(parlkit.load(run), env, EPISODES, seed=EVALUATION_SEED).mean for run in runs]
    return returns, median(json.loads((run / "result.json").read_text())["seconds"] for run in runs)


def theirs(algorithm: str, env: str, file: Path, settings: str, out: Path) -> dict[str, float]:
    """The `return` and the `seconds` of one seed."""
    result = out / "d3rlpy" / f"{algorithm}-{env}-{settings}.json"
    if not result.exists():
        result.parent.mkdir(parents=True, exist_ok=True)
        given = {"algorithm": algorithm, "env": env, "data": file, "result": result, "settings": settings}
        given |= {"updates": UPDATES, "seed": UNSEEN[0], "episodes": EPISODES, "evaluation_seed": EVALUATION_SEED}
        script = ROOT / "benchmarks" / "peers" / "offline_on_d3rlpy.py"
        flags = [f"--{name}={value}" for name, value in given.items()]
        subprocess.run([python_of(D3RLPY, out / "venvs"), script, *flags], check=True)
    return json.loads(result.read_text())


def main(out: Path, workers: int) -> None:
    rows, misses = [], []
    for env, kind in FILES:
        (file,) = locomotion.files_of(env, kind, out)
        for algorithm in ALGORITHMS:
            returns, seconds = ours(algorithm, env, file, out, workers)
            others = [theirs(algorithm, env, file, settings, out) for settings in SETTINGS]
            own = f"{fmean(returns):,.0f} ({', '.join(f'{each:.0f}' for each in returns)}) in {seconds:.0f} s"
            cells = [f"{other['return']:,.0f} in {other['seconds']:.0f} s" for other in others]
            rows.append([f"{env}, {kind}", algorithm, own, *cells])
            if max(returns) < max(other["return"] for other in others):  # level is within the range of our seeds
                misses.append(f"{env}, {algorithm}: every seed of ours is behind")
    publish("d3rlpy", ["Data", "Algorithm", "parlkit: mean (each seed)", *SETTINGS.values()], rows, misses)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"), help="where the runs go")
    parser.add_argument("--workers", type=int, default=2, help="runs at a time")
    arguments = parser.parse_args()
    main(arguments.out, arguments.workers)
