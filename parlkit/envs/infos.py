"""Gets each env's `info` out of a vector env, and across processes."""

import pickle
from typing import Any

import numpy as np

from parlkit.data import Step
from parlkit.errors import UsageError, require

Info = dict[str, Any]
Infos = list[Info]
RETURNS = "returns_by_agent"  # so far, with several agents
_KEY = "sealed"


class _Sealed:
    """Gymnasium would merge the envs' values key by key, which is slow, and fails where their types differ."""

    def __init__(self, info: Info) -> None:
        self.info = info

    def __reduce__(self) -> tuple[type, tuple[Info]]:
        return _Sealed, (picklable(self.info),)


def sealed(info: Info) -> Info:
    return {_KEY: _Sealed(dict(info))}


def picklable(info: Info) -> Info:
    """Without the values that can't go to another process."""
    return {key: value for key, value in info.items() if isinstance(value, int | float | str) or _pickles(value)}


def _pickles(value: object) -> bool:
    try:
        pickle.dumps(value)
    except Exception:  # whatever the value's own methods raise
        return False
    return True


def split(info: Info | Infos, size: int) -> Infos:
    """One for each env, from a vector env's dict of arrays or list of dicts."""
    if isinstance(info, list | tuple):
        return list(info)
    if _KEY in info:
        return [{} if each is None else each.info for each in info[_KEY]]
    infos: Infos = [{} for _ in range(size)]
    for key, values in info.items():
        if str(key).startswith("_") and str(key)[1:] in info:
            continue
        if isinstance(values, dict):
            values = split(values, size)
        elif not hasattr(values, "__len__") or isinstance(values, str) or getattr(values, "ndim", 1) == 0:
            values = [values] * size  # one value for all
        for own, value, present in zip(infos, values, info.get(f"_{key}", [True] * size), strict=False):
            if present:
                own[key] = value
    return infos


def success_of(info: Info) -> bool | None:
    """The mazes and hands of Gymnasium-Robotics call it `success`, a name that others use for counts and texts."""
    if (success := info.get("is_success")) is not None:
        return bool(success)
    return bool(info["success"]) if isinstance(info.get("success"), bool | np.bool_) else None


def looked_up(info: object, key: str) -> Any:
    """The value under a key, in which a dot leads into a nested dict; or None."""
    if not isinstance(info, dict) or key in info:
        return info[key] if isinstance(info, dict) else None
    first, dot, rest = key.partition(".")
    return looked_up(info.get(first), rest) if dot else None


def numbers_in(step: Step, key: str) -> np.ndarray:
    """(N,) each row's number of this name, from the step's extras or else from its infos."""
    if key in step.extras:
        return step.extras[key]
    values = []
    for info in step.info or [{}]:
        values.append(looked_up(info, key))
        if values[-1] is None:
            has = f"It has {', '.join(map(str, info))}" if info else "It is empty"
            raise UsageError(f"A step's info has no {key!r}. {has}. Check the name, and have every step give it.")
    try:
        numbers = np.array(values, np.float32).reshape(len(values))
    except (TypeError, ValueError):
        raise UsageError(f"info[{key!r}] is {values[0]!r}. Make it one number, or true or false.") from None
    require(np.isfinite(numbers).all(), f"info[{key!r}] is not finite. Make the env give a finite number.")
    return numbers
