"""Functions and losses take and return trees, on both engines."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import paddle
import pytest

from parlkit import UsageError
from parlkit.data import Batch, History
from parlkit.engine import SGD, Engine

from support.runs import AUTO, COMPILES

X, Y = np.array([1, 2], np.float32), np.array([10, 20], np.float32)


@pytest.fixture(params=[AUTO, "eager"])
def engine(request):
    return Engine(request.param)


def test_a_loss_takes_a_batch_with_extras_and_returns_a_tree(engine):
    weight = paddle.to_tensor([0.0], stop_gradient=False)

    def loss(batch):
        assert batch.weight is None
        gain = weight * (batch.reward - batch.extras["cost"])
        return {"loss": -gain.sum(), "more": (None, {"place": batch.obs["place"]})}

    step = engine.minimize(loss, [weight], SGD(1.0))
    for cost in (X, 2 * X, X.astype(np.float64)):
        result = step(Batch({"place": cost}, X, Y, X, None, extras={"cost": cost}))
        np.testing.assert_equal(result["more"], (None, {"place": cost}))
    assert weight.item() == 27 + 24 + 27 and result["loss"] == -51 * 27
    assert step.compiled == (COMPILES and engine.mode != "eager")


def test_the_same_arrays_in_another_nesting_get_another_graph(engine):
    def difference(first, second=None):
        if isinstance(first, dict):
            return first["a"] - first["b"]
        return first[0] * first[1] if second is None else first + second

    function = engine.function(difference)
    calls = [([{"a": X, "b": Y}], X - Y), ([X, Y], X + Y), ([{"b": X, "a": Y}], Y - X), ([(X, Y)], X * Y)]
    for arguments, expected in calls + calls[::-1]:
        np.testing.assert_array_equal(function(*arguments), expected)


def test_what_an_arguments_class_holds_is_not_frozen(engine):
    class Scaled(NamedTuple):
        x: np.ndarray

    Scaled.gain = 1.0
    function = engine.function(lambda given: given.x * given.gain)
    function(Scaled(X))
    Scaled.gain = 3.0
    np.testing.assert_array_equal(function(Scaled(X)), 3 * X)


def test_histories_share_tensors_and_results_only_if_they_have_the_same_sequences(engine):
    def shared(batch):
        one, other = batch.obs, batch.next_obs
        assert not one.results
        one.results[0] = one.obs
        return one.obs * (one.obs is other.obs) + other.obs * len(other.results)

    function, history = engine.function(shared), History(X, X, results={1: "stale"})
    for other, expected in [(history, 2 * X), (replace(history, obs=Y), 0 * X), (history, 2 * X)]:
        np.testing.assert_array_equal(function(Batch(history[[0]], X, X, X, other[[1]])), expected)


def test_another_burn_in_gets_another_graph_and_a_history_can_be_returned(engine):
    function = engine.function(lambda given: History(given.obs + given.burn_in, given.state, burn_in=given.burn_in))
    for burn_in in (0, 1, 2, 1):
        result = function(History(X, Y, burn_in=burn_in))
        np.testing.assert_equal((result.obs, result.state, result.burn_in), (X + burn_in, Y, burn_in))


def test_what_is_no_tree_of_numbers_is_refused(engine):
    with pytest.raises(UsageError, match="Expected numbers"):
        engine.function(lambda given: given["x"])({"x": X, "name": "left"})
    for result in (lambda x: None, lambda x: (x, {"count": 2})):
        with pytest.raises(UsageError, match="must return a tensor"):
            engine.function(result)(X)
