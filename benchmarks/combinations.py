"""Trains with features in random combinations, and fails on any fault.

    python benchmarks/combinations.py --first 1000 --count 300 --log combinations.jsonl

A combination is of an algorithm, spaces, masks, a memory, frame stacks, several envs, wrappers and a user's Model. It
must train, resume exactly, repeat under --config, and export and collect what `predict` does. One in ten is drawn with
no regard to what is supported, and may instead be refused at its start.

Seeds that are in the log are not run again, so a run resumes.
"""

import argparse
import json
import logging
import sys
import traceback
from collections import Counter
from pathlib import Path

import parlkit  # noqa: F401  (it turns off ONNX Runtime's telemetry, and so must be imported first)

from fuzzing.combinations import check, combination  # isort: skip

FAULT = "fault"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=300, help="how many seeds")
    parser.add_argument("--log", type=Path, help="a file of JSON lines, to which each outcome is added")
    options = parser.parse_args()
    logging.getLogger("parlkit").setLevel(logging.ERROR)
    seeds, log = range(options.first, options.first + options.count), options.log
    lines = log.read_text(encoding="utf-8").splitlines() if log and log.exists() else []
    outcomes = dict(map(json.loads, lines))
    for seed in [seed for seed in seeds if seed not in outcomes]:
        try:
            outcomes[seed] = check(combination(seed))
        except Exception:
            outcomes[seed] = FAULT
            print(combination(seed), traceback.format_exc(limit=-4), sep="\n", flush=True)
        if log:
            with log.open("a", encoding="utf-8") as file:
                print(json.dumps([seed, outcomes[seed]]), file=file)
    counts = Counter(outcomes[seed] for seed in seeds)
    print(f"Seeds {seeds[0]:,} to {seeds[-1]:,}: {', '.join(f'{count} {name}' for name, count in counts.items())}.")
    sys.exit(f"Faults: {[seed for seed in seeds if outcomes[seed] == FAULT]}" if counts[FAULT] else 0)


if __name__ == "__main__":
    main()
