"""Keeps track of the live tensors that a trace reads, and of what it writes in place.

An in-place write makes a new symbolic tensor, to which later uses of the old one go.
"""

import sys
from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

import paddle

from parlkit.engine.source import stack, users_line
from parlkit.engine.tracing.program import NotCompilable

_VIEWS = (
    *("slice", "strided_slice", "index_select", "split", "split_with_num", "unsqueeze", "squeeze", "transpose"),
    *("unbind", "diagonal", "flatten", "reshape", "expand", "share_data_", "view_shape"),
)
Symbolic: TypeAlias = "paddle.pir.Value"  # what stands for a tensor in a trace


class Capture:
    """The live tensors that one trace has read, and what it has written."""

    def __init__(self, program: paddle.static.Program, eagerly: Callable[..., object]) -> None:
        self._program, self._eagerly = program, eagerly
        self.peeked: dict[int, paddle.Tensor] = {}  # those whose values went into Python
        self.refusal: NotCompilable | None = None  # kept here too, in case the traced code catches it
        self._newer: dict[int, Symbolic] = {}
        self._stale: set[int] = set()
        self._expressions: dict[int, tuple[str, tuple[object, ...]]] = {}
        self.shapes: dict[int, list[int]] = {}  # the contents of the results of `paddle.shape`

    def current(self, x: Any) -> Any:
        """The symbolic tensor that `x` stands for by now. Lists are mapped, and anything else is left as it is."""
        if type(x) in (list, tuple):
            return type(x)(map(self.current, x))
        if type(x) is slice:
            return slice(*self.current([x.start, x.stop, x.step]))
        if issubclass(type(x), paddle.Tensor):
            x = paddle.pir.core._convert_into_value(x)
        if type(x) is paddle.pir.Value and self._newer:
            while key_of(x) in self._newer:
                x = self._newer[key_of(x)]
            if key_of(x) in self._stale:
                self.refuse("reads a view of a tensor that it has since written in place (take the view afterwards)")
        return x

    def write(self, target: Symbolic, new: Symbolic) -> Symbolic:
        """From now on, `target` means `new`."""
        live, old = self.live(target), self.current(target)
        if _is_view(old.get_defining_op()):
            self.refuse("writes in place to a view of another tensor (write to the whole tensor, or use clone)")
        if live is not None:
            if not live.stop_gradient:
                self.refuse("writes in place to a trainable parameter")
            if list(new.shape) != list(live.shape) or new.dtype != live.dtype:
                self.refuse("changes the shape or the dtype of a tensor that it holds")
            new = detached(new)
        elif _is_view(new.get_defining_op()):
            new = paddle.assign(new)
        self._stale.update(map(key_of, _views_of(old)))
        if key_of(new) != key_of(old):
            self._newer[key_of(old)] = new
        return target

    def noted(self, result: object, operator: str, operands: tuple[object, ...]) -> object:
        """Remember how an operator gave `result`, in case Python asks for its value."""
        if type(result) is paddle.pir.Value and operator != "__setattr__":
            self._expressions.setdefault(key_of(result), (operator, self.current(operands)))
        return result

    def peek(self, x: Symbolic, name: str, /, *arguments: object, **options: object) -> object:
        """Give Python the value of a live tensor, or of operators on such and numbers. The engine then guards them."""
        compute = self._in_eager_mode(self.current(x), name)
        return self._eagerly(lambda: getattr(compute(), name)(*arguments, **options))

    def _in_eager_mode(self, x: object, use: str) -> Callable[[], object]:
        if isinstance(x, int | float):
            return lambda: x
        if type(x) is paddle.pir.Value and (live := self.live(x)) is not None:
            self.peeked[id(live)] = live
            return lambda: live
        if type(x) is not paddle.pir.Value or key_of(x) not in self._expressions or key_of(x) in self._newer:
            branch = "has a Python branch on a tensor's value (paddle.where compiles)"
            self.refuse(branch if use == "__bool__" else "takes a tensor's value out of Paddle")
        operator, operands = self._expressions[key_of(x)]
        first, *others = (self._in_eager_mode(each, use) for each in operands)
        return lambda: getattr(first(), operator)(*(each() for each in others))

    def refuse(self, reason: str) -> NoReturn:
        self.refusal = self.refusal or NotCompilable(f"it {reason}", users_line(stack(sys._getframe())))
        raise self.refusal

    def live(self, x: object) -> paddle.Tensor | None:
        """The live tensor that `x` is, or stands for."""
        from paddle.jit.dy2static.parameter_recorder import _global_parameter_recorder as recorder
        from paddle.jit.dy2static.program_translator import _program_hash

        if issubclass(type(x), paddle.Tensor):
            return x
        key, wanted = _program_hash(self._program), key_of(self.current(x))
        for tensor in recorder.params_dict.get(key, ()):
            value = recorder.tensor2value[key][id(tensor)]
            while key_of(value) in self._newer:
                value = self._newer[key_of(value)]
            if key_of(value) == wanted:
                return tensor
        return None


def key_of(value: Symbolic) -> int:
    return paddle.pir.Value.hash(value)


def detached(value: Symbolic) -> Symbolic:
    copy = paddle.assign(value)
    copy.stop_gradient = True
    return copy


def _is_view(op: "paddle.pir.Operation") -> bool:
    if op.name() in ("builtin.split", "builtin.slice"):  # one of an operation's list of results
        return _is_view(paddle.pir.Value.get_defining_op(op.operand_source(0)))
    return op.name().removeprefix("pd_op.") in _VIEWS


def _views_of(value: Symbolic) -> list[Symbolic]:
    views = [each for op in paddle.pir.Value.all_used_ops(value) if _is_view(op) for each in op.results()]
    return views + [each for view in views for each in _views_of(view)]
