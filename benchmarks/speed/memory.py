"""Measures the frame memory at a million 84x84 frames, and what checkpoints cost. It needs 9 GB of RAM and disk."""

import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import psutil
from gymnasium.spaces import Box, Discrete
from report import publish

import parlkit
from parlkit import storage
from parlkit.replay import FrameMemory

ENVS, EPISODE = 8, 500
SPACES = parlkit.Spaces(Box(0, 255, (4, 84, 84), np.uint8), Discrete(6))


def filled(size: int) -> FrameMemory:
    memory, rng = FrameMemory(size, n_step=3, new_channels=1), np.random.default_rng(0)
    memory.allocate(SPACES)
    film = rng.integers(256, size=(ENVS, EPISODE + 4, 84, 84), dtype=np.uint8)
    never, actions, envs = np.zeros(ENVS, bool), np.zeros(ENVS, int), np.arange(ENVS)
    for count in range(int(1.03 * size) // ENVS):  # past the point where the ring wraps
        t = count % EPISODE
        ended = never | (t == EPISODE - 1)
        memory.add(parlkit.Step(film[:, t : t + 4], actions, np.ones(ENVS), film[:, t + 1 : t + 5], ended, never, envs))
    return memory


def microseconds_to_sample(memory: FrameMemory, rng: np.random.Generator, batches: int = 200) -> float:
    started = time.perf_counter()
    for _ in range(batches):
        memory.sample(32, 0.99, rng)
    return 1e6 * (time.perf_counter() - started) / batches


def checkpoint_share(env: str, **settings: object) -> float:
    with tempfile.TemporaryDirectory() as folder:
        result = parlkit.train("dqn", env, logdir=folder, quiet=True, **settings).result
    return result["checkpoint_seconds"] / result["seconds"]


def main() -> None:
    before = psutil.Process().memory_info().rss
    large = filled(1_000_000)
    gigabytes = (psutil.Process().memory_info().rss - before) / 1e9
    small, rng = filled(100_000), np.random.default_rng(0)
    rounds = [[microseconds_to_sample(memory, rng) for memory in (small, large)] for _ in range(15)]
    at_small, at_large = map(median, zip(*rounds, strict=True))
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        storage.save(Path(folder, "memory"), large.get_state())
        saving = time.perf_counter() - started
    del small, large
    usual = checkpoint_share("MountainCar-v0")
    # The worst case: with almost no updates the steps are as cheap as can be, while the memory is as large.
    million = checkpoint_share("CartPole-v1", steps=1_100_000, mem_size=1_000_000, warmup=1_099_000, eval_every=0)
    checks = [
        ("Resident memory of a million 84x84 frames", f"{gigabytes:.2f} GB", "7.5 GB", gigabytes < 7.5),
        (
            "Sampling 32 stacks: a million frames over 100,000",
            f"{at_large / at_small:.2f} ({at_large:.0f} over {at_small:.0f} microseconds)",
            "1.2",
            at_large < 1.2 * at_small,
        ),
        ("Time in checkpoints, MountainCar preset", f"{usual:.1%}", "5%", usual < 0.05),
        ("The same, filling a memory of a million with almost no updates", f"{million:.1%}", "5%", million < 0.05),
        ("Saving the million frames, after which the next save waits 60 times as long", f"{saving:.0f} s", "", True),
    ]
    publish("memory", ["", "Measured", "Target"], [check[:3] for check in checks], [c[0] for c in checks if not c[3]])


if __name__ == "__main__":
    main()
