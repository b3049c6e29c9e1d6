"""Runs random programs on the eager and the compiled engine, and fails on a crash or a silent difference.

    python benchmarks/fuzz.py --first 1000000 --count 2000 --jobs 2 --log fuzz.jsonl --publish
    python benchmarks/fuzz.py --show 17       # prints the program of a seed

Seeds that are in the log are not run again. So a run resumes, and the logs of several ranges can be concatenated.
"""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path

from fuzzing import programs
from report import publish

_ROWS = {
    programs.DETERMINISTIC: "Deterministic",
    programs.DYNAMIC: "Deterministic, but needs Python at every call",
    programs.PADDLE_DRAWS: "Draws in Paddle",
    programs.PYTHON_DRAWS: "Draws in NumPy or Python",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="how many seeds")
    parser.add_argument("--jobs", type=int, default=1, help="programs that run at once")
    parser.add_argument("--log", type=Path, help="a file of JSON lines, to which each verdict is added")
    parser.add_argument("--publish", action="store_true", help="write the table into docs/results/fuzzer.md")
    parser.add_argument("--show", type=int, metavar="SEED", help="print this seed's program, and run nothing")
    options = parser.parse_args()
    if options.show is not None:
        print(programs.program(options.show).source)
        return
    seeds = range(options.first, options.first + options.count)
    records = _records(seeds, options.jobs, options.log)
    _report(seeds, records, options.publish)


def _records(seeds: range, jobs: int, log: Path | None) -> list[dict]:
    import parlkit  # noqa: F401, I001  (it turns off ONNX Runtime's telemetry, and so must be imported first)
    from fuzzing.children import verdicts

    lines = log.read_text(encoding="utf-8").splitlines() if log and log.exists() else []
    records = {record["seed"]: record for record in map(json.loads, lines)}
    for program, verdict in verdicts((programs.program(seed) for seed in seeds if seed not in records), jobs):
        record = records[program.seed] = {"seed": program.seed, "kind": program.kind, **verdict._asdict()}
        if verdict.outcome != "compiled":
            print(f"{program.seed} ({program.kind}) {verdict.outcome}: {verdict.detail}", flush=True)
        if log:
            with log.open("a", encoding="utf-8") as file:
                print(json.dumps(record), file=file)
    return [records[seed] for seed in seeds]


def _report(seeds: range, records: list[dict], in_docs: bool) -> None:
    from fuzzing.comparison import COMPILED, CRASH, DIFFERENCE, FALLBACK, REJECTED

    def row(title: str, kinds: list[str]) -> list[object]:
        own = [record for record in records if record["kind"] in kinds]
        counts = Counter(record["outcome"] for record in own)
        share = counts[COMPILED] / max(1, len(own) - counts[REJECTED])
        others = [counts[outcome] for outcome in (FALLBACK, CRASH, DIFFERENCE, REJECTED)]
        return [title, len(own), f"{counts[COMPILED]} ({share:.1%})", *others, sum(r["sensitive"] for r in own)]

    header = [f"Seeds {seeds[0]:,} to {seeds[-1]:,}", "Programs", "Compiled", "Fell back", "Crashed"]
    header += ["Differed silently", "Failed in eager Paddle", "Sensitive to rounding"]
    rows = [row(title, [kind]) for kind, title in _ROWS.items()]
    rows += [row("All deterministic", [programs.DETERMINISTIC, programs.DYNAMIC]), row("All", list(_ROWS))]
    misses = [f"seed {r['seed']}: {r['outcome']}" for r in records if r["outcome"] in (CRASH, DIFFERENCE)]
    if in_docs:
        publish("fuzz", header, rows, misses)
        return
    print(*(" | ".join(map(str, each)) for each in [header, *rows]), sep="\n")
    if misses:
        sys.exit("Missed: " + "; ".join(misses))


if __name__ == "__main__":
    main()
