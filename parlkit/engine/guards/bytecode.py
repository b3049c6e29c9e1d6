"""Reads from a function's bytecode which names each of its lines uses."""

import dis
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

REFLECTION = frozenset({"getattr", "hasattr", "setattr", "delattr", "vars"})
# Through these, C code reads attributes that the line doesn't name. A template's fields can, as in "{0.gain}".
_ANY_ATTRIBUTE = frozenset(
    {"__dict__", "__getattribute__", "__setattr__", "__getstate__", "__reduce__", "__reduce_ex__"}
    | {"format", "format_map"}
)
_JUMPS = frozenset(dis.opname[code] for code in (*dis.hasjrel, *dis.hasjabs))


@dataclass
class Line:
    """The names on one line. A label is the name of a variable or an attribute, or a constant key."""

    attributes: set[str] = field(default_factory=set)
    globals: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)  # local or closure
    keys: set[tuple[object, object]] = field(default_factory=set)  # (label, key) for each `label[key]`
    whole: set[object] = field(default_factory=set)  # the labels of values that are used in any other way
    assigned: set[str] = field(default_factory=set)  # attributes and globals
    imports: list[str] = field(default_factory=list)
    receivers: list[list[str]] = field(default_factory=list)  # ["a", "b"] for `getattr(a.b, computed_name)`
    any_attribute: bool = False  # it may read any attribute of any object


class _Step(NamedTuple):
    op: str
    value: Any
    effect: int  # on the depth of the stack
    line: int | None


@lru_cache(maxsize=1024)
def lines_of(code: CodeType, layout: tuple[object, ...]) -> dict[int | None, Line]:
    """By line number. `layout` is `code.co_lines()`, for the cache: code on other lines can compare equal."""
    steps, lines = _steps(code), defaultdict[int | None, Line](Line)
    for index, (op, value, _, number) in enumerate(steps):
        line = lines[number]
        if op in ("STORE_ATTR", "STORE_GLOBAL"):
            line.assigned.add(value)
        if op == "IMPORT_NAME":
            line.imports.append("." * steps[index - 2].value + value)
        elif op.endswith(("_GLOBAL", "_NAME")):
            line.globals.add(value)
            if value in REFLECTION:
                _add_reflection(line, steps, index)
        elif dis.opmap[op] in dis.hasname:
            line.attributes.add(value)
            if value == "__setattr__" and len(_arguments(steps, index + 1)) == 3:  # as a frozen dataclass is built
                _add_reflection(line, steps, index)
            else:
                line.any_attribute |= value in _ANY_ATTRIBUTE
        elif dis.opmap[op] in (*dis.haslocal, *dis.hasfree):
            line.variables.add(value)
        elif _is_lookup(steps, index - 1):
            value = steps[index - 1].value
        else:
            line.any_attribute |= op == "MATCH_CLASS"
            continue
        if _is_lookup(steps, index + 1):
            line.keys.add((value, steps[index + 1].value))
        else:
            line.whole.add(value)
    return dict(lines)


def _steps(code: CodeType) -> list[_Step]:
    numbers = {offset: line for start, stop, line in code.co_lines() for offset in range(start, stop, 2)}
    steps = []
    for each in dis.get_instructions(code):
        line, words = numbers.get(each.offset), each.opname.split("_")
        if words[1::2] == ["FAST", "FAST"]:  # two instructions in one
            pairs = zip(words[::2], each.argval, strict=True)
            steps += [_Step(f"{verb}_FAST", name, 1 if verb == "LOAD" else -1, line) for verb, name in pairs]
        elif each.opname != "EXTENDED_ARG":
            merges = each.opname == "BINARY_SUBSCR" and each.is_jump_target  # so its key has other sources too
            effect = dis.stack_effect(each.opcode, each.arg)
            steps.append(_Step("NOP" if merges else each.opname, each.argval, effect, line))
    return steps


def _is_lookup(steps: list[_Step], index: int) -> bool:
    """Whether `[constant]` begins here."""
    return [step.op for step in steps[index : index + 2]] == ["LOAD_CONST", "BINARY_SUBSCR"]


def _add_reflection(line: Line, steps: list[_Step], index: int) -> None:
    """Narrow `getattr` and its kin down to one name, or else to one object, where the code shows which."""
    arguments: list[list[_Step]] = [*_arguments(steps, index + 1), [], []]
    receiver, name = arguments[:2]
    if [step.op for step in name] == ["LOAD_CONST"]:
        line.attributes.add(name[0].value)
        line.whole.add(name[0].value)
        line.any_attribute |= name[0].value in _ANY_ATTRIBUTE
        return
    assigned = {step.value for step in steps if step.line == steps[index].line and step.op.startswith("STORE_")}
    path = [step.value for step in receiver]
    starts = bool(receiver) and receiver[0].op.startswith(("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL"))
    if starts and all(step.op == "LOAD_ATTR" for step in receiver[1:]) and assigned.isdisjoint(path):
        line.receivers.append(path)
    else:
        line.any_attribute = True


def _arguments(steps: list[_Step], start: int) -> list[list[_Step]]:
    """The steps that compute each argument of a call, from the first at `start`. Empty if that isn't plain."""
    depth, ends = 0, {0: start}
    for index in range(start, len(steps)):
        step = steps[index]
        if step.op in _JUMPS:
            break
        if depth + step.effect < 1:
            if (
                step.op in ("CALL_FUNCTION", "CALL_METHOD", "PRECALL", "CALL")
                and step.value == depth
                and depth < len(ends)
            ):
                return [steps[ends.get(k, start) : ends.get(k + 1, start)] for k in range(depth)]
            break
        depth += step.effect
        ends[depth] = index + 1
    return []
