"""Writes docs/api.md from the public docstrings. With --check, it only says whether that page is up to date.

An argument is described once. A subclass or an override takes the description that its base has for the same name.
Failing that, it is among the "Recurring arguments" of the module's docstring, or of the nearest package's.

Annotations and docstrings are read from the source, because their run-time forms differ between Python versions.
"""

import argparse
import ast
import dataclasses
import importlib
import inspect
import pkgutil
import re
import sys
import textwrap
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, get_origin

import parlkit

PAGE = Path(__file__).resolve().parents[1] / "docs/api.md"
INTRODUCTION = """\
# API reference

`python tools/api_reference.py` writes this page from the docstrings, so edit those and run it again.

In shapes, B is the batch size, and A is the number of discrete actions or of continuous action dimensions."""
PUBLIC_MODULES = ("schedules", "algorithms.advantages", "algorithms.losses", "recipes.groups")  # beside the packages
SECTION = re.compile(r"^(Args|Attributes|Returns|Yields|Raises):\n((?:    .*\n?)+)", re.MULTILINE)
RECURRING = re.compile(r"^Recurring arguments:\n((?:    .*\n?)+)", re.MULTILINE)
Homes = dict[int, str]  # the dotted name under which each public object, by its id, is documented


class Entry(NamedTuple):
    """A class, function, method or property. `parameters` is None if it has no signature to show."""

    name: str
    doc: str
    parameters: list[str] | None = None
    returns: str = ""


# What is public


def modules() -> list[ModuleType]:
    packages = [
        f"parlkit.{each.name}" for each in pkgutil.iter_modules(parlkit.__path__) if each.ispkg and each.name != "api"
    ]
    names = sorted([*packages, *(f"parlkit.{name}" for name in PUBLIC_MODULES)])
    return [module for module in map(importlib.import_module, ["parlkit", *names]) if exports(module)]


def exports(module: ModuleType) -> dict[str, Any]:
    own = [name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
    names = sorted(name for name in getattr(module, "__all__", own) if not name.startswith("_"))
    return {name: getattr(module, name) for name in names if not is_alias(name, getattr(module, name))}


def is_code(value: Any) -> bool:
    return get_origin(value) is None and (inspect.isclass(value) or inspect.isfunction(inspect.unwrap(value)))


def is_alias(name: str, value: Any) -> bool:
    return is_code(value) and value.__name__ != name


def is_settings(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and any("help" in field.metadata for field in dataclasses.fields(value))


def homes() -> Homes:
    found: Homes = {}
    for module in modules():
        for name, value in exports(module).items():
            if is_code(value):
                found.setdefault(id(value), f"{module.__name__}.{name}")
    return found


def lineage(cls: type) -> list[type]:
    """The class and its bases, without those of other libraries."""
    package = cls.__module__.partition(".")[0]
    return [owner for owner in cls.__mro__ if owner.__module__.partition(".")[0] in (package, "parlkit")]


def public_bases(cls: type, public: Homes) -> list[type]:
    """The nearest ones."""
    bases = [base for base in cls.__mro__[1:] if id(base) in public]
    return [base for base in bases if not any(base in other.__mro__[1:] for other in bases)]


# Reading the source


@cache
def syntax(value: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def literal(value: Any) -> str:
    """A default as Python. One whose repr could hold an address is just "..."."""
    text = repr(value)
    return "..." if "<" in text or isinstance(value, set | frozenset | Path) else text


def field_default(cls: type, field: dataclasses.Field[Any]) -> str:
    if field.default_factory is not dataclasses.MISSING:
        return literal(field.default_factory())
    return "" if field.default is dataclasses.MISSING else literal(getattr(cls, field.name, field.default))


def parameter(name: str, annotation: ast.expr | None, default: str) -> str:
    return name + (f": {ast.unparse(annotation)}" if annotation else "") + (f" = {default}" if default else "")


def function_entry(function: Any, doc: str) -> Entry:
    function = inspect.unwrap(function)
    node, shown = syntax(function), []
    annotations = {each.arg: each.annotation for each in ast.walk(node.args) if isinstance(each, ast.arg)}
    for name, each in inspect.signature(function).parameters.items():
        if each.kind is each.KEYWORD_ONLY and not any(text.startswith("*") for text in shown):
            shown.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        default = "" if each.default is each.empty else literal(each.default)
        shown.append(parameter(stars + name, annotations.get(name), default))
    returns = ast.unparse(node.returns) if node.returns else ""
    return Entry(
        function.__name__, doc, [text for text in shown if text.partition(":")[0] not in ("self", "cls")], returns
    )


def constructor(cls: type) -> list[str] | None:
    if is_settings(cls):
        return None
    nodes = [node for owner in reversed(lineage(cls)) for node in syntax(owner).body]
    types = {ast.unparse(node.target): node.annotation for node in nodes if isinstance(node, ast.AnnAssign)}
    if hasattr(cls, "__optional_keys__"):  # a TypedDict, such as the `**options` of several constructors
        return ["*", *(parameter(name, types.get(name), "...") for name in cls.__annotations__)]
    if hasattr(cls, "_field_defaults"):
        defaults = {name: literal(value) for name, value in cls._field_defaults.items()}
        return [parameter(name, types[name], defaults.get(name, "")) for name in cls._fields]
    if dataclasses.is_dataclass(cls):
        fields = [field for field in dataclasses.fields(cls) if field.init]
        return [parameter(field.name, types[field.name], field_default(cls, field)) for field in fields]
    written = any(isinstance(node, ast.FunctionDef) and node.name == "__init__" for node in nodes)
    return function_entry(cls.__init__, "").parameters if written else None


def docstring(cls: type) -> str:
    return ast.get_docstring(syntax(cls)) or ""


def recurring(value: Any) -> list[str]:
    """What its module and then its packages say of recurring arguments, as Args sections."""
    parts = value.__module__.split(".")
    docs = [sys.modules[".".join(parts[:count])].__doc__ or "" for count in range(len(parts), 0, -1)]
    return [f"Args:\n{body}" for doc in docs for body in RECURRING.findall(doc)]


def entry(value: Any) -> Entry:
    if inspect.isclass(value):
        own, *inherited = map(docstring, lineage(value))
        return completed(Entry(value.__name__, own, constructor(value)), inherited + recurring(value))
    return completed(function_entry(value, inspect.cleandoc(value.__doc__ or "")), recurring(value))


def arguments(found: Entry) -> list[str]:
    """The names of its parameters, with their stars."""
    return [re.split("[: ]", text)[0] for text in found.parameters or () if text != "*"]


def descriptions(doc: str) -> dict[str, str]:
    """What a docstring says of each argument or attribute. One item may name several, with commas between them."""
    sections = [items(body) for title, body in SECTION.findall(doc) if title in ("Args", "Attributes")]
    return {name.strip(" *"): text for each in sections for names, text in each.items() for name in names.split(",")}


def completed(found: Entry, inherited: list[str]) -> Entry:
    """An argument that the docstring leaves out takes its description from the first of these that has one."""
    theirs = {name: text for doc in reversed(inherited) for name, text in descriptions(doc).items()}
    shared = theirs.keys() - descriptions(found.doc).keys()
    lines = "".join(
        f"    {name}: {theirs[name.strip('*')]}\n" for name in arguments(found) if name.strip("*") in shared
    )
    if not (found.doc and lines):
        return found
    doc = found.doc + "\n"
    first = SECTION.search(doc)
    before, after = (doc[: first.start()], doc[first.start() :]) if first else (doc + "\n", "")
    if first and first[1] == "Args":
        lines, after = first[2] + lines, doc[first.end() :]
    order = [name.strip("*") for name in arguments(found)]
    listed = sorted(items(lines).items(), key=lambda item: place(item[0], order))
    section = "".join(f"    {names}: {text}\n" for names, text in listed)
    return found._replace(doc=f"{before}Args:\n{section}\n{after.lstrip()}")


def place(names: str, order: list[str]) -> int:
    """That of an item's first name in the signature, or the last if it has none there."""
    name = names.partition(",")[0].strip("*")
    return order.index(name) if name in order else len(order)


def function_of(member: Any) -> Any:
    """The function behind a method or a property, or None for any other attribute."""
    if isinstance(member, property | cached_property):
        member = member.fget if isinstance(member, property) else member.func
    member = member.__func__ if isinstance(member, classmethod | staticmethod) else member
    return member if is_code(member) and not inspect.isclass(member) else None


def methods(cls: type, public: Homes) -> Iterator[tuple[Entry, bool]]:
    """Each public method and property, and whether it is an override that has the docstring of a public base.

    Those that the class merely inherits from a public base are left out.
    """
    linked = {owner for base in public_bases(cls, public) for owner in base.__mro__}
    for name in dict.fromkeys(name for owner in lineage(cls) for name in vars(owner)):
        versions = [(owner, function_of(vars(owner)[name])) for owner in lineage(cls) if name in vars(owner)]
        owner, function = versions[0]
        private = name.startswith("_") and name != "__call__"
        if private or owner in linked or function is None or is_alias(name, function):
            continue
        docs = {base: inspect.cleandoc(each.__doc__) for base, each in versions if each and each.__doc__}
        author = next(iter(docs), owner)
        found = completed(function_entry(function, docs.get(author, "")), [*docs.values(), *recurring(owner)])
        is_property = isinstance(vars(owner)[name], property | cached_property)
        yield found._replace(parameters=None) if is_property else found, author in linked


def assignment(module: ModuleType, name: str) -> tuple[str, str]:
    """The statement that defines a constant or a type alias, and the docstring under it."""
    source = Path(str(module.__file__))
    for path in sorted(source.parent.rglob("*.py")) if source.name == "__init__.py" else [source]:
        body = ast.parse(path.read_text(encoding="utf-8")).body
        for node, following in zip(body, [*body[1:], ast.Pass()], strict=False):
            if isinstance(node, ast.Assign | ast.AnnAssign) and re.match(rf"{name}\b", ast.unparse(node)):
                return ast.unparse(node), ast.get_docstring(ast.Module([following], [])) or ""
    return name, ""


def items(section: str) -> dict[str, str]:
    """The names under a heading such as Args, and their descriptions."""
    pairs = re.findall(r"^    (\S[^:\n]*): *(.*(?:\n {5,}.*)*)", section, re.MULTILINE)
    return {name: " ".join(text.split()) for name, text in pairs}


# Writing Markdown


def link(name: str) -> str:
    return f"[`{name}`](#{name.replace('.', '').lower()})"


def markdown(doc: str) -> str:
    def section(match: re.Match[str]) -> str:
        title, body = match.groups()
        if title in ("Returns", "Yields") or not items(body):
            return f"{title}: {' '.join(body.split())}\n"
        heading = "" if title == "Args" else f"{title}:\n\n"
        return heading + "".join(f"- `{name.replace(', ', '`, `')}`: {text}\n" for name, text in items(body).items())

    return SECTION.sub(section, RECURRING.sub("", doc)).replace("```python", "```py").strip()


def signature(found: Entry, prefix: str = "") -> str:
    start, end = prefix + found.name, f" -> {found.returns}" if found.returns else ""
    if found.parameters is None:
        return f"```py\n{start}{end}  # property\n```" if prefix else ""
    line = f"{start}({', '.join(found.parameters)}){end}"
    tall = "\n".join([f"{start}(", *(f"    {each}," for each in found.parameters), f"){end}"])
    return f"```py\n{line if len(line) <= 110 else tall}\n```"


def settings_table(cls: type, public: Homes) -> str:
    """The fields that the class adds to those of its public bases, or gives another default."""
    bases = [base for base in reversed(public_bases(cls, public)) if dataclasses.is_dataclass(base)]
    inherited = {field.name: field_default(base, field) for base in bases for field in dataclasses.fields(base)}
    rows = [
        (f"`{field.name}`", f"`{default}`" if default else "required", " ".join(field.metadata["help"].split()))
        for field in dataclasses.fields(cls)
        if "help" in field.metadata and (default := field_default(cls, field)) != inherited.get(field.name)
    ]
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join(["| Setting | Default | Meaning |", "| --- | --- | --- |", *lines]) if rows else ""


def paragraphs(module: ModuleType, name: str, value: Any, public: Homes) -> Iterator[str]:
    path = f"{module.__name__}.{name}"
    yield f"### {path}"
    if not is_code(value):
        statement, doc = assignment(module, name)
        yield from (f"```py\n{statement}\n```", markdown(doc))
    elif public[id(value)] != path:
        yield f"See {link(public[id(value)])}."
    else:
        yield from (signature(entry(value)), markdown(entry(value).doc))
        if inspect.isclass(value):
            if bases := public_bases(value, public):
                yield f"Inherits from {', '.join(link(public[id(base)]) for base in bases)}."
            if is_settings(value):
                yield settings_table(value, public)
            for method, inherited in methods(value, public):
                if not inherited:
                    yield from (f"#### {name}.{method.name}", signature(method, f"{name}."), markdown(method.doc))


def page() -> str:
    public = homes()
    parts = [INTRODUCTION, "\n".join(f"- {link(module.__name__)}" for module in modules())]
    for module in modules():
        names = {name: value for name, value in exports(module).items() if not inspect.ismodule(value)}
        contents = ", ".join(link(f"{module.__name__}.{name}").replace(f"{module.__name__}.", "") for name in names)
        parts += [f"## {module.__name__}", markdown(inspect.cleandoc(module.__doc__ or "")), contents]
        parts += [text for name, value in names.items() for text in paragraphs(module, name, value, public)]
    return "\n\n".join(filter(None, parts)) + "\n"


def main(arguments: list[str] | None = None, path: Path = PAGE) -> None:
    parser = argparse.ArgumentParser(description="Write docs/api.md from the public docstrings.")
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if the page is out of date")
    if not parser.parse_args(arguments).check:
        path.write_text(page(), encoding="utf-8", newline="\n")
    elif not path.is_file() or path.read_text(encoding="utf-8") != page():
        sys.exit("docs/api.md is out of date. Run: python tools/api_reference.py")


if __name__ == "__main__":
    main()
