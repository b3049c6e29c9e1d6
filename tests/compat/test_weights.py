"""Files that PARL saved are `paddle.save` of a state dict."""

import contextlib
import os
import pickle
from pathlib import Path

import numpy as np
import paddle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parlkit import UsageError
from parlkit.algorithms import DQN
from parlkit.compat.agent import Agent
from parlkit.compat.weights import read_weights
from parlkit.models import QModel

from support.runs import assert_same_weights


def agent(hidden=4):
    return Agent(DQN(QModel(3, 2, (hidden,))))


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_restore_reads_parls_file_into_the_model_and_its_target(protocol):
    saved, restored = agent(), agent()
    paddle.save(saved.alg.model.state_dict(), "model.ckpt", protocol=protocol)
    restored.restore("model.ckpt")
    assert_same_weights(saved, restored)
    assert_same_weights(saved, restored.alg.target_model)


def test_arrays_keep_their_order_and_byte_order():
    arrays = {"f": np.asfortranarray(np.arange(6.0).reshape(2, 3)), "b": np.arange(3, dtype=">i4"), "s": np.ones(())}
    for protocol in (4, 5):
        Path("arrays").write_bytes(pickle.dumps(arrays, protocol))
        np.testing.assert_equal(read_weights(Path("arrays")), arrays)


def test_our_own_file_is_read_too():
    saved, restored = agent(), agent()
    saved.save("deep/model.ckpt")
    restored.restore("deep/model.ckpt")
    assert_same_weights(saved, restored)


def test_wrong_shapes_are_refused():
    paddle.save(agent(5).alg.model.state_dict(), "model.ckpt")
    with pytest.raises(AssertionError, match="don't fit"):
        agent().restore("model.ckpt")


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


@pytest.mark.parametrize("content", [{"w": MakesAFolder()}, {"w": np.array([{}], object)}, {"w": "text"}, [1.0]])
def test_a_pickle_of_anything_but_arrays_is_refused_unrun(content):
    Path("model.ckpt").write_bytes(pickle.dumps(content))
    with pytest.raises(UsageError, match="only arrays of numbers"):
        agent().restore("model.ckpt")
    assert not Path("made").exists()


WHOLE = pickle.dumps({"w": np.ones((2, 2), np.float32)}, 4)


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(st.integers(1, len(WHOLE) - 1), st.integers(0, 255))
def test_a_cut_or_altered_pickle_gives_our_error_or_arrays(place, byte):
    path = Path("model.ckpt")
    path.write_bytes(WHOLE[:place])
    with pytest.raises(UsageError):
        read_weights(path)
    path.write_bytes(WHOLE[:place] + bytes([byte]) + WHOLE[place + 1 :])
    with contextlib.suppress(UsageError):
        assert all(array.dtype.kind in "biuf" for array in read_weights(path).values())
