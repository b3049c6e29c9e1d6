"""Has Paddle trace and differentiate a function. Paddle's private names are used in this file only."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import paddle

from parlkit.engine.outputs import Packing
from parlkit.engine.program import NotCompilable, Op, Program, Ref
from parlkit.engine.recurrent import unrolled
from parlkit.engine.tensors import numpy_dtype
from parlkit.errors import UsageError

SUPPORTED_PADDLE = "3.3."
_SOURCES = ("pd_op.data", "builtin.parameter")
_OPERATORS = ("add", "sub", "mul", "truediv", "pow", "matmul", "lt", "le", "gt", "ge")

Spec = tuple[Sequence[int], np.dtype]  # a shape, in which -1 is any size, and a dtype


def other_paddle() -> str | None:
    """Why nothing can be traced, if that is so."""
    supported = paddle.__version__.startswith(SUPPORTED_PADDLE)
    return None if supported else f"the compiler reads Paddle {SUPPORTED_PADDLE}x, and this is {paddle.__version__}"


def trace(fn: Callable[..., Any], specs: Sequence[Spec | None], parameters: Sequence[paddle.Tensor] = ()) -> Program:
    """Record what `fn` does to inputs of these specs, and the gradients of its first output.

    The function runs as it is, with none of `to_static`'s source rewriting: lambdas and classes from a
    notebook work, and a Python branch on data raises instead of being frozen.
    """
    if reason := other_paddle():
        raise NotCompilable(reason)
    from paddle.autograd.ir_backward import grad
    from paddle.base.framework import _dygraph_guard
    from paddle.jit.dy2static.utils import graph_tracing_guard

    failure = None
    # Not IrGuard: leaving that restarts Paddle's numbering of parameters, so that later layers' names collide.
    with warnings.catch_warnings(), paddle.enable_grad(), _dygraph_guard(None):
        warnings.simplefilter("ignore")
        program = paddle.static.Program()
        with paddle.static.program_guard(program, paddle.static.Program()):
            inputs = [
                spec and paddle.static.data(f"input_{index}", list(spec[0]), spec[1].name)
                for index, spec in enumerate(specs)
            ]
            with graph_tracing_guard(program) as context, _mixed_arithmetic(), unrolled():
                try:
                    result = fn(*inputs)
                except Exception as error:  # the guard must end normally, or Paddle's next trace crashes
                    failure = error
            if failure is not None:
                raise failure if isinstance(failure, UsageError) else NotCompilable(_explain(failure))
            outputs = Packing.of(result)[1]
            if not all(isinstance(output, paddle.pir.Value) for output in outputs):
                raise NotCompilable("it returns something that was not computed by Paddle operations")
            captured = list(zip(*context.get_params_with_values(), strict=True))
            values = {id(tensor): value for tensor, value in captured if not tensor.stop_gradient}
            used = [id(parameter) for parameter in parameters if id(parameter) in values]
            found = {}
            if used and not outputs[0].stop_gradient:
                gradients = grad(outputs[0], [values[key] for key in used], allow_unused=True)
                found = dict(zip(used, gradients, strict=True))
        return Program(
            ops=[_op(op) for op in program.global_block().ops if op.name() not in _SOURCES],
            inputs=[_known(value) for value in inputs if value is not None],
            captured=[(tensor, _known(value)) for tensor, value in captured],
            outputs=[_known(value) for value in outputs],
            gradients=[_ref(found.get(id(parameter))) for parameter in parameters],
        )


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


def layer_tables(layer: paddle.nn.Layer) -> tuple[list[dict[Any, Any]], list[dict[str, Any]]]:
    """The dicts that hold a layer's attributes, sublayers and hooks, and those that hold its tensors."""
    attributes = vars(layer)
    if "_forward_post_hooks" not in attributes:
        return [], []  # it is still being constructed
    attributes["_built"] = True  # tracing would set it, and that is not a change by the user's code
    others = [attributes[name] for name in ("_sub_layers", "_forward_pre_hooks", "_forward_post_hooks")]
    return [attributes, *others], [attributes["_parameters"], attributes["_buffers"]]


@contextmanager
def _mixed_arithmetic() -> Iterator[None]:
    """Let `traced * live` and `live * traced` work: Paddle's functions mix the two, but not its operators."""
    from paddle.pir.core import _convert_into_value as as_value

    def mixing(original: Callable[..., Any]) -> Callable[..., Any]:
        return lambda left, right: original(as_value(left), as_value(right))

    with ExitStack() as stack:
        for name in (f"__{operator}__" for operator in _OPERATORS):
            method = mixing(getattr(paddle.pir.Value, name))
            for cls in (paddle.pir.Value, paddle.Tensor):
                stack.callback(setattr, cls, name, vars(cls)[name])
                setattr(cls, name, method)
        yield


def _explain(error: Exception) -> str:
    text = str(error).strip()
    if "bool(Tensor)" in text:
        return "it has a Python branch on a tensor's value (paddle.where compiles)"
    if "numpy" in text or "float(Tensor)" in text or "int(Tensor)" in text:
        return "it takes a tensor's value out of Paddle"
    return f"Paddle can't trace it ({type(error).__name__}: {text.partition(chr(10))[0][:160]})"


def _op(op: Any) -> Op:
    family, _, kind = op.name().partition(".")
    operands = op.operands_source()
    try:
        names = op.get_input_names() if family == "pd_op" else [str(index) for index in range(len(operands))]
    except (ValueError, RuntimeError) as error:
        raise NotCompilable(f"it uses the control flow operation {kind}") from error
    return Op(
        kind if family == "pd_op" else op.name(),
        {name: _ref(value) for name, value in zip(names, operands, strict=True)},
        op.attrs(),
        [_ref(value) for value in op.results()],
    )


def _ref(value: Any) -> Ref | None:
    return None if value is None or not value.initialized() else _known(value)


def _known(value: Any) -> Ref:
    if not value.is_dense_tensor_type():
        return Ref(value.hash(), None, None)
    try:
        return Ref(value.hash(), tuple(value.shape), numpy_dtype(value.dtype))
    except TypeError as error:
        raise NotCompilable(f"it computes in {value.dtype}") from error
