"""Which attributes of an object the running code may read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


@dataclass
class Names:
    """The attribute names that the code has used so far, on whichever object."""

    attributes: set[str] = field(default_factory=set)
    in_paddle: set[str] = field(default_factory=set)  # by Paddle's own code
    any_attribute: bool = False  # it computes a name, and the code doesn't show for which object


@dataclass(eq=False)
class Namespace:
    """The attributes of an object, a class or a module."""

    names: Names
    table: dict[str, object]
    in_paddle: bool = False  # Paddle's code reads them too
    library: bool = False  # its functions and classes are taken to stay
    opened: bool = False  # code picks from it by a computed name
    slots: Mapping[str, Callable[[], object]] = field(default_factory=dict)
    followed: set[str] = field(default_factory=set)

    def __contains__(self, name: object) -> bool:
        """Whether code may read this attribute."""
        return name in self.names.attributes or (self.in_paddle and name in self.names.in_paddle) or self._is_open()

    def unnamed(self) -> set[str]:
        """The attributes that may be read where no line of the user's names them."""
        if not (self.in_paddle or self._is_open()):
            return set()
        return {*self.table, *self.slots} if self._is_open() else self._among(self.names.in_paddle)

    def to_follow(self, unnamed: set[str]) -> list[str]:
        """The attributes that may be read, and that this has not given before."""
        new = self._among(self.names.attributes) - self.followed
        if unnamed := unnamed - self.followed:
            new.update(name for name in unnamed if not str(name).startswith("__"))
        self.followed |= new
        return sorted(new, key=str)

    def _among(self, names: set[str]) -> set[str]:
        found = self.table.keys() & names
        return found | (self.slots.keys() & names) if self.slots else found

    def _is_open(self) -> bool:
        """A library's namespace counts only when code is seen to pick from it, since most lead to a clock or a file."""
        return self.opened or (self.names.any_attribute and not self.library)
