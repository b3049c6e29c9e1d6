"""Reads a text table however it was saved: with any usual delimiter and decimal mark, under title rows, or joined."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from parlkit.errors import UsageError, require

_DELIMITERS = (",", ";", "\t", "|", " ")
_TITLE_ROWS, _MEASURED_ROWS, _ENOUGH_VOTES, _LONGEST_LINE = 100, 2_000, 200, 1_000_000
# Numbers that show their decimal mark: it can't be separating a first group of thousands from three more digits.
_FRACTION = (
    r"[-+\u2212]?(?:0?{0}\d+|\d{{4,}}{0}\d+|\d+{0}(?:\d{{1,2}}|\d{{4,}}|\d+[eE].+)"
    r"|\d+[^\d{0}][\d.,' \xa0\u202f]+{0}\d+|\d{{1,3}}(?:{1}\d{{3}}){{2,}})(?:[eE][-+]?\d+)?"
)
_SHOWS = {mark: re.compile(_FRACTION.format(re.escape(mark), re.escape(other))) for mark, other in (".,", ",.")}
_NUMBER, _NEEDED_ROLES = re.compile(r"[-+.,\deE]+"), 3  # obs, action and reward
_TWO_WAYS = re.compile(r"[-+\u2212]?[1-9]\d{0,2}([.,])\d{3}")


class Header(NamedTuple):
    names: list[str]
    row: int  # from 1, as a spreadsheet counts
    delimiter: str


def find_header(utf8: bytes, score: Callable[[Sequence[str]], int]) -> Header:
    """Of all the ways to read the first rows, the earliest that `score` likes best, or else the widest.

    An earlier header with numbers under it comes first, because the rows above the header are passed over.
    """
    lines = [line[:_LONGEST_LINE] for line in islice(_lines(utf8), _TITLE_ROWS)]
    candidates = [
        Header(_cells(line, delimiter), row, delimiter)
        for row, line in enumerate(lines, start=1)
        for delimiter in _DELIMITERS
        if delimiter in line or row == 1
    ]
    best = max(candidates, key=lambda header: score(header.names))
    for header in candidates:
        if header.row < best.row and header.delimiter == best.delimiter and score(header.names) >= _NEEDED_ROLES:
            below = _cells(lines[header.row], header.delimiter)
            if len(below) == len(header.names) and 2 * sum(map(bool, map(_NUMBER.fullmatch, below))) > len(below):
                return header
    if score(best.names) >= 2:
        return best
    return max(candidates, key=lambda header: (header.delimiter != " ") * sum(map(bool, header.names)))


def decimal_mark(utf8: bytes, header: Header, numeric: Sequence[int]) -> tuple[str, str | None]:
    """That of the `numeric` columns, and a doubt if no cell shows it and some cell depends on it."""
    comma = '"' if header.delimiter == "," else ","  # what a line has if a cell holds a comma
    votes, unclear = Counter[str](), dict[str, tuple[int, str]]()
    for row, line in enumerate(_lines(utf8, header.row), start=header.row + 1):
        cells = _cells(line, header.delimiter) if "." in line or comma in line else []
        for cell in [cells[column] for column in numeric if column < len(cells)]:
            votes.update(mark for mark, pattern in _SHOWS.items() if pattern.fullmatch(cell))
            if match := _TWO_WAYS.fullmatch(cell):
                unclear.setdefault(match[1], (row, cell))
        if votes.total() >= _ENOUGH_VOTES:
            break
    if votes["."] != votes[","]:
        return max(".,", key=votes.__getitem__), None
    mark, other = ",." if list(unclear) == [","] and header.delimiter != "," else ".,"
    if not unclear:
        return mark, None
    row, cell = unclear.get(other) or unclear[mark]
    readings = {own: cell.replace(others, "").replace(own, ".").replace("\u2212", "-") for own, others in (".,", ",.")}
    return mark, (
        f"{cell} in row {row} is read as {float(readings[mark]):g}, but may be {float(readings[other]):g}: no cell "
        f'shows which mark is the decimal one. If that is wrong, give --decimal "{other}". With --decimal "{mark}", '
        "this warning goes."
    )


def read_rows(path: Path, utf8: bytes, header: Header, textual: Sequence[int], decimal: str) -> pd.DataFrame:
    """The rows under the header, indexed by their number in the file."""
    # Rows may end in spare delimiters. Anything in those cells means that the row is out of line.
    widths = [len(_cells(line, header.delimiter)) for line in islice(_lines(utf8, header.row), _MEASURED_ROWS)]
    spare = range(len(header.names), max([len(header.names) + 1, *widths]))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            frame = pd.read_csv(
                _after(utf8, header.row),
                sep=header.delimiter,
                names=range(spare.stop),
                dtype=dict.fromkeys(textual, str),
                decimal=decimal,
                index_col=False,
                skip_blank_lines=False,
                skipinitialspace=header.delimiter != "\t",
                keep_default_na=False,
                na_values=[""],
                low_memory=False,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        if "out of memory" in str(error):
            raise MemoryError from error
        number = re.search(r"(line|row) (\d+)", str(error))
        where = f", row {int(number[2]) + header.row + (number[1] == 'row')}" if number else ""
        fault = "a quotation mark is never closed" if "EOF" in str(error) else "there are more cells than columns"
        raise UsageError(f"{path}{where}: {fault}. Fix that row.") from error
    frame.index += header.row + 1
    for row in frame.index[frame[list(spare)].notna().any(axis=1)][:1]:
        raise UsageError(
            f"{path}, row {row}: there are more cells than the header's {len(header.names)}. "
            "Name every column, and quote any cell that holds the delimiter."
        )
    return frame.drop(columns=list(spare))


def under_first_header(
    path: Path, frame: pd.DataFrame, names: list[str], used: Sequence[int]
) -> tuple[pd.DataFrame, np.ndarray]:
    """Logs that were joined repeat their header, perhaps in another order.

    It returns the other rows with each cell under its own name, and for each of them how many headers came before.
    """
    folded = [name.casefold() for name in names]
    texts = [column for column in frame if not pd.api.types.is_numeric_dtype(frame[column])]
    hits = np.zeros(len(frame), int)
    for column in texts:
        codes, distinct = pd.factorize(frame[column])
        hits += np.array([*(str(cell).strip().casefold() in {*folded} - {""} for cell in distinct), False])[codes]
    is_header = hits > len(used) / 2
    headers = np.flatnonzero(is_header)
    for start, stop in zip(headers, [*headers[1:], len(frame)], strict=False):
        own = ["" if pd.isna(cell) else str(cell).strip().casefold() for cell in frame.iloc[start]]
        if all(own[column] == folded[column] for column in used):
            continue
        for column in used:
            require(
                own.count(folded[column]) == 1,
                f"{path}, row {frame.index[start]} is another header, without one column {names[column]!r}. "
                "Give the joined logs as separate files.",
            )
        frame = frame.astype(object)
        sources = [own.index(name) if name in own else column for column, name in enumerate(folded)]
        frame.iloc[start:stop] = frame.iloc[start:stop, sources].to_numpy()
    return frame[~is_header], np.cumsum(is_header)[~is_header]


def _after(utf8: bytes, rows: int) -> io.BytesIO:
    file = io.BytesIO(utf8)
    for _ in range(rows):
        file.readline()
    return file


def _lines(utf8: bytes, skipped: int = 0) -> Iterator[str]:
    return (line.decode().rstrip("\n") for line in _after(utf8, skipped))


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error:
        return []
