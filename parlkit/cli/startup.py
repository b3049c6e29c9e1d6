"""Starts a command that needs Paddle."""

import gc
import importlib
import sys


def import_paddle() -> None:
    """Paddle's modules last as long as the process, so the garbage collector is told never to look at them.

    That spares a third of the time of their import and of the exit. A process that has them already is left alone.
    """
    if "paddle" not in sys.modules and gc.isenabled():
        gc.disable()
        try:
            importlib.import_module("parlkit.agents.agent")
            gc.freeze()
        finally:
            gc.enable()
