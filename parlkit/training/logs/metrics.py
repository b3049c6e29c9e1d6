"""metrics.csv: one row for each logged step, and one column for each curve."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from parlkit import storage
from parlkit.decoding import decoded
from parlkit.errors import RunError, UsageError
from parlkit.notices import inform, warn

Row = dict[str, float]


def read_metrics(path: Path) -> list[Row]:
    """The rows, without their empty cells. A last line that a kill cut short is left out."""
    rows, number = [], 1
    try:
        text = decoded(path, among=["utf_8", "utf_16"])[0]
        lines = text.splitlines() or ["step"]
        reader = csv.reader(lines, delimiter=_delimiter(lines[0]))
        names = [name.strip() for name in next(reader)]
        if "step" not in names:
            raise ValueError("the header has no step column")
        for cells in reader:
            number = reader.line_num
            try:
                rows += [_row(names, cells)] if "".join(cells).strip() else []
            except ValueError:
                if number < len(lines) or text.endswith("\n"):
                    raise
    except (ValueError, OverflowError, csv.Error) as error:
        raise UsageError(
            f"{path} is not as parlkit wrote it, at line {number}: {error}. Restore it, or move it away."
        ) from error
    return rows


def _delimiter(header: str) -> str:
    """The one beside `step`: a spreadsheet may have saved the file, and a curve's name may hold any of them."""
    return max(",;\t", key=lambda mark: "step" in (name.strip(' "') for name in header.split(mark)))


def _row(names: list[str], cells: list[str]) -> Row:
    if len(cells) != len(names):
        raise ValueError(f"it has {len(cells)} cells for {len(names)} columns")
    row = {name: float(cell) for name, cell in zip(names, cells, strict=True) if cell.strip() or name == "step"}
    return row | {"step": int(row["step"])}


class MetricsWriter:
    """Appends rows after those up to `keep_until`. When a new column appears, the file is written anew.

    While the file can't be written, as when a spreadsheet has locked it, the rows wait in `unwritten`.
    """

    def __init__(self, path: Path, keep_until: int, unwritten: Sequence[Row] = ()) -> None:
        self._path, self._names, self.unwritten = path, ["step"], list(unwritten)
        self._written_until = unwritten[0]["step"] - 1 if unwritten else keep_until
        self._appendable = self._warned = False
        self._flush(tolerated=(OSError, RunError))  # a file that is not ours is refused now, while that costs nothing

    def write(self, row: Row) -> None:
        self.unwritten.append(row)
        self._flush()

    def close(self) -> None:
        if not self._appendable:
            self._flush()
        if self.unwritten:
            count = len(self.unwritten)
            warn(f"{self._path} lacks its last {count:,} rows. Once it can be written, --resume adds them.")

    def rows(self) -> list[Row]:
        written = read_metrics(self._path) if self._path.exists() else []
        return [row for row in written if row["step"] <= self._written_until] + self.unwritten

    def _flush(self, tolerated: tuple[type[Exception], ...] = (OSError, RunError, UsageError)) -> None:
        appendable, self._appendable = self._appendable, False  # a write that fails may leave half a line
        try:
            if appendable and self._path.exists() and not any(row.keys() - self._names for row in self.unwritten):
                with self._path.open("a", encoding="utf-8", newline="") as file:
                    file.write(self._lines(self.unwritten, header=False))
            else:
                self._rewrite(self.rows())
        except tolerated as error:
            if not self._warned:
                cause = str(error.__cause__ if isinstance(error, RunError) else error).rstrip(".")
                warn(
                    f"Can't write {self._path}: {cause}. Close any program that has it open. "
                    "The run goes on, and adds the rows when it can."
                )
            self._warned = True
            return
        if self._warned:
            inform(f"{self._path} is up to date again.")
        self._written_until = self.unwritten[-1]["step"] if self.unwritten else self._written_until
        self.unwritten, self._appendable, self._warned = [], True, False

    def _rewrite(self, rows: list[Row]) -> None:
        self._names = list(dict.fromkeys([*self._names, *(name for row in rows for name in row)]))
        with storage.replacing(self._path) as partial:
            partial.write_text(self._lines(rows, header=True), encoding="utf-8", newline="")

    def _lines(self, rows: list[Row], header: bool) -> str:
        text = io.StringIO()
        writer = csv.DictWriter(text, self._names, lineterminator="\n")
        if header:
            writer.writeheader()
        writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
        return text.getvalue()


def _cell(value: float) -> str:
    return str(int(value)) if float(value).is_integer() and abs(value) < 1e15 else f"{value:.7g}"
