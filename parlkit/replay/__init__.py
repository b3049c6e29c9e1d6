"""Replay memories, in NumPy only.

A memory stores packed observations: one array each, which is a float32 row or a (channels, height, width) image. The
agent packs them before `add`, and normalises them after `sample`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
