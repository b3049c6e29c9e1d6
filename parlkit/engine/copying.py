"""Deep-copies a function with its closure, which `copy.deepcopy` would leave pointing at the original's objects."""

import copy
from functools import partial
from gc import get_referents
from types import CellType, FunctionType, ModuleType
from typing import Any


def copy_function(fn: Any, memo: dict[int, Any]) -> Any:
    """A copy whose closure and defaults are deep copies. Its globals are shared."""
    if id(fn) in memo:
        return memo[id(fn)]
    if isinstance(fn, partial):
        for part in (fn.func, *fn.args, *fn.keywords.values()):
            _copy_value(part, memo)  # so that deepcopy finds the functions among them in `memo`
    if not isinstance(fn, FunctionType) or not (fn.__closure__ or fn.__defaults__ or fn.__kwdefaults__):
        return copy.deepcopy(fn, memo)
    unfilled = [cell for cell in fn.__closure__ or () if id(cell) not in memo]
    memo.update({id(cell): CellType() for cell in unfilled})
    closure = tuple(memo[id(cell)] for cell in fn.__closure__ or ())
    twin = memo[id(fn)] = FunctionType(fn.__code__, fn.__globals__, fn.__name__, None, closure)
    twin.__qualname__ = fn.__qualname__
    vars(twin).update(vars(fn))
    for cell in unfilled:
        for value in get_referents(cell):  # none, if the variable is not assigned yet
            memo[id(cell)].cell_contents = _copy_value(value, memo)
    twin.__defaults__ = fn.__defaults__ and tuple(_copy_value(value, memo) for value in fn.__defaults__)
    twin.__kwdefaults__ = fn.__kwdefaults__ and {key: _copy_value(x, memo) for key, x in fn.__kwdefaults__.items()}
    return twin


def _copy_value(value: object, memo: dict[int, Any]) -> object:
    if isinstance(value, ModuleType):
        return value
    known = set(memo)
    try:
        return copy_function(value, memo)
    except (TypeError, RuntimeError, copy.Error):  # such as a lock or a file, which the two must share
        for key in set(memo) - known - {id(memo)}:
            del memo[key]  # half-made copies
        return value
