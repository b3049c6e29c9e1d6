"""Opens a file with a row for each step, be it CSV, TSV, JSON or Parquet, and says what its columns hold."""

from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from parlkit import ram
from parlkit.datasets.log import Log
from parlkit.datasets.reading import Reading
from parlkit.datasets.tables import records, text
from parlkit.datasets.tables import table as tables
from parlkit.datasets.tables.columns import Naming, by_number, extra_roles
from parlkit.decoding import decoded
from parlkit.errors import DamagedFileError, UsageError, import_extra, require

_RAM_PER_BYTE = 12  # that reading takes, at most
_SURE_ENCODINGS = ("ascii", "utf_8", "utf_16", "utf_32")


def read_parquet(path: Path, reading: Reading) -> Log:
    """One file, or a folder of them, in which a subfolder `name=value` stands for a column."""
    parquet = import_extra("pyarrow.parquet", "parquet", "A Parquet file")
    frames, size, keys = [], 0, dict[str, str | None]()
    for part in parquet_parts(path) if path.is_dir() else [path]:
        try:
            with parquet.ParquetFile(part) as file:
                about = file.metadata
                groups = (about.row_group(index).total_byte_size for index in range(about.num_row_groups))
                size += max(sum(groups), 4 * about.num_rows * about.num_columns)
                _check_size(path, size)
                frame = _frame(file.read())
        except UsageError:
            raise
        except (ValueError, NotImplementedError) as error:
            raise DamagedFileError(f"{part} is not a whole Parquet file: {error}.") from error
        keys = _partition_keys(part.relative_to(path))
        frames.append(frame.assign(**{name: value for name, value in keys.items() if name not in frame}))
    naming, frame = Naming(reading.columns), pd.concat([own for own in frames if len(own)] or frames)
    for name in [name for name in keys if naming.role_of(name) not in (None, "episode", "step")]:
        require(
            {"step", "next_obs"} & set(map(naming.role_of, frame.columns)),
            f"{path} is partitioned by {name}, which loses the order of its rows. Give --columns step=NAME.",
        )
    parts = np.repeat(np.arange(len(frames)), list(map(len, frames)))
    layout = f"Parquet table, in {len(frames):,} files" if path.is_dir() else "Parquet table"
    return _with_named_columns(path, layout, frame.set_axis(range(1, len(frame) + 1)), reading, parts)


def read_frame(frame: Any, reading: Reading) -> Log:
    """An index that has a name counts as a column."""
    require(isinstance(frame, pd.DataFrame), f"Data is a path, a DataFrame or a Dataset, not a {type(frame).__name__}.")
    frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame])
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("category"), object)).set_axis(range(len(frame)))
    return _with_named_columns(Path("the DataFrame"), "table", frame, reading)


def parquet_parts(folder: Path) -> list[Path]:
    """Its Parquet files, in the order of their numbers. As in Arrow, names that start with _ or . are passed over."""
    require(
        not (folder / "_delta_log").exists(),
        f"{folder} is a Delta table, whose files may hold rows that were replaced. Save it as plain Parquet.",
    )
    files = [
        file
        for file in folder.rglob("*")
        if file.is_file() and not any(name.startswith(("_", ".")) for name in file.relative_to(folder).parts)
    ]
    return sorted(filter(_is_parquet, files), key=lambda file: by_number(str(file)))


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1" or path.suffix == ".parquet"


def _frame(table: Any) -> pd.DataFrame:
    while (flat := table.flatten()).column_names != table.column_names:  # a struct's fields get dotted names
        table = flat
    for place, column in enumerate(table.schema):
        if hasattr(column.type, "index_type"):  # a category is read as its values
            table = table.set_column(place, column.name, table[place].cast(column.type.value_type))
    return table.to_pandas(ignore_metadata=True)


def _partition_keys(within: Path) -> dict[str, str | None]:
    pairs = [map(unquote, folder.split("=", 1)) for folder in within.parts[:-1] if "=" in folder]
    return {name: None if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}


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
    guess = f"The file was decoded as {encoding}. If that is wrong, give --encoding, such as utf-8 or gbk."
    try:
        if records.is_json(content):
            frame, layout = records.read(path, content, Naming(reading.columns))
            log = _with_named_columns(path, layout, frame, reading)
        else:
            log = _delimited(path, content.encode(), reading)
    except UsageError as error:
        raise UsageError(f"{error} {guess}") if guessed else error from None
    if guessed:
        named = {str(name).strip().casefold() for name in reading.action_names}
        for word in [word for word in log.action_words if not word.isascii() and word.casefold() not in named]:
            raise UsageError(
                f"A policy would keep the actions' words in {path}, and its encoding is only a guess: as {encoding}, "
                f"one reads {word!r}. Give --encoding, such as utf-8, gbk or cp1252."
            )
        log.notes.append(guess)
    log.options.add("encoding")
    return log


def _with_named_columns(
    path: Path, layout: str, frame: pd.DataFrame, reading: Reading, parts: np.ndarray | None = None
) -> Log:
    names = list(map(str, frame.columns))
    roles = Naming(reading.columns).assign(names, path, reading.needs_rewards) | extra_roles(names, reading.extras)
    return tables.Table(path, layout, frame.set_axis(range(len(names)), axis=1), names, roles, parts=parts).log(
        reading.assume
    )


def _delimited(path: Path, utf8: bytes, reading: Reading) -> Log:
    naming = Naming(reading.columns)
    header = text.find_header(utf8, naming.score)
    roles = naming.assign(header.names, path, reading.needs_rewards) | extra_roles(header.names, reading.extras)
    numeric = [column for role, own in roles.items() if role != "episode" for column in own]
    decimal, doubt = (reading.decimal, None) if reading.decimal else text.decimal_mark(utf8, header, numeric)
    frame = text.read_rows(path, utf8, header, roles.get("episode", []), decimal)
    frame, parts = text.under_first_header(path, frame, header.names, [*numeric, *roles.get("episode", [])])
    layout = "text table, with decimal commas" if decimal == "," else "text table"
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
