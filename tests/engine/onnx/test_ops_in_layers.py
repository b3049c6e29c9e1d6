"""Whole layers train compiled as they do eagerly, and export with an open batch size."""

import copy
import math

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn

from parlkit import engine
from parlkit.engine.onednn.stages import NothingToFuse
from parlkit.engine.onnx.portable import to_onnx
from parlkit.engine.onnx.runtime import open_session
from parlkit.engine.session import Session
from parlkit.engine.tracing.trace import trace

from support.runs import fuse_everything, needs_compiler, needs_onednn

pytestmark = needs_compiler
TIME, WIDTH = 3, 4


def flat(*parts):
    return paddle.concat([part.flatten(1) for part in parts], 1)


def recurrent(layer, x, **options):
    out, states = layer(x, **options)
    return flat(out, *(state.transpose([1, 0, 2]) for state in paddle.utils.flatten(states)))


def stepped(cell, x):
    states = None
    for time in range(TIME):
        out, states = cell(x[:, time], states)
    return out


def lengths(x):
    return (x[:, :, 0] > 0).astype("int64").sum(1).clip(1, TIME)


def attention(layer, x, hide):
    q, k, v = layer(x).reshape([-1, TIME, 3, 2, 2]).transpose([2, 0, 3, 1, 4]).unbind(0)
    scores = hide(q @ k.transpose([0, 1, 3, 2]) / math.sqrt(2), paddle.tril(paddle.ones([TIME, TIME])))
    return F.softmax(scores) @ v


def causal():
    return paddle.triu(paddle.full([TIME, TIME], -math.inf), 1)


LAYERS = {
    "lstm": (lambda: nn.LSTM(WIDTH, 5), recurrent),
    "deep two-way lstm": (lambda: nn.LSTM(WIDTH, 5, 2, "bidirect"), recurrent),
    "deep two-way gru": (lambda: nn.GRU(WIDTH, 5, 2, "bidirect"), recurrent),
    "rnn": (lambda: nn.SimpleRNN(WIDTH, 5, 2), recurrent),
    "relu rnn": (lambda: nn.SimpleRNN(WIDTH, 5, activation="relu"), recurrent),
    "time-major gru": (lambda: nn.GRU(WIDTH, 5, time_major=True), lambda f, x: f(x.transpose([1, 0, 2]))[0][-1]),
    "gru from a state": (lambda: nn.GRU(WIDTH, WIDTH), lambda f, x: recurrent(f, x, initial_states=x[:, 0][None])),
    "lstm with lengths": (
        lambda: nn.LSTM(WIDTH, 5, 2, "bidirect"),
        lambda f, x: recurrent(f, x, sequence_length=lengths(x)),
    ),
    "gru with lengths": (lambda: nn.GRU(WIDTH, 5), lambda f, x: recurrent(f, x, sequence_length=lengths(x))),
    "projected lstm": (lambda: nn.LSTM(WIDTH, 5, proj_size=2), lambda f, x: f(x)[0]),
    "lstm cell": (lambda: nn.LSTMCell(WIDTH, 5), stepped),
    "gru cell": (lambda: nn.GRUCell(WIDTH, 5), stepped),
    "rnn cell": (lambda: nn.SimpleRNNCell(WIDTH, 5), stepped),
    "cells in a loop": (lambda: nn.BiRNN(nn.LSTMCell(WIDTH, 5), nn.LSTMCell(WIDTH, 5)), lambda f, x: f(x)[0]),
    "multi-head attention": (
        lambda: nn.MultiHeadAttention(WIDTH, 2),
        lambda f, x: f(x, attn_mask=paddle.tril(paddle.ones([TIME, TIME], "bool"))),
    ),
    "transformer": (
        lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(WIDTH, 2, 8, 0.0, "gelu"), 2),
        lambda f, x: f(x, causal()),
    ),
    "masked_fill": (
        lambda: nn.Linear(WIDTH, 12),
        lambda f, x: attention(f, x, lambda scores, seen: scores.masked_fill(seen == 0, -math.inf)),
    ),
    "where": (
        lambda: nn.Linear(WIDTH, 12),
        lambda f, x: attention(f, x, lambda scores, seen: paddle.where(seen > 0, scores, -1e9)),
    ),
    "scaled dot product": (
        lambda: nn.Linear(WIDTH, 12),
        lambda f, x: F.scaled_dot_product_attention(*f(x).reshape([0, 0, 3, 2, 2]).unbind(2), is_causal=True),
    ),
    "einsum": (lambda: nn.Linear(WIDTH, 5), lambda f, x: paddle.einsum("btd,bte->bde", f(x), x)),
    "batch norm": (lambda: nn.Sequential(nn.Flatten(), nn.BatchNorm1D(TIME * WIDTH)), lambda f, x: f(x)),
    "batch norm of images": (lambda: nn.BatchNorm2D(TIME), lambda f, x: f(x.reshape([0, 0, 2, 2]))),
    "grouped conv1d": (lambda: nn.Conv1D(TIME, 6, 2, groups=TIME), lambda f, x: f(x)),
    "sorted": (lambda: nn.Linear(WIDTH, 5), lambda f, x: flat(f(x).sort().cumsum(1), f(x).topk(2, 1)[0])),
    "a state made from the batch size": (
        lambda: nn.GRUCell(WIDTH, 5),
        lambda f, x: f(x[:, 0], paddle.zeros([paddle.shape(x)[0], 5]))[0],
    ),
}


def batch(size):
    return np.random.default_rng(size).normal(size=(size, TIME, WIDTH)).astype(np.float32)


def build(name):
    paddle.seed(0)
    make, call = LAYERS[name]
    return make(), call


@pytest.mark.parametrize("name", LAYERS)
def test_its_gradients_equal_eagers(name):
    (layer, call), x = build(name), paddle.to_tensor(batch(6), stop_gradient=False)
    weights = paddle.randn(call(layer, x).shape)
    parameters = [x, *(parameter for parameter in layer.parameters() if not parameter.stop_gradient)]

    def loss():
        out = call(layer, paddle.assign(x))
        return (out * weights).sum(), out

    total, out = loss()
    gradient = np.concatenate([part.numpy().reshape(-1) for part in paddle.grad(total, parameters)])
    session = Session(trace(loss, [], parameters), [], parameters, threads=1)
    np.testing.assert_allclose(session.run()[1], out.numpy(), rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(session.gradient, gradient, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("name", LAYERS)
def test_it_exports_for_any_batch_size(name):
    layer, call = build(name)
    layer.eval()
    model = open_session(to_onnx(lambda x: call(layer, x), {"x": ((TIME, WIDTH), np.dtype("float32"))}, "out"))
    for x in batch(1), batch(7):
        expected = call(layer, paddle.to_tensor(x)).numpy()
        np.testing.assert_allclose(model.run(None, {"x": x})[0], expected, rtol=1e-4, atol=1e-5)


@needs_onednn
def test_a_long_sequence_has_eagers_gradient_and_stays_on_onnx_runtime(monkeypatch):
    fuse_everything(monkeypatch)
    layer, x = nn.GRU(WIDTH, 5), paddle.randn([3, 9, WIDTH])
    loss, parameters = lambda: layer(paddle.assign(x))[0].square().sum(), layer.parameters()
    program = trace(loss, [], parameters)
    with pytest.raises(NothingToFuse):
        Session(program, [], parameters, threads=1, fuse=True)
    session = Session(program, [], parameters, threads=1)
    session.run()
    gradient = np.concatenate([part.numpy().reshape(-1) for part in paddle.grad(loss(), parameters)])
    np.testing.assert_allclose(session.gradient, gradient, rtol=1e-4, atol=2e-5)


def test_an_lstm_trains_on_the_compiled_engine_as_on_the_eager_one():
    layer, call = build("lstm")
    layers = {"compiled": layer, "eager": copy.deepcopy(layer)}
    for mode, own in layers.items():
        loss = lambda x, own=own: call(own, x).square().mean()  # noqa: E731
        step = engine.Engine(mode).minimize(loss, own.parameters(), engine.Adam(0.01, epsilon=1e-4))
        losses = [step(batch(6)) for _ in range(10)]
        assert losses[-1] < 0.7 * losses[0]
    for ours, theirs in zip(*(own.parameters() for own in layers.values()), strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-5)
