"""Recipes: each algorithm's settings, presets and wiring. Paddle is imported only when one builds something."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
