"""The operation table: for each Paddle operation, a function that builds the same in ONNX.

An entry's parameters are named after the operation's inputs and attributes, and get those. `graph`,
`attributes` and `result` (the first output's shape and dtype) are offered too. A `*_grad` entry may
return all its gradients, needed or not, since unused nodes are dropped.
"""

from parlkit.engine.ops import activations, arithmetic, convolution, indexing, layers, reductions, shapes
from parlkit.engine.ops.table import TABLE

__all__ = ["TABLE", "activations", "arithmetic", "convolution", "indexing", "layers", "reductions", "shapes"]
