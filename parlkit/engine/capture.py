"""Lets traced code use live tensors and in-place methods. With `trace.py`, it holds Paddle's private names.

Paddle's static mode has no eager tracer, and a live tensor's own methods crash without one. So in the tracing thread,
every use of a live tensor goes to the symbolic tensor that stands for it. An in-place write makes a new symbolic
tensor, to which later uses of the old one go. Other threads are passed through to Paddle as it is.
"""

import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from types import BuiltinFunctionType, MethodDescriptorType
from typing import Any, NoReturn

import paddle

from parlkit.engine.program import NotCompilable
from parlkit.engine.source import is_trusted, stack, users_line

_METADATA = (
    *("name", "type", "shape", "dtype", "ndim", "place", "placements", "process_mesh", "stop_gradient"),
    *("trainable", "data_ptr", "_is_initialized", "__dict__", "__hash__", "__len__", "__repr__", "__str__"),
    *("__new__", "__class_getitem__"),
)
_READS_VALUES = ("item", "numpy", "tolist", "__array__", "__bool__", "__complex__", "__float__", "__index__", "__int__")
_VIEWS = (
    *("slice", "strided_slice", "index_select", "split", "split_with_num", "unsqueeze", "squeeze", "transpose"),
    *("unbind", "diagonal", "flatten", "reshape", "expand", "share_data_", "view_shape"),
)
# What an in-place method writes, where that isn't the result of the method without its underscore.
_WRITES: dict[str, Callable[..., Any]] = {
    "set_value": lambda x, value: _detached(paddle.assign(value).astype(x.dtype)),
    "copy_": lambda x, value, *_, **__: _detached(value),
    "fill_": lambda x, value: paddle.full_like(x, value),
    "zero_": lambda x: paddle.zeros_like(x),
    "normal_": lambda x, mean=0.0, std=1.0: paddle.normal(mean, std, x.shape),
    "uniform_": lambda x, *bounds, **options: paddle.uniform(x.shape, x.dtype, *bounds, **options),
}


class _Thread(threading.local):
    capture: "Capture | None" = None


_thread = _Thread()


class Capture:
    """The live tensors that one trace has read, and what it has written."""

    def __init__(self, program: Any, eagerly: Callable[..., Any]) -> None:
        self._program, self._eagerly = program, eagerly
        self.peeked: dict[int, paddle.Tensor] = {}  # those whose values went into Python
        self.refusal: NotCompilable | None = None  # kept here too, in case the traced code catches it
        self._newer: dict[int, Any] = {}
        self._stale: set[int] = set()
        self.shapes: dict[int, list[int]] = {}  # the contents of the results of `paddle.shape`

    @contextmanager
    def active(self) -> Iterator[None]:
        from paddle.pir.core import static_op_arg_cast_guard

        with ExitStack() as undo:
            undo.enter_context(static_op_arg_cast_guard(self.current))
            for owner, name, original, redirected in _redirections():
                setattr(owner, name, redirected)
                undo.callback(*((delattr, owner, name) if original is None else (setattr, owner, name, original)))
            _thread.capture = self
            undo.callback(setattr, _thread, "capture", None)
            yield

    def current(self, x: Any) -> Any:
        """The symbolic tensor that `x` stands for by now. Lists are mapped, and anything else is left as it is."""
        if type(x) in (list, tuple):
            return type(x)(map(self.current, x))
        if type(x) is slice:
            return slice(*self.current([x.start, x.stop, x.step]))
        if issubclass(type(x), paddle.Tensor):
            x = paddle.pir.core._convert_into_value(x)
        if type(x) is paddle.pir.Value and self._newer:
            while _key(x) in self._newer:
                x = self._newer[_key(x)]
            if _key(x) in self._stale:
                self.refuse("reads a view of a tensor that it has since written in place (take the view afterwards)")
        return x

    def write(self, target: Any, new: Any) -> Any:
        """From now on, `target` means `new`."""
        live, old = self._live(target), self.current(target)
        if _is_view(old.get_defining_op()):
            self.refuse("writes in place to a view of another tensor (write to the whole tensor, or use clone)")
        if live is not None:
            if not live.stop_gradient:
                self.refuse("writes in place to a trainable parameter")
            if list(new.shape) != list(live.shape) or new.dtype != live.dtype:
                self.refuse("changes the shape or the dtype of a tensor that it holds")
            new = _detached(new)
        elif _is_view(new.get_defining_op()):
            new = paddle.assign(new)
        self._stale.update(map(_key, _views_of(old)))
        if _key(new) != _key(old):
            self._newer[_key(old)] = new
        return target

    def peek(self, x: Any, name: str, /, *arguments: Any, **options: Any) -> Any:
        """Give Python the values of a live tensor, which the engine then guards."""
        live = self._live(x)
        if live is None and name == "item" and is_trusted(_caller()):
            return paddle.pir.Value.item(self.current(x), *arguments)
        if live is None and name == "__bool__":
            self.refuse("has a Python branch on a tensor's value (paddle.where compiles)")
        if live is None:
            self.refuse("takes a tensor's value out of Paddle")
        self.peeked[id(live)] = live
        _thread.capture = None
        try:
            return self._eagerly(getattr(live, name), *arguments, **options)
        finally:
            _thread.capture = self

    def refuse(self, reason: str) -> NoReturn:
        self.refusal = self.refusal or NotCompilable(f"it {reason}", users_line(stack(sys._getframe())))
        raise self.refusal

    def _live(self, x: Any) -> Any:
        """The live tensor that `x` is, or stands for."""
        from paddle.jit.dy2static.parameter_recorder import _global_parameter_recorder as recorder
        from paddle.jit.dy2static.program_translator import _program_hash

        if issubclass(type(x), paddle.Tensor):
            return x
        key, wanted = _program_hash(self._program), _key(self.current(x))
        for tensor in recorder.params_dict.get(key, ()):
            value = recorder.tensor2value[key][id(tensor)]
            while _key(value) in self._newer:
                value = self._newer[_key(value)]
            if _key(value) == wanted:
                return tensor
        return None


def _attribute(capture: Capture, original: Any, x: Any, name: str) -> Any:
    live = issubclass(type(x), paddle.Tensor)
    if name == "__class__":  # Paddle should take every tensor for symbolic, and the user's code for a Tensor
        module = _caller()
        symbolic = is_trusted(module) or module.startswith("parlkit.engine")
        return paddle.pir.Value if symbolic else type(x) if live else paddle.Tensor
    if live and (name in _METADATA or name in original(x, "__dict__")):
        return original(x, name)
    if name in _READS_VALUES:
        return partial(capture.peek, x, name)
    if name == "data":
        return capture.current(x).detach()
    if name in _WRITES or (name.endswith("_") and not name.startswith("_") and hasattr(paddle.Tensor, name[:-1])):
        return partial(_in_place, capture, x, name)
    return getattr(capture.current(x), name) if live else original(capture.current(x), name)


def _in_place(capture: Capture, x: Any, name: str, /, *arguments: Any, **options: Any) -> Any:
    old, arguments = capture.current(x), capture.current(arguments)
    if name == "requires_grad_":
        capture.refuse("calls requires_grad_")
    compute = partial(_WRITES[name], old) if name in _WRITES else getattr(old, name[:-1])
    return capture.write(x, compute(*arguments, **options))


def _method(name: str, capture: Capture, original: Any, x: Any, /, *arguments: Any, **options: Any) -> Any:
    """An operator, or a method of a live tensor that is written in C."""
    if name in _READS_VALUES:
        return capture.peek(x, name, *arguments, **options)
    if not name.startswith("__"):
        return getattr(x, name)(*arguments, **options)
    if name in ("__init__", "__deepcopy__", "__reduce_ex__") or not hasattr(paddle.pir.Value, name):
        capture.refuse(f"calls Tensor.{name} (paddle.to_tensor and clone compile)")
    value, arguments = capture.current(x), capture.current(arguments)
    if name == "__len__" or (name == "__getitem__" and type(arguments[0]) is int):
        size = value.shape[0] if value.shape else 0
        if name == "__len__":
            return size if size >= 0 else capture.refuse("takes len() of a batch of any size")
        if arguments[0] >= size >= 0:
            raise IndexError(f"index {arguments[0]} is out of range")  # this is what ends a loop over a tensor
        if _key(value) in capture.shapes and (known := capture.shapes[_key(value)][arguments[0]]) >= 0:
            return known if is_trusted(_caller()) else paddle.full([], known, value.dtype)
    method = _originals()[name]
    if name != "__setitem__":
        return method(value, *arguments, **options)
    index, given = arguments
    given = paddle.full([], given, value.dtype) if isinstance(given, int | float) else given
    return capture.write(x, method(paddle.assign(value), index, given))


def _operation(name: str, capture: Capture, original: Any, /, *arguments: Any, **options: Any) -> Any:
    """One of Paddle's operations. Given a live tensor where a number may go, it would read the number."""
    given = capture.current(arguments)
    if name == "assign_out_":
        return capture.write(arguments[1], paddle.assign(given[0]))
    results = original(*given, **{key: capture.current(value) for key, value in options.items()})
    if name == "shape64":
        capture.shapes[_key(results)] = list(given[0].shape)
    if name == "batch_norm_" and not results[0].get_defining_op().attrs()["use_global_stats"]:
        capture.write(arguments[1], results[1])
        capture.write(arguments[2], results[2])
    return results


def _eager_only(name: str, capture: Capture, /, *_: Any, **__: Any) -> Any:
    capture.refuse(f"uses the operation {name}, which Paddle can't trace")


def _redirected(original: Any, handler: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        capture = _thread.capture
        return original(*arguments, **options) if capture is None else handler(capture, original, *arguments, **options)

    return call


@cache
def _originals() -> dict[str, Any]:
    """The operators of a symbolic tensor."""
    own = {name: x for name, x in vars(paddle.pir.Value).items() if name.startswith("__") and callable(x)}
    return {name: x for name, x in own.items() if name not in (*_METADATA, "__init__")} | {
        "__setattr__": paddle.pir.Value.__setattr__
    }


def _redirections() -> Iterator[tuple[Any, str, Any, Any]]:
    """Each as (owner, name, the owner's own attribute or None, what takes its place)."""
    tensor, value = paddle.Tensor, paddle.pir.Value
    in_c = [name for name, x in vars(tensor).items() if type(x) is MethodDescriptorType]
    operators = [name for name, x in vars(tensor).items() if name.startswith("__") and callable(x)]
    methods = [(tensor, name) for name in {*in_c, *operators, "__setattr__"}.difference(_METADATA)]
    methods += [(value, name) for name in {*_originals(), "__len__", "__index__", "__array__"}]
    for cls, name in methods:
        yield cls, name, vars(cls).get(name), _redirected(getattr(cls, name, _unsupported), partial(_method, name))
    for cls in tensor, value:
        yield cls, "__getattribute__", vars(cls).get("__getattribute__"), _redirected(cls.__getattribute__, _attribute)
    for module, handler in (paddle._C_ops, _operation), (paddle._legacy_C_ops, _eager_only):
        for name, function in list(vars(module).items()):
            if type(function) is BuiltinFunctionType:
                yield module, name, function, _redirected(function, partial(handler, name))


def _unsupported(*_: Any, **__: Any) -> Any:
    raise TypeError("A symbolic tensor has no such method.")


@contextmanager
def quiet() -> Iterator[None]:
    """Drop the warnings of this thread, which the eager call has already given.

    But a function such as `F.relu_` is traced as `F.relu`, and Paddle's warning is the only sign of that.
    """
    tracing, show = threading.get_ident(), warnings.showwarning

    def on_warning(message: Any, *details: Any, **more: Any) -> None:
        if threading.get_ident() != tracing:
            show(message, *details, **more)
        elif _thread.capture and str(message).startswith("In static graph mode"):
            name = str(message).split()[4].removesuffix("()")
            _thread.capture.refuse(f"calls the in-place function {name} ({name[:-1]} compiles)")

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


def _key(value: Any) -> int:
    return paddle.pir.Value.hash(value)


def _detached(value: Any) -> Any:
    copy = paddle.assign(value)
    copy.stop_gradient = True
    return copy


def _is_view(op: Any) -> bool:
    if op.name() in ("builtin.split", "builtin.slice"):  # one of an operation's list of results
        return _is_view(paddle.pir.Value.get_defining_op(op.operand_source(0)))
    return op.name().removeprefix("pd_op.") in _VIEWS


def _views_of(value: Any) -> list[Any]:
    views = [each for op in paddle.pir.Value.all_used_ops(value) if _is_view(op) for each in op.results()]
    return views + [each for view in views for each in _views_of(view)]
