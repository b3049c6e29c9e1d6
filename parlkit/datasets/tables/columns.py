"""Decides what each of a table's columns holds, from its name."""

import fnmatch
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from parlkit.errors import UsageError, require

_OBS = "(?:obs|observations?|states?|statefeatures?)"
_MASK = "(?:(?:legal|valid)?actions?)?masks?"
_USUAL = {  # without case, spaces or punctuation
    "obs": _OBS,
    "next_obs": f"(?:next{_OBS}|{_OBS}next)",
    "action": "actions?",
    "reward": "rewards?",
    "terminated": "(?:is)?(?:terminated|terminations?)",
    "truncated": "(?:is)?(?:truncated|truncations?|timeouts?)",
    "done": "(?:is)?dones?",
    "terminal": "(?:is)?terminals?",  # as often as not, it marks time limits too
    "episode": "episode(?:id|number|index)?",
    "step": "(?:step(?:id|number|index)?|timestep|transitionnumber)",
    "mask": _MASK,
    "next_mask": f"(?:next{_MASK}|{_MASK}next)",
    "info_mask": "infos?actionmasks?",
}
_PATTERNS = {role: re.compile(rf"({stem})(\d*)") for role, stem in _USUAL.items()}
ROLES = [role for role in _USUAL if role not in ("terminal", "info_mask")]
MANY = ("obs", "next_obs", "action", "mask", "next_mask", "info_mask")
CLONING_NEEDS_NONE = ". Or clone the actions with `parlkit train bc`, which needs no rewards."
EXTRA = "extra "  # the start of the role of a column that was asked for by its name
_NESTED = ("obs", "next_obs", "action")  # these may be the fields of one column, as obs.pos and obs.vel


class Naming:
    """`given` maps a role to its columns' names: a list, or text with commas, in which * stands for anything."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        for role in given:
            require(role in ROLES, f"--columns has no role {role!r}. The roles are: {', '.join(ROLES)}.")
        self.given = {
            role: []
            if names is None
            else list(map(str, names if isinstance(names, list | tuple) else str(names).split(",")))
            for role, names in given.items()
        }

    def score(self, names: Sequence[str]) -> int:
        """How many roles a header with these names would fill."""
        named = sum(any(_matches(name, names) for name in wanted) for wanted in self.given.values())
        return named + len({role for role, _, _ in filter(None, map(_usual, names))} - self.given.keys())

    def role_of(self, name: str) -> str | None:
        """The role that a column with this name, or a field of one, could have."""
        for own in (name, name.partition(".")[0]):
            for role, wanted in self.given.items():
                if any(_matches(each, [own]) for each in wanted):
                    return role
            if (usual := _usual(own)) and usual[0] not in self.given:
                return usual[0]
        return None

    def assign(self, names: Sequence[str], where: object, needs_rewards: bool = True) -> dict[str, list[int]]:
        """The numbers of each role's columns, in order."""
        shown = ", ".join(map(repr, names[:30])) + ", ..." * (len(names) > 30)
        roles: dict[str, list[int]] = {}
        for role, wanted in self.given.items():
            for name in wanted:
                fields = [column for column, own in enumerate(names) if own.startswith(f"{name.strip()}.")]
                found = _matches(name, names) or fields
                require(found, f"{where} has no column {name!r}. Its columns are {shown}.")
                several = "*" in name or found is fields
                require(len(found) == 1 or several, f"{where} has {len(found)} columns named {name!r}. Rename one.")
                roles.setdefault(role, []).extend(found)
        taken = {column for own in roles.values() for column in own}
        usual: dict[str, list[tuple[int, str, int]]] = {}
        for column, match in enumerate(map(_usual, names)):
            if match and column not in taken and match[0] not in self.given:
                usual.setdefault(match[0], []).append((match[2], match[1], column))
        for role, own in usual.items():
            numbers = [number for number, _, _ in own]
            if len(own) > 1 and (
                len({stem for _, stem, _ in own}) > 1 or len(set(numbers)) < len(own) or -1 in numbers
            ):
                rivals = " and ".join(repr(names[column]) for _, _, column in own[:1] + own[-1:])
                flag = "done" if role == "terminal" else role
                raise UsageError(f"In {where}, both {rivals} could be {flag}. Choose with --columns {flag}=NAME.")
            roles[role] = [column for _, _, column in sorted(own)]
        for role in [role for role in _NESTED if role not in roles.keys() | self.given.keys()]:
            fields = [column for column, name in enumerate(names) if "." in name and self.role_of(name) == role]
            roles |= {role: fields} if fields and not taken.intersection(fields) else {}
        _align_fields(names, roles)
        if "mask" in roles.keys() | self.given.keys():
            roles.pop("info_mask", None)
        if (terminal := roles.pop("terminal", None)) and "terminated" not in roles.keys() | self.given.keys():
            roles["terminated" if roles.keys() & {"truncated", "done"} else "done"] = terminal
        missing = [role for role in ("obs", "action", *["reward"] * needs_rewards) if role not in roles]
        require(
            not missing,
            f"{where} has no column for {' or '.join(missing)}. Its columns are {shown}. Name them, as in: "
            f"--columns {' '.join(role + ('=NAME,NAME' if role == 'obs' else '=NAME') for role in missing)}"
            + CLONING_NEEDS_NONE
            * (missing == ["reward"]),
        )
        for role, columns in roles.items():
            require(
                role in MANY or len(columns) == 1,
                f"{where} has {len(columns)} columns for {role}. Choose one with --columns {role}=NAME.",
            )
        return roles


def extra_roles(names: Sequence[str], keys: Sequence[str]) -> dict[str, list[int]]:
    """The column of each key that the table has, alone or as a field of `info`. It may have another role too."""
    found = {
        key: _matches(key, names) or _matches(f"info.{key}", names) or _matches(f"infos.{key}", names) for key in keys
    }
    for key, columns in found.items():
        require(len(columns) < 2, f"The table has {len(columns)} columns named {key!r}. Rename all but one.")
    return {EXTRA + key: columns for key, columns in found.items() if columns}


def field_of(name: str) -> str:
    """`pos` for obs.pos, and for a name with no dot itself."""
    return name.partition(".")[2] or name


def by_number(name: str) -> list[Any]:
    """A key by which obs_9 comes before obs_10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _align_fields(names: Sequence[str], roles: dict[str, list[int]]) -> None:
    """The next observation's fields go in the order of the observation's."""
    now, then = ([field_of(names[column]) for column in roles.get(role, ())] for role in ("obs", "next_obs"))
    if then and sorted(now) == sorted(then) and len(set(now)) == len(now):
        roles["next_obs"] = [roles["next_obs"][then.index(name)] for name in now]


def _plain(name: str) -> str:
    return re.sub(r"[^\w*]|_", "", unicodedata.normalize("NFKC", name).casefold())


def _usual(name: str) -> tuple[str, str, int] | None:
    """The role, the name's stem and its number, or -1. A unit in brackets is passed over."""
    plain = _plain(re.sub(r"[(\[][^)\]\d]{1,20}[)\]]\s*$", "", name[:200]))
    for role, pattern in _PATTERNS.items():
        if match := pattern.fullmatch(plain):
            return role, match[1], int(match[2] or -1)
    return None


def _matches(wanted: str, names: Sequence[str]) -> list[int]:
    exact = [column for column, name in enumerate(names) if name == wanted.strip()]
    pattern = _plain(wanted)
    return exact or [
        column for column, name in enumerate(names) if pattern and fnmatch.fnmatchcase(_plain(name), pattern)
    ]
