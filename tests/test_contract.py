"""What holds for every algorithm, on both engines."""

import json
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest

import parlkit
from parlkit.recipes.settings import ALGORITHMS
from parlkit.training.export import export

from support import StopAt, assert_same_weights, short_run
from support.envs import Corridor, OneState

pytestmark = pytest.mark.parametrize("algorithm", ALGORITHMS)


@pytest.fixture(params=["compiled", "eager"])
def train(algorithm, request):
    return partial(short_run, algorithm=algorithm, engine=request.param)


def observations(count=100):
    return np.random.default_rng(0).normal(0, 0.2, (count, 4)).astype(np.float32)


def test_it_learns_the_shortest_legal_way_down_a_corridor(train):
    run = train(Corridor, steps=1200, gamma=0.7, lr=0.02, prioritized=True, mem_size=1200, final_episodes=10)
    agent = parlkit.load(run.path)
    assert run.result["success_rate"] == 1 and run.result["engine"] == run.settings.engine
    assert [agent.predict(cell, [1, 1, cell % 2 == 0]) for cell in (2, 3, 4, 5)] == [2, 1, 2, 1]


@pytest.mark.parametrize(("ending", "value"), [("truncated", 10), ("terminated", 1 / (1 - 0.9 * 0.8))])
def test_a_time_limit_is_not_an_end(algorithm, ending, value):
    env = partial(OneState, 5, ending)
    run = short_run(env, algorithm, steps=3000, gamma=0.9, lr=0.03, n_step=1, update_every=1, kappa=10, eval_every=0)
    q = parlkit.load(run.path).q_values(np.zeros((1, 2))).max()
    assert q == pytest.approx(value, abs=0.2 if ending == "truncated" else 0.8)


def test_a_seed_decides_the_weights_whatever_else_goes_on(train):
    class DrawsFromGlobalNumPy(parlkit.Hook):
        def on_step(self, run, step):
            np.random.random()

    first = train().agent
    assert_same_weights(
        first, train(eval_every=30, log_every=7, checkpoint_every=90, hooks=[DrawsFromGlobalNumPy()]).agent
    )
    assert not np.array_equal(first.get_weights()["head.bias"], train(seed=1).agent.get_weights()["head.bias"])


@pytest.mark.parametrize("num_envs", [1, 4])
def test_five_stops_and_resumes_equal_an_unbroken_run(train, algorithm, num_envs):
    options = {"num_envs": num_envs, "prioritized": num_envs > 1, "tau": 0.5, "epsilon_steps": 250}
    whole = train(logdir="whole", **options)
    train(logdir="parts", hooks=[StopAt(30)], **options)
    for stop in (77, 140, 201, 263, 300):  # with no setting given again
        parts = parlkit.train(algorithm, logdir="parts", resume=True, quiet=True, hooks=[StopAt(stop)])
    np.testing.assert_equal(parts.agent.get_state(), whole.agent.get_state())
    assert Path("parts/config.json").read_text() == Path("whole/config.json").read_text()
    assert parts.result["return_mean"] == whole.result["return_mean"]


def test_a_run_moves_between_engines(train, algorithm):
    whole = train(lr=1e-4)
    train(lr=1e-4, logdir="run", hooks=[StopAt(280)])
    other = {"compiled": "eager", "eager": "compiled"}[whole.settings.engine]
    moved = parlkit.train(algorithm, logdir="run", resume=True, engine=other, quiet=True)
    assert json.loads(Path("run/result.json").read_text())["engine"] == other
    for name, weight in whole.agent.get_weights().items():
        np.testing.assert_allclose(moved.agent.get_weights()[name], weight, atol=1e-6)


def test_a_loaded_and_an_exported_policy_act_as_the_trained_one(train):
    run = train(lr=0.01)
    agent, env = parlkit.load(run.path, engine=run.settings.engine), gymnasium.make("CartPole-v1")
    expected = run.agent.act(observations())
    agent.reset()
    assert [agent.predict(obs) for obs in observations()] == expected.tolist()
    assert all(env.action_space.contains(agent.sample(obs)) for obs in observations())
    export(agent, Path("policy.onnx"))
    np.testing.assert_array_equal(
        onnxruntime.InferenceSession("policy.onnx").run(None, {"obs": observations()})[0], expected
    )
