import gc
import sys

import numpy as np

from parlkit.engine.tracing.trace import trace

from support.runs import needs_compiler


@needs_compiler
def test_other_threads_frames_are_read_with_the_collector_off(monkeypatch):
    """A collection in the middle of that call can deadlock Python 3.11."""
    collecting, frames = [], sys._current_frames
    monkeypatch.setattr(sys, "_current_frames", lambda: collecting.append(gc.isenabled()) or frames())
    trace(lambda x: x + 1, [((2,), np.dtype("float32"))])
    assert collecting and not any(collecting) and gc.isenabled()
