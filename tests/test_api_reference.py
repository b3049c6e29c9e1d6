"""Every public name is in docs/api.md, and its docstring describes each of its arguments."""

import importlib
import importlib.util
import inspect
import re
import sys
from pathlib import Path

import pytest

from support import ROOT, interface


def import_file(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


reference = import_file(ROOT / "tools/api_reference.py")

SAMPLE = '''
"""A sample.

Recurring arguments:
    unit: of length.
    width: never taken, since a base describes it.
"""

from dataclasses import dataclass, field

__all__ = ["Base", "Child", "Group", "Recipe", "Wide", "old_name"]


class _Private:
    def shared(self, size: int = 3, *, hook: object = object()) -> None:
        """From a private base.

        Args:
            size: described, on
                two lines.
        """


class Base(_Private):
    """A base."""

    former = _Private.shared


class Child(Base):
    def __init__(self, width: int) -> None: ...

    def shared(self, size: int = 3, depth: int = 1) -> None: ...


class _Sized:
    """Sized.

    Args:
        width: in metres.
        height: in metres.
        **options: passed on.
    """


class Wide(_Sized):
    """A subclass.

    Args:
        height, depth: in cells.
    """

    def __init__(self, unit: str, width: int, height: int, depth: int, **options: int) -> None: ...


@dataclass
class Group:
    """A group."""

    lr: float = field(default=0.1, metadata={"help": "Learning rate."})
    tau: float = field(default=1.0, metadata={"help": "Soft update coefficient."})


@dataclass
class Recipe(Group):
    """A recipe."""

    lr: float = field(default=0.5, metadata={"help": "Learning rate."})
    kappa: float = field(default=2.0, metadata={"help": "Threshold on |error|."})


old_name = Base
'''


@pytest.fixture
def sample(monkeypatch):
    Path("api_sample.py").write_text(SAMPLE)
    module = import_file(Path("api_sample.py").resolve())
    monkeypatch.setattr(reference, "modules", lambda: [module])
    yield module
    del sys.modules["api_sample"]


def undescribed(module):
    """Each name that has no docstring, and each argument that its docstring leaves out."""
    public, entries = reference.homes(), {}
    for name, value in reference.exports(module).items():
        if reference.is_code(value) and public[id(value)] == f"{module.__name__}.{name}":
            entries[name] = reference.entry(value)
            if inspect.isclass(value):
                entries |= {f"{name}.{method.name}": method for method, _ in reference.methods(value, public)}
    faults = []
    for name, entry in entries.items():
        described = reference.descriptions(entry.doc)
        missing = [name for name in reference.arguments(entry) if not described.get(name.strip("*"))]
        if not entry.doc or missing:
            faults.append(f"{name}: {', '.join(missing) if entry.doc else 'no docstring'}")
    return faults


@pytest.mark.parametrize("name", interface.MODULES)
def test_every_public_name_is_on_the_page(name):
    module = importlib.import_module(name)
    headings = re.findall(r"^#+ (.*)", reference.PAGE.read_text(encoding="utf-8"), re.MULTILINE)
    names = [each for each in interface.public_names(module) if not reference.is_alias(each, getattr(module, each))]
    assert [each for each in names if f"{name}.{each}" not in headings] == []


@pytest.mark.parametrize("name", interface.MODULES)
def test_every_public_docstring_describes_each_argument(name):
    if faults := undescribed(importlib.import_module(name)):
        pytest.fail("\n".join([f"Not described in {name}:", *faults]), pytrace=False)


def test_a_missing_docstring_or_argument_is_found(sample):
    assert undescribed(sample) == ["Base.shared: hook", "Child: no docstring", "Child.shared: depth"]


def test_a_private_bases_methods_are_shown_in_place_and_a_public_bases_by_a_link(sample):
    page = reference.page()
    assert "Base.shared(size: int = 3, *, hook: object = ...) -> None" in page
    assert "- `size`: described, on two lines." in page
    assert "Child.shared" not in page and "Inherits from [`api_sample.Base`](#api_samplebase)." in page


def test_an_argument_that_a_base_or_the_module_describes_need_not_be_described_again(sample):
    class_doc = reference.page().partition("### api_sample.Wide")[2]
    assert "- `unit`: of length.\n- `width`: in metres.\n- `height`, `depth`: in cells.\n- `**options`:" in class_doc


def test_aliases_are_left_out(sample):
    assert not re.search("old_name|former", reference.page())


def test_settings_show_only_the_fields_that_they_add_or_change(sample):
    recipe = reference.page().partition("### api_sample.Recipe")[2]
    assert re.findall(r"^\| `.*", recipe, re.MULTILINE) == [
        "| `lr` | `0.5` | Learning rate. |",
        r"| `kappa` | `2.0` | Threshold on \|error\|. |",
    ]
    assert "Recipe(" not in recipe


def test_the_check_fails_once_a_docstring_changes(sample):
    path = Path("api.md")
    reference.main([], path)
    reference.main(["--check"], path)
    sample.Base.shared.__doc__ = "Changed."
    with pytest.raises(SystemExit, match="out of date"):
        reference.main(["--check"], path)


def test_the_page_holds_no_address_or_path():
    page = reference.page()
    assert not re.search(r"0x[0-9a-f]{6}|site-packages", page) and f"{ROOT}/" not in page
