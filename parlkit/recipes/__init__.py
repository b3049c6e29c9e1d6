"""Recipes: each algorithm's settings, presets and wiring. Paddle is imported only when one builds something.

Recurring arguments:
    cls: The recipe, such as `DQNSettings`.
    given: The user's values, by name.
    spaces: The spaces of the env or the data, with `obs_dim` and `act_dim`.
    source: The `EnvSource` of an online recipe, or the `Dataset` of an offline one. Both have `spaces`.
    policy: What the agent's `get_policy` gave, in case its shape depends on that.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
