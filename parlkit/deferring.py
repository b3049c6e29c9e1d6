"""Puts off the parts of Paddle that RL seldom uses, which saves a run a fifth of its start-up, and memory.

A stand-in takes each one's place only while Paddle is being imported, and passes any later use on to the real module.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

_PADDLE = "paddlepaddle-3.3.*.dist-info"  # its import is known to use nothing from these modules
_DEFERRED = (
    "httpx",
    "opt_einsum",
    "PIL.Image",
    "ssl",
    *(f"paddle.{name}" for name in ("distribution", "quantization", "sparse", "text", "vision")),
    *(f"paddle.utils.{name}" for name in ("cpp_extension", "cpp_extension.extension_utils", "image_util")),
)


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and sys.modules.get(self.__name__) is self:  # the import system is asking
            raise AttributeError(name)
        return getattr(_real(self), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_real(self), name, value)

    def __dir__(self) -> list[str]:
        return dir(_real(self))


def _real(stand_in: _StandIn) -> ModuleType:
    _withdraw()
    return importlib.import_module(stand_in.__name__)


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
                vars(sys.modules[parent])[child] = stand_in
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
        if not any(Path(spec.loader.path).parents[1].glob(_PADDLE)):
            return None
        spec.loader = _Loader(name, spec.loader.path)
        return spec
