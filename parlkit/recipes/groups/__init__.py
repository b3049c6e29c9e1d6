"""Independent groups of settings. A recipe lists those that it obeys as its base classes, before its kind of recipe."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
