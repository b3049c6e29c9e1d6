"""Models with dropout, batch norm, an LSTM or attention go through a whole run compiled."""

import numpy as np
import paddle
import pytest

import parlkit
from parlkit.engine.onnx.runtime import open_session

from support.models import WithAttention, WithBatchNorm, WithDropout, WithLSTM
from support.runs import StopAt, assert_same_weights, needs_compiler, short_run


@needs_compiler
@pytest.mark.filterwarnings("ignore:When training, we now always track")
@pytest.mark.parametrize("model", [WithDropout, WithBatchNorm, WithLSTM, WithAttention])
def test_a_model_trains_compiled_resumes_bit_for_bit_and_exports(model, tmp_path):
    settings = {"model": model, "engine": "compiled", "steps": 100, "eval_every": 0, "update_every": 2}
    whole = short_run(logdir="whole", **settings)
    short_run(logdir="parts", hooks=[StopAt(75)], **settings)
    paddle.seed(12345)  # as in a new process
    resumed = short_run(logdir="parts", resume=True, **settings)
    assert whole.agent.engine == "compiled"
    assert_same_weights(whole.agent, resumed.agent)

    agent, obs = parlkit.load(whole.path, model=model), np.random.default_rng(0).normal(size=(9, 4)).astype(np.float32)
    parlkit.export(agent, tmp_path / "policy.onnx")
    session = open_session((tmp_path / "policy.onnx").read_bytes())
    np.testing.assert_array_equal(session.run(None, {session.get_inputs()[0].name: obs})[0], agent.act(obs))
