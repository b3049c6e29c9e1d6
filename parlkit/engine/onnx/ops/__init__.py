"""The operation table: for each Paddle operation, a function that builds the same in ONNX.

An entry's parameters are named after the operation's inputs and attributes, and get those. `graph`,
`attributes` and `result` (the first output's shape and dtype) are offered too. A `*_grad` entry may
return all its gradients, needed or not, since unused nodes are dropped.

An entry follows Paddle's CPU kernel at kinks, infinities and NaN too. So it masks with `select` where the kernel
branches, and with a product where the kernel multiplies: only the product turns an infinity into NaN.
"""

from parlkit.engine.onnx.ops import (
    activations,
    arithmetic,
    convolution,
    elementary,
    indexing,
    layers,
    losses,
    normalization,
    ordering,
    pooling,
    reductions,
    shapes,
    writing,
)
from parlkit.engine.onnx.ops.table import TABLE

__all__ = [
    "TABLE",
    "activations",
    "arithmetic",
    "convolution",
    "elementary",
    "indexing",
    "layers",
    "losses",
    "normalization",
    "ordering",
    "pooling",
    "reductions",
    "shapes",
    "writing",
]
