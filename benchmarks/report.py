"""Writes a benchmark's table into the docs, and turns missed targets into the exit status."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
IMAGES = ROOT / "docs" / "images"


def publish(name: str, header: Sequence[str], rows: Sequence[Sequence[object]], misses: Sequence[str] = ()) -> None:
    """Replace what stands between the markers `<!-- name -->` and `<!-- /name -->`, on the page that has them.

    A column of our own targets is printed, and left out of the page.
    """
    print(_table([header, *rows]))
    kept = [place for place, title in enumerate(header) if title != "Target"]
    table = _table([[row[place] for place in kept] for row in [header, *rows]])
    place = re.compile(f"<!-- {name} -->.*?<!-- /{name} -->", re.DOTALL)
    pages = [page for page in (ROOT / "docs").rglob("*.md") if place.search(page.read_text(encoding="utf-8"))]
    if len(pages) != 1:
        sys.exit(f"{len(pages)} pages of the docs have a place marked {name}. Mark one.")
    block = f"<!-- {name} -->\n{table}\n<!-- /{name} -->"
    pages[0].write_text(place.sub(lambda _: block, pages[0].read_text(encoding="utf-8")), encoding="utf-8")
    if misses:
        sys.exit("Missed: " + "; ".join(misses))


def _table(rows: Sequence[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])
