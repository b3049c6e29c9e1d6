"""Dense layers, and how the ready-made models' weights start."""

from paddle import ParamAttr, nn


def initial_weights(fan_in: int, gain: float = 1.0) -> dict[str, ParamAttr]:
    """Uniform in +-1/sqrt(fan_in). Unlike Paddle's zero biases, it spreads the ReLUs' kinks over the input."""
    bound = gain * fan_in**-0.5
    return {name: ParamAttr(initializer=nn.initializer.Uniform(-bound, bound)) for name in ("weight_attr", "bias_attr")}


def dense(inputs: int, outputs: int) -> nn.Linear:
    return nn.Linear(inputs, outputs, **initial_weights(inputs))


def head(inputs: int, outputs: int, layer_norm: bool) -> nn.Linear:
    """A last layer. Normalised features are larger, so after those it starts at a tenth of the size."""
    return nn.Linear(inputs, outputs, **initial_weights(inputs, 0.1 if layer_norm else 1.0))
