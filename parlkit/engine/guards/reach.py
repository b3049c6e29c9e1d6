"""Finds the state that running code can reach, and guards it.

Code reaches an object from its function or its globals, through the attributes that it names and through
containers. So the walk follows just those, and grows with each line that is about to run. What it can't
guard, it refuses.
"""

import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import partial
from gc import get_referents
from operator import attrgetter
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodDescriptorType,
    ModuleType,
)
from typing import Any

import numpy as np
import paddle

from parlkit.engine.guards import kinds
from parlkit.engine.guards.bytecode import REFLECTION, Line
from parlkit.engine.guards.checks import MISSING, Guards, Origin
from parlkit.engine.guards.namespaces import Names, Namespace
from parlkit.engine.source import is_standard, is_trusted
from parlkit.engine.tensors import is_frozen
from parlkit.engine.tracing.program import NotCompilable

MAX_OBJECTS = 100_000  # checking more at each call would cost more than compiling saves
_LAYER_TABLES = ("_parameters", "_buffers", "_sub_layers", "_forward_pre_hooks", "_forward_post_hooks")
_BODY = attrgetter("__code__", "__defaults__", "__kwdefaults__")
_UNNAMED = object()  # the label of a value that code gets without naming it, such as an item of a list


class Reach:
    """The walk for one call. `where` gives the user's line that is running."""

    def __init__(self, where: Callable[[], str | None]) -> None:
        self.guards, self._where = Guards(), where
        self.tensors: dict[int, tuple[paddle.Tensor, np.ndarray, int, bool]] = {}
        """Each with its contents, its count of in-place writes and its `stop_gradient`, when it was reached."""
        self.names = Names()
        self._variables, self._whole, self._keys = set[str](), {_UNNAMED}, defaultdict[object, set[object]](set)
        self._seen: dict[int, object] = {}
        self._namespaces: dict[int, Namespace] = {}
        self._dicts: dict[int, tuple[dict[Any, Any], set[Any]]] = {}  # those read by constant keys only, so far
        self._cells: list[tuple[CodeType, str, CellType]] = []  # not read so far
        self._functions: list[FunctionType] = []  # not called so far
        self._running: set[int] = set()
        self._known_code: set[int] = set()
        self._caches: list[object] = []
        self._native: dict[type, bool] = {}
        self._pending: list[tuple[object, object]] = []

    def add(self, value: object, label: object = _UNNAMED) -> None:
        self._pending.append((value, label))

    def add_call(self, code: CodeType) -> None:
        """A function of the user's starts to run."""
        if code.co_freevars and id(code) not in self._known_code:
            raise NotCompilable(f"it calls {code.co_name}, whose closure can't be found", self._where())
        self._running.add(id(code))
        self._known_code.update(id(inner) for inner in code.co_consts if isinstance(inner, CodeType))

    def add_line(self, line: Line, module: dict[str, object], builtins: dict[str, object]) -> None:
        """A line is about to run, with these globals."""
        self.names.attributes |= line.attributes
        self.names.any_attribute |= line.any_attribute
        self._variables |= line.variables
        self._whole |= line.whole
        for label, key in line.keys:
            self._keys[label].add(key)
        library = is_standard(str(module.get("__name__")))
        for name in line.globals:
            if name in module or name not in builtins:
                self._follow(module, name, library)
            elif name not in REFLECTION:  # `line` accounts for those
                self.add(builtins[name], name)

    def open(self, owner: object) -> None:
        """Any attribute of `owner` may be read."""
        for each in (owner, *type(owner).__mro__, *(owner.__mro__ if isinstance(owner, type) else ())):
            if id(each) in self._namespaces:
                self._namespaces[id(each)].opened = True

    def finish(self) -> None:
        """Take in what the call itself has put in `functools` caches, and the modules that it has loaded."""
        while self._caches:
            cache = self._caches.pop()
            self.guards.add_reading(
                partial(kinds.cache_misses, cache), self._origin(getattr(cache, "__name__", "a cache"))
            )
            for each in get_referents(cache):
                self._pending += [(x, _UNNAMED) for x in (each.values() if type(each) is dict else [each])]
            self.walk()
        self.walk()

    def walk(self) -> None:
        """Guard all that the names so far can reach."""
        while True:
            self._extend()
            if not self._pending:
                return
            while self._pending:
                self._visit(*self._pending.pop())
            if len(self._seen) > MAX_OBJECTS:
                raise NotCompilable("it can reach too many Python objects to check at each call", self._where())

    def _extend(self) -> None:
        for space in self._namespaces.values():
            self._whole |= (unnamed := space.unnamed())
            for name in space.to_follow(unnamed):
                self._follow_attribute(space, name)
        for key, (table, labels) in list(self._dicts.items()):
            if not self._whole.isdisjoint(labels):
                del self._dicts[key]
                self._add_container(table, next((x for x in labels if x is not _UNNAMED), _UNNAMED))
            for each in [x for label in labels for x in self._keys.get(label, ())]:
                self._follow(table, each)
        for function in [each for each in self._functions if id(each.__code__) in self._running]:
            self._functions.remove(function)
            self._pending += [(function.__defaults__, _UNNAMED), (function.__kwdefaults__, _UNNAMED)]
        for entry in [each for each in self._cells if id(each[0]) in self._running and each[1] in self._variables]:
            self._cells = [each for each in self._cells if each is not entry]
            self.guards.add_references(entry[2], self._origin(entry[1]))
            self._pending += [(value, entry[1]) for value in get_referents(entry[2])]

    def _follow_attribute(self, space: Namespace, name: str) -> None:
        if name in space.slots:
            self.guards.add_reference(space.slots[name], self._origin(name))
            self.add(space.slots[name](), name)
        else:
            self._follow(space.table, name, space.library)

    def _follow(self, table: dict[Any, Any], key: object, library: bool = False) -> None:
        value = dict.get(table, key, MISSING)
        if not (library and (callable(value) or isinstance(value, ModuleType))):
            self.guards.add_entry(table, key, self._origin(key))
        if id(value) not in self._seen or key not in self._dicts.get(id(value), (None, [key]))[1]:
            self.add(value, key)

    def _visit(self, value: Any, label: object) -> None:
        cls = type(value)
        if id(value) in self._dicts:
            self._dicts[id(value)][1].add(label)
        if id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if cls is dict:
            self._dicts[id(value)] = value, {label}
        elif issubclass(cls, type):
            self._add_class(value)
        elif issubclass(cls, ModuleType):
            self._add_module(value)
        elif issubclass(cls, paddle.Tensor):
            self._add_tensor(value, label)
        else:
            self._add_native_state(value, next(filter(self._has_native_state, cls.__mro__), object), label)
            self._add_attributes(value)

    def _add_native_state(self, value: Any, base: type, label: object) -> None:
        """What an object has besides its attributes, by the class written in C that it derives from."""
        if base is MethodDescriptorType and value.__objclass__ is paddle.Tensor:  # the trace could not redirect it
            self._refuse(f"holds the method Tensor.{value.__name__}")
        elif base in kinds.NAMESPACES or issubclass(base, kinds.CONSTANTS):
            pass
        elif issubclass(base, kinds.CONTAINERS):
            self._add_container(value, label)
        elif issubclass(base, kinds.FIXED_HOLDERS):
            self._add_all(each for each in get_referents(value) if each is not type(value))
        elif base is FunctionType:
            self._add_function(value)
        elif base is BuiltinFunctionType:
            self._add_builtin(value)
        elif base is kinds.CACHE:
            self.add(value.__wrapped__)
            self._caches.append(value)
        elif base in (weakref.ref, ContextVar):
            read = value if base is weakref.ref else partial(kinds.read_context, value)
            self.guards.add_reference(read, self._origin(label))
            self.add(read())
        elif issubclass(base, kinds.READ_ANY_ATTRIBUTE):
            self.names.any_attribute = True
            self._add_all(get_referents(value))
        elif base is np.ndarray and value.dtype == object:
            self.guards.add_reference(lambda: (value.shape, *value.flat), self._origin(label))
            self._add_all(value.flat)
        elif kinds.is_buffer(value):
            self.guards.add_reading(partial(kinds.read_buffer, value), self._origin(label))
        elif callable(value) and isinstance(getattr(value, "__module__", None), str) and hasattr(value, "__name__"):
            self._require_pure(value.__module__, value.__name__)  # a compiled function, such as NumPy's
        elif not base.__module__.startswith(("paddle", "pybind11")) or not is_trusted(type(value).__module__):
            kind = f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
            self._refuse(f"uses {_name(label)} (a {kind}), whose state can't be guarded")

    def _add_attributes(self, value: object) -> None:
        classes = [cls for cls in type(value).__mro__ if not self._is_native(cls)]
        if classes:
            self.add(type(value))
        if not classes and not isinstance(value, (*kinds.NAMESPACES[1:], FunctionType, partial, kinds.CACHE)):
            return
        table = object.__getattribute__(value, "__dict__") if type(value).__dictoffset__ else {}
        members = [each for cls in classes for each in vars(cls).items()]
        slots = {
            name: partial(kinds.read_slot, each, value) for name, each in members if type(each) is MemberDescriptorType
        }
        space = self._namespaces[id(value)] = Namespace(
            self.names, table, kinds.derives_from_paddle(type(value)), slots=slots
        )
        if type(value).__dictoffset__ and not isinstance(value, FunctionType):
            self.guards.add_size(table, self._origin(type(value).__name__), space)
        if isinstance(value, paddle.nn.Layer):
            table["_built"] = table.get("_built") or type(value)._build_once is paddle.nn.Layer._build_once
            space.followed.update(_LAYER_TABLES, ["_built"])  # Paddle never replaces the tables
            for name in [name for name in _LAYER_TABLES if id(table.get(name, value)) not in self._seen]:
                self._seen[id(table[name])] = table[name]
                self._add_container(table[name], f"a layer's {name.strip('_').replace('_', ' ')}", name == "_buffers")

    def _add_container(self, container: Any, label: object, by_key: bool = False) -> None:
        origin = self._origin(label)
        self.guards.add_size(container, origin)
        by_key |= isinstance(container, dict) and not isinstance(container, OrderedDict)  # which refers to its keys
        if by_key:
            for key in list(dict.keys(container)):
                self.guards.add_entry(container, key, origin._replace(name=_name(key)))
                self.add(key)
        if len(container) > by_key:  # a dict's one entry has no order
            self.guards.add_references(container, origin)
        self._add_all(each for each in get_referents(container) if each is not type(container))

    def _add_class(self, cls: type) -> None:
        self._add_all(cls.__bases__)
        if self._is_native(cls):
            self.names.any_attribute |= cls in kinds.READ_ANY_ATTRIBUTE
        if self._is_native(cls) or is_trusted(cls.__module__):
            self._require_pure(cls.__module__.replace("pybind11_builtins", "paddle"), cls.__name__)
            return
        self.add(type(cls))
        table, library = get_referents(vars(cls))[0], is_standard(cls.__module__)  # the dict behind the proxy
        space = self._namespaces[id(cls)] = Namespace(self.names, table, kinds.derives_from_paddle(cls), library)
        if not library:
            self.guards.add_size(table, self._origin(cls.__name__), space)
        for name, member in table.items():  # syntax calls these without naming them
            if name.startswith("__") and (callable(member) or isinstance(member, classmethod)):
                self._follow(table, name, library or name != "__call__")

    def _add_module(self, module: ModuleType) -> None:
        name = module.__name__
        if name.startswith("numpy.random"):
            self._refuse("draws from NumPy's random generator (Paddle's random operations compile)")
        if name.partition(".")[0] != "paddle":
            library = is_standard(name) or is_trusted(name)
            space = self._namespaces[id(module)] = Namespace(self.names, vars(module), library=library)
            if not library and "__getattr__" not in vars(module):  # which would add names as they are first used
                self.guards.add_size(vars(module), self._origin(name), space)

    def _add_function(self, function: FunctionType) -> None:
        code, module = function.__code__, str(function.__globals__.get("__name__"))
        cells = list(zip(code.co_freevars, function.__closure__ or (), strict=True))
        if is_trusted(module):  # a decorator may wrap the user's function
            self._require_pure(module, function.__name__)
            self._add_all(each for _, cell in cells for each in get_referents(cell) if callable(each))
            return
        if not is_standard(module) and not module.startswith("parlkit."):  # a notebook's autoreload swaps the code
            self.guards.add_reference(partial(_BODY, function), self._origin(function.__name__))
        self._known_code.add(id(code))
        self._functions.append(function)
        self._cells += [(code, name, cell) for name, cell in cells]

    def _add_builtin(self, function: BuiltinFunctionType) -> None:
        owner = function.__self__
        if isinstance(owner, paddle.Tensor):
            self._refuse(f"holds the method {function.__name__} of a tensor")
        elif owner is None or isinstance(owner, ModuleType) or type(owner).__name__ == "PyCapsule":
            self.names.any_attribute |= function.__name__ in REFLECTION
            self._require_pure(function.__module__ or getattr(owner, "__name__", "builtins"), function.__name__)
        else:
            self.add(owner)

    def _add_tensor(self, tensor: paddle.Tensor, label: object) -> None:
        if not tensor._is_initialized():
            return
        if not tensor.place.is_cpu_place():
            raise NotCompilable("its weights are not on the CPU", self._where())
        self.tensors[id(tensor)] = tensor, tensor.numpy(), tensor.inplace_version, tensor.stop_gradient
        flags = dict.fromkeys(("stop_gradient", "trainable", "requires_grad"), partial(is_frozen, tensor))
        self._namespaces[id(tensor)] = Namespace(self.names, vars(tensor), slots=flags)
        if type(tensor) is paddle.Tensor:  # its values are read at each call, but a shape is part of the graph
            self.guards.add_reading(lambda: tensor.shape, self._origin(label))

    def _add_all(self, values: Iterable[object]) -> None:
        self._pending += [(value, _UNNAMED) for value in values]

    def _is_native(self, cls: type) -> bool:
        if cls not in self._native:
            self._native[cls] = kinds.is_native(cls)
        return self._native[cls]

    def _has_native_state(self, cls: type) -> bool:
        return self._is_native(cls) and cls.__basicsize__ > object.__basicsize__

    def _require_pure(self, module: str, name: str) -> None:
        if not kinds.is_pure(module, name):
            called = f"{module}.{name}".removeprefix("builtins.")
            self._refuse(f"uses {called}, which may have side effects or give another result at each call")

    def _refuse(self, reason: str) -> None:
        raise NotCompilable(f"it {reason}", self._where())

    def _origin(self, label: object) -> Origin:
        return Origin(_name(label), self._where())


def _name(label: object) -> str:
    return "an object" if label is _UNNAMED else str(label)
