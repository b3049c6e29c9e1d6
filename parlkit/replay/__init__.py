"""Replay memories, in NumPy only.

A memory stores packed observations: one array each, which is a float32 row or a (channels, height, width) image. The
agent packs them before `add`, and normalises them after `sample`.

Recurring arguments:
    capacity: The number of transitions that it holds, over all envs. The oldest are overwritten.
    n_step: The largest number of steps in a window, from 1 to 100.
    priorities: A `Priorities` for prioritised replay, or None to sample uniformly.
    size: The batch size, B.
    rows: (B,) row indices in the memory.
    columns: The extras to keep of each step, by name.
    obs: (N, features) packed observations.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
