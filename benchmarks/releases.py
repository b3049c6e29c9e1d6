"""Compares this code with an earlier commit, on this machine: the weights that each algorithm ends with, and the speed.

    python benchmarks/releases.py weights --commit HEAD~3    # in about three minutes
    python benchmarks/releases.py speed --commit HEAD~3      # in about five; it needs a quiet machine

Each case is trained by the earlier commit's command. This code then trains it by its own command and its example, and
resumes the earlier commit's run from the middle. It exits with an error if a weight differs in any bit, or if a loop is
over 5% slower.
"""

import argparse
import io
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import traceback
import zlib
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean, quantiles

from peers import cases
from peers.cases import OURS
from peers.workers import started_with
from report import ROOT

WINDOWS, SECONDS, LEAST_RATIO = 81, 0.08, 0.95
LOOPS = cases.CASES | cases.DEFAULT_LOOPS
_ANY = "--seed 3 --quiet --final_episodes 1 --eval_episodes 1 --eval_max_steps 20"
_ONLINE = f"{_ANY} --steps 700 --warmup 200 --eval_every 300 --checkpoint_every 450"
_ON_POLICY = f"{_ANY} --steps 900 --warmup 1 --update_every 128 --num_envs 4 --eval_every 300 --checkpoint_every 600"
_TEAM = f"{_ONLINE} --num_envs 2 --update_every 8"
_OFFLINE = f"{_ANY} --updates 200 --estimate_updates 0 --checkpoint_every 130"
_DISCRETE, _CONTINUOUS = (
    f"{_OFFLINE} --data {shlex.quote(str(ROOT / 'tests/formats/v1' / name))}.hdf5" for name in ("masks", "temperature")
)
_CLIPPED = "--clip_norm 0.5 --clip_value 0.1 --adam_epsilon 1e-5 --lr_schedule cosine --lr_end 1e-4"
_GRU, _LSTM = (f"--recurrent {cell} --recurrent_size 8 --sequence_length 4" for cell in ("gru", "lstm --last_action"))
_EXAMPLES = shlex.quote(str(ROOT / "examples"))


def _task(kind: str, observation: str, action: str, mask: str = "none") -> str:
    return f"--env fuzzing.tasks:{kind} --env_kwargs observation={observation} action={action} mask={mask}"


CASES = {  # an algorithm, the example that should match it, and its flags
    "dqn": ("dqn", "dqn", _ONLINE),
    "dqn-prioritized": ("dqn", "dqn", f"{_ONLINE} --env CartPole-v1 --prioritized --num_envs 3 --tau 0.3 {_CLIPPED}"),
    "dqn-eager": ("dqn", None, f"{_ONLINE} --env Taxi-v4 --engine eager --update_every 8"),
    "dqn-goals": ("dqn", "dqn", f"{_ONLINE} --env parlkit/BitFlip-v0 --her episode"),
    "dqn-reference": ("dqn", None, f"{_ONLINE} --preset reference"),
    "dqn-own": ("dqn", None, f"{_ONLINE} --model {_EXAMPLES}/custom_model/train.py:ResidualQ"),
    "dqn-stacked": ("dqn", None, f"{_ONLINE} {_task('Task', 'camera', 'choice', 'obs')} --frame_stack 3 --num_envs 2"),
    "dqn-recurrent": ("dqn", "dqn", f"{_ONLINE} {_task('Task', 'nested', 'choices', 'info')} {_LSTM} --prioritized"),
    "qrdqn": ("qrdqn", "qrdqn", f"{_ONLINE} --env Acrobot-v1"),
    "qrdqn-atari": ("qrdqn", None, f"{_ONLINE} --env ALE/Breakout-v5 --mem_size 1000"),
    "munchausen": (f"{ROOT}/examples/own_algorithm/munchausen.py:Munchausen", None, f"{_ONLINE} --env Taxi-v4"),
    "ddpg": ("ddpg", "ddpg", f"{_ONLINE} --actor_lr 7e-4 --noise_kind ou {_CLIPPED}"),
    "ddpg-goals": ("ddpg", "her", f"{_ONLINE} --env FetchPush-v4 --gamma 0.9 --hidden 32 32"),
    "ddpg-stacked-goals": ("ddpg", None, f"{_ONLINE} {_task('Task', 'goals', 'locked')} --frame_stack 2 --hidden 16"),
    "td3": ("td3", None, f"{_ONLINE} --actor_lr 7e-4 --policy_freq 3 --lr_end 1e-4"),
    "td3-recurrent": ("td3", None, f"{_ONLINE} {_task('Task', 'kelvin', 'valves')} {_GRU} --num_envs 3"),
    "sac": ("sac", None, _ONLINE),
    "sac-reference": ("sac", None, f"{_ONLINE} --preset reference --env MountainCarContinuous-v0 --hidden 16 16"),
    "sac-recurrent": ("sac", None, f"{_ONLINE} {_LSTM}"),
    "hdqn": ("hdqn", "hdqn", f"{_ONLINE} --meta_lr 0.01"),
    "hdqn-several": ("hdqn", None, f"{_ONLINE} --env MountainCar-v0 --subgoal_features 0 --num_envs 3"),
    "hdqn-key": ("hdqn", None, f"{_ONLINE} --env parlkit/KeyDoor-v0"),
    "ppo": ("ppo", "ppo", f"{_ON_POLICY} --env CartPole-v1 --batch_size 32 --target_kl 0.02"),
    "ppo-stacked": ("ppo", None, f"{_ON_POLICY} {_task('Task', 'image', 'mixed')} --frame_stack 2 --batch_size 64"),
    "ppo-recurrent": ("ppo", None, f"{_ON_POLICY} {_task('Task', 'vector', 'pair', 'method')} {_LSTM} --batch_size 32"),
    "a2c": ("a2c", None, f"{_ON_POLICY} --env Pendulum-v1"),
    "mappo": ("mappo", None, f"{_ON_POLICY} --batch_size 64"),
    "mappo-recurrent": (
        "mappo",
        None,
        f"{_ON_POLICY} {_task('Crowd', 'index', 'choice', 'info')} {_GRU} --batch_size 32",
    ),
    "qmix": ("qmix", "qmix", _TEAM),
    "qmix-recurrent": ("qmix", None, f"{_TEAM} {_task('Crowd', 'nested', 'offset', 'obs')} {_LSTM}"),
    "maddpg": ("maddpg", None, _TEAM),
    "maddpg-continuous": ("maddpg", None, f"{_TEAM} {_task('Crowd', 'vector', 'dials')}"),
    "cql-discrete": ("cql", "cql", _DISCRETE),
    "cql-continuous": ("cql", "cql", f"{_CONTINUOUS} --lagrange_thresh 2 --cloning_updates 50"),
    "iql-discrete": ("iql", None, _DISCRETE),
    "iql-continuous": ("iql", None, _CONTINUOUS),
    "td3bc": ("td3bc", None, _CONTINUOUS),
    "bc-discrete": ("bc", None, _DISCRETE),
    "bc-continuous": ("bc", None, _CONTINUOUS),
}


def print_checksums(code: str, names: list[str], earlier: str | None) -> None:
    """Of each run's last weights and score. It runs in a process whose `parlkit` is that in `code`."""
    import parlkit.cli
    from parlkit import storage

    assert Path(parlkit.__file__).is_relative_to(code)
    found = {}
    for name in names:
        algorithm, example, flags = CASES[name]
        routes = ["command"] if earlier is None else ["command", "resumed", *filter(None, [example])]
        for route in routes:
            run = Path(f"{name}.{route}")
            sys.argv = ["train.py", *shlex.split(flags), "--logdir", str(run)]
            if earlier and route != "resumed":  # the same settings, where a default has changed
                sys.argv += ["--config", f"{earlier}/{name}.command/config.json", "--trust_config"]
            if route == "resumed":
                shutil.copytree(f"{earlier}/{name}.command", run)
                max((run / "checkpoints").glob("*.safetensors")).unlink()
                sys.argv.append("--resume")
            try:
                if route == example:
                    runpy.run_path(f"{code}/examples/{route}/train.py", run_name="__main__")
                else:
                    parlkit.cli.main(["train", algorithm, *sys.argv[1:]])
            except (Exception, SystemExit):
                traceback.print_exc(limit=-6)
                found[str(run)] = None
                continue
            weights = storage.load(run / "last.safetensors")["policy"]["weights"]
            result = storage.read_json(run / "result.json")
            assert result["updates"], f"{run} took no update, so it shows nothing."
            found[str(run)] = (
                zlib.crc32(b"".join(weights[key].tobytes() for key in sorted(weights))),
                result["return_mean"],
            )
    print(json.dumps(found))


def weights(earlier: Path, names: list[str]) -> list[str]:
    (then := earlier / "runs").mkdir(exist_ok=True)
    known = json.loads((then / "checksums.json").read_text()) if (then / "checksums.json").exists() else {}
    known |= _checksums(earlier, then, [name for name in names if not known.get(f"{name}.command")], None)
    (then / "checksums.json").write_text(json.dumps(known))
    with tempfile.TemporaryDirectory() as scratch:
        now = _checksums(ROOT, Path(scratch), names, str(then))
    other = [run for run, found in now.items() if not found or found != known[f"{run.partition('.')[0]}.command"]]
    print(f"{len(now) - len(other)} of {len(now)} runs, in {len(names)} cases, end with the same weights and score.")
    return other


def _checksums(code: Path, folder: Path, names: list[str], earlier: str | None) -> dict:
    if not names:
        return {}
    call = f"import releases; releases.print_checksums({str(code)!r}, {names!r}, {earlier!r})"
    done = subprocess.run([sys.executable, "-c", call], cwd=folder, env=_using(code), capture_output=True, text=True)
    found = {} if done.returncode else json.loads(done.stdout.splitlines()[-1])
    if not found or not all(found.values()):
        print(done.stderr[-6_000:], file=sys.stderr)
    return found or sys.exit(f"The code in {code} failed.")


def speed(earlier: Path, names: list[str]) -> list[str]:
    misses, ratios = [], []
    for name in names:
        with ExitStack() as stack:
            workers = []
            for code in (earlier, ROOT):
                command = [sys.executable, "-m", "peers.on_parlkit", OURS, name]
                workers.append(stack.enter_context(started_with(OURS, command, 1, _using(code))))
                workers[-1].ready()
            rates = [[worker.rate(SECONDS) for worker in workers] for _ in range(WINDOWS)]
        low, middle, high = quantiles([now / then for then, now in rates])
        print(f"{LOOPS[name].title}: {middle:.2f} times as fast (quartiles {low:.2f} to {high:.2f})", flush=True)
        if middle < LEAST_RATIO:
            misses.append(name)
        ratios.append(middle)
    print(f"Geometric mean: {geometric_mean(ratios):.2f}")
    return misses


def _using(code: Path) -> dict[str, str]:
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(code), str(ROOT / "benchmarks")])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["weights", "speed"])
    parser.add_argument("--commit", default="HEAD", help="the commit to compare with [HEAD]")
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases to run, by name")
    parser.add_argument("--keep", type=Path, help="a folder that keeps that commit's code and runs for the next time")
    given = parser.parse_args()
    compare, every = {"weights": (weights, CASES), "speed": (speed, LOOPS)}[given.part]
    with tempfile.TemporaryDirectory() as scratch:
        commit = subprocess.check_output(["git", "rev-parse", given.commit], cwd=ROOT, text=True).strip()
        earlier = Path(given.keep or scratch, commit).resolve()
        if not earlier.exists():
            archive = subprocess.check_output(["git", "archive", commit, "parlkit"], cwd=ROOT)
            with tarfile.open(fileobj=io.BytesIO(archive)) as files:
                files.extractall(earlier, filter="data")
        missed = compare(earlier, [name for name in every if re.search(given.only, name)])
    sys.exit(f"Missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
