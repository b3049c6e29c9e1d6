import gc
import os

import pytest

import parlkit  # noqa: F401  (it turns off ONNX Runtime's telemetry, and so must be imported first)

import paddle  # isort: skip

from support.runs import needs_compiler

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of many child processes would compile the package anew


def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if any(isinstance(value, str) and value == "compiled" for value in parameters):
            item.add_marker(needs_compiler)


def pytest_collection_finish():
    """The imported modules and the collected tests live to the end, so the garbage collector needn't look at them."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Every test runs in an empty folder of its own. Only a power cut would show whether its files reach the disk."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture(autouse=True)
def seeded_weights():
    """So that no test depends on those that ran before it."""
    paddle.seed(0)
