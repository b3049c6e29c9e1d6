"""Writes a benchmark's table into the docs, and turns missed targets into the exit status."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RESULTS, IMAGES = ROOT / "docs" / "results.md", ROOT / "docs" / "images"


def publish(
    name: str, header: Sequence[str], rows: Sequence[Sequence[object]], misses: Sequence[str] = (), page: Path = RESULTS
) -> None:
    """Replace what stands between the markers `<!-- name -->` and `<!-- /name -->`."""
    table = "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])
    print(table)
    block = f"<!-- {name} -->\n{table}\n<!-- /{name} -->"
    pattern = f"<!-- {name} -->.*?<!-- /{name} -->"
    text, count = re.subn(pattern, lambda _: block, page.read_text(encoding="utf-8"), flags=re.DOTALL)
    if count != 1:
        sys.exit(f"{page} has no place marked {name}.")
    page.write_text(text, encoding="utf-8")
    if misses:
        sys.exit("Missed: " + "; ".join(misses))
