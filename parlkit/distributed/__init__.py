"""Work in other processes and on other machines: actors and sweeps. Ray is imported only when it is asked for."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from parlkit.distributed.actors import experience, train

__all__ = ["experience", "train"]


def __getattr__(name: str) -> Any:  # late, so that a sweep's own process needs no Paddle
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.actors"), name)
