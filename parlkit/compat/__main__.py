"""`python -m parlkit.compat train.py ARGS`"""

import argparse
import sys
from pathlib import Path

from parlkit.compat import GYM_VERSIONS, install, programs


def main() -> None:
    parser = argparse.ArgumentParser("python -m parlkit.compat", description="Run a PARL program, with no edits.")
    parser.add_argument("--gym", choices=GYM_VERSIONS, default="0.21", help="the gym that it expects [0.21]")
    parser.add_argument("program", nargs=argparse.PARSER, metavar="FILE", help="a Python file, and its arguments")
    found = parser.parse_args()
    script = Path(found.program[0])
    if not script.is_file():
        parser.error(f"There is no file {script}. Give the program's main .py file.")
    install(found.gym)
    sys.argv = found.program
    programs.run(script)


if __name__ == "__main__":
    main()
