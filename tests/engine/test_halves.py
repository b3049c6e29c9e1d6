"""With two threads, a large actor-critic step runs as two halves, and learns what the whole batch would."""

import threading

import numpy as np
import paddle
import pytest

from parlkit import Batch
from parlkit.algorithms import DDPG, SAC, TD3
from parlkit.engine import Adam, Engine, halves
from parlkit.engine.session import Session
from parlkit.models import ActorCritic

from support import needs_compiler

pytestmark = needs_compiler


@pytest.fixture(autouse=True)
def helped(monkeypatch):
    """Any size is halved, and each run on another thread is noted."""
    runs, run = [], Session.run

    def noted(session, steady=False):
        runs.extend([session] * (threading.current_thread() is not threading.main_thread()))
        return run(session, steady)

    monkeypatch.setattr(halves, "_LEAST_PRODUCTS", 0)
    monkeypatch.setattr(Session, "run", noted)
    return runs


def batches(size):
    rng = np.random.default_rng(0)
    shapes = (size, 3), (size, 2), size, size, (size, 3)
    return [Batch(*(rng.random(s, np.float32) for s in shapes), weight=rng.random(size, np.float32)) for _ in range(6)]


@pytest.mark.parametrize("cls", [DDPG, TD3, SAC])
def test_two_threads_give_the_statistics_and_weights_of_one(cls, helped):
    def trained(threads):
        paddle.seed(0)
        model = ActorCritic(3, 2, (16,), twin=cls is not DDPG, gaussian=cls is SAC)
        algorithm = cls(
            model, engine=Engine("compiled", threads), adam_epsilon=1e-5, **({} if cls is DDPG else {"seed": 0})
        )
        stats = algorithm.update_many(batches(8)) + algorithm.update_many(batches(9))  # an odd batch stays whole
        return np.hstack([part for each in stats for part in each if part is not None]), algorithm.get_weights()

    stats, weights = trained(1)
    assert not helped
    halved_stats, halved_weights = trained(2)
    assert len(set(helped)) == 2
    np.testing.assert_allclose(halved_stats, stats, atol=1e-5)
    for name, weight in weights.items():
        np.testing.assert_allclose(halved_weights[name], weight, atol=1e-6)


@pytest.mark.parametrize("marked", [False, True])
def test_a_loss_that_is_unmarked_or_mixes_its_rows_stays_whole(marked, helped):
    layer = paddle.nn.Linear(1, 1, weight_attr=paddle.nn.initializer.Constant(1))

    def loss(x):
        return layer(x - x.mean() if marked else x).square().mean()

    step = Engine("compiled", 2).minimize(halves.rowwise(loss) if marked else loss, layer.parameters(), Adam(0.0))
    x = np.float32([[-3], [-1], [1], [3]])
    step(x)
    helped.clear()
    assert step(x) == 5 and not helped
