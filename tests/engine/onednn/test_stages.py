"""Large layers run on oneDNN, and give eager Paddle's numbers."""

import copy
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from parlkit.engine import Adam, Engine
from parlkit.engine.onednn import kernels, openmp, scratch, stages
from parlkit.engine.session import Session
from parlkit.engine.tracing.program import NotCompilable
from parlkit.engine.tracing.trace import trace
from parlkit.models import QModel

from support.runs import fuse_everything, needs_onednn, run_python

pytestmark = needs_onednn
ROWS = np.random.default_rng(0).normal(size=(256, 4)).astype(np.float32)
SHAPES = settings(max_examples=20, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))


@pytest.fixture
def fused(monkeypatch):
    """Counts the fused nodes of each kind, and those that took in a ReLU."""
    counts, build = Counter(), stages._kernels

    def counted(node, *rest):
        counts.update([node.kind, *["relu"] * node.attributes.get("relu", 0)])
        return build(node, *rest)

    monkeypatch.setattr(stages, "_kernels", counted)
    return counts


def assert_as_eager(fn, shapes, threads):
    rng = np.random.default_rng(0)
    operands = [paddle.to_tensor(rng.normal(size=shape), "float32", stop_gradient=False) for shape in shapes]

    def loss():
        return fn(*(paddle.scale(x, 1.0) for x in operands)).square().mean()

    session = Session(trace(loss, [], operands), [], operands, threads, fuse=True)
    expected = loss()
    gradient = np.concatenate([part.numpy().reshape(-1) for part in paddle.grad(expected, operands)])
    for _ in range(2):  # the second finds its scratch memory used
        assert session.run()[0] == pytest.approx(expected.item(), rel=1e-4)
        np.testing.assert_allclose(session.gradient, gradient, atol=1e-4 * np.abs(gradient).max())


@SHAPES
@given(sizes=st.tuples(*[st.sampled_from([1, 2, 16, 17, 65])] * 4), threads=st.integers(1, 2))
def test_dense_layers_of_any_shape(sizes, threads, monkeypatch):
    fuse_everything(monkeypatch)
    rows, inputs, hidden, outputs = sizes
    shapes = (rows, inputs), (inputs, hidden), (hidden,), (hidden, outputs), (outputs,)
    assert_as_eager(lambda x, w, b, head, last: F.linear(F.relu(F.linear(x, w, b)), head, last), shapes, threads)


@SHAPES
@given(
    channels=st.tuples(*[st.sampled_from([1, 3, 16, 20])] * 3),
    sides=st.tuples(st.integers(3, 9), st.integers(3, 9)),
    kernel=st.tuples(st.integers(1, 3), st.integers(1, 3)),
    stride=st.integers(1, 3),
    padding=st.lists(st.integers(0, 1), min_size=4, max_size=4),
    threads=st.integers(1, 2),
)
def test_convolutions_of_any_shape(channels, sides, kernel, stride, padding, threads, monkeypatch):
    fuse_everything(monkeypatch)
    first, second, third = channels
    shapes = (16, first, *sides), (second, first, *kernel), (second,), (third, second, 3, 3)
    assert_as_eager(
        lambda x, w, b, top: F.conv2d(F.relu(F.conv2d(x, w, b, stride, padding)), top, padding=1), shapes, threads
    )


@SHAPES
@given(
    shape=st.lists(st.sampled_from([1, 3, 16, 17]), max_size=2),
    width=st.sampled_from([3, 16, 17, 65]),
    activation=st.sampled_from([F.relu, F.tanh]),
    threads=st.integers(1, 2),
)
def test_layer_norms_of_any_shape(shape, width, activation, threads, monkeypatch):
    fuse_everything(monkeypatch)

    def layer(x, scale, shift, head):
        return activation(F.layer_norm(x, width, scale, shift, epsilon=1e-3)) @ head

    assert_as_eager(layer, [(4, *shape, width), (width,), (width,), (width, 2)], threads)


@SHAPES
@given(
    rows=st.sampled_from([3, 16, 65]),
    width=st.sampled_from([1, 16, 17, 65]),
    activation=st.sampled_from([F.relu, F.tanh]),
    threads=st.integers(1, 2),
)
def test_batch_norms_of_any_shape(rows, width, activation, threads, monkeypatch, fused):
    fuse_everything(monkeypatch)
    mean, variance = paddle.zeros([width]), paddle.ones([width])

    def layer(x, scale, shift, head):
        return activation(F.batch_norm(x, mean, variance, scale, shift, training=True, epsilon=1e-3)) @ head

    fused.clear()
    assert_as_eager(layer, [(rows, width), (width,), (width,), (width, 2)], threads)
    assert fused["batch_norm"] == fused["batch_norm_grad"] == 1


def test_batch_norm_by_its_running_statistics(monkeypatch, fused):
    fuse_everything(monkeypatch)
    mean, variance = paddle.linspace(-1, 1, 17), paddle.linspace(0.5, 2, 17)

    def layer(x, scale, shift, head):
        return F.relu(F.batch_norm(x, mean, variance, scale, shift, training=False)) @ head

    assert_as_eager(layer, [(9, 17), (17,), (17,), (17, 2)], 1)
    assert fused["fixed_norm"] == fused["by_columns"] == 1


@pytest.mark.parametrize(("kernel", "stride", "padding"), [(4, 2, 0), (4, 2, 2), (8, 4, 0), (2, 2, [0, 1, 0, 2])])
def test_convolutions_whose_strides_divide_their_sizes(kernel, stride, padding, monkeypatch):
    fuse_everything(monkeypatch)
    shapes = (16, 3, 13, 12), (5, 3, kernel, kernel), (5,)
    assert_as_eager(lambda x, w, b: F.conv2d(x, w, b, stride, padding), shapes, 1)


def test_a_value_that_is_read_twice_is_neither_fused_away_nor_overwritten(monkeypatch):
    fuse_everything(monkeypatch)

    def residual(x, w, b):
        before = F.linear(x, w, b)
        return (F.relu(before) + before + F.relu(x @ w.T)) @ w

    assert_as_eager(residual, [(8, 8), (8, 8), (8,)], 1)


def stepper(model, threads=1):
    return Engine("compiled", threads).minimize(lambda x: model(x).square().mean(), model.parameters(), Adam())


@pytest.mark.parametrize(
    ("obs", "hidden", "batch", "expected"),
    [
        (4, (64, 64), 32, {}),
        (4, (256, 256), 256, {"dense": 6, "relu": 2, "relu_grad": 2, "sums": 2}),
        (
            (4, 42, 42),
            (128,),
            32,
            {"convolution": 3, "image_grad": 2, "filter_grad": 3, "dense": 4, "relu": 4, "relu_grad": 4, "sums": 4},
        ),
    ],
)
def test_large_layers_are_fused_and_small_ones_are_not(obs, hidden, batch, expected, fused):
    step = stepper(QModel(obs, 3, hidden))
    step(np.random.default_rng(0).normal(size=(batch, *np.atleast_1d(obs))))
    assert fused == expected
    assert isinstance(step._variants.popitem()[1][0].session._codes[0], stages.Staged) == bool(expected)


def test_the_layer_norms_of_large_layers_are_fused(fused):
    stepper(QModel(4, 3, (256, 256), layer_norm=True))(ROWS)
    assert [fused[kind] for kind in ("layer_norm", "relu", "layer_norm_grad")] == [2] * 3


def test_networks_that_dont_feed_each_other_share_their_stages_on_onnx_runtime():
    first, second = (QModel(4, 3, (256, 256)) for _ in range(2))
    function = Engine("compiled").function(lambda x: first(x.tanh()) - second(x.abs()))
    function(ROWS)
    made = function._variants.popitem()[1][0].session._codes[0]._stages
    assert [isinstance(stage, stages.Compiled) for stage in made] == [True, False, False, False, False, True]


@pytest.mark.parametrize("fault", ["wrong", "refused"])
def test_onnx_runtime_takes_over_where_onednn_fails(fault, monkeypatch, capsys):
    def faulty(*shapes, **options):
        if fault == "refused":
            raise NotCompilable("no such kernel")
        return kernels.dense(*shapes, **options | {"relu": False})

    monkeypatch.setitem(kernels.KERNELS, "dense", faulty)
    model = QModel(4, 3, (256, 256))
    function = Engine("compiled").function(model)
    for _ in range(2):
        np.testing.assert_allclose(function(ROWS), model(paddle.to_tensor(ROWS)).numpy(), atol=1e-5)
    assert function.compiled and capsys.readouterr().err.count("runs without oneDNN") == 1


def test_a_transposed_product_counts_as_large_and_one_that_stays_unfused_is_no_fault(fused, capsys):
    tall, stack = np.ones((8192, 64), np.float32), np.ones((8, 128, 128), np.float32)
    assert (Engine("compiled").function(lambda x: paddle.matmul(x, x, transpose_x=True))(tall) == 8192).all()
    assert (Engine("compiled").function(lambda x: x @ x)(stack) == 128).all()
    assert fused == {"dense": 1} and not capsys.readouterr().err


def test_batches_of_many_sizes_share_their_scratch_memory():
    function = Engine("compiled").function(QModel(4, 3, (256, 256)))
    function(ROWS)
    blocks = len(scratch._pool.blocks)
    for size in 200, 220, 240:
        function(ROWS[:size])
    assert len(scratch._pool.blocks) <= blocks


def test_weights_that_move_in_memory_and_a_copys_weights_are_followed():
    model = QModel(4, 3, (256, 256))
    step = Engine("compiled").minimize(Loss(model), model.parameters(), Adam())
    step(ROWS), step(ROWS)
    twin = copy.deepcopy(step)
    for weight in model.parameters():
        weight.detach().clone()._share_buffer_to(weight)
    assert [step(ROWS) for _ in range(3)] == [twin(ROWS) for _ in range(3)]


class Loss:
    def __init__(self, model):
        self.model = model

    def __call__(self, x):
        return self.model(x).square().mean()


def test_graphs_that_share_scratch_memory_may_run_on_different_threads():
    functions = [Engine("compiled").function(QModel(4, 3, (256, 256))) for _ in range(2)]
    expected = [function(ROWS) for function in functions]

    def agrees(function, result):
        return all(np.array_equal(function(ROWS), result) for _ in range(100))

    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(agrees, functions, expected))


def test_openmps_settings_neither_spoil_a_result_nor_are_changed():
    library = openmp.library()
    before = library.omp_get_max_threads()
    function = Engine("compiled", before + 1).function(QModel(4, 3, (256, 256)))
    expected = function(ROWS)
    function(-ROWS)
    library.omp_set_dynamic(1)  # which lets it grant fewer threads
    try:
        np.testing.assert_array_equal(function(ROWS), expected)
        assert library.omp_get_dynamic() and library.omp_get_max_threads() == before
    finally:
        library.omp_set_dynamic(0)


def test_it_keeps_within_openmps_limit_on_threads(monkeypatch):
    monkeypatch.setenv("OMP_THREAD_LIMIT", "1")
    program = """
import numpy as np
from parlkit.engine import Adam, Engine
from parlkit.models import QModel
model = QModel((4, 42, 42), 3, (64,))
Engine("compiled", 2).minimize(lambda x: model(x).square().mean(), model.parameters(), Adam())(np.ones((32, 4, 42, 42)))
"""
    assert "slower" not in run_python("-c", program)[1]
