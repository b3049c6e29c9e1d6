"""Finds the weights of the LayerNorms that a loss holds.

On a CPU, Paddle leaves a LayerNorm's weight out of the gradient of its input, unless the weight's own gradient is
asked for too. An actor's gradient through its critic would then be wrong, so the eager engine asks for those.
"""

import inspect
from collections.abc import Iterator
from functools import partial
from gc import get_referents
from types import ModuleType
from typing import Any

import paddle

_DEEPEST = 6  # objects and containers between the function and a Layer


def layer_norm_weights(fn: Any) -> list[paddle.Tensor]:
    """Those in any Layer that the function reaches by its object, its closure or the globals that it names."""
    seen, level, weights = {id(fn): fn}, [fn], dict[int, paddle.Tensor]()
    for _ in range(_DEEPEST):
        found = {id(part): part for owner in level for part in _parts(owner) if id(part) not in seen}
        seen |= found
        level = list(found.values())
    for model in (each for each in seen.values() if isinstance(each, paddle.nn.Layer)):
        layers = model.sublayers(include_self=True)
        weights |= {
            id(x.weight): x.weight for x in layers if isinstance(x, paddle.nn.LayerNorm) and x.weight is not None
        }
    return list(weights.values())


def _parts(owner: Any) -> Iterator[Any]:
    if inspect.isfunction(owner):
        yield from get_referents(*owner.__closure__ or ())
        yield from (owner.__globals__[name] for name in owner.__code__.co_names if name in owner.__globals__)
    elif inspect.ismethod(owner) or isinstance(owner, partial | list | tuple | dict):
        yield from get_referents(owner)
    elif not isinstance(owner, type | ModuleType | paddle.Tensor):
        yield from getattr(owner, "__dict__", {}).values()
