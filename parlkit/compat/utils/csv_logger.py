"""`parl.utils.CSVLogger`"""

import csv
import os
from collections.abc import Mapping
from pathlib import Path

import paddle

from parlkit.errors import MismatchError, require


class CSVLogger:
    """Writes a row for each dict. The first one's keys are the columns."""

    def __init__(self, output_file: str | os.PathLike[str]) -> None:
        Path(output_file).parent.mkdir(parents=True, exist_ok=True)
        self._file = Path(output_file).open("w", encoding="utf-8", newline="")  # noqa: SIM115  (until `close`)
        self._writer = csv.writer(self._file, lineterminator="\n")
        self._names: list[object] = []

    def log_dict(self, result: Mapping[object, object]) -> None:
        require(
            isinstance(result, Mapping) and result, "log_dict takes one row, as a dict of its values.", MismatchError
        )
        if not self._names:
            self._names = list(result)
            self._writer.writerow(map(_cell, self._names))
        require(
            result.keys() == set(self._names),
            f"Give every row the keys {self._names}, not {list(result)}.",
            MismatchError,
        )
        self._writer.writerow(_cell(result[name]) for name in self._names)
        self.flush()

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> None:
        self._file.close()


def _cell(value: object) -> object:
    if isinstance(value, paddle.Tensor):
        return value.numpy().squeeze().tolist()
    if not isinstance(value, str) or not value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return value
    try:
        float(value)
    except ValueError:
        return f"'{value}"  # or a spreadsheet would run it as a formula
    return value
