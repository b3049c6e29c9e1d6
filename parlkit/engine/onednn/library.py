"""Calls the oneDNN library that Paddle ships on x86-64 Linux, through its C interface, on float32 arrays.
An array of bfloat16 numbers, which NumPy lacks, is held as uint16.

Make and run its primitives in a block of `openmp.Threads`, with the same number of threads.
"""

import ctypes
import os
import weakref
from collections.abc import Mapping, Sequence
from ctypes import byref, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from functools import cache, partial
from typing import Any

import numpy as np

from parlkit.engine.onednn import openmp
from parlkit.engine.tracing.program import NotCompilable

# From dnnl_types.h: the roles of a primitive's arguments, and the other constants that we pass.
SOURCE, SECOND, RESULT, WEIGHTS, BIAS, SCRATCH = 1, 2, 17, 33, 41, 80
SOURCE_GRAD, RESULT_GRAD, WEIGHTS_GRAD = 129, 145, 161
MEAN, VARIANCE, SCALE, SHIFT, SCALE_GRAD, SHIFT_GRAD = 49, 50, 51, 52, 255, 256
FORWARD, INFERENCE, BACKWARD, DIRECT, RELU_FROM_RESULT, MULTIPLY = 64, 96, 128, 1, 0x100, 0x1FFF1
GIVEN_MOMENTS, SCALED, SHIFTED = 1, 2, 4
_CPU, _IN_ORDER, _FLOAT32, _ANY_LAYOUT, _CALLERS_SCRATCH, _NAME, _ARGUMENT = 1, 1, 3, 1, 1, 8, 255
_BFLOAT16, _BFLOAT16_INSTRUCTIONS = 2, 0xE7  # the bits of avx512_core_bf16
_MOST_AXES, _ROLES_OF_A_STEP = 12, 32_768
_UNARY = {"relu": (0x20, 0, 0), "sqrt": (0x25, 0, 0), "reciprocal": (0x30, 1, -1)}  # each with its two settings
_BINARY = {"add": 0x1FFF0, "multiply": MULTIPLY, "subtract": 0x1FFF5}
_VERSION = [3, 6]  # Paddle 3.3's. Some of the numbers above differ in others
_LEAST_IN_PASSES = 2**16

Step = tuple[str, Any]
"""What is done to a result before it is written: a function and None, an operator and its second operand's layout,
or "accumulate" and a factor, which adds that multiple of what it replaces."""


class _Argument(ctypes.Structure):
    _fields_ = (("role", c_int), ("memory", c_void_p))


@cache
def _library() -> Any:
    """Paddle has loaded it already."""
    dnnl = openmp.library() and openmp.beside_paddle("libdnnl.so.3")
    if not dnnl:
        return None
    dnnl.dnnl_primitive_desc_query_md.restype, dnnl.dnnl_memory_desc_get_size.restype = c_void_p, c_size_t
    dnnl.dnnl_version.restype = ctypes.POINTER(c_int)
    return dnnl if dnnl.dnnl_version()[:2] == _VERSION else None


def available() -> bool:
    return os.environ.get("PARLKIT_ONEDNN") != "0" and _library() is not None


def has_bfloat16() -> bool:
    """Whether the CPU multiplies bfloat16 numbers itself. Where oneDNN emulates that, float32 is faster."""
    return available() and _function("get_effective_cpu_isa")() & _BFLOAT16_INSTRUCTIONS == _BFLOAT16_INSTRUCTIONS


def suits_passes(numbers: int) -> bool:
    """Whether arithmetic on so many numbers is faster with `one_pass` than in NumPy."""
    return numbers >= _LEAST_IN_PASSES and available()


def _function(name: str) -> Any:
    return getattr(_library(), f"dnnl_{name}")


def _call(name: str, *arguments: object) -> None:
    if status := _function(name)(*arguments):
        raise NotCompilable(f"dnnl_{name} gave status {status}")


def _new(kind: str, maker: str, *arguments: object) -> c_void_p:
    """An object of oneDNN's, which lives as long as the returned pointer."""
    handle = c_void_p()
    _call(maker, byref(handle), *arguments)
    weakref.finalize(handle, _function(f"{kind}_destroy"), c_void_p(handle.value)).atexit = False
    return handle


@cache
def _engine() -> c_void_p:
    return _new("engine", "engine_create", _CPU, c_size_t(0))


def sizes(numbers: Sequence[int]) -> object:
    return (c_int64 * _MOST_AXES)(*numbers)


def layout(shape: Sequence[int], order: Sequence[int] | None = None, half: bool = False) -> c_void_p:
    """That of a contiguous array of `shape`, as seen through a transpose to `order`. `half` is for bfloat16."""
    order = range(len(shape)) if order is None else order
    strides = np.cumprod([1, *shape[:0:-1]])[::-1].tolist()
    kind = _BFLOAT16 if half else _FLOAT32
    seen = sizes([shape[axis] for axis in order]), kind, sizes([strides[axis] for axis in order])
    return _new("memory_desc", "memory_desc_create_with_strides", len(shape), *seen)


def any_layout(shape: Sequence[int], half: bool = False) -> c_void_p:
    """Leaves the choice to the primitive."""
    kind = _BFLOAT16 if half else _FLOAT32
    return _new("memory_desc", "memory_desc_create_with_tag", len(shape), sizes(shape), kind, _ANY_LAYOUT)


def _steps(after: Sequence[Step]) -> c_void_p:
    steps = _new("post_ops", "post_ops_create")
    for name, operand in after:
        if name in _UNARY:
            _call("post_ops_append_eltwise", steps, _UNARY[name][0], *map(c_float, _UNARY[name][1:]))
        elif name in _BINARY:
            _call("post_ops_append_binary", steps, _BINARY[name], operand)
        else:
            _call("post_ops_append_sum", steps, c_float(operand), 0, 0)
    return steps


class Primitive:
    """One operation at fixed shapes. `arguments` are those of dnnl_<name>_primitive_desc_create, less the
    engine and the attributes.
    """

    def __init__(self, name: str, *arguments: object, after: Sequence[Step] = ()) -> None:
        attributes = _new("primitive_attr", "primitive_attr_create")
        _call("primitive_attr_set_scratchpad_mode", attributes, _CALLERS_SCRATCH)
        _call("primitive_attr_set_post_ops", attributes, _steps(after))
        engine = _engine()
        placed = (arguments[0], engine, arguments[1], engine) if name == "reorder" else (engine, *arguments)
        self.description = _new("primitive_desc", f"{name}_primitive_desc_create", *placed, attributes)
        way = c_char_p()
        _call("primitive_desc_query", self.description, _NAME, 0, byref(way))
        if (way.value or b"").startswith(b"ref"):  # plain loops, a thousand times slower
            raise NotCompilable(f"only the reference code does this {name}")

    def layout(self, role: int) -> c_void_p:
        """It is valid for as long as this primitive is."""
        return c_void_p(_function("primitive_desc_query_md")(self.description, _ARGUMENT, role))

    def nbytes(self, role: int) -> int:
        return _function("memory_desc_get_size")(self.layout(role))


class Bound:
    """Runs a primitive on the memory of these arrays, which are keyed by role."""

    def __init__(self, primitive: Primitive, arrays: Mapping[int, np.ndarray]) -> None:
        for role, array in arrays.items():  # oneDNN sees only addresses
            fits = array.flags.c_contiguous and array.nbytes >= primitive.nbytes(role)
            if not fits or array.dtype not in (np.float32, np.uint16, np.uint8):
                raise TypeError(f"oneDNN can't take this {array.dtype} array of shape {array.shape}.")
        self._arrays = dict(arrays)
        self._memories = {
            role: _new("memory", "memory_create", primitive.layout(role), _engine(), c_void_p(array.ctypes.data))
            for role, array in arrays.items()
        }
        self._execute = partial(
            _function("primitive_execute"),
            _new("primitive", "primitive_create", primitive.description),
            _new("stream", "stream_create", _engine(), _IN_ORDER),
            len(arrays),
            (_Argument * len(arrays))(*(_Argument(*pair) for pair in self._memories.items())),
        )

    def __call__(self) -> None:
        if status := self._execute():
            raise RuntimeError(f"oneDNN failed with status {status}.")

    def replace(self, old: np.ndarray, new: np.ndarray) -> None:
        """Use `new` wherever it uses the memory of `old`."""
        for role, array in self._arrays.items():
            if np.may_share_memory(array, old):
                self._arrays[role] = new
                _call("memory_set_data_handle", self._memories[role], c_void_p(new.ctypes.data))


def one_pass(out: np.ndarray, first: np.ndarray, *steps: tuple[str, Any]) -> Bound:
    """A function that sets `out` to `first` after these steps, in one pass over flat arrays.

    They are as `Step`s, with arrays for layouts, and start with an operator. An array of one number is broadcast.
    """
    (operator, second), *rest = steps
    after = [(name, layout((x.size,)) if name in _BINARY else x) for name, x in rest]
    layouts = (layout((x.size,)) for x in (first, second, out))
    primitive = Primitive("binary", _BINARY[operator], *layouts, after=after)
    further = {(at + 1) * _ROLES_OF_A_STEP | SECOND: x for at, (name, x) in enumerate(rest) if name in _BINARY}
    work = np.zeros(primitive.nbytes(SCRATCH), np.uint8)
    return Bound(primitive, {SOURCE: first, SECOND: second, RESULT: out, SCRATCH: work, **further})
