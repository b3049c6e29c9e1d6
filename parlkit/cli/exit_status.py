"""Turns our errors into a short message and an exit status."""

import functools
import os
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, ParamSpec

from parlkit.errors import EnvFailure, Interrupted, RunError, UsageError

P = ParamSpec("P")


def command(function: Callable[P, None]) -> Callable[P, None]:
    """A decorator that turns parlkit's errors into one line and an exit status, as the `parlkit` command does.

    The status is 2 for a mistake by the user, 1 for a run that failed, and 128 plus its number for a signal.

    Args:
        function: a script's `main`.
    """

    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        if "PARLKIT_IN_A_SWEEP" in os.environ:  # the import is late, so that --help stays quick
            from parlkit.sweeps.processes import follow_sweep

            follow_sweep()
        try:
            function(*args, **kwargs)
        except UsageError as error:
            _exit(f"error: {error}", 2)
        except RunError as error:
            if isinstance(error, EnvFailure) and not isinstance(error.__cause__, EOFError | ConnectionError):
                traceback.print_exception(error.__cause__)  # it points into the user's env
            _exit(f"error: {error}", 1)
        except Interrupted as stop:
            _exit(str(stop), 128 + stop.signal_number)
        except KeyboardInterrupt:
            _exit("Interrupted.", 128 + signal.SIGINT)

    return run


def _exit(message: str, status: int) -> NoReturn:
    with suppress(OSError):  # after SIGHUP there may be no terminal
        print(f"parlkit: {message}", file=sys.stderr)
    sys.exit(status)
