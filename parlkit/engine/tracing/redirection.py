"""Lets traced code use live tensors and in-place methods.

Paddle's static mode has no eager tracer, and a live tensor's own methods crash without one. So for the length of a
trace, every attribute and operator of a tensor, and every one of Paddle's operations, is redirected: in the tracing
thread, a live tensor acts as the symbolic tensor that stands for it. Other threads pass through to Paddle as it is.
"""

import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from operator import attrgetter
from types import BuiltinFunctionType, MethodDescriptorType
from typing import Any, NoReturn

import numpy as np
import paddle

from parlkit.engine.source import is_trusted
from parlkit.engine.tracing.capture import Capture, Symbolic, detached, key_of
from parlkit.engine.tracing.patching import Patch, patched

_Call = Callable[..., Any]
_METADATA = (
    *("name", "type", "shape", "dtype", "ndim", "place", "placements", "process_mesh", "stop_gradient"),
    *("trainable", "data_ptr", "_is_initialized", "__dict__", "__hash__", "__len__", "__repr__", "__str__"),
    *("__new__", "__class_getitem__"),
)
_READS_VALUES = ("item", "numpy", "tolist", "__array__", "__bool__", "__complex__", "__float__", "__index__", "__int__")
# What an in-place method writes, where that isn't the result of the method without its underscore.
_WRITES: dict[str, _Call] = {
    "set_value": lambda x, value: detached(paddle.assign(value).astype(x.dtype)),
    "copy_": lambda x, value, *_, **__: detached(value),
    "fill_": lambda x, value: paddle.full_like(x, value),
    "zero_": lambda x: paddle.zeros_like(x),
    "normal_": lambda x, mean=0.0, std=1.0: paddle.normal(mean, std, x.shape),
    "uniform_": lambda x, *bounds, **options: paddle.uniform(x.shape, x.dtype, *bounds, **options),
}


class _Thread(threading.local):
    capture: Capture | None = None


_thread = _Thread()


@contextmanager
def redirected(capture: Capture) -> Iterator[None]:
    """In this block and this thread, tensors go through `capture`."""
    from paddle.pir.core import static_op_arg_cast_guard

    with static_op_arg_cast_guard(capture.current), patched(_redirections()):
        _thread.capture = capture
        try:
            yield
        finally:
            _thread.capture = None


def _attribute(capture: Capture, original: _Call, x: Symbolic, name: str) -> object:
    live = issubclass(type(x), paddle.Tensor)
    if name == "__class__":  # Paddle should take every tensor for symbolic, and the user's code for a Tensor
        module = _caller()
        symbolic = is_trusted(module) or module.startswith("parlkit.engine")
        return paddle.pir.Value if symbolic else type(x) if live else paddle.Tensor
    if live and (name in _METADATA or name in original(x, "__dict__")):
        return original(x, name)
    if name in _READS_VALUES:
        return partial(_peek, capture, x, name)
    if name in ("cpu", "contiguous"):
        return lambda: x
    if name == "view":
        return capture.current(x).reshape
    if name == "view_as":
        return lambda other: x.reshape(other.shape)
    if name == "data":
        return capture.current(x).detach()
    if name in _WRITES or (name.endswith("_") and not name.startswith("_") and hasattr(paddle.Tensor, name[:-1])):
        return partial(_in_place, capture, x, name)
    return getattr(capture.current(x), name) if live else original(capture.current(x), name)


def _peek(capture: Capture, x: Symbolic, name: str, /, *arguments: object, **options: object) -> object:
    if name == "item" and is_trusted(_caller()) and capture.live(x) is None:  # Paddle's way to a size
        return paddle.pir.Value.item(capture.current(x), *arguments)
    _thread.capture = None
    try:
        return capture.peek(x, name, *arguments, **options)
    finally:
        _thread.capture = capture


def _in_place(capture: Capture, x: Symbolic, name: str, /, *arguments: Any, **options: Any) -> Any:
    old, arguments = capture.current(x), capture.current(arguments)
    if name == "requires_grad_":
        capture.refuse("calls requires_grad_")
    compute = partial(_WRITES[name], old) if name in _WRITES else getattr(old, name[:-1])
    return capture.write(x, compute(*arguments, **options))


def _method(name: str, capture: Capture, original: _Call, x: Symbolic, /, *arguments: Any, **options: Any) -> Any:
    """An operator, or a method of a live tensor that is written in C."""
    if name in _READS_VALUES:
        return _peek(capture, x, name, *arguments, **options)
    if not name.startswith("__"):
        return getattr(x, name)(*arguments, **options)
    if name in ("__init__", "__deepcopy__", "__reduce_ex__") or not hasattr(paddle.pir.Value, name):
        capture.refuse(f"calls Tensor.{name} (paddle.to_tensor and clone compile)")
    operands, value, arguments = (x, *arguments), capture.current(x), capture.current(arguments)
    if name == "__len__" or (name == "__getitem__" and type(arguments[0]) is int):
        size = value.shape[0] if value.shape else 0
        if name == "__len__":
            return size if size >= 0 else capture.refuse("takes len() of a batch of any size")
        if arguments[0] >= size >= 0:
            raise IndexError(f"index {arguments[0]} is out of range")  # this is what ends a loop over a tensor
        if key_of(value) in capture.shapes and (known := capture.shapes[key_of(value)][arguments[0]]) >= 0:
            return known if is_trusted(_caller()) else paddle.full([], known, value.dtype)
    method = _originals()[name]
    if name not in ("__getitem__", "__setitem__", "__setattr__"):
        arguments = tuple(_operand(capture, each, value) for each in arguments)
    if name != "__setitem__":
        return capture.noted(method(value, *arguments, **options), name, operands)
    index, given = arguments
    given = paddle.full([], given, value.dtype) if isinstance(given, int | float) else given
    return capture.write(x, method(paddle.assign(value), index, given))


def _operand(capture: Capture, other: object, value: Symbolic) -> object:
    """Paddle's static operators take anything but a tensor for a number, and crash if it is none."""
    if isinstance(other, np.ndarray):
        return paddle.assign(np.asarray(other)).astype(value.dtype)
    if not isinstance(other, int | float | np.number | np.bool_ | paddle.pir.Value):
        capture.refuse(f"applies an operator to a tensor and a {type(other).__name__}")
    return other


def _operation(name: str, capture: Capture, original: _Call, /, *arguments: Any, **options: Any) -> Any:
    """One of Paddle's operations. Given a live tensor where a number may go, it would read the number."""
    given = capture.current(arguments)
    if any(isinstance(each, np.ndarray) and each.ndim for each in (*given, *options.values())):
        capture.refuse(f"gives the operation {name} a NumPy array (paddle.to_tensor compiles)")
    if name == "empty":
        return paddle._C_ops.full(given[0], 0.0, *given[1:])
    if name == "assign_out_":
        return capture.write(arguments[1], paddle.assign(given[0]))
    if options.pop("out", None) is not None:  # Paddle prints a warning even for None
        capture.refuse("passes a tensor as out= (assign the result instead)")
    results = original(*given, **{key: capture.current(value) for key, value in options.items()})
    if name == "shape64":
        capture.shapes[key_of(results)] = list(given[0].shape)
    if name == "batch_norm_" and not results[0].get_defining_op().attrs()["use_global_stats"]:
        capture.write(arguments[1], results[1])
        capture.write(arguments[2], results[2])
    return results


def _in_place_function(capture: Capture, original: _Call, name: str) -> object:
    """In static mode, a function such as `F.relu_` looks up `F.relu` by `eval`, and calls that instead."""
    function = attrgetter(name.removeprefix("paddle."))(paddle)
    return lambda x, *arguments, **options: capture.write(x, function(x, *arguments, **options))


def _eager_only(name: str, capture: Capture, /, *_: object, **__: object) -> NoReturn:
    capture.refuse(f"uses the operation {name}, which Paddle can't trace")


def _by_thread(original: _Call, handler: _Call) -> _Call:
    def call(*arguments: object, **options: object) -> object:
        capture = _thread.capture
        return original(*arguments, **options) if capture is None else handler(capture, original, *arguments, **options)

    return call


@cache
def _originals() -> dict[str, _Call]:
    """The operators of a symbolic tensor."""
    own = {name: x for name, x in vars(paddle.pir.Value).items() if name.startswith("__") and callable(x)}
    return {name: x for name, x in own.items() if name not in (*_METADATA, "__init__")} | {
        "__setattr__": paddle.pir.Value.__setattr__
    }


def _redirections() -> Iterator[Patch]:
    tensor, value = paddle.Tensor, paddle.pir.Value
    in_c = [name for name, x in vars(tensor).items() if type(x) is MethodDescriptorType]
    operators = [name for name, x in vars(tensor).items() if name.startswith("__") and callable(x)]
    methods = [(tensor, name) for name in {*in_c, *operators, "__setattr__"}.difference(_METADATA)]
    methods += [(value, name) for name in {*_originals(), "__len__", "__index__", "__array__"}]
    for cls, name in methods:
        yield _redirection(cls, name, getattr(cls, name, _unsupported), _method)
    for cls in tensor, value:
        yield cls, "__getattribute__", _by_thread(cls.__getattribute__, _attribute)
    yield paddle.utils.inplace_utils, "eval", _by_thread(eval, _in_place_function)
    for module, handler in (paddle._C_ops, _operation), (paddle._legacy_C_ops, _eager_only):
        for name in list(vars(module)):
            if type(function := vars(module)[name]) is BuiltinFunctionType:
                yield _redirection(module, name, function, handler)


@cache  # making thousands for each trace would set off the garbage collector, which then takes most of the time
def _redirection(owner: object, name: str, original: _Call, handler: _Call) -> Patch:
    return owner, name, _by_thread(original, partial(handler, name))


def _unsupported(*_: object, **__: object) -> NoReturn:
    raise TypeError("A symbolic tensor has no such method.")


@contextmanager
def quiet() -> Iterator[None]:
    """Drop the warnings of this thread, which the eager call has already given."""
    tracing, show = threading.get_ident(), warnings.showwarning

    def on_warning(message: Any, *details: Any, **more: Any) -> None:
        if threading.get_ident() != tracing:
            show(message, *details, **more)

    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = on_warning
        yield


def _caller() -> str:
    """The module of the innermost code that isn't this file's."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals is globals():
        frame = frame.f_back
    return str(frame.f_globals.get("__name__"))
