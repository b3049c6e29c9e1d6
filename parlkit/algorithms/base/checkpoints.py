"""Finds the stateful parts that an algorithm holds, and reads and restores their state."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle.optimizer.lr import LRScheduler

from parlkit.data import State
from parlkit.engine import Optimizer
from parlkit.engine.optim.learning_rate import restore_scheduler, scheduler_state
from parlkit.engine.paddle_optimizers import get_paddle_state, set_paddle_state
from parlkit.engine.tensors import assign
from parlkit.errors import MismatchError
from parlkit.models import Model

_DEEPEST = 4  # containers within containers


class Kind(NamedTuple):
    get: Callable[[Any], Any]
    set: Callable[[Any, Any], None]


def _set_layer(layer: paddle.nn.Layer, weights: State) -> None:
    holder = Model()  # which checks that they fit
    holder.layer = layer
    holder.set_weights({f"layer.{name}": array for name, array in weights.items()})


def _get_layer(layer: paddle.nn.Layer) -> State:
    holder = Model()
    holder.layer = layer
    return {name.removeprefix("layer."): array for name, array in holder.get_weights().items()}


def _set_tensor(tensor: paddle.Tensor, array: np.ndarray) -> None:
    if list(array.shape) != list(tensor.shape):
        raise MismatchError(f"A saved parameter has shape {array.shape}, not {tensor.shape}. Build it as it was saved.")
    assign(tensor, array)


OWN_METHODS = Kind(lambda part: part.get_state(), lambda part, state: part.set_state(state))
_KINDS: dict[type, Kind] = {
    Model: Kind(lambda model: dict(model.get_weights()), lambda model, weights: model.set_weights(weights)),
    paddle.nn.Layer: Kind(_get_layer, _set_layer),
    paddle.Tensor: Kind(paddle.Tensor.numpy, _set_tensor),
    Optimizer: OWN_METHODS,
    paddle.optimizer.Optimizer: Kind(get_paddle_state, set_paddle_state),
    LRScheduler: Kind(scheduler_state, restore_scheduler),
    np.random.Generator: Kind(
        lambda rng: rng.bit_generator.state, lambda rng, x: setattr(rng.bit_generator, "state", x)
    ),
}


def kind_of(part: Any) -> Kind | None:
    """A tensor counts only if it is trained: any other may have been made from a setting that a resume changes."""
    if isinstance(part, paddle.Tensor) and (part.stop_gradient or not part.is_leaf):
        return None
    return next((kind for cls, kind in _KINDS.items() if isinstance(part, cls)), None)


def held(owner: Any) -> Iterator[tuple[str, Any]]:
    """Its attributes, and what is in those that are lists, tuples or dicts, by paths such as `critics.0`."""
    for name, value in vars(owner).items():
        yield from _within(name, value, _DEEPEST)


def _within(path: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, list | tuple | dict):
        yield path, value
    elif depth:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _within(f"{path}.{key}", item, depth - 1)
