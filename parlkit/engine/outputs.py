"""How a function packs its outputs, so that the engine can work on a flat list and hand back the same form."""

from __future__ import annotations

from typing import Any, NamedTuple


class Packing(NamedTuple):
    """One value, or a tuple or NamedTuple of values, of which the last may be a dict of more."""

    container: Any = None  # None for one value
    keys: tuple[str, ...] | None = None  # of the dict

    @staticmethod
    def of(result: Any) -> tuple[Packing, list[Any]]:
        """The packing of `result`, and its values in order."""
        if not isinstance(result, tuple | list):
            return Packing(), [result]
        container = type(result) if hasattr(result, "_make") else tuple
        if result and isinstance(named := result[-1], dict):
            return Packing(container, tuple(named)), [*result[:-1], *named.values()]
        return Packing(container), list(result)

    def pack(self, values: list[Any]) -> Any:
        if self.container is None:
            return values[0]
        container, keys = self
        if keys is not None:
            first = len(values) - len(keys)
            values = [*values[:first], dict(zip(keys, values[first:], strict=True))]
        return tuple(values) if container is tuple else container._make(values)
