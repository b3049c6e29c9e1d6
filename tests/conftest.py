import pytest

import parlkit  # noqa: F401  (it turns off ONNX Runtime's telemetry, and so must be imported first)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Every test runs in an empty folder of its own."""
    monkeypatch.chdir(tmp_path)
