"""Opens a file with a row for each step, be it CSV, TSV, JSON or Parquet, and says what its columns hold."""

from pathlib import Path

import pandas as pd

from parlkit import ram
from parlkit.datasets import records, tables, text
from parlkit.datasets.columns import Naming
from parlkit.datasets.log import Log
from parlkit.datasets.reading import Reading
from parlkit.decoding import decoded
from parlkit.errors import DamagedFileError, UsageError, import_extra, require

_RAM_PER_BYTE = 12  # that reading takes, at most
_SURE_ENCODINGS = ("ascii", "utf_8", "utf_16", "utf_32")


def read_parquet(path: Path, reading: Reading) -> Log:
    parquet = import_extra("pyarrow.parquet", "parquet", "A Parquet file")
    try:
        with parquet.ParquetFile(path) as file:
            about = file.metadata
            groups = (about.row_group(index).total_byte_size for index in range(about.num_row_groups))
            _check_size(path, max(sum(groups), 4 * about.num_rows * about.num_columns))
            table = file.read()
        while (flat := table.flatten()).column_names != table.column_names:  # a struct's fields get dotted names
            table = flat
        frame = table.to_pandas(ignore_metadata=True)
    except UsageError:
        raise
    except (ValueError, NotImplementedError) as error:
        raise DamagedFileError(f"{path} is not a whole Parquet file: {error}.") from error
    return _with_named_columns(path, "Parquet table", frame.set_axis(range(1, len(frame) + 1)), reading)


def read_text(path: Path, reading: Reading) -> Log:
    _check_size(path, path.stat().st_size)
    other_kinds = "If it is text, name its encoding with --encoding. If not, save it as CSV, Parquet, HDF5 or .npz."
    try:
        content, encoding = decoded(path, reading.encoding)
    except ValueError as error:
        raise UsageError(f"{path} can't be read as text: {error}. {other_kinds}") from None
    require("\0" not in content, f"{path} can't be read as text in {encoding}. {other_kinds}")
    require(content.strip(), f"{path} is empty. Give a file that holds some steps.")
    guessed = not reading.encoding and encoding not in _SURE_ENCODINGS
    guess = f"The file was decoded as {encoding}. If that is wrong, give --encoding, such as gbk or cp1252."
    try:
        if records.is_json(content):
            frame, layout = records.read(path, content, Naming(reading.columns))
            log = _with_named_columns(path, layout, frame, reading)
        else:
            log = _delimited(path, content.encode(), reading)
    except UsageError as error:
        raise UsageError(f"{error} {guess}") if guessed else error from None
    log.notes += [guess] * guessed
    log.options.add("encoding")
    return log


def _with_named_columns(path: Path, layout: str, frame: pd.DataFrame, reading: Reading) -> Log:
    names = list(map(str, frame.columns))
    roles = Naming(reading.columns).assign(names, path, reading.needs_rewards)
    return tables.Table(path, layout, frame.set_axis(range(len(names)), axis=1), names, roles).log(reading.assume)


def _delimited(path: Path, utf8: bytes, reading: Reading) -> Log:
    naming = Naming(reading.columns)
    header = text.find_header(utf8, naming.score)
    roles = naming.assign(header.names, path, reading.needs_rewards)
    numeric = [column for role, own in roles.items() if role != "episode" for column in own]
    decimal, doubt = (reading.decimal, None) if reading.decimal else text.decimal_mark(utf8, header, numeric)
    frame = text.read_rows(path, utf8, header, roles.get("episode", []), decimal)
    frame, parts = text.under_first_header(path, frame, header.names, [*numeric, *roles.get("episode", [])])
    layout = "text table" + ", with decimal commas" * (decimal == ",")
    log = tables.Table(path, layout, frame, header.names, roles, decimal, parts).log(reading.assume)
    log.doubts += [doubt] if doubt else []
    log.options.add("decimal")
    return log


def _check_size(path: Path, size: int) -> None:
    limit = ram.memory_limit() // _RAM_PER_BYTE
    require(
        size <= limit,
        f"{path} holds {ram.gigabytes(size)}, and a table is read whole, so the limit here is {ram.gigabytes(limit)}. "
        "Save it as HDF5, which is read in pieces.",
    )
