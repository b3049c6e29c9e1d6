"""Networks, in plain `paddle.nn`.

Recurring arguments:
    obs_dim: The number of input features, or an image's (channels, height, width). See `Spaces.obs_dim`.
    act_dim: The number A of discrete actions, or of action dimensions.
    hidden: The width of each hidden dense layer.
    layer_norm: Whether a LayerNorm comes before each dense layer's activation (Ba et al., 2016).
    action: (B, A) actions in [-1, 1].
    layout: Where everything lies in the team's features.
    target_model: Another model of the same class and sizes.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
