"""Writes a run's curves to VisualDL and to metrics.csv, and cuts both back on a resume."""

import json
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from visualdl.component import base_component as records

from parlkit.data import State
from parlkit.errors import RunError
from parlkit.training.folder import RunFolder
from parlkit.training.metrics import MetricsWriter, Row

_HEADLINE = ["eval/return", "train/return"]  # shown beside the hyperparameters
_BINS = 16


class Logs:
    """We append VisualDL's records ourselves. Its writer has a thread and a buffer, which would lose the
    tail on a kill and hide how long the file is at a checkpoint.
    """

    def __init__(self, folder: RunFolder, settings: dict[str, Any], state: State | None) -> None:
        self._path = folder.visualdl
        self.last_step: int = state["last_step"] if state else -1
        self._metrics = MetricsWriter(folder.metrics, keep_until=self.last_step)
        with self._writing():
            self._path.touch()
            with self._path.open("rb+") as file:  # a torn record would stop VisualDL's server
                length = file.truncate(_whole_records(file.read(state["visualdl_bytes"] if state else 0)))
        if not length:
            shown = {name: _hyperparameter(value) for name, value in settings.items()}
            self._append([records.hparam(folder.path.name, shown, _HEADLINE, _now())])

    def write(self, step: int, scalars: Row, histograms: dict[str, np.ndarray]) -> None:
        self.last_step, now = step, _now()
        with self._writing():
            self._metrics.write({"step": step, **scalars})
        entries = [records.scalar(name, value, step, now) for name, value in scalars.items()]
        for name, samples in histograms.items():
            counts, edges = np.histogram(samples[np.isfinite(samples)].astype(float), _BINS)
            entries.append(records.histogram(name, counts, edges, step, now))
        self._append(entries)

    def get_state(self) -> State:
        return {"last_step": self.last_step, "visualdl_bytes": self._path.stat().st_size}

    def _append(self, entries: list[Any]) -> None:
        encoded = [entry.SerializeToString() for entry in entries]
        with self._writing(), self._path.open("ab") as file:
            file.write(b"".join(struct.pack("<Q", len(record)) + record for record in encoded))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(
                f"Could not write the logs in {self._path.parent}: {error}. Make room on the disk, then --resume."
            ) from error


def _whole_records(content: bytes) -> int:
    """The length of the whole records at the start of a VisualDL log."""
    end = 0
    while end + 8 <= len(content) and (after := end + 8 + struct.unpack_from("<Q", content, end)[0]) <= len(content):
        end = after
    return end


def _hyperparameter(value: Any) -> Any:
    """VisualDL takes ints, floats and text, but not bools."""
    return value if type(value) in (int, float, str) else json.dumps(value)


def _now() -> int:
    return round(time.time() * 1000)
