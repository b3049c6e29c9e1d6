"""Checks that reading a data set takes time in proportion to its rows. Run it on a quiet machine."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from report import publish

from parlkit import datasets

SIZES, EPISODE, ROUNDS, MOST = (100_000, 1_000_000), 100, 5, 13


def table(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    episode, step = np.divmod(np.arange(rows), EPISODE)
    columns = {f"obs_{index}": rng.normal(size=rows).round(6) for index in range(8)}
    columns |= {"action": rng.integers(4, size=rows), "reward": rng.normal(size=rows).round(3)}
    return pd.DataFrame(columns | {"terminated": step == EPISODE - 1, "episode": episode, "step": step})


def arrays(frame: pd.DataFrame) -> dict[str, np.ndarray]:
    names = {"actions": "action", "rewards": "reward", "terminals": "terminated"}
    observations = frame.filter(like="obs_").to_numpy(np.float32)
    return {"observations": observations} | {name: frame[column].to_numpy() for name, column in names.items()}


def write_hdf5(frame: pd.DataFrame, path: Path) -> None:
    with h5py.File(path, "w") as file:
        file.update(arrays(frame))


WRITERS: dict[str, Callable[[pd.DataFrame, Path], object]] = {
    "CSV": lambda frame, path: frame.to_csv(path, index=False),
    "CSV, shuffled, with decimal commas": lambda frame, path: frame.sample(frac=1, random_state=0).to_csv(
        path, index=False, sep=";", decimal=","
    ),
    "Parquet": lambda frame, path: frame.to_parquet(path),
    "HDF5": write_hdf5,
}


def seconds_to_read(path: Path, rows: int) -> float:
    started = time.perf_counter()
    if len(datasets.load(path)) != rows:
        raise SystemExit(f"Rows were lost in reading {path}.")
    return time.perf_counter() - started


def main() -> None:
    frames, rows, misses = [table(size) for size in SIZES], [], []
    for name, write in WRITERS.items():
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, str(size)) for size in SIZES]
            for frame, path in zip(frames, paths, strict=True):
                write(frame, path)
            small, large = np.median([list(map(seconds_to_read, paths, SIZES)) for _ in range(ROUNDS)], axis=0)
        rows.append([name, f"{small:.3f}", f"{large:.2f}", f"{large / small:.1f}", MOST])
        misses += [name] * bool(large > MOST * small)
    publish("reading", ["", *(f"Seconds for {size:,} rows" for size in SIZES), "Ratio", "Target"], rows, misses)


if __name__ == "__main__":
    main()
