"""Makes a log of a table with a row for each step: CSV, TSV or Parquet."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from parlkit import ram
from parlkit.datasets import cells, text
from parlkit.datasets.columns import MANY, Naming
from parlkit.datasets.log import Log
from parlkit.errors import DamagedFileError, UsageError, import_extra, require

_RAM_PER_BYTE = 12  # that reading takes, at most
_FLAGS = ("terminated", "truncated", "done", "mask", "next_mask")


def read(path: Path, columns: Mapping[str, Any], parquet: bool) -> Log:
    naming = Naming(columns)
    if parquet:
        frame = _read_parquet(path)
        names = list(map(str, frame.columns))
        frame = frame.set_axis(range(len(names)), axis=1).set_axis(range(1, len(frame) + 1))
        return _Table(path, "Parquet table", frame, names, naming.assign(names, path), ".").log()
    _check_size(path, path.stat().st_size)
    header = text.find_header(path, naming.score)
    roles = naming.assign(header.names, path)
    numeric = [column for role, own in roles.items() if role != "episode" for column in own]
    frame, decimal = text.read_rows(path, header, numeric, roles.get("episode", []))
    action = roles["action"][0]
    if not pd.api.types.is_numeric_dtype(frame[action]):  # files that were joined repeat their header
        frame = frame[frame[action].astype(str).str.strip() != header.names[action]]
    layout = "text table" + ", with decimal commas" * (decimal == ",")
    return _Table(path, layout, frame, header.names, roles, decimal).log()


def _read_parquet(path: Path) -> pd.DataFrame:
    parquet = import_extra("pyarrow.parquet", "parquet", "A Parquet file")
    try:
        with parquet.ParquetFile(path) as file:
            about = file.metadata
            groups = (about.row_group(index).total_byte_size for index in range(about.num_row_groups))
            _check_size(path, max(sum(groups), 4 * about.num_rows * about.num_columns))
            return file.read().to_pandas(ignore_metadata=True)
    except UsageError:
        raise
    except (ValueError, NotImplementedError) as error:
        raise DamagedFileError(f"{path} is not a whole Parquet file: {error}.") from error


def _check_size(path: Path, size: int) -> None:
    limit = ram.memory_limit() // _RAM_PER_BYTE
    require(
        size <= limit,
        f"{path} holds {ram.gigabytes(size)}, and a table is read whole, so the limit here is {ram.gigabytes(limit)}. "
        "Save it as HDF5, which is read in pieces.",
    )


class _Table:
    def __init__(
        self, path: Path, layout: str, frame: pd.DataFrame, names: list[str], roles: dict[str, list[int]], decimal: str
    ) -> None:
        self._path, self._layout, self._names, self._roles = path, layout, names, roles
        self._rows = frame.index.to_numpy()  # their numbers in the file
        self._values: dict[str, np.ndarray] = {}  # (N, k) for each role
        self._sources: dict[str, list[int]] = {}  # the column that each of those k came from
        for role, columns in roles.items():
            parts = [self._parse(role, frame[column], column, decimal) for column in columns]
            self._values[role] = np.concatenate(parts, axis=1)
            self._sources[role] = [column for column, part in zip(columns, parts, strict=True) for _ in part.T]
            require(
                role in MANY or len(self._sources[role]) == 1,
                f"In {path}, the column {names[columns[0]]!r} holds lists. Give {role} one number in each row.",
            )
        self._notes = ["Columns: " + "; ".join(f"{role} = {self._listed(own)}" for role, own in roles.items()) + "."]
        used = {column for own in roles.values() for column in own}
        if unused := [column for column, name in enumerate(names) if name and column not in used]:
            self._notes.append(f"Columns not used: {self._listed(unused)}.")

    def log(self) -> Log:
        self._keep(np.flatnonzero(~np.isnan(np.hstack(list(self._values.values()))).all(axis=1)))
        require(len(self._rows), f"{self._path} has no rows under its header. Give a file that holds some steps.")
        self._require_filled("episode", "obs")
        self._number_finals()
        self._require_filled("step")
        episode, skipped = self._put_in_order()
        values, final = self._values, self._finals()
        self._check_finals(final, episode)
        for role in values.keys() - {"obs"}:
            values[role][np.isnan(values[role]) & final[:, None]] = "mask" in role
        for role in values.keys() & {"terminated", "truncated", "done"}:
            values[role] = np.nan_to_num(values[role], posinf=np.inf, neginf=-np.inf)  # an empty flag is not set
        self._require_filled("action", "reward", "next_obs", "mask", "next_mask")
        flags = {role: self._flags(role) for role in _FLAGS if role in values}
        require(
            "next_obs" not in values or values["next_obs"].shape == values["obs"].shape,
            f"{self._path} has {values['obs'].shape[1]} columns for obs, and another number for next_obs. "
            "Name both with --columns.",
        )
        if episode is None and "next_obs" not in values and not final.any() and not flags.keys() - MANY:
            self._notes.append(
                "No column marks episodes or their ends, so each row is assumed to follow the one above."
            )
        return Log(
            self._path,
            self._layout,
            values["obs"],
            values["action"],
            values["reward"][:, 0],
            values.get("next_obs"),
            episode=episode,
            final=final if final.any() else None,
            skipped=skipped,
            is_table=True,
            notes=self._notes,
            locate=self._locate,
            **flags,  # type: ignore[arg-type]
        )

    def _parse(self, role: str, column: pd.Series, number: int, decimal: str) -> np.ndarray:
        if role == "episode":
            ranks = cells.labels(column, decimal)
            return np.where(ranks < 0, np.nan, ranks)[:, None]
        try:
            return cells.numbers(column, decimal)
        except cells.BadCell as bad:
            where = f"row {self._rows[bad.position]}, column {self._names[number]!r}"
            raise UsageError(f"{self._path}, {where}: {bad.complaint}") from None

    def _finals(self) -> np.ndarray:
        """A row with no action and no reward holds an episode's last observation."""
        return np.isnan(self._values["action"]).all(axis=1) & np.isnan(self._values["reward"][:, 0])

    def _number_finals(self) -> None:
        """Such a row may have no step number either. It follows its episode's highest, or else the row above."""
        if "step" not in self._values:
            return
        step = self._values["step"][:, 0]
        before = np.roll(step, 1)
        if "episode" in self._values:
            before = pd.Series(step).groupby(self._values["episode"][:, 0]).transform("max").to_numpy()
        np.copyto(step, before + 1, where=np.isnan(step) & self._finals())

    def _put_in_order(self) -> tuple[np.ndarray | None, np.ndarray | None]:
        """Sort the rows by episode and step. Returns each row's episode, and the steps missing after it."""
        episode, step = (self._values[role][:, 0] if role in self._values else None for role in ("episode", "step"))
        if episode is None and step is not None and (step == step.min()).sum() > 1:
            episode = np.cumsum(np.diff(step, prepend=np.inf) <= 0)
            self._notes.append("A new episode is assumed wherever the step number doesn't rise.")
        keys = [key for key in (step, episode) if key is not None]
        if not keys:
            return None, None
        order = np.lexsort(keys)
        self._keep(order)
        episode = None if episode is None else episode[order]
        if step is None:
            return episode, None
        same = np.ones(len(order) - 1, bool) if episode is None else np.diff(episode) == 0
        strides = np.diff(step[order])
        for row in np.flatnonzero(same & (strides == 0))[:1]:
            complaint = f"row {self._rows[row]} has the same step of the same episode. Remove or renumber one."
            raise self._fault(row + 1, "step", 0, complaint)
        counted = same.any() and np.median(strides[same]) < 2 and (strides == strides.round()).all()
        skipped = np.append(np.where(same & counted, strides - 1, 0), 0).clip(0, 2**31).astype(np.int64)
        if skipped.any():
            first = self._rows[skipped.nonzero()[0][0]]
            self._notes.append(
                f"{skipped.sum():,} steps are missing, first after row {first}. Episodes are split there."
            )
        return episode, skipped

    def _check_finals(self, final: np.ndarray, episode: np.ndarray | None) -> None:
        starts = np.append(True, final[:-1] if episode is None else np.diff(episode) != 0)
        misplaced = final & (starts if episode is None else ~np.roll(starts, -1))
        for row in np.flatnonzero(misplaced)[:1]:
            raise self._fault(row, "action", 0, "it is empty, as only an episode's last row may be. Fix that row.")

    def _flags(self, role: str) -> np.ndarray:
        values = self._values[role]
        for row, column in np.argwhere((values != 0) & (values != 1))[:1]:
            raise self._fault(row, role, column, f"{values[row, column]:g} is neither true nor false. Fix that cell.")
        return values.astype(bool) if role in MANY else values[:, 0].astype(bool)

    def _require_filled(self, *roles: str) -> None:
        for role in (role for role in roles if role in self._values):
            for row, column in np.argwhere(np.isnan(self._values[role]))[:1]:
                raise self._fault(row, role, column, "it is empty, or NaN. Fill that cell, or remove its episode.")

    def _keep(self, rows: np.ndarray) -> None:
        self._rows, self._values = self._rows[rows], {role: values[rows] for role, values in self._values.items()}

    def _locate(self, row: int, role: str, column: int) -> str:
        return f"row {self._rows[row]}, column {self._names[self._sources[role][column]]!r}"

    def _fault(self, row: int, role: str, column: int, complaint: str) -> UsageError:
        return UsageError(f"{self._path}, {self._locate(row, role, column)}: {complaint}")

    def _listed(self, columns: list[int]) -> str:
        names = [repr(self._names[column])[1:-1] for column in columns]
        return ", ".join(names if len(names) <= 8 else [*names[:6], f"... ({len(names)} in all)", names[-1]])
