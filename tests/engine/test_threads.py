"""Threads may share a function, and a trace leaves other threads' Paddle alone."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import paddle
import pytest

import parlkit
from parlkit.engine import Engine
from parlkit.engine.tensors import inference
from parlkit.engine.tracing.trace import trace

from support.models import Net, WithDropout
from support.runs import AUTO, needs_compiler, short_run

INPUTS = [np.random.default_rng(seed).normal(size=(1 + seed % 2, 4)).astype(np.float32) for seed in range(80)]


@pytest.fixture(autouse=True)
def _frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("mode", [AUTO, "eager"])
def test_threads_get_what_one_gets_from_the_very_first_call(mode):
    model = WithDropout()

    def act(x):
        with inference(model):
            return model(x)

    alone = list(map(Engine(mode).function(act), INPUTS))
    shared, own = Engine(mode).function(act), Engine(mode).function(act)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda function: list(map(function, INPUTS)), [shared, shared, shared, own]))
    np.testing.assert_equal(results, [alone] * 4)
    assert model.training


def test_a_loaded_policy_serves_four_threads():
    run = short_run("Pendulum-v1", "td3", steps=60, eval_every=0, final_episodes=1)
    alone, shared = parlkit.load(run.path), parlkit.load(run.path)
    observations = [x[0, :3] for x in INPUTS] * 3
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(
            list(pool.map(shared.predict, observations)), list(map(alone.predict, observations))
        )


@needs_compiler
def test_other_threads_use_paddle_during_a_trace():
    model, held, x = Net(), paddle.ones([2]), paddle.to_tensor(INPUTS[0])

    def work():
        layer = paddle.nn.Linear(2, 2)
        with paddle.no_grad():
            held.add_(paddle.zeros([2]))
        layer(model(x)).sum().backward()
        paddle.optimizer.Adam(parameters=layer.parameters()).step()
        return (1 - held[0] * model(x).detach()).numpy(), layer.bias.grad.tolist()

    def traced(x):
        results.append(old.submit(work).result())
        newcomer = threading.Thread(target=lambda: results.append(work()))
        newcomer.start()
        newcomer.join()
        return model(x) * held

    with ThreadPoolExecutor(1) as old:
        results = [old.submit(work).result()]
        program = trace(traced, [((1, 4), np.dtype(np.float32))])
    np.testing.assert_equal(results, [work()] * 3)
    assert [op.kind for op in program.ops] == ["matmul", "add", "tanh", "matmul", "add", "multiply"]


@needs_compiler
def test_another_threads_optimizer_cant_redirect_a_trace():
    """Paddle's optimisers enter this guard at each step, and here one leaves it during the trace."""
    guard = paddle.static.program_guard(paddle.static.default_main_program(), paddle.static.default_startup_program())

    def traced(x):
        other.submit(guard.__exit__, None, None, None).result()
        assert paddle.static.default_main_program() is not outer
        return x.exp()

    outer = paddle.static.default_main_program()
    with ThreadPoolExecutor(1) as other:
        other.submit(guard.__enter__).result()
        program = trace(traced, [((1, 4), np.dtype(np.float32))])
    assert [op.kind for op in program.ops] == ["exp"] and paddle.static.default_main_program() is outer


@needs_compiler
def test_a_trace_leaves_paddles_classes_as_they_were():
    owners = paddle.Tensor, paddle.pir.Value, paddle._C_ops
    before = [dict(vars(owner)) for owner in owners]
    Engine().function(lambda x: x if x.sum() > 0 else -x)(INPUTS[0])
    assert [dict(vars(owner)) for owner in owners] == before
