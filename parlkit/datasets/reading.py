"""What the user says about how files are to be read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from parlkit.errors import UsageError, require

ASSUMPTIONS = ("joined", "newest_first", "late_rewards", "sticky_terminals")


@dataclass(frozen=True)
class Reading:
    """The fields are arguments of `load`."""

    columns: Mapping[str, Any] = field(default_factory=dict)
    encoding: str | None = None
    decimal: str | None = None
    action_names: Sequence[str] = ()
    assume: Mapping[str, bool] = field(default_factory=dict)
    needs_rewards: bool = True
    extras: Sequence[str] = ()

    def __post_init__(self) -> None:
        require(self.decimal in (None, ".", ","), f"--decimal is a point or a comma, not {self.decimal!r}.")
        try:
            "".encode(self.encoding or "ascii")
        except LookupError:
            raise UsageError(f"There is no encoding {self.encoding!r}. Try utf-8, gbk or cp1252.") from None
        for name, value in self.assume.items():
            require(name in ASSUMPTIONS, f"--assume has no {name!r}. It takes: {', '.join(ASSUMPTIONS)}.")
            require(isinstance(value, bool), f"Give --assume {name}=true or {name}=false, not {value!r}.")
        words = [str(name).strip().casefold() for name in self.action_names]
        require(
            not isinstance(self.action_names, str) and len(set(words)) == len(words),
            f"--action_names is a list with a different word for each action, unlike {self.action_names!r}.",
        )


def settled_by(name: str, assumed: bool) -> str:
    """The end of a warning about a file that can be read in two ways."""
    right, wrong = str(assumed).lower(), str(not assumed).lower()
    return f"If that is wrong, give --assume {name}={wrong}. With {name}={right}, this warning goes."
