"""Watches one eager call, line by line, to learn which state it reads and whether it has side effects."""

import inspect
import sys
from collections.abc import Callable, Sequence
from importlib.util import resolve_name
from types import CodeType, FrameType
from typing import Any

import numpy as np
import paddle

from parlkit.engine.guards import kinds
from parlkit.engine.guards.bytecode import Line, lines_of
from parlkit.engine.guards.checks import MISSING
from parlkit.engine.guards.reach import Reach
from parlkit.engine.source import is_standard, is_trusted, stack, users_line
from parlkit.engine.tracing.patching import without_collection
from parlkit.engine.tracing.program import NotCompilable, Unguarded


class Observer:
    """The call runs just as it would unwatched. If it can't be compiled, `refusal` says why afterwards."""

    def __init__(self) -> None:
        self.reach = Reach(self._where)
        self.refusal: NotCompilable | None = None
        self.has_side_effects = False
        self._frame: FrameType | None = None  # the one that is running
        self._place: str | None = None
        self._aside: FrameType | None = None  # a call in progress that is no part of the function
        self._codes: dict[int, tuple[CodeType, dict[int | None, Line]]] = {}
        self._lines: set[tuple[int, int | None, int]] = set()
        self._imports: list[str] = []
        self._assigned: dict[str, str | None] = {}  # where each name is first assigned

    def call(self, fn: Callable[..., object], arguments: Sequence[object]) -> object:
        self.reach.add(fn)
        self._attempt(self.reach.walk)
        try:
            return self._watching(fn, arguments)
        finally:
            self._frame = None
            self._attempt(self._finish)
            if change := self.reach.guards.change():
                self.has_side_effects = True
                reason = f"it changes {change.name} as it runs (a buffer that is updated in place compiles)"
                self.refusal = self.refusal or NotCompilable(reason, self._assigned.get(change.name, change.where))

    def written(self) -> list[paddle.Tensor]:
        """The tensors that the call wrote in place."""
        return [
            tensor
            for tensor, contents, version, _ in self.reach.tensors.values()
            if tensor.inplace_version != version or tensor.numpy().tobytes() != contents.tobytes()
        ]

    def contents_before(self, tensor: paddle.Tensor) -> np.ndarray:
        return self.reach.tensors[id(tensor)][1]

    @without_collection()  # a collection would run finalisers and callbacks that are no part of the function
    def _watching(self, fn: Callable[..., object], arguments: Sequence[object]) -> object:
        tracer, on_call = sys.gettrace(), self._on_call
        sys.settrace(on_call)
        try:
            return fn(*arguments)
        finally:
            if sys.gettrace() is not on_call and not self.refusal:
                self.refusal = Unguarded("a debugger took over while it ran")
            else:
                sys.settrace(tracer)

    def _on_call(self, frame: FrameType, *_: object) -> Any:
        if self.refusal or self._is_aside(frame):
            return None
        code, module = frame.f_code, _module(frame)
        if is_trusted(module):
            if id(code) not in self._codes:
                self._codes[id(code)] = code, {}
                self._attempt(self._enter_library, frame, module)
            return None
        caller: FrameType | None = frame
        while caller and is_standard(_module(caller)):
            caller = caller.f_back
        if caller and is_trusted(_module(caller)):
            return None
        self._attempt(self._enter, frame)
        return self._on_line

    def _on_line(self, frame: FrameType, event: str, _: object) -> Any:
        if event == "line":
            self._attempt(self._run_line, frame, frame.f_lineno)
        return self._on_line

    def _enter_library(self, frame: FrameType, module: str) -> None:
        self._frame, self._place = frame, None
        if not kinds.is_pure(module, frame.f_code.co_name):
            raise NotCompilable(f"it calls {module}, whose effects can't be compiled", self._where())
        self.reach.names.in_paddle.update(frame.f_code.co_names)
        self.reach.walk()

    def _enter(self, frame: FrameType) -> None:
        code = frame.f_code
        if id(code) not in self._codes:
            self._frame, self._place = frame, None
            self._codes[id(code)] = code, lines_of(code, tuple(code.co_lines()))
            self.reach.add_call(code)
            self.reach.walk()
        self._run_line(frame, None)

    def _run_line(self, frame: FrameType, number: int | None) -> None:
        self._frame, self._place = frame, None
        self._add_imports()
        line = self._codes[id(frame.f_code)][1].get(number)
        if line is None:
            return
        if (key := (id(frame.f_code), number, id(frame.f_globals))) not in self._lines:
            self._lines.add(key)
            self._assigned = {name: self._where() for name in line.assigned} | self._assigned
            self._imports += [resolve_name(name, frame.f_globals.get("__package__")) for name in line.imports]
            self.reach.add_line(line, frame.f_globals, frame.f_builtins)
            self._add_imports()
            self.reach.walk()
        for path in line.receivers:
            if (receiver := _resolve(frame, path)) is MISSING:
                self.reach.names.any_attribute = True
            self.reach.open(receiver)
            self.reach.walk()

    def _add_imports(self) -> None:
        for name in [name for name in self._imports if name in sys.modules]:
            self._imports.remove(name)
            if getattr(getattr(sys.modules[name], "__spec__", None), "_initializing", False):
                raise NotCompilable(f"it imports {name}, which is still being imported", self._where())
            self.reach.add(sys.modules[name])
            self.reach.add(sys.modules[name.partition(".")[0]])
            self.reach.walk()

    def _finish(self) -> None:
        self._add_imports()
        self.reach.finish()
        # Some of Paddle's layers settle a private attribute at their first call. The trace shows if it changes again.
        self.reach.guards.accept(
            {x for x in self.reach.names.in_paddle - self.reach.names.attributes if x.startswith("_")}
        )
        if any(tensor.stop_gradient != frozen for tensor, _, _, frozen in self.reach.tensors.values()):
            raise NotCompilable("it changes stop_gradient of a tensor that it holds (detach what it writes there)")

    def _attempt(self, step: Callable[..., None], *arguments: object) -> None:
        """An exception here would surface in the user's code."""
        try:
            if not self.refusal:
                step(*arguments)
        except NotCompilable as reason:
            self.refusal = Unguarded(str(reason), reason.where)
        except Exception as error:
            self.refusal = Unguarded(f"the state that it reads can't be inspected ({error!r})", self._where())

    def _is_aside(self, frame: FrameType) -> bool:
        """Whether this call is part of an import or of a signal's handler."""
        caller: FrameType | None = frame
        while self._aside and caller:
            if caller is self._aside:
                return True
            caller = caller.f_back
        code = frame.f_code
        importing = _module(frame) in ("importlib._bootstrap", "_frozen_importlib")
        lazy = code.co_name == "__getattr__" and getattr(frame.f_globals.get("__getattr__"), "__code__", None) is code
        lazy = lazy and (is_trusted(_module(frame)) or _module(frame).startswith("parlkit"))
        self._aside = frame if importing or lazy or _handles_signal(frame) else None
        return self._aside is not None

    def _where(self) -> str | None:
        if self._place is None and self._frame is not None:
            self._place = users_line(stack(self._frame))
        return self._place


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _handles_signal(frame: FrameType) -> bool:
    """A handler is given the frame that it interrupts."""
    values = list(frame.f_locals.values())
    values += [each for value in values if type(value) is tuple for each in value]
    return any(value is frame.f_back for value in values)


def _resolve(frame: FrameType, path: list[str]) -> object:
    """The value of `a.b.c`, if no code must run to get it."""
    value = frame.f_locals.get(path[0], frame.f_globals.get(path[0], MISSING))
    for name in path[1:]:
        sublayers = vars(value).get("_sub_layers", {}) if isinstance(value, paddle.nn.Layer) else {}
        value = inspect.getattr_static(value, name, sublayers.get(name, MISSING))
        if value is MISSING or hasattr(type(value), "__get__"):
            return MISSING
    return value
