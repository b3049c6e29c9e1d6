"""Has Paddle trace and differentiate a function. Paddle's private names stay here and in what this imports."""

from __future__ import annotations

import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from types import FrameType

import numpy as np
import paddle

from parlkit.engine.locking import MODEL_LOCK
from parlkit.engine.source import line_of_operation, stack, users_line
from parlkit.engine.tensors import numpy_dtype
from parlkit.engine.tracing.capture import Capture, Symbolic
from parlkit.engine.tracing.patching import patched, without_collection
from parlkit.engine.tracing.program import NotCompilable, Op, Program, Ref
from parlkit.engine.tracing.recurrent import unrolled
from parlkit.engine.tracing.redirection import quiet, redirected
from parlkit.engine.trees import outputs_of
from parlkit.errors import UsageError
from parlkit.tree import Tree

SUPPORTED_PADDLE = "3.3."
_SOURCES = ("pd_op.data", "builtin.parameter")
_STACK = traceback.StackSummary()

Spec = tuple[Sequence[int], np.dtype]  # a shape, in which -1 is any size, and a dtype
Captured = Sequence[tuple[paddle.Tensor, Symbolic]]


def other_paddle() -> str | None:
    """Why nothing can be traced, if that is so."""
    supported = paddle.__version__.startswith(SUPPORTED_PADDLE)
    return None if supported else f"the compiler reads Paddle {SUPPORTED_PADDLE}x, and this is {paddle.__version__}"


def trace(fn: Callable[..., Tree], specs: Sequence[Spec | None], parameters: Sequence[paddle.Tensor] = ()) -> Program:
    """Record what `fn` does to inputs of these specs, and the gradients of its first output.

    The function runs as it is, with none of `to_static`'s source rewriting: lambdas and classes from a
    notebook work, and a Python branch on data raises instead of being frozen. It runs in a thread of its own,
    which alone is in Paddle's static mode.
    """
    if reason := other_paddle():
        raise NotCompilable(reason)
    return MODEL_LOCK.run_in_thread(partial(_trace, fn, specs, parameters))


def _trace(fn: Callable[..., Tree], specs: Sequence[Spec | None], parameters: Sequence[paddle.Tensor]) -> Program:
    from paddle.jit.dy2static.utils import graph_tracing_guard

    eager_tracer = paddle.base.framework._dygraph_tracer()

    def eagerly(compute: Callable[[], object]) -> object:
        with _tracer(eager_tracer):
            return compute()

    with quiet(), paddle.set_grad_enabled(bool(parameters)), _tracer(None):
        program = paddle.static.Program()
        capture = Capture(program, eagerly)
        with _building(program), _without_leaks():
            inputs = [
                spec and paddle.static.data(f"input_{index}", list(spec[0]), spec[1].name)
                for index, spec in enumerate(specs)
            ]
            failure = None
            with graph_tracing_guard(program) as context, unrolled(), redirected(capture):
                try:
                    outputs = capture.current(outputs_of(fn(*inputs))[0])
                except BaseException as error:  # the guard must end normally, or Paddle's next trace crashes
                    failure = error
            if failure := capture.refusal or failure:
                raise failure if isinstance(failure, UsageError | NotCompilable) else _explain(failure)
            if not all(isinstance(output, paddle.pir.Value) for output in outputs):
                raise NotCompilable("it returns something that was not computed by Paddle operations")
            captured = list(zip(*context.get_params_with_values(), strict=True))
            gradients = _gradients(outputs[0], parameters, captured)
        writes = [(tensor, capture.current(value)) for tensor, value in captured if capture.current(value) is not value]
        if any(id(tensor) in capture.peeked for tensor, _ in writes):
            raise NotCompilable("it takes the value of a tensor that it also writes out of Paddle")
        return Program(
            ops=[_op(op) for op in program.global_block().ops if op.name() not in _SOURCES],
            inputs=[_known(value) for value in inputs if value is not None],
            captured=[(tensor, _known(value)) for tensor, value in captured],
            outputs=[_known(value) for value in outputs],
            gradients=list(map(_ref, gradients)),
            writes=[(tensor, _known(value)) for tensor, value in writes],
            peeked=list(capture.peeked.values()),
        )


@contextmanager
def _tracer(tracer: object) -> Iterator[None]:
    """Set this thread's eager tracer. Paddle's own guards would also set the one that new threads start with."""
    state = vars(paddle.base.framework.global_var)
    before, state["_dygraph_tracer_"] = state["_dygraph_tracer_"], tracer
    paddle.base.core._switch_tracer(tracer)
    try:
        yield
    finally:
        state["_dygraph_tracer_"] = before
        paddle.base.core._switch_tracer(before)


@contextmanager
def _building(program: paddle.static.Program) -> Iterator[None]:
    """Add this thread's operations to `program`.

    The program being built is one for the whole process, and even Paddle's eager optimisers switch it and switch it
    back. In the middle of a trace that would corrupt memory, so other threads' switches do nothing meanwhile.
    """
    core, tracing = paddle.pir.core, threading.get_ident()
    outer = {
        "switch_main_program": (core.default_main_program(), None),
        "switch_startup_program": core.default_startup_program(),
    }
    originals = {name: getattr(core, name) for name in outer}

    def switch(name: str, *arguments: object) -> object:
        return originals[name](*arguments) if threading.get_ident() == tracing else outer[name]

    with patched((core, name, partial(switch, name)) for name in outer):
        switching = [each.__code__ for each in originals.values()]
        with without_collection():  # one inside `_current_frames` can deadlock Python 3.11 (CPython gh-106883)
            while any(frame.f_code in switching for frame in sys._current_frames().values()):
                time.sleep(0.001)  # a switch that had already begun
        with paddle.static.program_guard(program, paddle.static.Program()):
            yield


@contextmanager
def _without_leaks() -> Iterator[None]:
    """Paddle keeps a name for each call of a layer, and never frees the stack that it extracts for each operation.

    So in this thread it gets the same list each time, of frames that are made once for each line.
    """
    extract, tracing = traceback.extract_stack, threading.get_ident()

    def extract_stack(f: FrameType | None = None, limit: int | None = None) -> traceback.StackSummary:
        caller = sys._getframe(1)
        if threading.get_ident() != tracing or f is not None or limit is not None:
            return extract(f or caller, limit)
        _STACK[:] = [_frame_summary(*location) for location in stack(caller)][::-1]
        return _STACK

    try:
        with patched([(traceback, "extract_stack", extract_stack)]):
            yield
    finally:
        paddle.base.framework._name_struct._children.clear()


@cache
def _frame_summary(path: str, line: int) -> traceback.FrameSummary:
    return traceback.FrameSummary(path, line, "", line="")


def _gradients(loss: Symbolic, parameters: Sequence[paddle.Tensor], captured: Captured) -> list[Symbolic | None]:
    from paddle.autograd.ir_backward import grad

    values = {id(tensor): value for tensor, value in captured if not tensor.stop_gradient}
    used = [id(parameter) for parameter in parameters if id(parameter) in values]
    found = {}
    if used and not loss.stop_gradient:
        found = dict(zip(used, grad(loss, [values[key] for key in used], allow_unused=True), strict=True))
    return [found.get(id(parameter)) for parameter in parameters]


@contextmanager
def any_batch_size(model: paddle.nn.Layer) -> Iterator[None]:
    """Give a model `to_static`'s rewritten source, in which `x.shape[0]` and branches on data stay open."""
    from paddle.jit.dy2static import Call

    layers = [(layer, dict(vars(layer))) for layer in model.sublayers(include_self=True)]
    for name in ("forward", "policy"):
        if hasattr(model, name):
            vars(model)[name] = Call(getattr(model, name))
    try:
        yield
    finally:
        for layer, attributes in layers:  # the rewriting spreads to sublayers as they are called
            vars(layer).clear()
            vars(layer).update(attributes)


def _explain(error: BaseException) -> NotCompilable:
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    text = str(error).strip().partition("\n")[0][:160]
    return NotCompilable(f"Paddle can't trace it ({type(error).__name__}: {text})", users_line(reversed(frames)))


def _op(op: paddle.pir.Operation) -> Op:
    family, _, kind = op.name().partition(".")
    operands = op.operands_source()
    try:
        names = op.get_input_names() if family == "pd_op" else [str(index) for index in range(len(operands))]
    except (ValueError, RuntimeError) as error:
        raise NotCompilable(f"it uses the control flow operation {kind}", line_of_operation(op.attrs())) from error
    return Op(
        kind if family == "pd_op" else op.name(),
        {name: _ref(value) for name, value in zip(names, operands, strict=True)},
        op.attrs(),
        [_ref(value) for value in op.results()],
    )


def _ref(value: Symbolic | None) -> Ref | None:
    return None if value is None or not value.initialized() else _known(value)


def _known(value: Symbolic) -> Ref:
    if not value.is_dense_tensor_type():
        return Ref(value.hash(), None, None)
    try:
        return Ref(value.hash(), tuple(value.shape), numpy_dtype(value.dtype))
    except TypeError as error:
        raise NotCompilable(f"it computes in {value.dtype}") from error
