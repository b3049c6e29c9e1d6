"""Reads a text table however it was saved: any usual encoding, delimiter and decimal mark, under title rows."""

import csv
import re
import warnings
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
import pandas as pd

from parlkit.errors import UsageError, require

_DELIMITERS = (",", ";", "\t", "|", " ")
_TITLE_ROWS, _SAMPLE_ROWS, _SAMPLE_BYTES, _LONGEST_LINE = 100, 2_000, 65_536, 1_000_000
# Numbers that can be read in one way only: not as a first group of thousands and three more digits.
_FRACTION = (
    r"[-+\u2212]?(?:0?{0}\d+|\d{{4,}}{0}\d+|\d+{0}(?:\d{{1,2}}|\d{{4,}}|\d+[eE].+)"
    r"|\d+[^\d{0}][\d.,' \xa0\u202f]+{0}\d+)"
)
_WITH = {mark: re.compile(_FRACTION.format(re.escape(mark)) + r"(?:[eE][-+]?\d+)?") for mark in ".,"}


class Header(NamedTuple):
    names: list[str]
    row: int  # from 1, as a spreadsheet counts
    delimiter: str
    encoding: str


def find_header(path: Path, score: Callable[[Sequence[str]], int]) -> Header:
    """Of all the ways to read the first rows, the earliest that `score` likes best, or else the widest."""
    with path.open("rb") as raw:
        head = raw.read(_SAMPLE_BYTES)
    if len(head) == _SAMPLE_BYTES and b"\0" not in head:
        head = head[: head.rfind(b"\n") + 1 or None]  # a cut through a character would rule its encoding out
    guess = charset_normalizer.from_bytes(head).best()
    encoding = guess.encoding if guess and guess.encoding not in ("ascii", "utf_8") else "utf_8_sig"
    with path.open(encoding=encoding, errors="replace") as file:
        lines = [file.readline(_LONGEST_LINE) for _ in range(_TITLE_ROWS)]
    require("\0" not in "".join(lines), f"{path} is not a text table, Parquet, HDF5 or .npz. Save it as one of those.")
    candidates = [
        Header(_cells(line, delimiter), row, delimiter, encoding)
        for row, line in enumerate(lines, start=1)
        for delimiter in _DELIMITERS
        if delimiter in line or row == 1
    ]
    best = max(candidates, key=lambda header: score(header.names))
    if score(best.names) >= 2:
        return best
    return max(candidates, key=lambda header: (header.delimiter != " ") * sum(map(bool, header.names)))


def read_rows(path: Path, header: Header, numeric: Sequence[int], textual: Sequence[int]) -> tuple[pd.DataFrame, str]:
    """The rows under the header, indexed by their number in the file, and the decimal mark of the `numeric` columns."""
    with path.open(encoding=header.encoding, errors="replace") as file:
        sample = [_cells(line, header.delimiter) for line in islice(file, header.row, header.row + _SAMPLE_ROWS)]
        cells = [row[column] for row in sample for column in numeric if column < len(row)]
        dots, commas = (sum(1 for cell in cells if _WITH[mark].fullmatch(cell)) for mark in ".,")
        undecided = dots == commas and header.delimiter != "," and not any("." in cell for cell in cells)
        decimal = "," if commas > dots or (undecided and any("," in cell for cell in cells)) else "."
        # Rows may end in spare delimiters. Anything in those cells means that the row is out of line.
        spare = range(len(header.names), max([len(header.names) + 1, *map(len, sample)]))
        file.seek(0)
        for _ in range(header.row):
            file.readline()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", pd.errors.ParserWarning)
                frame = pd.read_csv(
                    file,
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
    return frame.drop(columns=list(spare)), decimal


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return [
            cell.strip() for cell in next(csv.reader([line.rstrip("\n")], delimiter=delimiter, skipinitialspace=True))
        ]
    except csv.Error:
        return []
