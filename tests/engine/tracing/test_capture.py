"""Live tensors, in-place writes and random draws in a trace give what they give eagerly."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn

from parlkit import UsageError
from parlkit.engine import Adam, Engine

from support.engines import in_a_round
from support.models import Net, WithAttention, WithBatchNorm, WithDropout, WithLSTM
from support.runs import needs_compiler

pytestmark = needs_compiler
BATCHES = np.random.default_rng(0).normal(size=(5, 6, 4)).astype(np.float32)
X = BATCHES[0]

USES = {
    "reflected operators": lambda x, t: x * (1 - t) + 2 * t + 1 / t + 2**t + (-t) + abs(t) + t % 2,
    "indexing": lambda x, t: x * t[0] + t[None] + t[1:2] + t[..., -1],
    "as an index": lambda x, t: x[:, t.astype("int64") - 1],
    "comparisons": lambda x, t: paddle.where((t == 1) | ~(t < 3) & (x != t), x, t),
    "copies": lambda x, t: x * t.detach() + t.clone() + paddle.Tensor.clone(t) + t.data + paddle.assign(t),
    "methods": lambda x, t: x @ t.reshape([4, 1]) + t.sum() + t.unsqueeze(0).T.exp().mean() + t.astype("int64").max(),
    "in lists": lambda x, t: paddle.concat([x, paddle.stack([t, 2 * t])]),
    "where a number may go": lambda x, t: x.clip(max=t[:1]) + paddle.full([1], t[1]) + paddle.pow(x.abs(), t),
    "loops and sizes": lambda x, t: sum(row * each for row, each in zip(x, t, strict=False)) / len(x) * len(t) * t.size,
    "a test of its class": lambda x, t: x + t if all(isinstance(each, paddle.Tensor) for each in (x, t)) else x,
    "with arrays": lambda x, t: x * X + (X[0] - t) * np.float32(2),
    "views": lambda x, t: x.cpu().contiguous().view([6, 2, 2]) * t.view([2, 2]),
    "returned as it is": lambda x, t: t,
    "a distribution": lambda x, t: paddle.distribution.Normal(x, t).log_prob(t),
}


@pytest.mark.parametrize("case", USES)
def test_a_live_tensor_compiles_and_is_read_at_every_call(case):
    held = paddle.to_tensor([1.0, 2.0, 3.0, 4.0]) * 1
    function = Engine("compiled").function(lambda x: USES[case](x, held))
    for values in [1, 2, 3, 4], [3, 1, 4, 2]:
        held.set_value(np.float32(values))
        np.testing.assert_allclose(function(X), USES[case](paddle.to_tensor(X), held), rtol=1e-5, atol=1e-5)


def test_a_live_scalar_is_not_frozen_where_an_operation_takes_a_number():
    held = paddle.to_tensor([0.5])
    function = Engine().function(lambda x: paddle.scale(x, held) + x.clip(max=held) + paddle.full([1], held))
    for value in np.float32([[0.5], [-2]]):
        held.set_value(value)
        np.testing.assert_allclose(function(X), X * value + X.clip(max=value) + value, rtol=1e-5, atol=1e-6)


def test_a_column_of_a_live_tensor_is_read_at_every_call():
    whole = paddle.ones([4, 3])
    column = whole[:, 1]
    function = Engine("compiled").function(lambda x: x * column)
    function(X)
    whole.scale_(3)
    np.testing.assert_array_equal(function(X), 3 * X)


def test_a_function_is_traced_without_gradients_as_it_runs():
    function = Engine("compiled").function(lambda x: 2 * x if paddle.is_grad_enabled() else x)
    np.testing.assert_array_equal(function(X), X)


def test_a_live_tensor_may_change_its_shape():
    held = paddle.ones([4])
    function = Engine("compiled").function(lambda x: x[:4] + held.cumsum(0))
    function(X)
    held.reshape_([4, 1])
    np.testing.assert_allclose(function(X), X[:4] + np.arange(1, 5)[:, None])


class Square(paddle.autograd.PyLayer):
    @staticmethod
    def forward(context, x):
        return x * x

    @staticmethod
    def backward(context, gradient):
        return gradient


class Program(Net):
    """Its buffers start at one."""

    def __init__(self, body):
        super().__init__()
        self.body = body
        self.register_buffer("n", paddle.ones([1]))
        self.register_buffer("row", paddle.ones([4]))
        self.one, self.copier = paddle.ones([1]), self.row.clone

    def forward(self, obs):
        return self.body(self, super().forward(obs), obs)


def train(mode, make):
    """All that a few updates lead to: the losses, the weights, the buffers, and the generator's next draw."""
    paddle.seed(0)
    model = make()
    step = Engine(mode).minimize(lambda x: (model(x) - 1).square().mean(), model.parameters(), Adam(0.01, epsilon=1e-3))
    losses = [step(BATCHES[0]), *in_a_round(step, BATCHES[1:])]
    return step, np.concatenate([losses, *(w.ravel() for w in model.get_weights().values()), paddle.rand([1]).numpy()])


def assert_trains_as_eager(make, mode="compiled"):
    step, outcome = train(mode, make)
    np.testing.assert_allclose(outcome, train("eager", make)[1], rtol=1e-4, atol=1e-5)
    return step


def first_then(*values):
    return values[-1]


def assigned(x, index, value):
    x[index] = value
    return x


WRITES = {
    "a penalty on the parameters": lambda m, h, x: h + sum((0.5 * p * p).sum() for p in m.parameters()),
    "a count": lambda m, h, x: first_then(m.n.add_(m.one), h * m.n.clone()),
    "read before and after": lambda m, h, x: first_then(before := m.n + 0, m.n.scale_(0.5), h * before + m.n),
    "twice": lambda m, h, x: first_then(m.n.add_(m.one).scale_(0.9), m.n.add_(x.mean()), h),
    "set_value": lambda m, h, x: first_then(m.row.set_value(0.9 * m.row + 0.1 * x.mean(0)), h + m.row.sum()),
    "assign": lambda m, h, x: first_then(paddle.assign(m.row + x[0], m.row), h + m.row.sum()),
    "copy_ and fill_": lambda m, h, x: first_then(m.row.copy_(x[0] * m.n, True), m.n.fill_(2), h + m.row.sum()),
    "an item of a buffer": lambda m, h, x: h + assigned(m.row, 1, x.mean() + m.row[1]).sum(),
    "a temporary": lambda m, h, x: first_then(h.add_(m.n), h.scale_(2), h),
    "an in-place function": lambda m, h, x: F.leaky_relu_(h, 0.5) + h,
    "an item of a temporary": lambda m, h, x: first_then(assigned(h, (slice(None), 0), 0.5), h),
}


@pytest.mark.parametrize("case", WRITES)
def test_in_place_writes_compile(case):
    assert not assert_trains_as_eager(lambda: Program(WRITES[case])).draws_random


UNTRACEABLE = {
    "a view of a buffer": lambda m, h, x: first_then(m.row[:2].add_(m.one), h + m.row.sum()),
    "an outdated view": lambda m, h, x: first_then(view := m.row[:2], m.row.add_(m.one), h + view),
    "a write that starts as no change": lambda m, h, x: first_then(m.row.detach().add_(x[0] - x[0].clip(-0.7, 0.7)), h),
    "a new buffer": lambda m, h, x: first_then(setattr(m, "n", m.n + 1), h + m.n),
    "a parameter": lambda m, h, x: first_then(m.first.bias.set_value(0.5 * m.first.bias), h),
    "a count in Python": lambda m, h, x: h * m.n.add_(m.one).item(),
    "a detached number": lambda m, h, x: h * h.mean().item(),
    "a stored method": lambda m, h, x: h + m.copier().sum(),
    "the constructor": lambda m, h, x: h + paddle.Tensor(np.ones(2, np.float32)),
    "a PyLayer": lambda m, h, x: Square.apply(h),
    "a new layer": lambda m, h, x: nn.Linear(2, 2)(h),
    "a hook": lambda m, h, x: first_then(h.register_hook(lambda gradient: -gradient), h),
}


@pytest.mark.parametrize("case", UNTRACEABLE)
def test_what_a_trace_cant_follow_runs_eagerly(case, capsys):
    assert not assert_trains_as_eager(lambda: Program(UNTRACEABLE[case]), "auto").compiled
    assert capsys.readouterr().err.count("runs eagerly") == 1


def test_a_buffer_counts_every_call():
    model = Program(WRITES["a count"])
    function = Engine("compiled").function(model)
    for _ in range(100):
        function(X)
    assert model.n.item() == 101


DRAWS = {
    "normal": lambda m, h, x: h * paddle.randn(h.shape) + paddle.normal(1.0, 2.0, [2]) + paddle.normal(h.detach(), 2.0),
    "like": lambda m, h, x: h * paddle.randn_like(h) + paddle.rand_like(h),
    "uniform": lambda m, h, x: h * paddle.rand([2]) + paddle.uniform([6, 1], min=-2, max=3),
    "unused": lambda m, h, x: first_then(paddle.rand([3]), h + paddle.rand([1])),
    "integers": lambda m, h, x: h[paddle.randperm(6)] * paddle.randint(1, 5, [6, 2]).astype("float32"),
    "bernoulli": lambda m, h, x: h * paddle.bernoulli(F.sigmoid(h).detach()),
    "multinomial": lambda m, h, x: h.take_along_axis(paddle.multinomial(h.exp().detach(), 3, replacement=True), 1),
    "gumbel softmax": lambda m, h, x: F.gumbel_softmax(h, 0.5) * 3 + F.gumbel_softmax(h, hard=True) * h,
    "a distribution": lambda m, h, x: paddle.distribution.Normal(h, h.exp()).rsample([1]),
    "noise in a buffer": lambda m, h, x: h * m.row.normal_()[:2].clone() + paddle.empty([1]).uniform_(),
    "other dropouts": lambda m, h, x: (
        F.dropout(h, axis=1) + F.dropout(h, mode="downscale_in_infer") + F.alpha_dropout(h)
    ),
}


@pytest.mark.parametrize("case", DRAWS)
def test_random_operations_compile_and_draw_what_eager_draws(case):
    assert assert_trains_as_eager(lambda: Program(DRAWS[case])).draws_random


class NormalisesTwice(WithBatchNorm):
    def forward(self, obs):
        with paddle.no_grad():
            other = super().forward(2 * obs + 1)
        return super().forward(obs) + other


@pytest.mark.parametrize("model", [WithDropout, WithBatchNorm, NormalisesTwice, WithLSTM, WithAttention])
def test_layers_that_draw_or_keep_statistics_compile(model):
    assert_trains_as_eager(model)


def test_an_index_outside_an_embedding_is_an_error():
    function = Engine().function(nn.Embedding(3, 2))
    function(np.array([0]))
    with pytest.raises((UsageError, ValueError), match=r"out of range|expected >= 0"):
        function(np.array([-1]))
    assert function(np.array([2])).shape == (1, 2) and function.compiled
