"""Makes a table of JSON: a step or a batch of steps in each line, or one list of those."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from parlkit.datasets.tables.columns import Naming
from parlkit.errors import UsageError, require

_RLLIB = {"new_obs": "next_obs", "terminateds": "terminated", "truncateds": "truncated", "eps_id": "episode"}
_NOT_A_SPACE = re.compile(r"\S")


def is_json(text: str) -> bool:
    """A table may have a line of JSON for its title, but not for its last row."""
    last = text[text.rstrip().rfind("\n") + 1 :].strip()
    return bool(re.match(r"\s*(\[\s*)?\{", text)) and (last[0] in "{[" or last in ("}", "]", "}]"))


def read(path: Path, text: str, naming: Naming) -> tuple[pd.DataFrame, str]:
    """The steps, indexed by the number of their line or record, and the layout's name. Fields get dotted names."""
    steps, rows, layout = [], [], "JSON"
    for row, record in _records(path, text):
        require(isinstance(record, dict), f"{path}, row {row} is not a JSON object. Write one for each step.")
        if "policy_batches" in record:
            batches = list(record["policy_batches"].values())
            require(len(batches) == 1, f"{path}, row {row} has steps of several policies. Write a file for each.")
            record = batches[0]
        names = _RLLIB | ({"t": "step"} if "eps_id" in record else {})
        layout = "RLlib's JSON" if "eps_id" in record else layout
        record = _flat({key if names.get(key) in record else names.get(key, key): x for key, x in record.items()})
        own = [_flat(step) for step in _steps(record, naming)]
        require(
            layout == "JSON" or not any(isinstance(step.get("obs"), str) for step in own[:1]),
            f"{path}, row {row}: the observations are a compressed pickle, and opening one can run any code that it "
            "holds. Have RLlib write them plainly, with offline_data(output_compress_columns=[]).",
        )
        steps += own
        rows += [row] * len(own)
    return pd.DataFrame(steps, index=rows, dtype=object).infer_objects(), layout


def _records(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    decoder, end, line = json.JSONDecoder(), 0, 1
    while start := _NOT_A_SPACE.search(text, end):
        line += text.count("\n", end, start.start())
        try:
            value, end = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            complaint = getattr(error, "msg", "it is nested too deep")
            raise UsageError(f"{path}, line {line}: this is not whole JSON ({complaint}). Fix or remove it.") from None
        yield from enumerate(value, start=line) if isinstance(value, list) else [(line, value)]
        line += text.count("\n", start.start(), end)


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in record.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _steps(record: dict[str, Any], naming: Naming) -> list[dict[str, Any]]:
    """A batch has a list where a step has one number, such as its reward, and no list of another length."""
    lists = {key: value for key, value in record.items() if isinstance(value, list)}
    sizes = {len(value) for key, value in lists.items() if naming.role_of(key)}
    singles = {"reward", "episode", "step", "done", "terminal", "terminated"}
    if len(sizes) != 1 or not singles & set(map(naming.role_of, lists)):
        return [record]
    (size,) = sizes
    lists = {key: value for key, value in lists.items() if len(value) == size}
    return [record | {key: value[index] for key, value in lists.items()} for index in range(size)]
