"""metrics.csv: one row for each logged step, and one column for each curve."""

import csv
import io
from pathlib import Path

from parlkit import storage
from parlkit.errors import UsageError

Row = dict[str, float]


def read_metrics(path: Path) -> list[Row]:
    """The rows, without their empty cells. A last line that a kill cut short is left out."""
    raw, rows, number = path.read_bytes(), [], 1
    try:
        text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        lines = text.splitlines() or ["step"]
        reader = csv.reader(lines, delimiter=max(",;\t", key=lines[0].count))  # a spreadsheet may have saved it
        names = [name.strip() for name in next(reader)]
        if "step" not in names:
            raise ValueError("the header has no step column")
        for cells in reader:
            number = reader.line_num
            try:
                rows += [_row(names, cells)] if "".join(cells).strip() else []
            except ValueError:
                if number < len(lines) or text.endswith(("\n", "\r")):
                    raise
    except (ValueError, OverflowError, csv.Error) as error:
        raise UsageError(
            f"{path} is not as parlkit wrote it, at line {number}: {error}. Restore it, or move it away."
        ) from error
    return rows


def _row(names: list[str], cells: list[str]) -> Row:
    if len(cells) != len(names):
        raise ValueError(f"it has {len(cells)} cells for {len(names)} columns")
    row = {name: float(cell) for name, cell in zip(names, cells, strict=True) if cell.strip() or name == "step"}
    return row | {"step": int(row["step"])}


class MetricsWriter:
    """Appends rows after those up to `keep_until`. When a new column appears, the file is written anew."""

    def __init__(self, path: Path, keep_until: int) -> None:
        self._path, self._names = path, ["step"]
        self._rewrite([row for row in read_metrics(path) if row["step"] <= keep_until] if path.exists() else [])

    def write(self, row: Row) -> None:
        if row.keys() - self._names:
            self._rewrite([*read_metrics(self._path), row])
            return
        with self._path.open("a", encoding="utf-8", newline="") as file:
            file.write(self._lines([row], header=False))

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
