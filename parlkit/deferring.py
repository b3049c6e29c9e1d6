"""Puts off two of Paddle's imports until they are used, which saves every run a fifth of its start-up.

They are its downloader's HTTP client and its builder of C++ extensions. A stand-in takes each one's place only
while Paddle is being imported, and passes any later use on to the real module.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

_DEFERRED = ("httpx", "paddle.utils.cpp_extension", "paddle.utils.cpp_extension.extension_utils")


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # the import system asks for these
            raise AttributeError(name)
        _withdraw()
        return getattr(importlib.import_module(self.__name__), name)


def _withdraw() -> None:
    for name in _DEFERRED:
        if isinstance(sys.modules.get(name), _StandIn):
            del sys.modules[name]


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        for name in _DEFERRED:
            stand_in = sys.modules.setdefault(name, _StandIn(name))
            parent, _, child = name.rpartition(".")
            if parent in _DEFERRED:
                setattr(sys.modules[parent], child, stand_in)
        try:
            super().exec_module(module)
        finally:
            _withdraw()


class PaddleFinder:
    """For `sys.meta_path`. It finds Paddle as Python would, and leaves every other import alone."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "paddle" else None
        if spec is None or type(spec.loader) is not SourceFileLoader:
            return None
        spec.loader = _Loader(name, spec.loader.path)
        return spec
