"""Categorical heads, and the critics that have them."""

import numpy as np
import paddle
import pytest

from parlkit import UsageError
from parlkit.models import ActorCritic, Categorical, CategoricalHead, QModel

RNG = np.random.default_rng(0)
OBS, ACTION = (paddle.to_tensor(RNG.normal(size=(32, width)), "float32") for width in (3, 2))


def peaked_at(value):
    head = CategoricalHead(3, radius=5)
    head.linears[0].bias.set_value(np.float32(-2 * (np.linspace(-5, 5, 51) - value) ** 2))
    return head


def test_the_mean_weighs_each_bin_by_its_probability():
    logits = paddle.to_tensor([[[1.0, 1, 2], [8, 1, 1]]]).log()
    mean = Categorical(logits, paddle.to_tensor([-1.0, 0, 1])).mean()
    np.testing.assert_allclose(mean.numpy(), [[0.25, -0.7]], atol=1e-6)


@pytest.mark.parametrize("ends", [(-9, 9), (0, 4), (-1, 12)])
def test_moving_the_bins_keeps_the_values(ends):
    head = peaked_at(2)
    before = head(OBS).mean().numpy()
    head.move(*ends)
    assert head.ends() == pytest.approx(ends)
    np.testing.assert_allclose(head(OBS).mean().numpy(), before, atol=0.02)


@pytest.mark.parametrize("layer_norm", [False, True])
def test_rescaling_the_weights_undoes_their_growth_and_changes_no_output(layer_norm):
    model = ActorCritic(3, 2, (16, 16), bins=11, layer_norm=layer_norm, actor_layer_norm=True)

    def outputs():
        (values,) = model.distributions(OBS, ACTION, beside=(-OBS, ACTION))
        return np.hstack([values.logits.numpy()[:, 0], model.policy(OBS).numpy()])

    layers = [model.actor.torso[0], model.critics[0].torso[0]]
    for layer in layers:
        layer.weight.set_value(3 * layer.weight.numpy())
    before = outputs()
    model.rescale_weights()
    np.testing.assert_allclose(outputs(), before, atol=1e-3)
    assert [np.linalg.norm(layer.weight.numpy(), axis=0).mean() for layer in layers] == pytest.approx([1, 1])

    layers[1].weight.set_value(0 * layers[1].weight.numpy())
    model.rescale_weights()
    assert not layers[1].weight.numpy().any()


def test_a_critics_value_of_a_row_does_not_depend_on_the_other_rows():
    model = ActorCritic(3, 2, (16, 16), bins=11)
    model.distributions(OBS, ACTION, beside=(OBS + 5, ACTION))
    np.testing.assert_allclose(
        model.value(OBS[:1], ACTION[:1]).numpy(), model.value(OBS, ACTION).numpy()[:1], atol=1e-6
    )


@pytest.mark.parametrize(("options", "words"), [({"bins": 3}, "at least 8"), ({"bins": 9, "quantiles": 4}, "bins or")])
def test_bins_that_cannot_work_are_refused(options, words):
    with pytest.raises(UsageError, match=words):
        QModel(3, 2, **options)
