"""Runs a Paddle function, or a gradient step on one, eagerly or compiled. It knows nothing of RL.

step = engine.minimize(loss, model.parameters(), engine.Adam(1e-3))
value, *extras = step(x, y)        # arrays in, arrays out; the parameters have moved
"""

from parlkit.engine.core import Engine
from parlkit.engine.optim.adam import Adam, AdamW
from parlkit.engine.optim.optimizers import SGD, Optimizer, RMSProp
from parlkit.engine.runner import Function, GradientStep

__all__ = ["SGD", "Adam", "AdamW", "Engine", "Function", "GradientStep", "Optimizer", "RMSProp", "function", "minimize"]

function = Engine().function
minimize = Engine().minimize
