import copy

import numpy as np
import paddle
import pytest

from parlkit import engine
from parlkit.engine import Adam, tensors
from parlkit.engine.optim.descent import InOneDNN
from parlkit.engine.optim.soft_update import SoftUpdate
from parlkit.schedules import Linear

from support.models import Net, WithBatchNorm
from support.runs import fuse_everything, needs_onednn

X = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)


def pretend_gpu(monkeypatch):
    """Take the path for tensors that NumPy can't see."""
    for module in ("optimizers", "soft_update"):
        monkeypatch.setattr(f"parlkit.engine.optim.{module}.on_host", lambda _: False)


@pytest.mark.parametrize("path", ["compiled", "eager", "device", pytest.param("fused", marks=needs_onednn)])
@pytest.mark.parametrize("clip", [None, "norm", "value"])
def test_it_moves_weights_as_paddles_adam_does(path, clip, monkeypatch):
    if path == "device":
        pretend_gpu(monkeypatch)
    elif path == "fused":
        fuse_everything(monkeypatch)
    paddle.seed(0)
    ours = Net()
    theirs = copy.deepcopy(ours)
    optimizer = Adam(0.01, epsilon=1e-4, **({f"clip_{clip}": 0.05} if clip else {}))
    mode = "compiled" if path in ("compiled", "fused") else "eager"
    step = engine.Engine(mode).minimize(lambda x: ours(x).square().mean(), ours.parameters(), optimizer)
    clipper = clip and {"norm": paddle.nn.ClipGradByGlobalNorm, "value": paddle.nn.ClipGradByValue}[clip](0.05)
    reference = paddle.optimizer.Adam(0.01, epsilon=1e-4, parameters=theirs.parameters(), grad_clip=clipper)
    for _ in range(20):
        step(X)
        theirs(paddle.to_tensor(X)).square().mean().backward()
        reference.step()
        reference.clear_grad()
    for name, weight in theirs.get_weights().items():
        np.testing.assert_allclose(ours.get_weights()[name], weight, atol=1e-5)


def test_a_soft_update_is_the_same_off_the_host(monkeypatch):
    source, target = WithBatchNorm(), WithBatchNorm()
    twin = copy.deepcopy(target)
    source.sync_weights_to(target, 0.75)
    pretend_gpu(monkeypatch)
    source.sync_weights_to(twin, 0.75)
    for name, weight in target.get_weights().items():
        np.testing.assert_allclose(twin.get_weights()[name], weight, atol=1e-6)


@needs_onednn
@pytest.mark.parametrize("threads", [1, 2])
def test_a_large_optimizer_follows_the_paper_across_blocks_and_every_kind_of_change(threads):
    rng = np.random.default_rng(0)
    sizes = [3, 140_000, 17, 125_000]  # the last crosses from one block to the next
    weights = [paddle.to_tensor(np.zeros(size, np.float32), stop_gradient=False) for size in sizes]
    optimizer = Adam(0.1)
    optimizer.attach(weights)
    optimizer.threads = threads
    expected, first, second = np.zeros((3, sum(sizes)))
    for update in range(1, 7):
        weights[1].stop_gradient = update == 3
        beta1, beta2 = optimizer.betas = (0.9, 0.999) if update < 5 else (0.5, 0.9)
        gradient = rng.normal(size=sum(sizes)).astype(np.float32 if update % 2 else np.float64)
        gradient[::5] = 0
        first, second = beta1 * first + gradient, beta2 * second + gradient**2
        mean, square = first * (1 - beta1) / (1 - beta1**update), second * (1 - beta2) / (1 - beta2**update)
        expected -= 0.1 * mean / (np.sqrt(square) + 1e-8) * np.repeat([1, update != 3, 1, 1], sizes)
        optimizer.apply(gradient)
    assert isinstance(optimizer._descend_on_host, InOneDNN)
    np.testing.assert_allclose(np.concatenate([weight.numpy() for weight in weights]), expected, atol=1e-6)


def test_a_large_soft_update_rounds_alike_at_every_call_and_follows_a_tensor_that_moves():
    source, target = paddle.rand([70_001]), paddle.rand([70_001])
    update, expected = SoftUpdate([source], [target]), target.numpy()
    for call, decay in enumerate(np.float32([0.9, 0.9, 0.3, 0.7])):
        if call == 3:
            paddle.rand([70_001])._share_buffer_to(source)
        update(float(decay))
        expected = (expected - source.numpy()) * decay + source.numpy()
        np.testing.assert_array_equal(target.numpy(), expected)


def test_a_large_soft_update_follows_a_change_of_dtype():
    source, target = Net(), Net()
    for model in source, target:
        model.wide = paddle.nn.Linear(300, 300)
    update = source.soft_update_of(target)
    update(0.5), update(0.5)
    source.to(dtype="float64")
    expected = (source.wide.weight.numpy() + target.wide.weight.numpy() * 3) / 4
    update(1.0), update(0.75)
    np.testing.assert_allclose(target.wide.weight.numpy(), expected, atol=1e-6)


def test_a_soft_update_leaves_a_tensor_that_both_sides_share():
    shared = paddle.ones([3])
    SoftUpdate([shared], [shared])(0.9)
    assert shared.tolist() == [1, 1, 1]


def test_the_rate_follows_its_schedule_until_it_is_set():
    weight = paddle.to_tensor([0.0], stop_gradient=False)
    optimizer = Adam(Linear(1.0, 0.0, 4))
    step = engine.minimize(lambda x: (weight * x).sum(), [weight], optimizer)
    for _ in range(2):
        step(np.ones(1))  # a constant gradient moves a weight by exactly the rate
    assert (weight.item(), optimizer.get_lr()) == pytest.approx((-1.75, 0.5))
    optimizer.set_lr(0.125)
    step(np.ones(1))
    assert (weight.item(), optimizer.get_lr()) == pytest.approx((-1.875, 0.125))


def test_moments_never_become_denormal():
    weight = paddle.to_tensor([0.0], stop_gradient=False)
    optimizer = Adam(betas=(0.9, 0.9))
    optimizer.attach([weight])
    for update in range(1500):
        optimizer.apply(np.array([update == 0], np.float32))
        for moment in ("first", "second"):
            assert not 0 < optimizer.get_state()[moment].item() < np.finfo(np.float32).tiny


def test_a_view_outlives_its_tensor():
    view = tensors.HostViews([paddle.full([100_000], 3.0)])()[0]
    litter = [paddle.zeros([100_000]) for _ in range(10)]
    assert (view == 3).all() and litter
