"""Trains on a real Ray cluster of two nodes, and kills an actor, the second node and the learner on the way.

Each node is a network namespace, and neither has a route out. It needs Linux, unshare, nsenter and ip.
"""

import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from learning.presets import EVALUATION_SEED
from learning.suites import SMALL_PENDULUM
from report import publish

import parlkit
from parlkit.training.logs.metrics import read_metrics
from parlkit.training.saving.folder import RunFolder

HEAD, SECOND, NOBODY, PORT = "10.99.0.1", "10.99.0.2", "10.99.0.3", 6379
ENV, STEPS, LEAST = "Pendulum-v1", 12_000, -160
PARLKIT, RAY = [sys.executable, "-m", "parlkit"], str(Path(sys.executable).with_name("ray"))
TRAIN = [*PARLKIT, "train", "ddpg", "--env=waiting:SlowPendulum-v0", f"--steps={STEPS}", *SMALL_PENDULUM]
TRAIN += ["--actors=2", "--checkpoint_every=1000", "--eval_every=0", "--final_episodes=1"]
rows: list[list[str]] = []
misses: list[str] = []


def check(what: str, outcome: str, met: object) -> None:
    rows.append([what, outcome])
    misses.extend([] if met else [what])
    print(what, outcome, sep=": ")


def run(*words: object) -> None:
    subprocess.run(list(map(str, words)), check=True, stdout=subprocess.DEVNULL)


def until(condition: Callable[[], object], seconds: float = 240) -> float:
    started = time.monotonic()
    while not condition():
        if time.monotonic() - started > seconds:
            sys.exit(f"Gave up waiting at line {condition.__code__.co_firstlineno}.\n{Path('output.txt').read_text()}")
        time.sleep(0.1)
    return time.monotonic() - started


def on_node(member: int, title: str = "") -> list[psutil.Process]:
    """The live processes in the same network namespace as `member`."""
    found, space = [], os.readlink(f"/proc/{member}/ns/net")
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if os.readlink(f"/proc/{process.pid}/ns/net") == space and title in " ".join(process.cmdline()):
                found.append(process)
    return found


def start_nodes() -> int:
    """Returns the id of a process that holds the second node's namespace."""
    holder = subprocess.Popen(["unshare", "--net", "sleep", "infinity"]).pid
    until(lambda: os.readlink(f"/proc/{holder}/ns/net") != os.readlink("/proc/self/ns/net"))
    there = ["nsenter", f"--target={holder}", "--net"]
    run("ip", "link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns", holder)
    for prefix, address in (([], HEAD), (there, SECOND)):
        run(*prefix, "ip", "address", "add", f"{address}/24", "dev", "wire")
        for device in ("lo", "wire"):
            run(*prefix, "ip", "link", "set", device, "up")
    shared = ["--num-cpus=2", "--num-gpus=0", '--resources={"TPU": 0}', "--object-store-memory=200000000"]
    own = ["--head", f"--port={PORT}", "--include-dashboard=false", "--disable-usage-stats"]
    run(RAY, "start", *own, f"--node-ip-address={HEAD}", *shared)
    run(*there, RAY, "start", f"--address={HEAD}:{PORT}", f"--node-ip-address={SECOND}", *shared)
    return holder


def unreachable() -> None:
    with socket.create_server((HEAD, 0)) as silent:
        cases = {"no machine": f"{NOBODY}:{PORT}", "a port that never answers": f"{HEAD}:{silent.getsockname()[1]}"}
        for what, address in cases.items():
            started = time.monotonic()
            done = subprocess.run([*TRAIN, f"--ray_address={address}"], capture_output=True, text=True, check=False)
            seconds, clear = time.monotonic() - started, done.returncode == 2 and "Can't reach Ray" in done.stderr
            check(f"The address of {what}", f"an error after {seconds:.0f} s", clear and seconds < 30)


def sweep() -> None:
    words = ["sweep", "dqn", "--env=CartPole-v1", "--steps=2000", "--final_episodes=1", "--seeds", 0, 1]
    run(*PARLKIT, *words, "--logdir=near")
    run(*PARLKIT, *words, "--logdir=far", f"--cluster={HEAD}:{PORT}")
    near, far = (
        [parlkit.load(path).get_weights() for path in sorted(Path(f).glob("*/seed-*"))] for f in ("near", "far")
    )
    same = all(np.array_equal(a[name], b[name]) for a, b in zip(near, far, strict=True) for name in a)
    check("A sweep on the cluster", f"{'the same' if same else 'other'} weights as a local one", same and near)


def faults(second: int) -> None:
    folder, output, here = RunFolder(Path("run")), Path("output.txt"), os.getpid()

    def start() -> subprocess.Popen:
        words = [*TRAIN, f"--ray_address={HEAD}:{PORT}", "--logdir=run", "--resume", "--quiet"]
        return subprocess.Popen(words, stdout=output.open("a"), stderr=subprocess.STDOUT)

    def step() -> int:
        return folder.metrics.exists() and int([{"step": 0}, *read_metrics(folder.metrics)][-1]["step"])

    def players() -> list[int]:
        return [len(on_node(member, "ray::RolloutWorker")) for member in (here, second)]

    def survives(what: str, victims: list[psutil.Process], losses: int) -> None:
        before = step()
        for victim in victims:
            victim.kill()
        seconds = until(lambda: output.read_text().count("was lost") >= losses and sum(players()) == 2)
        outcome = f"replaced after {seconds:.0f} s, in which the run went from step {before:,} to {step():,}"
        check(what, outcome, victims and learner.poll() is None)

    learner = start()
    until(lambda: step() >= 1_500)
    check("Two actors", f"{players()[0]} on the first node and {players()[1]} on the second", players() == [1, 1])
    survives("An actor killed", on_node(here, "ray::RolloutWorker"), losses=1)
    until(lambda: step() >= 4_000)
    lost = 1 + players()[1]
    survives("The second node killed", [each for each in on_node(second) if each.pid != second], lost)

    replaced_at = step()
    until(lambda: step() > replaced_at + 1_000 and step() % 1_000)  # between two checkpoints
    killed_at = step()
    learner.kill()
    learner.wait()
    seconds, saved = until(lambda: not any(players()), 60), int(folder.checkpoints()[0].stem.removeprefix("step-"))
    start().wait()
    resumed = int(re.findall(r"from step ([\d,]+)", output.read_text())[-1].replace(",", ""))
    outcome = f"its actors ended in {seconds:.0f} s; killed past step {killed_at:,}, it went on from {resumed:,}"
    check("The learner killed", outcome, resumed == saved > killed_at - 1_100)

    agent = folder.load_checkpoint()["agent"]
    stored, updates = agent["memory"]["added"], agent["updates"]
    check(
        "At the end",
        f"{stored:,} steps in the memory, {updates:,} updates",
        stored == STEPS >= updates >= STEPS - 1_001,
    )
    score = parlkit.evaluate(parlkit.load("run"), ENV, 300, seed=EVALUATION_SEED).mean
    check("Its return over 300 episodes", f"{score:.1f}", score >= LEAST)
    ours = [each for title in ("ray::RolloutWorker", "ray::Host", "-m parlkit") for each in on_node(here, title)]
    left = psutil.wait_procs(ours, 30)[1]
    check("Our processes left behind", str(len(left) or "none"), not left)


def main() -> None:
    if os.getpid() != 1:  # as the first process of its own namespaces, whose end is the end of all in them
        spaces = ["--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
        sys.exit(subprocess.call(["unshare", *spaces, sys.executable, os.path.abspath(__file__)]))
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(Path(__file__).parent / "tasks" / "waiting.py", folder)
        os.chdir(folder)
        Path("ray_bootstrap_config.yaml").write_text("{}\n")  # or Ray would try the cloud's metadata addresses
        os.environ.update(HOME=folder, RAY_TMPDIR=folder, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
        second = start_nodes()
        unreachable()
        sweep()
        faults(second)
        for process in on_node(os.getpid())[1:]:
            process.kill()
    publish("cluster", ["Event", "Outcome"], rows, misses)


if __name__ == "__main__":
    main()
