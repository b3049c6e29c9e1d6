import pickle
import tracemalloc

import numpy as np
import pytest

from parlkit import storage
from parlkit.errors import DamagedFileError

STATE = {
    "arrays": [np.arange(6, dtype=np.float32).reshape(2, 3).T, np.zeros((0, 2), bool), np.array(3)],
    "plain": {"huge": 2**127 + 1, "none": None, "text": "é/\n", "infinite": -np.inf, "third": 1 / 3},
}


@pytest.fixture
def path(tmp_path):
    storage.save(tmp_path / "state", STATE)
    return tmp_path / "state"


@pytest.mark.parametrize("mapped_from", [2, storage._MAPPED])
def test_state_comes_back_whole_or_in_part(path, mapped_from, monkeypatch):
    monkeypatch.setattr(storage, "_MAPPED", mapped_from)
    storage.load(path)["arrays"][0][:] = 9
    loaded = storage.load(path)
    np.testing.assert_equal(loaded, STATE)
    assert [(a.shape, a.dtype) for a in loaded["arrays"]] == [(a.shape, a.dtype) for a in STATE["arrays"]]
    assert list(storage.load(path, keys=["plain"])) == ["plain"]


def test_a_cut_or_a_changed_bit_anywhere_is_noticed(path):
    content = path.read_bytes()
    for at in range(len(content)):
        for damaged in (content[:at], content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(DamagedFileError, match="state"):
                storage.load(path)


def test_a_newer_version_says_to_upgrade(path):
    path.write_bytes(path.read_bytes().replace(b'"parlkit_version":"%d"' % storage.VERSION, b'"parlkit_version":"9"'))
    with pytest.raises(DamagedFileError, match=r"version 9, from a newer parlkit.*Upgrade"):
        storage.load(path)


def test_a_pickle_is_never_run(path, tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    path.write_bytes(pickle.dumps(Trap()))
    with pytest.raises(DamagedFileError, match="not a parlkit file"):
        storage.load(path)
    assert not (tmp_path / "sprung").exists()


def test_a_saved_file_is_as_readable_as_any_other(path):
    path.with_name("other").touch()
    assert path.stat().st_mode == path.with_name("other").stat().st_mode


def test_saving_makes_no_copy_of_an_array(path):
    """safetensors 0.7 did, which doubled a replay memory's RAM at each checkpoint."""
    memory = np.ones(8_000_000, np.uint8)
    tracemalloc.start()
    try:
        storage.save(path, {"memory": memory})
        assert tracemalloc.get_traced_memory()[1] < memory.nbytes / 4
    finally:
        tracemalloc.stop()
