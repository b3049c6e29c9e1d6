"""Notices when the Python state that a function read has changed, so that nothing stays frozen in a graph."""

from collections.abc import Callable, Container, Iterator, Sequence, Sized
from gc import get_referents
from itertools import chain, repeat
from operator import is_
from typing import Any, NamedTuple

import numpy as np

MISSING = object()
_NUMBERS = (bool, int, float, str, bytes, np.number, np.bool_)
_MISSINGS = repeat(MISSING)


class Origin(NamedTuple):
    """What a guarded value is called, and the user's line that led to it."""

    name: str
    where: str | None


class _Sized(NamedTuple):
    container: Any
    size: int
    origin: Origin
    copy: Any  # of a dict or a list
    matters: Container[object] | None  # the new keys that count as a change. None: any change of size does


class Guards:
    """Checks on the state that one call read. Each kind is kept in flat lists, which C code compares in one go."""

    def __init__(self) -> None:
        self._entries: dict[tuple[int, object], Origin] = {}
        self._tables: list[dict[Any, object]] = []
        self._keys: list[object] = []
        self._values: list[object] = []
        self._sized: list[_Sized] = []
        self._empty: list[Sized] = []  # those of `_sized` that must stay empty: most do, and that is quicker to check
        self._counted: list[Sized] = []  # the rest
        self._counts: list[int] = []
        self._holders: list[object] = []
        self._held: list[object] = []
        self._about_holders: list[tuple[Origin, int]] = []
        self._readings: list[tuple[Callable[[], object], object, Origin]] = []

    def add_entry(self, table: dict[Any, object], key: object, origin: Origin) -> None:
        """Guard what a dict has under one key, or that it has nothing."""
        if (id(table), key) not in self._entries:
            self._entries[id(table), key] = origin
            self._tables.append(table)
            self._keys.append(key)
            self._values.append(dict.get(table, key, MISSING))

    def add_size(self, container: Any, origin: Origin, matters: Container[object] | None = None) -> None:
        """Guard a container's size. For a dict of attributes, `matters` has the new names that would be read."""
        copy: Any = dict(dict.items(container)) if isinstance(container, dict) else None
        copy = container[:] if type(container) is list else copy
        if matters is None and not container:
            self._empty.append(container)
        else:
            self._counted.append(container)
            self._counts.append(len(container))
        self._sized.append(_Sized(container, len(container), origin, copy, matters))

    def add_references(self, holder: object, origin: Origin) -> None:
        """Guard which objects a container or a cell refers to, and in what order."""
        held = get_referents(holder)
        self._holders.append(holder)
        self._held += held
        self._about_holders.append((origin, len(held)))

    def add_reference(self, read: Callable[[], object], origin: Origin) -> None:
        """Guard which object `read` gives."""
        before = read()
        self.add_reading(lambda: same(read(), before), origin)

    def add_reading(self, read: Callable[[], object], origin: Origin) -> None:
        """Guard the result of `read`, such as the bytes of an array."""
        self._readings.append((read, read(), origin))

    def unchanged(self) -> bool:
        held = get_referents(*self._holders)
        identical = (
            all(map(is_, map(dict.get, self._tables, self._keys, _MISSINGS), self._values))
            and not any(self._empty)
            and [*map(len, self._counted)] == self._counts
            and len(held) == len(self._held)
            and all(map(is_, held, self._held))
        )
        return (not self._readings or self.same_readings()) if identical else self.change() is None

    def same_readings(self) -> bool:
        """The part of `unchanged` that an update of the weights can break."""
        return not self._readings or all(read() == before for read, before, _ in self._readings)

    def change(self) -> Origin | None:
        """The first value that has changed. A number that was replaced by its equal has not."""
        values = list(map(dict.get, self._tables, self._keys, _MISSINGS))
        counts, held = list(map(len, self._counted)), list(map(get_referents, self._holders))
        origin = next(self._changes(values, held), None)
        if origin is None:  # so that the next check is quick again
            self._values, self._counts, self._held = values, counts, list(chain.from_iterable(held))
        return origin

    def accept(self, keys: Container[object]) -> None:
        """Expect from now on the numbers and strings that are under these keys now."""
        for index, (table, key) in enumerate(zip(self._tables, self._keys, strict=True)):
            if key in keys and type(now := dict.get(table, key)) in _NUMBERS:
                self._values[index] = now

    def undo(self) -> None:
        """Put back the dicts and lists that a trace has changed, since they may hold its symbolic tensors."""
        for container, _, _, copy, matters in self._sized:
            if type(container) is list:
                container[:] = copy
            elif copy is not None:
                for key in [key for key in container if key not in copy and (matters is None or key in matters)]:
                    del container[key]
                if matters is None and not same(tuple(dict.values(container)), tuple(copy.values())):
                    container.update(copy)
        for table, key, value in zip(self._tables, self._keys, self._values, strict=True):
            if value is not MISSING and dict.get(table, key, MISSING) is not value:
                table[key] = value

    def _changes(self, values: Sequence[object], held: list[list[object]]) -> Iterator[Origin]:
        for now, before, origin in zip(values, self._values, self._entries.values(), strict=True):
            if not same(now, before):
                yield origin
        for container, size, origin, copy, matters in self._sized:
            if matters is None and len(container) != size:
                yield origin
            elif matters is not None:
                added = [key for key in list(container) if key not in copy and key in matters]
                yield from (origin._replace(name=str(key)) for key in added)
        start = 0
        for now, (origin, count) in zip(held, self._about_holders, strict=True):
            if not same(tuple(now), tuple(self._held[start : start + count])):
                yield origin
            start += count
        yield from (origin for read, before, origin in self._readings if read() != before)


def same(now: Any, before: Any) -> bool:
    """The same object, or equal numbers or strings, or tuples of such."""
    if now is before or type(now) is not type(before):
        return now is before
    if type(now) is tuple:
        return len(now) == len(before) and all(map(same, now, before))
    plain = type(now) in _NUMBERS or isinstance(now, _NUMBERS[-2:])
    return plain and bool(now == before) and str(now) == str(before)  # the text tells 0.0 from -0.0
