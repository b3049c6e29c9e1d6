"""Compares this code with a release, on this machine: the weights that each algorithm ends with, and the speed.

    python benchmarks/releases.py weights    # the command and the examples, in about three minutes
    python benchmarks/releases.py speed      # each loop, in turns, in about five minutes; it needs a quiet machine

Defaults have changed since, so each run is given the config.json of the release's run.
It exits with an error if a weight differs in any bit, or if a speed misses its target.
"""

import argparse
import io
import json
import os
import runpy
import shlex
import subprocess
import sys
import tarfile
import tempfile
import zlib
from contextlib import ExitStack
from pathlib import Path
from statistics import quantiles

from peers import cases
from peers.cases import OURS
from peers.workers import started_with
from report import ROOT, publish

RELEASE, WINDOWS, SECONDS = "51142f9", 51, 0.2
LOOPS = "small", "wide", "qrdqn", "her", "sac", "discrete", "cql", "nature", "predict"
LEAST_RATIO, LEAST_RATIOS = 0.95, {"small": 1.3}
_ANY = "--seed 3 --quiet --final_episodes 1 --eval_episodes 1 --eval_max_steps 20"
_ONLINE, _OFFLINE = f"{_ANY} --steps 700 --warmup 200 --eval_every 300", f"{_ANY} --updates 200 --estimate_updates 0"
_LOGS = ROOT / "tests/formats/v1"
_DISCRETE, _CONTINUOUS = (
    f"{_OFFLINE} --data {shlex.quote(str(_LOGS / name))}.hdf5" for name in ("masks", "temperature")
)
_CLIPPED = "--clip_norm 0.5 --clip_value 0.1 --adam_epsilon 1e-5 --lr_schedule cosine --lr_end 1e-4"
CASES = [  # an algorithm, the example that should match it, and its flags
    ("dqn", "dqn", _ONLINE),
    ("dqn", "dqn", f"{_ONLINE} --env CartPole-v1 --prioritized --num_envs 3 --tau 0.3 {_CLIPPED}"),
    ("dqn", "dqn", f"{_ONLINE} --env Taxi-v4 --engine eager"),
    ("dqn", "dqn", f"{_ONLINE} --env parlkit/BitFlip-v0 --her episode"),
    ("dqn", None, f"{_ONLINE} --preset reference"),
    ("dqn", "dqn", f"{_ONLINE} --model {shlex.quote(str(ROOT))}/examples/custom_model/train.py:ResidualQ"),
    ("qrdqn", "qrdqn", f"{_ONLINE} --env Acrobot-v1"),
    ("qrdqn", "qrdqn", f"{_ONLINE} --env ALE/Breakout-v5"),
    ("ddpg", "ddpg", f"{_ONLINE} --actor_lr 7e-4 --noise_kind ou {_CLIPPED}"),
    ("ddpg", "her", f"{_ONLINE} --env FetchPush-v4 --gamma 0.9"),
    ("td3", None, f"{_ONLINE} --actor_lr 7e-4 --policy_freq 3 --lr_end 1e-4"),
    ("sac", None, _ONLINE),
    ("sac", None, f"{_ONLINE} --preset reference --env MountainCarContinuous-v0"),
    ("hdqn", "hdqn", f"{_ONLINE} --meta_lr 0.01"),
    ("hdqn", "hdqn", f"{_ONLINE} --env MountainCar-v0 --subgoal_features 0"),
    ("cql", "cql", _DISCRETE),
    ("cql", "cql", f"{_CONTINUOUS} --lagrange_thresh 2 --cloning_updates 50"),
    ("bc", None, _DISCRETE),
    ("bc", None, _CONTINUOUS),
]


def print_checksums(code: str, released_runs: str | None) -> None:
    """Of each case's last weights. It runs in a process whose `parlkit` is that in `code`."""
    import parlkit.cli

    assert Path(parlkit.__file__).is_relative_to(code)
    found = {}
    for index, (algorithm, example, flags) in enumerate(CASES):
        for route in ["command", *[example] * bool(example and released_runs)]:
            config = [f"--config={released_runs}/{index}-command/config.json"] if released_runs else []
            sys.argv = ["train.py", *config, *shlex.split(flags), "--logdir", f"{index}-{route}"]
            if route == "command":
                parlkit.cli.main(["train", algorithm, *sys.argv[1:]])
            else:
                runpy.run_path(f"{code}/examples/{route}/train.py", run_name="__main__")
            model = flags.partition("--model ")[2]
            weights = parlkit.load(sys.argv[-1], model=shlex.split(model)[0] if model else None).get_weights()
            found[sys.argv[-1]] = zlib.crc32(b"".join(array.tobytes() for array in weights.values()))
    print(json.dumps(found))


def weights(release: Path) -> list[str]:
    found = []
    for code, runs, released_runs in (release, "then", None), (ROOT, "now", str(release / "then")):
        call = f"import releases; releases.print_checksums({str(code)!r}, {released_runs!r})"
        (folder := release / runs).mkdir()
        done = subprocess.run([sys.executable, "-c", call], cwd=folder, env=_using(code), capture_output=True)
        if done.returncode:
            sys.exit(done.stderr.decode()[-3_000:])
        found.append(json.loads(done.stdout.splitlines()[-1]))
    then, now = found
    other = [run for run, checksum in now.items() if checksum != then[f"{run.partition('-')[0]}-command"]]
    print(f"{len(now) - len(other)} of {len(now)} runs, in {len(CASES)} cases, end with the release's weights.")
    return [f"the weights of case {run}" for run in other]


def speed(release: Path) -> list[str]:
    rows, misses = [], []
    for name in LOOPS:
        with ExitStack() as stack:
            workers = []
            for code in (release, ROOT):
                command = [sys.executable, "-m", "peers.on_parlkit", OURS, name]
                workers.append(stack.enter_context(started_with(OURS, command, 1, _using(code))))
                workers[-1].ready()
            rates = [[worker.rate(SECONDS) for worker in workers] for _ in range(WINDOWS)]
        (low, middle, high), least = quantiles([now / then for then, now in rates]), LEAST_RATIOS.get(name, LEAST_RATIO)
        rows.append([cases.CASES[name].title, f"**{middle:.2f}** ({low:.2f} to {high:.2f})", least])
        misses += [f"the speed of {cases.CASES[name].title}"] * (middle < least)
    publish("release", ["Case", "Rate over the release's: median (quartiles)", "Target"], rows)
    return misses


def _using(code: Path) -> dict[str, str]:
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(code), str(ROOT / "benchmarks")])}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["weights", "speed"])
    parser.add_argument("--commit", default=RELEASE, help=f"the release [{RELEASE}]")
    given = parser.parse_args()
    archive = subprocess.run(["git", "archive", given.commit, "parlkit"], cwd=ROOT, check=True, stdout=subprocess.PIPE)
    with tempfile.TemporaryDirectory() as checkout, tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(checkout, filter="data")
        missed = {"weights": weights, "speed": speed}[given.part](Path(checkout).resolve())
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)
