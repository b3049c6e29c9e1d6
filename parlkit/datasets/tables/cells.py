"""Turns a table's column into numbers."""

import math
import re
from typing import Any

import numpy as np
import pandas as pd

_WORDS = dict.fromkeys(["true", "yes", "wahr", "vrai", "verdadero"], 1.0)
_WORDS |= dict.fromkeys(["false", "no", "falsch", "faux", "falso"], 0.0)
_MISSING, _MOST_WORDS = ("", "nan", "na", "n/a", "null", "\x1a"), 1_000
_WORDS |= dict.fromkeys([*_MISSING, "none"], math.nan)
_GROUPED = {
    decimal: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{other}'\u2019\s]\d{{3}})+(?:[{decimal}]\d*)?")
    for decimal, other in (".,", ",.")
}
_PLAIN = {mark: re.compile(rf"[-+]?(?:(?:\d+[{mark}]?\d*|[{mark}]\d+)(?:e[-+]?\d+)?|inf|infinity)") for mark in ".,"}


class BadCell(Exception):
    def __init__(self, position: int, complaint: str) -> None:
        self.position, self.complaint = position, complaint


def numbers(column: pd.Series, decimal: str) -> np.ndarray:
    """(N, k) floats, with NaN for an empty cell. k is 1, unless the cells hold lists."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan)[:, None]
    rows = []
    for position, cell in enumerate(column.tolist()):
        try:
            rows.append(_values(cell, decimal))
        except (ValueError, TypeError):
            mark = " with a decimal comma" if decimal == "," else ""
            other = "," if decimal == "." else "."
            remedy = ", or give --decimal" if _PLAIN[other].fullmatch(str(cell).strip()) else ""
            raise BadCell(position, f"{str(cell)[:40]!r} is not a number{mark}. Fix that cell{remedy}.") from None
    width = next((len(row) for row in rows if len(row) != 1 or not math.isnan(row[0])), 1)
    for position, row in enumerate(rows):
        if len(row) != width or not width:
            if len(row) != 1 or not math.isnan(row[0]):
                raise BadCell(position, f"it holds {len(row)} numbers, and the first cell {width}. Fix that cell.")
            rows[position] = row * width
    return np.array(rows, float).reshape(len(rows), width)


def words(column: pd.Series) -> tuple[np.ndarray, tuple[str, ...]] | None:
    """If it holds words and no numbers: (N, 1) each cell's place among them or NaN, and the words."""
    if pd.api.types.infer_dtype(column) != "string":
        return None
    codes, distinct = pd.factorize(column)
    spelt = {key: cell.strip() for cell in distinct[::-1] if (key := cell.strip().casefold()) not in _MISSING}
    if (
        len(spelt) > _MOST_WORDS
        or spelt.keys() <= _WORDS.keys() | {"inf"}
        or not all(key[0].isalpha() for key in spelt)
    ):
        return None
    places = {key: place for place, key in enumerate(spelt)}
    numbers = [*(places.get(cell.strip().casefold(), math.nan) for cell in distinct), math.nan]
    return np.array(numbers)[codes, None], tuple(spelt.values())


def labels(column: pd.Series, decimal: str) -> np.ndarray:
    """(N,) the rank of each cell among the column's distinct ones, or -1 if it is empty.

    run2 comes before run10. 1.0 is 1, as a spreadsheet may have written it, but 01 is another label.
    """
    codes, distinct = pd.factorize(column)
    keys = [_label(str(cell).strip(), decimal) for cell in distinct]
    ranks = {key: rank for rank, key in enumerate(sorted(set(keys) - {()}))}
    return np.array([*(ranks.get(key, -1) for key in keys), -1])[codes]


def _label(text: str, decimal: str) -> tuple[Any, ...]:
    if whole := re.fullmatch(rf"([-+]?\d{{1,40}})(?:[{decimal}]0+)?", text):
        return (("", int(whole[1]), whole[1]),)
    return tuple((word, int(digits or -1), digits) for word, digits in re.findall(r"(\D*)(\d{0,40})", text)[:-1])


def _values(cell: Any, decimal: str) -> list[float]:
    if cell is None or cell is pd.NA:
        return [math.nan]
    if isinstance(cell, list | dict) or (isinstance(cell, np.ndarray) and cell.dtype == object):
        parts = cell.values() if isinstance(cell, dict) else cell
        return [value for part in parts for value in ([part] if type(part) is float else _values(part, "."))]
    if not isinstance(cell, str):
        return np.asarray(cell, float).reshape(-1).tolist()
    text = cell.strip().casefold().replace("\u2212", "-")
    if text[:1] == "[" and text[-1:] == "]":  # as Python or NumPy prints a list
        return [_number(word, ".") for word in re.findall(r"[^\s,\[\]]+", text) or [""]]
    return [_number(text, decimal)]


def _number(text: str, decimal: str) -> float:
    if _PLAIN[decimal].fullmatch(text):
        return float(text.replace(",", "."))
    if text in _WORDS:
        return _WORDS[text]
    if _GROUPED[decimal].fullmatch(text):
        return float(re.sub(rf"[^-\d{decimal}]", "", text).replace(",", "."))
    raise ValueError(text)
