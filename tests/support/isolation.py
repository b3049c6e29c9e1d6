"""Ray runs only in a network namespace that has loopback and no route out."""

import subprocess
import sys
from functools import cache

import pytest

from support.runs import run_python

_ENTER = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
_ENTER += ["sh", "-c", 'ip link set lo up && "$@"', "-"]


@cache
def _obstacle():
    try:
        tried = subprocess.run([*_ENTER, sys.executable, "-c", ""], capture_output=True, text=True, check=False)
    except OSError as error:
        return str(error)
    return tried.stderr.strip() if tried.returncode else None


def run_isolated(*words, status=0):
    """`run_python`, where it sees no process but its own and can reach no other machine."""
    if obstacle := _obstacle():
        pytest.skip(f"Ray is run only in a network namespace, which needs Linux, unshare and ip: {obstacle}")
    return run_python(*words, status=status, under=_ENTER)
