"""Which objects that are written in C can be guarded. One that is not listed here can't, and so is never frozen."""

import abc
import collections
import decimal
import functools
import operator
import re
import types
from contextvars import ContextVar
from typing import Any

import numpy as np

from parlkit.engine.guards.checks import MISSING
from parlkit.engine.source import is_trusted

# They never change, and refer to nothing that does.
CONSTANTS = (
    *(int, float, complex, str, bytes, range, types.NoneType, types.EllipsisType, types.NotImplementedType),
    *(np.number, np.bool_, np.dtype, np.ufunc, decimal.Decimal, re.Pattern, types.CodeType),
    *(types.GenericAlias, types.UnionType, types.GetSetDescriptorType, types.MemberDescriptorType),
    *(types.WrapperDescriptorType, types.MethodDescriptorType, types.ClassMethodDescriptorType),
    type(vars(abc.ABC)["_abc_impl"]),
    type(collections.namedtuple("Pair", "first").first),  # type: ignore[attr-defined]
)
# They never change, but what they refer to may.
FIXED_HOLDERS: tuple[type, ...] = (
    *(tuple, frozenset, slice, functools.partial, property, staticmethod, classmethod, operator.itemgetter),
    *(types.MethodType, types.MethodWrapperType, types.MappingProxyType),
    *(type({}.keys()), type({}.values()), type({}.items())),
)
# All their state is the objects that they refer to.
CONTAINERS = (list, set, collections.deque, dict)
NAMESPACES = (object, types.SimpleNamespace)
READ_ANY_ATTRIBUTE = (operator.attrgetter, operator.methodcaller)
CACHE = type(functools.cache(int))

_PURE_MODULES = (
    *("builtins", "math", "cmath", "operator", "itertools", "functools", "collections", "types", "typing", "abc"),
    *("heapq", "bisect", "struct", "decimal", "statistics", "weakref"),
)
_IMPURE_BUILTINS = ("print", "input", "open", "eval", "exec", "globals", "breakpoint", "__import__")
_IMPURE_IN_NUMPY = re.compile(r"load|save|fromfile|genfromtxt|fromregex|memmap|datetime64")
_IMPURE_IN_PADDLE = (
    *("paddle.framework.random", "paddle.framework.io", "paddle.io.", "paddle.vision.transforms"),
    *("paddle.jit.dy2static.program_translator", "paddle.jit.translated_layer", "paddle.distributed.communication"),
    *("paddle.optimizer.optimizer", "paddle.autograd.py_layer", "paddle.amp.auto_cast"),
)
_HEAP_TYPE = 1 << 9


def is_pure(module: str, name: str) -> bool:
    """Whether the result of a library's function or constructor depends on its arguments alone, with no side effect.

    Paddle's random operations count as pure, since the trace records them.
    """
    if module.partition(".")[0] == "numpy":
        return not module.startswith("numpy.random") and not _IMPURE_IN_NUMPY.match(name)
    if is_trusted(module):
        return not module.startswith(_IMPURE_IN_PADDLE)
    return module.lstrip("_") in _PURE_MODULES and not (module == "builtins" and name in _IMPURE_BUILTINS)


def is_native(cls: type) -> bool:
    """Whether a class is written in C, so that its instances may have state that no attribute shows."""
    if not cls.__flags__ & _HEAP_TYPE:
        return True
    members: Any = vars(cls).values()
    slots = (types.WrapperDescriptorType, types.MethodDescriptorType)
    return any(
        (type(each) in slots and each.__objclass__ is cls)
        or (type(each) is types.BuiltinFunctionType and each.__self__ is cls)
        for each in members
    )


def derives_from_paddle(cls: type) -> bool:
    return any(is_trusted(base.__module__) for base in cls.__mro__)


def read_slot(member: types.MemberDescriptorType, owner: object) -> object:
    try:
        return member.__get__(owner)
    except AttributeError:
        return MISSING


def cache_misses(cache: Any) -> int:
    return cache.cache_info().misses


def is_buffer(value: Any) -> bool:
    try:
        return "O" not in memoryview(value).format
    except (TypeError, ValueError):
        return False


def read_buffer(buffer: Any) -> tuple[object, ...]:
    with memoryview(buffer) as view:
        return view.shape, view.format, view.tobytes()


def read_context(variable: ContextVar[object]) -> object:
    try:
        return variable.get()
    except LookupError:
        return MISSING
