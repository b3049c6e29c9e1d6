"""Every entry of the operation table gives eager Paddle's values and gradients."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest

from parlkit.engine.ops import TABLE
from parlkit.engine.session import Session
from parlkit.engine.trace import trace

from support import FUSES, fuse_everything, needs_compiler

pytestmark = needs_compiler
M, IMAGES = (3, 4), (2, 4, 7, 6)


def positive(x):
    return x * x + 0.5


def ints(*values):
    return paddle.to_tensor(list(values), "int64")


def frozen_batch_norm(x, scale, bias):
    mean, variance = paddle.full([4], 0.3), paddle.full([4], 1.7)
    return F.batch_norm(x, mean, variance, scale, bias, training=False)


def flags(x, *tests):
    return x * sum(test.astype("float32") * 2**bit for bit, test in enumerate(tests))


UNARY = "relu tanh sigmoid silu swish mish log_sigmoid softplus leaky_relu elu selu gelu hardtanh"
CASES = {name: (getattr(F, name), M) for name in f"{UNARY} softmax log_softmax normalize".split()}
CASES |= {name: (getattr(paddle, name), M) for name in ["exp", "abs", "sin", "cos", "floor", "erf", "square"]}
CASES |= {
    name: (lambda x, name=name: getattr(paddle, name)(positive(x)), M)
    for name in ["log", "log1p", "sqrt", "rsqrt", "reciprocal"]
}
for name in ["add", "subtract", "multiply", "divide", "maximum", "minimum"]:
    CASES[name] = (getattr(paddle, name), M, M)
    CASES[f"{name} broadcast"] = (getattr(paddle, name), (3, 1, 4), (2, 1))
    CASES[f"{name} bias"] = (getattr(paddle, name), M, (4,))
for name in ["sum", "mean", "max", "min", "amax", "amin", "logsumexp"]:
    reduction = getattr(paddle, name)
    CASES[name] = (reduction, M)
    CASES[f"{name} last axis"] = (lambda x, f=reduction: f(x, axis=-1), (2, 3, 4))
    CASES[f"{name} kept axes"] = (lambda x, f=reduction: f(x, axis=[0, 2], keepdim=True), (2, 3, 4))
for tx in (False, True):
    for ty in (False, True):
        shapes = ((4, 3) if tx else M, (5, 4) if ty else (4, 5))
        product = lambda x, y, tx=tx, ty=ty: paddle.matmul(x, y, tx, ty)  # noqa: E731
        CASES[f"matmul {tx} {ty}"] = (product, *shapes)
        CASES[f"matmul rows {tx} {ty}"] = (product, (2, *shapes[0]), shapes[1])
        CASES[f"matmul batches {tx} {ty}"] = (product, (3, *shapes[0]), (3, *shapes[1]))
for batch in (2, 16):  # each side of the switch to gathered patches
    for name, options in {
        "plain": {},
        "strided": {"stride": 2},
        "padded": {"stride": [3, 2], "padding": [1, 2]},
        "lopsided": {"padding": [0, 1, 2, 0]},
        "same": {"stride": 2, "padding": "SAME"},
        "valid": {"padding": "VALID"},
        "dilated": {"dilation": 2},
    }.items():
        convolve = lambda x, w, b, options=options: F.conv2d(x, w, b, **options)  # noqa: E731
        CASES[f"conv2d {name} {batch}"] = (convolve, (batch, 3, 8, 7), (5, 3, 3, 2), (5,))
CASES |= {
    "conv2d in bands": (lambda x, w: F.conv2d(x, w, padding=1) / 200, (16, 8, 33, 31), (2, 8, 3, 3)),
    "bias of many rows": (lambda x, b: (x + b) / 10, (128, 64), (64,)),
    "column and numbers": (lambda x: (2 - x) * 3 + 1 / positive(x) + (x > 0.1).astype("float32"), (5, 1)),
    "sign": (lambda x: x * paddle.sign(x), M),
    "relu6": (lambda x: F.relu6(6 * x), M),
    "softplus beta": (lambda x: F.softplus(30 * x, beta=2), M),
    "prelu": (F.prelu, M, (1,)),
    "prelu channels": (F.prelu, M, (4,)),
    "clip": (lambda x: x.clip(-0.3, 0.5) + x.clip(min=0.1), M),
    "scale": (lambda x: (2 - x / 3) + paddle.scale(x, 2.0, 1.0, bias_after_scale=False), M),
    "pow": (lambda x: x**2 + x**3 + paddle.pow(x, 2) + paddle.pow(positive(x), 1.5), M),
    "pow of tensors": (lambda x, y: positive(x) ** y, M, (4,)),
    "max ties": (lambda x: paddle.concat([x, x], 1).max(1) + paddle.concat([x, x], 1).amin(1), M),
    "maximum ties": (lambda x: paddle.maximum(x, x.detach()) + 3 * paddle.minimum(x.detach(), x), M),
    "std": (lambda x: x.std(1), M),
    "cumsum": (lambda x: x.cumsum(1), M),
    "compare": (lambda x: flags(x, x > 0, x >= 0.5, x < 0.2, x <= -1, x.floor() == 0, x.floor() != 1), M),
    "bitwise": (lambda x: flags(x, (x > 0) & (x < 1), (x > 1) | (x < 0), ~(x > 0)), M),
    "logical": (
        lambda x: flags(x, (x > 0).logical_and(x < 1), (x > 1).logical_or(x < 0), (x > 0).logical_not()),
        M,
    ),
    "where": (lambda x, y: paddle.where(x > 0, x, y) + paddle.where(x > y, x, paddle.ones_like(x)), M, M),
    "constants": (lambda x: x * paddle.arange(4).astype("float32") + paddle.to_tensor([1.0, 2, 3, 4]), M),
    "linspace": (lambda x: x * paddle.linspace(0, 1, 4), M),
    "detach and clone": (lambda x: x.clone() * x.detach(), M),
    "argmax": (lambda x: x.take_along_axis(x.argmax(1, keepdim=True), 1) * x.argmax().astype("float32"), M),
    "argmin": (lambda x: x * F.one_hot(x.argmin(1), 4), M),
    "take broadcast": (lambda x: x.take_along_axis(ints(1, 0).reshape([2, 1, 1]), 1), (2, 3, 4)),
    "gather": (lambda x: paddle.gather(x, ints(2, 0, 2), 1), M),
    "index_select": (lambda x: paddle.index_select(x, ints(2, 0, 2), 0), M),
    "embedding": (lambda x: F.embedding(ints(2, 0, 2, 1).reshape([2, 2]), x), M),
    "slice": (lambda x: x[1:, :-1] * x[0, 1:] * x[-1, -1], M),
    "strided slice": (lambda x: x[:, 1::2], M),
    "reshape": (lambda x: x.reshape([-1, 2]).unsqueeze(1).squeeze(1).flatten(), M),
    "transpose": (lambda x: x.transpose([2, 0, 1]), (2, 3, 4)),
    "expand": (lambda x: x.expand([2, 3, 4]), (3, 1)),
    "tile": (lambda x: x.tile([2, 1, 3]) + x.tile([3]), M),
    "concat": (lambda x, y: paddle.concat([x, y], -1), M, (3, 2)),
    "stack": (lambda x, y: paddle.stack([x, y], 1), M, M),
    "split": (lambda x: paddle.split(x, [1, -1], 1)[1] * paddle.split(x, 4, 1)[2], M),
    "unbind": (lambda x: x.unbind(1)[2] * x.unbind(1)[0], M),
    "pad": (lambda x: F.pad(x, [1, 2, 0, 3], value=0.5), IMAGES),
    "bmm": (paddle.bmm, (2, 3, 4), (2, 4, 5)),
    "matrix times vector": (paddle.matmul, M, (4,)),
    "vector times matrix": (paddle.matmul, (3,), M),
    "layer norm": (lambda x, scale, bias: F.layer_norm(x, [4], scale, bias), (2, 3, 4), (4,), (4,)),
    "bare layer norm": (lambda x: F.layer_norm(x, [3, 4]), (2, 3, 4)),
    "group norm": (lambda x, scale, bias: F.group_norm(x, 2, weight=scale, bias=bias), IMAGES, (4,), (4,)),
    "frozen batch norm": (frozen_batch_norm, IMAGES, (4,), (4,)),
    "idle dropout": (lambda x: F.dropout(x, 0.3, training=False), M),
    "mse": (F.mse_loss, M, M),
    "l1": (F.l1_loss, M, M),
    "huber": (lambda x, y: F.smooth_l1_loss(x, y, delta=0.7), M, M),
    "cross entropy": (lambda x: F.cross_entropy(x, ints(3, 0, 1)), M),
    "soft cross entropy": (lambda x: F.cross_entropy(x, F.softmax(x.detach() ** 2), soft_label=True), M),
    "max pool": (lambda x: F.max_pool2d(x, 3, 2, padding=1), IMAGES),
    "average pool": (lambda x: F.avg_pool2d(x, 2), IMAGES),
    "global pool": (lambda x: F.adaptive_avg_pool2d(x, 1), IMAGES),
}


def through_a_product(x):
    """The same numbers. With oneDNN, it puts a case's forward and backward passes in different stages."""
    return (x.reshape([-1, 1]) @ paddle.ones([1, 1])).reshape(x.shape)


def build(case):
    """The case as a loss with a random cotangent, and its operands as parameters."""
    fn, *shapes = CASES[case]
    rng = np.random.default_rng(0)
    operands = [paddle.to_tensor(rng.normal(size=s), "float32", stop_gradient=False) for s in shapes]
    cotangent = paddle.to_tensor(rng.normal(size=fn(*operands).shape), "float32")

    def loss():
        out = fn(*map(through_a_product, operands))
        return (through_a_product(out) * cotangent).sum(), out

    return loss, operands


@pytest.mark.parametrize("case", CASES)
def test_compiled_values_and_gradients_equal_eager(case, monkeypatch):
    fuse_everything(monkeypatch)
    loss, operands = build(case)
    total, expected = loss()
    gradient = np.concatenate([g.numpy().reshape(-1) for g in paddle.grad(total, operands)])
    program = trace(loss, [], operands)

    for fuse in {False, FUSES}:
        session = Session(program, [], operands, threads=1, fuse=fuse)
        _, actual = session.run()
        assert actual.shape == tuple(expected.shape)
        np.testing.assert_allclose(actual, expected.numpy(), rtol=1e-4, atol=1e-5)
        np.testing.assert_allclose(session.gradient, gradient, rtol=1e-4, atol=5e-5)


def test_the_cases_cover_the_whole_table():
    covered = set()
    for case in CASES:
        loss, operands = build(case)
        covered |= {op.kind for op in trace(loss, [], operands).ops}
    assert set(TABLE) - covered == set()
