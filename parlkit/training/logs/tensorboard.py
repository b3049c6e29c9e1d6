"""A run's curves as TensorBoard's event files.

Its `EventFileWriter` has a thread and a buffer, which would lose the tail on a kill, so we use the layer below that.
"""

import time
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

import numpy as np

from parlkit.errors import import_extra

_NAME = "events.out.tfevents.{}.parlkit"  # TensorBoard reads a folder's files in the order of their names
_BINS = 30


def import_tensorboard(module: str = "compat.proto.event_pb2") -> ModuleType:
    return import_extra(f"tensorboard.{module}", "tensorboard", "--tensorboard")


class TensorBoardLog:
    """A new file for each start, which tells TensorBoard to forget what earlier ones hold past step `keep_until`."""

    def __init__(self, folder: Path, keep_until: int) -> None:
        self._event = import_tensorboard().Event
        self._record_writer = import_tensorboard("summary.writer.record_writer").RecordWriter
        taken = [int(path.name.split(".")[3]) for path in folder.glob(_NAME.format("[0-9]" * 6))]
        self._path = folder / _NAME.format(f"{max(taken, default=0) + 1:06d}")
        self._append(file_version="brain.Event:2")
        self._append(step=keep_until + 1, session_log={"status": "START"})

    def write(self, step: int, scalars: Mapping[str, float], histograms: Mapping[str, np.ndarray]) -> None:
        values: list[dict[str, object]] = [{"tag": name, "simple_value": value} for name, value in scalars.items()]
        values += [{"tag": name, "histo": _histogram(samples)} for name, samples in histograms.items()]
        self._append(step=step, summary={"value": values})

    def _append(self, **content: object) -> None:
        with self._path.open("ab") as file:
            self._record_writer(file).write(self._event(wall_time=time.time(), **content).SerializeToString())


def _histogram(samples: np.ndarray) -> dict[str, object]:
    values = samples[np.isfinite(samples)].astype(float)
    counts, edges = np.histogram(values, _BINS)
    moments = {"num": len(values), "sum": values.sum(), "sum_squares": values.dot(values)}
    return {"min": edges[0], "max": edges[-1], "bucket_limit": edges[1:], "bucket": counts, **moments}
