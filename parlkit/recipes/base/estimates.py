"""The public names of fitted Q evaluation, which imports Paddle and so is loaded on first use."""

from parlkit.offline.fqe import FQEHook, estimate

__all__ = ["FQEHook", "estimate"]
