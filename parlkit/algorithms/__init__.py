"""The algorithms: each owns a Model, its optimisers and its target networks, and learns from a `Batch`.

In formulas, a prime on a network (`Q'`, `pi'`) marks its target network, and `s'` is the next observation. `discount`
is `gamma^k` for an n-step window of k steps, and 0 where the episode terminated.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
