"""Every entry of the operation table gives eager Paddle's values and gradients, on ordinary and on awkward numbers."""

import math
from functools import cache

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest

from parlkit.engine.onnx.ops import TABLE
from parlkit.engine.session import Session
from parlkit.engine.tracing.trace import trace

from support.operations import CASES
from support.runs import fuse_everything, needs_compiler, needs_onednn

pytestmark = needs_compiler
DRAWS = 4  # of each kind of operands
KINKS = [-3, -2, -1, -0.5, -0.3, 0, 0, 0, 0.1, 0.5, 1, 1, 2, 3, 6]
EXTREMES = [sign * size for sign in (-1, 1) for size in (1e-30, 1e-9, 1e-4, 9, 18, 25, 70, 110, 1e4, 1e9)]


def normal(rng, shape):
    return rng.normal(size=shape)


def sprinkled(values, count, base=normal):
    """About `count` of these in each operand, so that the rest of the result stays ordinary."""
    return lambda rng, shape: np.where(
        rng.random(shape) < count / max(8, math.prod(shape)), rng.choice(values, shape), base(rng, shape)
    )


def kinks(rng, shape):
    return rng.choice(KINKS, shape)


# How to draw the operands, and the gradient that flows into the result.
KINDS = {
    "ordinary": (normal, normal),
    "kinks and ties": (kinks, sprinkled([0], 2)),
    "extremes": (sprinkled(EXTREMES, 4), normal),
    "infinities": (sprinkled([-math.inf, math.inf], 2), normal),
    "nan": (sprinkled([math.nan], 2), normal),
    "infinite gradients": (kinks, sprinkled([-math.inf, math.inf], 2)),
}


class Case:
    """A case as a loss with a cotangent, and its operands as parameters."""

    def __init__(self, name, wrap=paddle.assign):
        self.fn, *shapes = CASES[name]
        self.operands = [paddle.to_tensor(np.ones(shape, np.float32), stop_gradient=False) for shape in shapes]
        self.cotangent, self.wrap = paddle.zeros(self.fn(*self.operands).shape), wrap
        self.program = trace(self.loss, [], self.operands)

    def loss(self):
        out = self.fn(*map(self.wrap, self.operands))
        return (self.wrap(out) * self.cotangent).sum(), out

    def draw(self, kind, seed):
        """Eager's result and flat gradient, on new operands."""
        rng, (operand, cotangent) = np.random.default_rng(seed), KINDS[kind]
        for tensor, draw in [(self.cotangent, cotangent), *((tensor, operand) for tensor in self.operands)]:
            tensor.set_value(np.array(draw(rng, tuple(tensor.shape)), np.float32))
        total, out = self.loss()
        return out.numpy(), np.concatenate([part.numpy().reshape(-1) for part in paddle.grad(total, self.operands)])


plain = cache(Case)
# The differences that docs/operations.md lists. Paddle's gradient is NaN where the compiled one is the limit:
OVERFLOWS = {"silu", "log_sigmoid", "celu", "logsumexp", "logsumexp last axis", "logsumexp kept axes"}
OVERFLOWS |= {"sqrt of anything", "asinh of anything", "acosh of anything"}
# Paddle's result depends on the order in which its kernel meets the numbers, or has lost its digits:
POOLS = "max pool", "pool channels last", "pool 1d", "adaptive max pool", "pool indices"
UNDEFINED = {(name, "nan") for name in POOLS} | {("topk", "kinks and ties"), ("topk", "infinite gradients")}
UNDEFINED |= {("group norm", kind) for kind in ("extremes", "infinities", "nan")}


def assert_agree(actual, expected, overflows=False, note=""):
    """Equal where Paddle's number is finite, and not finite where Paddle's isn't."""
    assert actual.shape == expected.shape
    finite = np.isfinite(expected)
    np.testing.assert_allclose(actual[finite], expected[finite], rtol=1e-4, atol=5e-5, err_msg=note)
    assert overflows or not np.isfinite(actual[~finite]).any(), note


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_equal_eager_on_every_kind_of_number(name):
    case = plain(name)
    session = Session(case.program, [], case.operands, threads=1)
    for kind in [kind for kind in KINDS if (name, kind) not in UNDEFINED]:
        for seed in range(DRAWS if case.operands[0].size < 1000 else 1):
            out, gradient = case.draw(kind, seed)
            assert_agree(session.run()[1], out, note=f"the result, on {kind}")
            overflows = name in OVERFLOWS and kind in ("extremes", "infinities")
            assert_agree(session.gradient, gradient, overflows, f"the gradient, on {kind}")


def test_the_cases_cover_the_whole_table():
    covered = {op.kind for name in CASES for op in plain(name).program.ops}
    assert set(TABLE) - covered == set()


def through_a_product(x):
    """The same numbers. With oneDNN, it puts a case's forward and backward passes in different stages."""
    return (x.reshape([-1, 1]) @ paddle.ones([1, 1])).reshape(x.shape)


@needs_onednn
@pytest.mark.parametrize("name", [name for name in CASES if name != "shape as a tensor"])  # stages need known shapes
def test_values_and_gradients_equal_eager_between_layers_on_onednn(name, monkeypatch):
    fuse_everything(monkeypatch)
    case = Case(name, through_a_product)
    session = Session(case.program, [], case.operands, threads=1, fuse=True)
    out, gradient = case.draw("ordinary", 0)
    assert_agree(session.run()[1], out)
    assert_agree(session.gradient, gradient)


def both_ways(fn, values):
    """The result and the gradient of its sum: compiled, and eager."""
    x = paddle.to_tensor(np.array(values, np.float32), stop_gradient=False)
    session = Session(trace(lambda: ((out := fn(paddle.assign(x))).sum(), out), [], [x]), [], [x], threads=1)
    return (session.run()[1], session.gradient), (fn(x).numpy(), paddle.grad(fn(x).sum(), x)[0].numpy().reshape(-1))


SMALL = [sign * 10.0**power for sign in (-1, 1) for power in (-30, -12, -9, -7, -5, -3, -1)]


@pytest.mark.parametrize(
    ("fn", "values"),
    [
        *[(fn, SMALL) for fn in (paddle.log1p, paddle.expm1, paddle.tanh, paddle.sin, paddle.atanh, F.gelu, F.silu)],
        *[(fn, [-80, -40, -18, -12, -5, 0]) for fn in (F.sigmoid, F.silu, paddle.exp, F.log_sigmoid)],
        (paddle.log, [1e-37, 1e-20, 0.999, 1e38]),
        (lambda x: F.softmax(x)[1:] * paddle.arange(3.0), [0, -20, -63, -200]),
    ],
)
def test_small_results_keep_their_digits(fn, values):
    """A logarithm or a quotient would magnify an error that an absolute tolerance lets through."""
    for actual, expected in zip(*both_ways(fn, values), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=2e-5)


@pytest.mark.parametrize(
    ("fn", "x", "value", "slope"),
    [
        (lambda x: x.clip(0, 1), 1, 1, 1),
        (lambda x: x.clip(min=0).sqrt(), -1, 0, 0),
        (F.leaky_relu, 0, 0, 1),
        (lambda x: x**0, 0, 1, 0),
        (lambda x: F.sigmoid(x).log(), -18, -18, 1),
        (paddle.log1p, 1e-9, 1e-9, 1),
        (lambda x: x + (x == 0).astype("float32"), 1e-20, 1, 1),
        (lambda x: F.softplus(x, threshold=1), 2, 2, 1),
    ],
)
def test_points_that_are_easy_to_get_wrong(fn, x, value, slope):
    np.testing.assert_allclose(both_ways(fn, [x])[0], [[value], [slope]], rtol=1e-6)


def test_top_k_has_eagers_values_among_ties():
    (values, gradient), (expected, _) = both_ways(lambda x: x.topk(3)[0], [1, 2, 1, 1, 0, 1])
    assert values.tolist() == expected.tolist()
    assert gradient.tolist() == [1, 1, 1, 0, 0, 0]  # the first of the tied


LOOK_UPS = {
    "embedding": F.embedding,
    "padded embedding": lambda index, table: F.embedding(index, table, padding_idx=1),
    "one_hot": lambda index, table: F.one_hot(index, 3),
    "gather": lambda index, table: paddle.gather(table, index),
    "index_select": lambda index, table: paddle.index_select(table, index),
    "index": lambda index, table: table[index],
    "take_along_axis": lambda index, table: paddle.take_along_axis(table, index.reshape([1, 1]), 0),
    "put_along_axis": lambda index, table: paddle.put_along_axis(table, index.reshape([1, 1]), 1.0, 0),
    "index_sample": lambda index, table: paddle.index_sample(table[:1], index.reshape([1, 1])),
    "cross entropy": lambda index, table: F.cross_entropy(table[:1], index),
    "nll": lambda index, table: F.nll_loss(table[:1], index),
}
SPECIAL = dict.fromkeys(["gather", "index_select", "index", "take_along_axis", "put_along_axis"], (-1, -2, -3))
SPECIAL |= {"cross entropy": (-100,), "nll": (-100,)}


@pytest.mark.parametrize("name", LOOK_UPS)
def test_an_index_out_of_range_fails_unless_paddle_gives_it_a_meaning(name):
    """Paddle refuses the others too, or for an embedding at -1, returns uninitialised memory."""
    table, index = paddle.arange(1.0, 10.0).reshape([3, 3]) / 8, np.zeros(1, np.int64)
    fn = lambda index: LOOK_UPS[name](index, paddle.assign(table))  # noqa: E731
    session = Session(trace(fn, [((1,), index.dtype)]), [index], [], threads=1)
    for index[0] in 2, -1, -2, -3, -4, -100, 3:
        session.load([index])
        if 0 <= index < 3 or index in SPECIAL.get(name, ()):
            np.testing.assert_allclose(session.run()[0], fn(paddle.to_tensor(index)).numpy(), rtol=1e-5)
        else:
            with pytest.raises(Exception, match=r"(?i)out of (data bounds|range)|invalid index"):
                session.run()
