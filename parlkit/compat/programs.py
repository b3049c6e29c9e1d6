"""Runs a PARL program, with two changes to its own source files as they are loaded. The files stay as they are.

An assert on the version of Paddle, PARL or gym is skipped, since it names one that no longer installs. And `float(x)`
and `int(x)` take an array of one number, which NumPy has stopped doing, and which can't be patched into it.
"""

import ast
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

import numpy as np

from parlkit.notices import inform

_PINNED = {f"{package}.__version__" for package in ("paddle", "parl", "gym")}


def run(script: Path) -> None:
    """As `__main__`. The modules in its folder are its own too."""
    sys.path[0] = str(folder := script.resolve().parent)
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder(folder))
    loader, module = _Loader("__main__", str(script)), ModuleType("__main__")
    module.__file__, module.__loader__, sys.modules["__main__"] = str(script), loader, module
    loader.exec_module(module)


def one_number(value: object) -> object:
    return value.item() if isinstance(value, np.ndarray) and value.size == 1 else value


class _Finder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        places = [self._folder] if path is None else map(Path, path)
        own = [str(each) for each in places if each.is_relative_to(self._folder) and "site-packages" not in each.parts]
        spec = PathFinder.find_spec(name, own) if own and name.partition(".")[0] != "parlkit" else None
        if spec is None or type(spec.loader) is not SourceFileLoader:
            return None
        spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Never from cached bytecode, nor into it."""
        tree = _Changes(self.path).visit(ast.parse(self.get_data(self.path), self.path))
        return compile(ast.fix_missing_locations(tree), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__one_number__"] = one_number
        super().exec_module(module)


class _Changes(ast.NodeTransformer):
    def __init__(self, path: str) -> None:
        self._path = path

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        if not any(isinstance(part, ast.Attribute) and ast.unparse(part) in _PINNED for part in ast.walk(node.test)):
            return self.generic_visit(node)
        inform(f"Skipping the check of a version at {self._path}, line {node.lineno}.")
        return ast.copy_location(ast.Pass(), node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        converts = isinstance(node.func, ast.Name) and node.func.id in ("float", "int")
        if converts and len(node.args) == 1 and not isinstance(node.args[0], ast.Starred):
            node.args = [ast.Call(ast.Name("__one_number__", ast.Load()), node.args, [])]
        return node
