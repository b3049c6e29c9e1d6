import copy

import numpy as np
import paddle
import pytest

from parlkit.models import QModel

from support.models import Branching, Net, WithBatchNorm, WithLSTM
from support.runs import assert_same_weights


def test_weights_round_trip_and_are_copies():
    source, target = Net(), Net()
    weights = source.get_weights()
    target.set_weights(weights)
    weights["first.weight"][:] = 0
    assert list(weights) == ["first.weight", "first.bias", "second.weight", "second.bias"]
    assert_same_weights(source, target)
    assert source.first.weight.numpy().any()


@pytest.mark.parametrize(
    ("weights", "fault"),
    [
        (lambda: Net(4, 3).get_weights(), r"second.weight has shape \(8, 3\) and not \(8, 2\)"),
        (lambda: WithBatchNorm().get_weights(), "norm.weight is not in the model"),
        (lambda: dict(list(Net().get_weights().items())[:3]), "second.bias is missing"),
        (lambda: list(Net().get_weights().values()), "dict of arrays"),
    ],
)
def test_weights_that_dont_fit_are_refused_whole(weights, fault):
    model = Net()
    before = copy.deepcopy(model)
    with pytest.raises(AssertionError, match=fault):
        model.set_weights(weights())
    assert_same_weights(model, before)


def test_a_sync_blends_parameters_and_batch_statistics():
    source, target = WithBatchNorm(), WithBatchNorm()
    source(paddle.randn([16, 4]) + 3)
    new, old = source.get_weights(), target.get_weights()
    source.sync_weights_to(target, decay=0.25)
    assert new["norm._mean"].any()
    for name, weight in target.get_weights().items():
        np.testing.assert_allclose(weight, 0.25 * old[name] + 0.75 * new[name], atol=1e-6)
    source.sync_weights_to(target)
    assert_same_weights(source, target)


@pytest.mark.parametrize("decay", [0.0, 0.25])
def test_a_recurrent_model_syncs_to_its_copy(decay):
    source, obs = WithLSTM(), paddle.randn([3, 4])
    source.eval()
    target, old = copy.deepcopy(source), source.get_weights()
    source.set_weights({name: weight + 1 for name, weight in old.items()})
    source.sync_weights_to(target, decay)
    source.set_weights({name: weight + 1 - decay for name, weight in old.items()})
    np.testing.assert_allclose(target(obs), source(obs), rtol=1e-5)


def test_a_soft_update_and_its_copy_follow_a_buffer_that_is_assigned_anew():
    source = Net()
    source.first.register_buffer("mean", paddle.zeros([2]))
    target = copy.deepcopy(source)
    parts = source, target, source.soft_update_of(target)
    for source, target, update in parts, copy.deepcopy(parts):
        update(0.5)
        source.first.mean = source.first.mean + 4
        update(0.5)
        assert target.first.mean.tolist() == [2, 2]


def test_a_senseless_sync_is_refused_as_parl_refuses_it():
    model = Net()
    for target, decay in [(model, 0), (Branching(), 0), (Net(5), 0), (Net(), 1.5), (Net(), -0.1)]:
        with pytest.raises(AssertionError):
            model.sync_weights_to(target, decay)


@pytest.mark.parametrize("quantiles", [None, 1, 5])
def test_a_dueling_models_mean_q_is_its_value(quantiles):
    model, obs = QModel(4, 3, dueling=True, quantiles=quantiles), paddle.randn([6, 4])
    q = model(obs)
    assert q.shape == [6, 3, *([quantiles] if quantiles else [])]
    np.testing.assert_allclose(q.mean(1).reshape([6, -1]), model.value_head(model.torso(obs)), atol=1e-6)
    np.testing.assert_allclose(model(obs[0]), q[0], atol=1e-6)


def test_the_nature_network_has_the_papers_layers():
    shapes = [w.shape for name, w in QModel((4, 84, 84), 6, (512,)).get_weights().items() if "weight" in name]
    assert shapes == [(32, 4, 8, 8), (64, 32, 4, 4), (64, 64, 3, 3), (3136, 512), (512, 6)]


@pytest.mark.parametrize("conv", ["auto", "nature", "small", "board"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 7, 7), (3, 40, 61), (1, 66, 97), (2, 5, 90)])
def test_any_image_fits_and_every_pixel_counts(conv, shape):
    model = QModel(shape, 2, (8,), conv=conv)
    model.set_weights({name: np.abs(weight) for name, weight in model.get_weights().items()})  # no dead ReLU
    image = paddle.ones([1, *shape])
    image.stop_gradient = False
    assert (paddle.grad(model(image).sum(), image)[0].numpy() > 0).all()
    assert model(image[0]).shape == [2]
