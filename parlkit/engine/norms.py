"""Finds the parameters of normalisation layers whose gradients Paddle must compute for others to be right.

On a CPU, Paddle leaves a layer norm's weight out of the gradient of its input, unless the weight's own gradient is
asked for too. A batch norm or an instance norm gives a gradient to neither its weight nor its bias, unless both are
asked for. So the eager engine asks for these as well, frozen or not, and drops them.
"""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from gc import get_referents
from types import ModuleType

import paddle

_DEEPEST = 6  # objects and containers between the function and a Layer


def companions(fn: object, parameters: Sequence[paddle.Tensor]) -> list[paddle.Tensor]:
    """What to differentiate `fn` by, so that its gradient for `parameters` is right. It may include some of those."""
    own, found = set(map(id, parameters)), dict[int, paddle.Tensor]()
    for layer in _layers(fn):
        named = layer.named_parameters(include_sublayers=False)
        held = {id(tensor): tensor for name, tensor in named if name not in ("_mean", "_variance")}
        calls = _names_used_by(type(layer))
        paired = not calls.isdisjoint(("batch_norm", "instance_norm")) and not own.isdisjoint(held)
        if paired or "layer_norm" in calls:
            found |= held
    return list(found.values())


@contextmanager
def thawed(tensors: Sequence[paddle.Tensor]) -> Iterator[None]:
    frozen = [tensor for tensor in tensors if tensor.stop_gradient]
    for tensor in frozen:
        tensor.stop_gradient = False
    try:
        yield
    finally:
        for tensor in frozen:
            tensor.stop_gradient = True


def _names_used_by(kind: type) -> set[str]:
    """In its `forward`, so that a user's layer which calls `F.layer_norm` counts as Paddle's own does."""
    forwards = [inspect.unwrap(vars(each)["forward"]) for each in kind.__mro__ if "forward" in vars(each)]
    return {name for forward in forwards if inspect.isfunction(forward) for name in forward.__code__.co_names}


def _layers(fn: object) -> Iterator[paddle.nn.Layer]:
    """Those that the function reaches by its object, its closure or the globals that it names."""
    seen, level = {id(fn): fn}, [fn]
    for _ in range(_DEEPEST):
        found = {id(part): part for owner in level for part in _parts(owner) if id(part) not in seen}
        seen |= found
        level = list(found.values())
    for each in seen.values():
        if isinstance(each, paddle.nn.Layer):
            yield from each.sublayers(include_self=True)


def _parts(owner: object) -> Iterator[object]:
    if inspect.isfunction(owner):
        yield from get_referents(*owner.__closure__ or ())
        yield from (owner.__globals__[name] for name in owner.__code__.co_names if name in owner.__globals__)
    elif inspect.ismethod(owner) or isinstance(owner, partial | list | tuple | dict):
        yield from get_referents(owner)
    elif not isinstance(owner, type | ModuleType | paddle.Tensor):
        yield from getattr(owner, "__dict__", {}).values()
