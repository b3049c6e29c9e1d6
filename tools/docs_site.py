"""Builds the documentation site into site/, and fails on a broken link: python tools/docs_site.py

The pages are first copied into a folder with the repository's layout, so that their links work in both. Griffe, which
reads the docstrings, loads this file too, for its extension.
"""

import ast
import pkgutil
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import griffe

ROOT = Path(__file__).resolve().parents[1]
STAGE = ROOT / "build" / "pages"
FILES = ("*.md", "LICENSE", "docs/**/*.*", "examples/**/*.py", "examples/*.ipynb", "benchmarks/tasks/*.py")
WITH_PRIVATE_BASES = ("parlkit.agents", "parlkit.replay")  # whose classes show what they inherit


class PublicNames(griffe.Extension):
    """A package's names are those in its `__init__.pyi`, and a setting's docstring is its help."""

    def on_module(self, *, mod: griffe.Module, **_: Any) -> None:
        if mod.docstring and "Recurring arguments:" in mod.docstring.value:
            mod.docstring.value = re.sub(r"(?m)^    ([*\w, ]+): ", r"    - `\1`: ", mod.docstring.value)
        if mod.is_init_module and (stub := mod.filepath.with_suffix(".pyi")).exists():
            imports = [node for node in ast.parse(stub.read_text()).body if isinstance(node, ast.ImportFrom)]
            mod.exports = [name.name for node in imports if node.module for name in node.names]

    def on_attribute_instance(self, *, node: Any, attr: griffe.Attribute, **_: Any) -> None:
        call = getattr(node, "value", None)
        if isinstance(call, ast.Call) and getattr(call.func, "id", "") == "setting":
            from parlkit.settings.base import fields_of

            if field := fields_of(pkgutil.resolve_name(attr.parent.path)).get(attr.name):
                attr.docstring = griffe.Docstring(field.metadata["help"], parent=attr)
            attr.value = ast.unparse(call.args[0])


def build() -> int:
    shutil.rmtree(STAGE, ignore_errors=True)
    (STAGE / "reference").mkdir(parents=True)
    for path in [path for pattern in FILES for path in ROOT.glob(pattern)]:
        (copy := STAGE / path.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    listed = (ROOT / "mkdocs.yml").read_text(encoding="utf-8").split()
    for page in [Path(word) for word in listed if word.startswith("reference/")]:
        options = f"    options: {{inherited_members: {page.stem in WITH_PRIVATE_BASES}}}"
        (STAGE / page).write_text(f"# {page.stem}\n\n::: {page.stem}\n{options}\n", encoding="utf-8")
    if unlisted := [path for path in STAGE.rglob("*.md") if path.relative_to(STAGE).as_posix() not in listed]:
        sys.exit(f"Add {', '.join(path.name for path in unlisted)} to the nav in mkdocs.yml.")
    return subprocess.call([sys.executable, "-m", "zensical", "build", "--clean", "--strict"], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(build())
