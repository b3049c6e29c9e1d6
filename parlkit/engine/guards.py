"""Notices when the Python state that a trace read has changed, so that nothing stays frozen in a graph."""

import gc
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import FrameType, ModuleType
from typing import Any

import numpy as np
import paddle

from parlkit.engine.trace import layer_tables

_MISSING = object()
_NUMBERS = (bool, int, float, str, np.generic)


class Guards:
    """The state that one call read.

    That is every attribute of the layers that ran, and the globals, closure variables and attributes of
    objects, classes and modules that the other Python code names.
    """

    def __init__(self) -> None:
        self._layers: set[int] = set()
        self._tables: list[Any] = []  # dicts and lists, all compared with their copies in one call
        self._copies: list[Any] = []
        self._empty: list[Any] = []  # most tables are, and that is quicker to check
        self._entries: dict[tuple[int, str], tuple[Mapping[str, Any], str, Any]] = {}
        self._cells: list[tuple[Any, Any]] = []
        self._arrays: dict[int, tuple[np.ndarray, bytes]] = {}
        self._aside: FrameType | None = None  # a call in progress that is no part of the function

    @contextmanager
    def recording(self, fn: Callable[..., Any]) -> Iterator[None]:
        for cell in getattr(fn, "__closure__", None) or ():
            self._cells.append((cell, cell.cell_contents))
            self._add_contents(cell.cell_contents)
        profiler: Any = sys.getprofile()
        collecting = gc.isenabled()
        gc.disable()  # a collection would run finalisers and callbacks that are no part of the function
        sys.setprofile(self._on_event)
        try:
            yield
        finally:
            if collecting:
                gc.enable()
            sys.setprofile(profiler if callable(profiler) else None)
            if hasattr(profiler, "enable"):  # cProfile is not a Python function, and puts itself back
                profiler.enable()

    def unchanged(self) -> bool:
        try:
            if any(self._empty) or self._tables != self._copies:
                return False
        except (ValueError, RuntimeError, TypeError, AssertionError):  # an array was replaced by another
            return False
        for table, name, value in self._entries.values():
            now = table.get(name, _MISSING)
            if now is not value and not _same_number(now, value):
                return False
        for cell, value in self._cells:
            if cell.cell_contents is not value and not _same_number(cell.cell_contents, value):
                return False
        return not self._arrays or all(array.tobytes() == saved for array, saved in self._arrays.values())

    def undo(self) -> None:
        """Put back what the traced call assigned, since it would hold the tracer's stand-ins."""
        for table in self._empty:
            table.clear()
        for table, copy in zip(self._tables, self._copies, strict=True):
            table.clear()
            (table.update if isinstance(table, dict) else table.extend)(copy)
        for table, name, value in self._entries.values():
            if isinstance(table, dict) and value is not _MISSING:  # a class's table is read-only
                table[name] = value

    def _on_event(self, frame: FrameType, event: str, _: Any) -> None:
        if event == "return" and frame is self._aside:
            self._aside = None
        if event != "call" or self._aside is not None:
            return
        code = frame.f_code
        if _is_import_or_signal(frame):
            self._aside = frame
            return
        if _is_library(frame.f_globals.get("__name__", "")):
            if code.co_varnames[:1] == ("self",):
                self._add_layer(frame.f_locals.get("self"))
            return
        self._add_table(frame.f_globals, code.co_names, depth=3)
        for value in list(frame.f_locals.values()):  # at a call: its arguments and closure variables
            self._add_object(value, code.co_names, depth=3)

    def _add_layer(self, layer: Any) -> None:
        if not isinstance(layer, paddle.nn.Layer) or id(layer) in self._layers:
            return
        self._layers.add(id(layer))
        tables, tensors = layer_tables(layer)
        self._empty += [table for table in tables if not table]
        self._tables += filter(None, tables)
        self._copies += map(dict, filter(None, tables))
        for table in tensors:
            for name in table:
                self._add_entry(table, name)

    def _add_object(self, owner: Any, names: tuple[str, ...], depth: int) -> None:
        if isinstance(owner, paddle.Tensor | paddle.pir.Value | Guards) or not depth:
            return
        if isinstance(owner, ModuleType):
            if not _is_library(owner.__name__):
                self._add_table(vars(owner), names, depth)
            return
        for cls in (owner if isinstance(owner, type) else type(owner)).__mro__:
            if not _is_library(cls.__module__):
                self._add_table(vars(cls), names, depth)
        if isinstance(owner, type):
            return
        self._add_layer(owner)
        attributes = getattr(owner, "__dict__", {})
        for name in names:
            shadows = name not in attributes and _is_data(getattr(type(owner), name, _MISSING))
            if (name in attributes or shadows) and id(owner) not in self._layers:
                self._add_entry(attributes, name)
            if name in attributes:
                self._add_contents(attributes[name])
                self._add_object(attributes[name], names, depth - 1)

    def _add_table(self, table: Mapping[str, Any], names: tuple[str, ...], depth: int) -> None:
        """Of a module or a class. Its functions and classes are taken to stay."""
        for name in [name for name in names if name in table]:
            if _is_data(table[name]):
                self._add_entry(table, name)
                self._add_contents(table[name])
            self._add_object(table[name], names, depth - 1)

    def _add_entry(self, table: Mapping[str, Any], name: str) -> None:
        self._entries.setdefault((id(table), name), (table, name, table.get(name, _MISSING)))

    def _add_contents(self, value: Any) -> None:
        """Guard the contents of what can change in place."""
        if isinstance(value, np.ndarray):
            self._arrays.setdefault(id(value), (value, value.tobytes()))
        elif type(value) in (dict, list) and not any(value is table for table in self._tables):
            self._tables.append(value)
            self._copies.append(value.copy())


def _is_library(module: str) -> bool:
    package = module.partition(".")[0]
    return package in ("paddle", "numpy") or (package in sys.stdlib_module_names and package != "__main__")


def _is_data(value: Any) -> bool:
    code = isinstance(value, ModuleType | type) or hasattr(type(value), "__get__")  # functions and properties
    return not code and value is not _MISSING


def _is_import_or_signal(frame: FrameType) -> bool:
    if frame.f_globals.get("__name__") in ("importlib._bootstrap", "_frozen_importlib"):
        return True
    return any(value is frame.f_back for value in frame.f_locals.values())  # a handler gets the frame it interrupts


def _same_number(now: Any, before: Any) -> bool:
    return type(now) is type(before) and isinstance(now, _NUMBERS) and bool(now == before)
