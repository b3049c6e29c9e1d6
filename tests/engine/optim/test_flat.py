"""Parameters that lie side by side are stepped in one pass, with the same results."""

import copy

import numpy as np
import paddle
import psutil

from parlkit.engine import Adam, Engine
from parlkit.engine.optim.flat import joined, pack
from parlkit.engine.tensors import HostViews

from support.models import Net
from support.runs import assert_same_weights

ROWS = np.random.default_rng(0).normal(size=(8, 4))


def test_packing_keeps_the_values_and_joins_the_memory():
    model = Net()
    original = copy.deepcopy(model)
    pack(model.parameters())
    assert_same_weights(model, original)
    views = HostViews(model.parameters())()
    ((whole, _),) = joined(zip(views, views, strict=True))
    np.testing.assert_array_equal(whole, np.concatenate([each.numpy().ravel() for each in original.parameters()]))


def test_a_copy_of_one_parameter_does_not_hold_the_whole_buffer():
    layer = paddle.nn.Linear(200_000, 10)  # 8 MB
    pack(layer.parameters())
    before = psutil.Process().memory_info().rss
    copies = [layer.bias.numpy() for _ in range(50)]
    assert psutil.Process().memory_info().rss - before < len(copies) * 1e6


def test_a_frozen_parameter_between_others_stays_as_it_is():
    packed = Net()
    apart = copy.deepcopy(packed)
    pack(packed.parameters())
    for model in packed, apart:
        step = Engine().minimize(lambda x, model=model: model(x).square().mean(), model.parameters(), Adam(0.1))
        step(ROWS), step(ROWS), step(ROWS)
        frozen = model.parameters()[1]
        frozen.stop_gradient, before = True, frozen.numpy()
        step(ROWS), step(ROWS), step(ROWS)
        np.testing.assert_array_equal(frozen.numpy(), before)
    assert_same_weights(packed, apart)


def test_two_losses_that_share_an_optimiser_keep_their_own_frozen_parameters():
    model, optimizer = Net(), Adam(0.1)
    first, second = (
        Engine().minimize(lambda x: model(x).square().mean(), model.parameters(), optimizer) for _ in range(2)
    )
    weight = model.parameters()[0]
    for _ in range(6):
        weight.stop_gradient, before = True, weight.numpy()
        first(ROWS)
        np.testing.assert_array_equal(weight.numpy(), before)
        weight.stop_gradient = False
        second(ROWS)
        assert not np.array_equal(weight.numpy(), before)
