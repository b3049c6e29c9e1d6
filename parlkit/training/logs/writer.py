"""Writes a run's curves for VisualDL, to metrics.csv and for TensorBoard, and cuts them back on a resume."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from parlkit.data import State
from parlkit.errors import RunError
from parlkit.training.logs import records
from parlkit.training.logs.metrics import MetricsWriter, Row
from parlkit.training.logs.tensorboard import TensorBoardLog
from parlkit.training.saving.folder import RunFolder

_HEADLINE = ["eval/return", "train/return"]  # shown beside the hyperparameters


class Logs:
    def __init__(self, folder: RunFolder, settings: dict[str, Any], state: State | None, tensorboard: bool) -> None:
        self._path = folder.visualdl
        self.last_step: int = state["last_step"] if state else -1
        self._metrics = MetricsWriter(folder.metrics, self.last_step, (state or {}).get("unwritten", ()))
        self._tensorboard: TensorBoardLog | None = None
        self._tensorboard_step: int = (state or {}).get("tensorboard_step", -1)  # the last that it has
        with self._writing():
            self._path.touch()
            with self._path.open("rb+") as file:  # a torn record would stop VisualDL's server
                length = file.truncate(records.whole_length(file.read(state["visualdl_bytes"] if state else 0)))
            if not length:
                records.append(self._path, [records.hyperparameters(folder.path.name, settings, _HEADLINE)])
            if tensorboard:
                self._start_tensorboard(folder)

    def write(self, step: int, scalars: Row, histograms: dict[str, np.ndarray]) -> None:
        self.last_step = step
        entries = [records.scalar(name, value, step) for name, value in scalars.items()]
        entries += [records.histogram(name, samples, step) for name, samples in histograms.items()]
        with self._writing():
            self._metrics.write({"step": step, **scalars})
            records.append(self._path, entries)
            if self._tensorboard:
                self._tensorboard.write(step, scalars, histograms)
                self._tensorboard_step = step

    def get_state(self) -> State:
        return {
            "last_step": self.last_step,
            "visualdl_bytes": self._path.stat().st_size if self._path.exists() else 0,
            "tensorboard_step": self._tensorboard_step,
            "unwritten": self._metrics.unwritten,
        }

    def close(self) -> None:
        with suppress(OSError):  # it warns, and there may be no terminal any more
            self._metrics.close()

    def _start_tensorboard(self, folder: RunFolder) -> None:
        """It gets the scalars of any steps that were trained without it."""
        self._tensorboard = TensorBoardLog(folder.path, self._tensorboard_step)
        for row in self._metrics.rows() if self._tensorboard_step < self.last_step else ():
            if row["step"] > self._tensorboard_step:
                self._tensorboard.write(int(row["step"]), {name: row[name] for name in row if name != "step"}, {})
        self._tensorboard_step = self.last_step

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(
                f"Could not write the logs in {self._path.parent}: {error}. Make room on the disk, then --resume."
            ) from error
