import sys

import numpy as np
import paddle
import pytest

from parlkit import compat
from parlkit.compat import drift
from parlkit.compat.env import registry
from parlkit.compat.utils import logger, summary


@pytest.fixture(autouse=True)
def layer(monkeypatch):
    """Installs the layer, and takes it out again so that no other test runs under it."""
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setattr(logger, "_folder", None)
    monkeypatch.setattr(registry, "_own", {})
    for name in ("numpy", "__float__", "__int__"):
        monkeypatch.setattr(paddle.Tensor, name, getattr(paddle.Tensor, name))
    for name in drift.ARRAY_MAKERS:
        monkeypatch.setattr(np, name, getattr(np, name))
    monkeypatch.setattr(paddle.io.DataLoader, "from_generator", None, raising=False)
    before = set(vars(np))
    summary._file.cache_clear()
    compat.install()
    yield
    for name in {"float", "int", "bool", "object"} - before:
        delattr(np, name)
    for name in [name for name in sys.modules if name.partition(".")[0] in ("parl", "gym", "dqn", "ppo", "a2c")]:
        del sys.modules[name]
