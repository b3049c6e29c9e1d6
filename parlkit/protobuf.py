"""Loads a dependency's generated protobuf classes without importing the dependency."""

import importlib.util
import runpy
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any


@cache
def messages(package: str, file: str) -> Any:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"No module named {package!r}", name=package)
    return SimpleNamespace(**runpy.run_path(str(Path(spec.origin).parent / file)))
