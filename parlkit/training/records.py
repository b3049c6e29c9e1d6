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
from visualdl.component import base_component

_BINS = 16


def scalar(name: str, value: float, step: int) -> Any:
    return base_component.scalar(name, value, step, _now())


def histogram(name: str, samples: np.ndarray, step: int) -> Any:
    counts, edges = np.histogram(samples[np.isfinite(samples)].astype(float), _BINS)
    return base_component.histogram(name, counts, edges, step, _now())


def hyperparameters(run: str, settings: Mapping[str, Any], curves: Sequence[str]) -> Any:
    """VisualDL takes ints, floats and text, but not bools."""
    shown = {name: value if type(value) in (int, float, str) else json.dumps(value) for name, value in settings.items()}
    return base_component.hparam(run, shown, curves, _now())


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


def _now() -> int:
    return round(time.time() * 1000)
