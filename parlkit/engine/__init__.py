"""Runs a Paddle function, or a gradient step on one, eagerly or compiled. It knows nothing of RL.

step = engine.minimize(loss, model.parameters(), engine.Adam(1e-3))
value, *extras = step(x, y)        # arrays in, arrays out; the parameters have moved

Recurring arguments:
    clip_norm: Upper bound on the L2 norm of the whole gradient, or None for none.
    clip_value: Upper bound on the size of each element of the gradient, or None. It is applied first.
    **clipping: `clip_norm` and `clip_value`, as for `Optimizer`.
    betas: Decay rates of the mean gradient and of the mean squared gradient, each in [0, 1).
    epsilon: Added to the root of the mean squared gradient.
    fn: Maps trees of tensors to a tree of tensors. A tree is one value, None, or tuples and dicts of trees.
    loss: Maps trees of tensors to a scalar, or to a tree of tensors whose first is the scalar.
    parameters: Those that an update moves, as from `layer.parameters()`.
    optimizer: An `Adam`, `AdamW`, `RMSProp` or `SGD` of the engine's, which serves no other parameters.
    mode: "auto", "compiled" or "eager", as for `Engine`.
    threads: The most threads that a compiled call uses.
    device: "cpu", "gpu", or "auto" for a GPU if there is one that works.
    *arguments: Each an array, a tensor, a `History` or None, or tuples and dicts of those.
"""

from parlkit.engine.core import Engine
from parlkit.engine.onednn.library import has_bfloat16
from parlkit.engine.optim.adam import Adam, AdamW
from parlkit.engine.optim.optimizers import SGD, Optimizer, RMSProp
from parlkit.engine.runner import Function, GradientStep

__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "Engine",
    "Function",
    "GradientStep",
    "Optimizer",
    "RMSProp",
    "function",
    "has_bfloat16",
    "minimize",
]

function = Engine().function
"""`Engine.function`, on an engine with the default settings."""
minimize = Engine().minimize
"""`Engine.minimize`, on the same kind of engine."""
