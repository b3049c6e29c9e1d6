"""Writes known logs in random ordinary ways, and counts how they are read back.

    python benchmarks/fuzz_logs.py --first 3000000 --count 5000

It exits with an error if one is misread in silence, or crashes the reader.
"""

import argparse
import tempfile
from pathlib import Path

from fuzzing.logs import CRASHED, MISREAD, VERDICTS, verdict
from report import publish

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--first", type=int, default=3_000_000, help="the first seed")
    parser.add_argument("--count", type=int, default=5_000, help="files")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        found = {seed: verdict(seed, Path(scratch, "log")) for seed in range(given.first, given.first + given.count)}
    rows = [[f"Of seeds {given.first:,} to {max(found):,}", "Files"]]
    rows += [[each, f"{list(found.values()).count(each):,}"] for each in VERDICTS]
    faults = [f"seed {seed} {each}" for seed, each in found.items() if each in (MISREAD, CRASHED)]
    publish("fuzzed-logs", rows[0], rows[1:], faults)
