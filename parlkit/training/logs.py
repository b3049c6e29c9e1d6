"""Writes a run's curves to VisualDL and to metrics.csv, and cuts both back on a resume."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from parlkit.data import State
from parlkit.errors import RunError
from parlkit.training import records
from parlkit.training.folder import RunFolder
from parlkit.training.metrics import MetricsWriter, Row

_HEADLINE = ["eval/return", "train/return"]  # shown beside the hyperparameters


class Logs:
    def __init__(self, folder: RunFolder, settings: dict[str, Any], state: State | None) -> None:
        self._path = folder.visualdl
        self.last_step: int = state["last_step"] if state else -1
        self._metrics = MetricsWriter(folder.metrics, keep_until=self.last_step)
        with self._writing():
            self._path.touch()
            with self._path.open("rb+") as file:  # a torn record would stop VisualDL's server
                length = file.truncate(records.whole_length(file.read(state["visualdl_bytes"] if state else 0)))
            if not length:
                records.append(self._path, [records.hyperparameters(folder.path.name, settings, _HEADLINE)])

    def write(self, step: int, scalars: Row, histograms: dict[str, np.ndarray]) -> None:
        self.last_step = step
        entries = [records.scalar(name, value, step) for name, value in scalars.items()]
        entries += [records.histogram(name, samples, step) for name, samples in histograms.items()]
        with self._writing():
            self._metrics.write({"step": step, **scalars})
            records.append(self._path, entries)

    def get_state(self) -> State:
        return {"last_step": self.last_step, "visualdl_bytes": self._path.stat().st_size}

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(
                f"Could not write the logs in {self._path.parent}: {error}. Make room on the disk, then --resume."
            ) from error
