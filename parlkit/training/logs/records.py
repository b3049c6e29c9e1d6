"""VisualDL's log format: each record is its length in 8 bytes, and then a protobuf.

We append them ourselves. Its writer has a thread and a buffer, which would lose the tail on a kill and hide how
long the file is at a checkpoint.
"""

import json
import struct
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from parlkit.protobuf import messages

_BINS = 16
_FIELDS = {int: "int_value", float: "float_value", str: "string_value"}


# Importing the package loads a cloud client, and writes in the home folder.
_Record = messages("visualdl", "proto/record_pb2.py").Record


def scalar(name: str, value: float, step: int) -> Any:
    return _record(name, step, value=value)


def histogram(name: str, samples: np.ndarray, step: int) -> Any:
    counts, edges = np.histogram(samples[np.isfinite(samples)].astype(float), _BINS)
    return _record(name, step, histogram={"hist": counts, "bin_edges": edges})


def hyperparameters(run: str, settings: Mapping[str, Any], curves: Sequence[str]) -> Any:
    """VisualDL takes ints, floats and text, but not bools."""
    shown = {name: value if type(value) in _FIELDS else json.dumps(value) for name, value in settings.items()}
    given = [{"name": name, _FIELDS[type(value)]: value} for name, value in shown.items()]
    measured = [{"name": name, "float_value": 0} for name in curves]
    return _record("hparam", 1, hparam={"name": run, "hparamInfos": given, "metricInfos": measured})


def append(path: Path, records: Iterable[Any]) -> None:
    encoded = [record.SerializeToString() for record in records]
    with path.open("ab") as file:
        file.write(b"".join(struct.pack("<Q", len(record)) + record for record in encoded))


def whole_length(content: bytes) -> int:
    """The length of the whole records at the start of a log."""
    end = 0
    while end + 8 <= len(content) and (after := end + 8 + struct.unpack_from("<Q", content, end)[0]) <= len(content):
        end = after
    return end


def _record(tag: str, step: int, **content: Any) -> Any:
    tag = tag.replace("%", "\N{FULLWIDTH PERCENT SIGN}")  # its server writes / as %, and would lose the curve
    return _Record(values=[_Record.Value(id=step, tag=tag, timestamp=round(time.time() * 1000), **content)])
