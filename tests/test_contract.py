"""What holds for every algorithm.

Each gets the same weights on both engines, so the longer runs take the faster one.
"""

import json
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import parlkit
from parlkit.envs.builtin.bitflip import BitFlip
from parlkit.recipes.registry import BUILT_IN
from parlkit.training.logs.metrics import read_metrics

from support.envs import Corridor, Dial, OneState, OneStateBox, Reach
from support.runs import (
    AUTO,
    COMPILES,
    ON_POLICY,
    Q_LEARNERS,
    TEAMS,
    StopAt,
    assert_same_weights,
    for_its_kind,
    fuse_everything,
    needs_compiler,
    needs_onednn,
    recipe_of,
    short_run,
)

ONLINE = [name for name, cls in BUILT_IN.items() if cls.unit == "steps"] + ["munchausen"]
OFFLINE = [f"{name}-{kind}" for name in BUILT_IN if name not in ONLINE for kind in ("discrete", "continuous")]
OFFLINE.remove("td3bc-discrete")


@pytest.fixture(params=ONLINE + OFFLINE)
def algorithm(request):
    return request.param


def resume(algorithm, env=None, **settings):
    env = for_its_kind(algorithm, env) if algorithm in TEAMS else env
    return parlkit.train(recipe_of(algorithm), env, resume=True, quiet=True, **settings)


def load(run, **options):
    name = run.settings.algorithm
    return parlkit.load(run.path, algorithm=None if name in BUILT_IN else recipe_of(name), **options)


def soft_updates(algorithm):
    """Cloning and the on-policy algorithms have no target network."""
    return {} if algorithm.startswith(("bc", *ON_POLICY)) else {"tau": 0.5}


@pytest.fixture
def engine():
    return AUTO


@pytest.fixture
def train(algorithm, engine):
    """100 steps with 20 updates, or offline 40 updates. Eager ones are slow, and few are enough to compare."""
    online = {"steps": 100, "warmup": 16, "update_every": 4, "updates_per_round": 1, "mem_size": 60}
    online = {"steps": 100, "update_every": 16} if algorithm in ON_POLICY else online
    length = (online if algorithm in ONLINE else {"updates": 40}) | {"eval_every": 30, "log_every": 10}
    length |= {"cloning_updates": 15} if algorithm == "cql-continuous" else {}
    return partial(short_run, algorithm=algorithm, engine=engine, eval_max_steps=50, **length)


def first_action(agent, obs, mask=None):
    agent.reset()
    if hasattr(agent, "roster"):
        return agent.predict({"a_1": obs}, None if mask is None else {"a_1": mask})["a_1"]
    return agent.predict(obs, mask)


def steps_to_the_end(agent, cell):
    agent.reset()
    for steps in range(1, 10):
        cell = max(0, cell + (-1, 1, 3)[agent.predict(cell, [1, 1, cell % 2 == 0])])
        if cell >= 6:
            return steps
    return None


@pytest.mark.parametrize(
    ("algorithm", "engine"),
    [*((name, AUTO) for name in ONLINE + OFFLINE), *((name, "eager") for name in ("dqn", "ddpg", "a2c") if COMPILES)],
)
def test_it_learns_a_tiny_task_in_the_envs_own_units(algorithm, engine):
    train = partial(short_run, algorithm=algorithm, engine=engine, eval_every=0)
    if algorithm in ON_POLICY:
        run = train(Dial, hidden=(32,), lr=0.01, steps=4_800, num_envs=8, log_std=-1)
        for sign, (first, second) in Dial.settings.items():
            action = first_action(load(run), np.float32([sign]))
            assert action.tolist() == [pytest.approx(first, abs=1.5), pytest.approx(second, abs=0.1)]
        agent = load(train(Corridor, gamma=0.7, lr=0.02, steps=2_400, num_envs=8, entropy_coef=0.05))
        assert [first_action(agent, cell, [1, 1, cell % 2 == 0]) for cell in (0, 1, 2, 3)] == [2, 1, 2, 1]
    elif algorithm in Q_LEARNERS:  # the shortest legal way down a corridor
        own = {"updates": 1200} if algorithm in OFFLINE else {"steps": 1200, "prioritized": True, "mem_size": 1200}
        own |= {"hidden": (64,), "batch_size": 64} if algorithm == "hdqn" else {}
        run = train(Corridor, gamma=0.7, lr=0.02, final_episodes=10, **own)
        agent = load(run)
        if algorithm == "hdqn":  # it learns to choose a subgoal only where its options start
            assert [steps_to_the_end(agent, cell) for cell in (0, 1, 2)] == [3, 3, 2]
        else:
            assert [first_action(agent, cell, [1, 1, cell % 2 == 0]) for cell in (2, 3, 4, 5)] == [2, 1, 2, 1]
        assert run.result["success_rate"] == 1
    else:
        online = {"steps": 1000, "warmup": 400, "actor_lr": 5e-3, "prioritized": True, "mem_size": 1000}
        own = {
            "maddpg": {"steps": 2000, "warmup": 400, "actor_lr": 5e-3, "mem_size": 2000, "epsilon_steps": 1000},
            "bc-continuous": {"updates": 600},
            "iql-continuous": {"updates": 600, "actor_lr": 5e-3},
            "td3bc-continuous": {"updates": 600, "actor_lr": 5e-3, "q_weight": 2.5},
            "cql-continuous": {"updates": 600, "actor_lr": 5e-3, "cloning_updates": 50, "cloning_weight": 0},
        }.get(algorithm, online | {"batch_size": 64})  # a critic's batch norm is noisy over 16 rows
        run = train(Dial, hidden=(32, 32), lr=0.02, **own)
        for sign, (first, second) in Dial.settings.items():
            action = first_action(load(run), np.float32([sign]))
            assert action.tolist() == [pytest.approx(first, abs=1.5), pytest.approx(second, abs=0.1)]
    assert run.result["engine"] == run.settings.engine


def goal_env(algorithm):
    return partial(BitFlip, 8) if algorithm in Q_LEARNERS else Reach


@pytest.mark.parametrize("algorithm", [name for name in ONLINE if name not in ("hdqn", *ON_POLICY, *TEAMS)])
def test_hindsight_turns_itself_on_and_solves_a_sparse_task(algorithm):
    options = {
        "hidden": (64, 64),
        "batch_size": 64,
        "lr": 5e-3,
        "gamma": 0.8,
        "update_every": 1,
        "updates_per_round": 1,
    }
    options |= {"steps": 3500, "tau": 1} if algorithm in Q_LEARNERS else {"steps": 1800, "tau": 0.05}
    run = short_run(goal_env(algorithm), algorithm, mem_size=3500, eval_every=0, final_episodes=30, **options)
    assert run.result["success_rate"] >= 0.9


@pytest.mark.parametrize("algorithm", [*ONLINE, *(name for name in OFFLINE if not name.startswith("bc"))])
@pytest.mark.parametrize(("ending", "value"), [("truncated", 10), ("terminated", 1 / (1 - 0.9 * 0.8))])
def test_a_time_limit_is_not_an_end(algorithm, ending, value):
    env = partial(OneState if algorithm in Q_LEARNERS else OneStateBox, 5, ending)
    if algorithm in ON_POLICY:
        run = short_run(env, algorithm, gamma=0.9, lr=0.03, steps=6_000, num_envs=8, eval_every=0)
        assert read_metrics(run.path / "metrics.csv")[-2]["train/value"] == pytest.approx(
            value, abs=0.2 if ending == "truncated" else 1.0
        )
        return
    own = {"kappa": 10} if algorithm in Q_LEARNERS and algorithm not in ("iql-discrete", "qmix") else {"tau": 0.2}
    own |= {"expectile": 0.5} if algorithm.startswith("iql") else {"min_q_weight": 0} if "cql" in algorithm else {}
    own |= {"alpha": 0, "learn_alpha": False} if algorithm == "sac" else {}
    own |= {"option_steps": 1, "updates_per_round": 1} if algorithm == "hdqn" else {}
    own |= {"cloning_updates": 0} if algorithm == "cql-continuous" else {}
    length = 1500 if ending == "truncated" else 750  # a shorter horizon is learned sooner
    own |= {"updates": length} if algorithm in OFFLINE else {"steps": length, "update_every": 1}
    own |= {} if algorithm == "maddpg" else {"n_step": 1}
    run = short_run(env, algorithm, gamma=0.9, lr=0.03, eval_every=0, **own)
    assert run.result["engine"] == AUTO  # after many changes of the values' units
    assert run.agent.update().q / (2 if algorithm == "qmix" else 1) == pytest.approx(
        value, abs=0.2 if ending == "truncated" else 0.8
    )


def test_a_seed_decides_the_weights_whatever_else_goes_on(train):
    class DrawsFromGlobalNumPy(parlkit.Hook):
        def on_update(self, run, stats):
            np.random.random()

    first = train().agent
    assert_same_weights(
        first, train(eval_every=11, log_every=7, checkpoint_every=13, hooks=[DrawsFromGlobalNumPy()]).agent
    )
    other = train(seed=1).agent.get_weights()
    learned = {name: weight for name, weight in first.get_weights().items() if ".support." not in name}
    assert not any(np.array_equal(weight, other[name]) for name, weight in learned.items())


@pytest.mark.parametrize(
    ("engine", "num_envs", "stops"), [("compiled", 1, (10, 67)), ("eager", 4, (10, 27, 46, 67, 89))], ids=str
)
def test_stops_and_resumes_equal_an_unbroken_run(train, algorithm, num_envs, stops):
    """The stops are in percent. Several envs have goals, so that the hindsight memory is resumed too."""
    env = goal_env(algorithm) if num_envs > 1 and algorithm in ONLINE else None
    options = {"env": env} | soft_updates(algorithm) | ({"lagrange_thresh": 1} if algorithm == "cql-continuous" else {})
    if algorithm in ON_POLICY:
        options |= {"num_envs": num_envs} | ({} if algorithm in TEAMS else {"frame_stack": 2})
    elif algorithm == "maddpg":
        options |= {"num_envs": num_envs, "epsilon_steps": 80}
    elif algorithm in ONLINE:
        options |= {"num_envs": num_envs, "prioritized": num_envs > 1, "hold_exponent": 1.5}
        noise = {"noise": 0.3, "noise_kind": "ou", "epsilon": 0.1}
        options |= {"epsilon_steps": 80} if algorithm in Q_LEARNERS else noise
    whole = train(logdir="whole", **options)
    first, *later = (whole.steps * percent // 100 for percent in (*stops, 100))
    train(logdir="parts", hooks=[StopAt(first)], **options)
    for stop in later:  # with no setting given again
        parts = resume(algorithm, env, logdir="parts", hooks=[StopAt(stop)])
    np.testing.assert_equal(parts.agent.get_state(), whole.agent.get_state())
    assert Path("parts/config.json").read_text() == Path("whole/config.json").read_text()
    assert parts.result["return_mean"] == whole.result["return_mean"]


@needs_onednn
def test_on_onednn_it_learns_the_same_and_resumes_exactly(train, algorithm, monkeypatch):
    options = {"lr": 1e-4, "threads": 2, "eval_every": 0} | soft_updates(algorithm)
    plain = train(**options)
    staged = fuse_everything(monkeypatch)
    whole = train(**options)
    train(logdir="parts", hooks=[StopAt(whole.steps * 2 // 3)], **options)
    np.testing.assert_equal(resume(algorithm, logdir="parts").agent.get_state(), whole.agent.get_state())
    assert staged
    for name, weight in plain.agent.get_weights().items():
        np.testing.assert_allclose(whole.agent.get_weights()[name], weight, atol=1e-6)


@needs_compiler
def test_a_run_moves_between_engines(train, algorithm):
    whole = train(lr=1e-4, engine="eager")
    first = train(lr=1e-4, logdir="run", engine="eager", hooks=[StopAt(whole.steps * 5 // 8)])
    middle = resume(algorithm, logdir="run", engine="compiled", hooks=[StopAt(whole.steps * 7 // 8)])
    moved = resume(algorithm, logdir="run", engine="eager")
    assert middle.settings.engine == "compiled" and first.agent.updates < middle.agent.updates < moved.agent.updates
    assert json.loads(Path("run/result.json").read_text())["engine"] == "eager"
    for name, weight in whole.agent.get_weights().items():
        np.testing.assert_allclose(moved.agent.get_weights()[name], weight, atol=1e-6)


def exported(path, inputs):
    return onnxruntime.InferenceSession(path).run(None, inputs)[0]


def test_a_loaded_and_an_exported_policy_act_as_the_trained_one(train, algorithm):
    run, tag = train(lr=0.01), ".a_1" if algorithm in TEAMS else ""
    agent, trained = load(run), run.agent.policies()[tag] if tag else run.agent
    observations = np.random.default_rng(0).normal(0, 0.2, (100, trained.spaces.obs_dim)).astype(np.float32)
    run.agent.reset()
    expected = trained.act(observations)
    for each in agent, load(run, engine="eager"):
        np.testing.assert_allclose([first_action(each, obs) for obs in observations], expected, atol=1e-5)
    sampled = [agent.sample({"a_1": obs})["a_1"] if tag else agent.sample(obs) for obs in observations]
    assert all(map(trained.spaces.action.contains, sampled))
    if not COMPILES:  # which ONNX needs
        assert all(path.exists() for path in parlkit.export(agent, "policy", "paddle"))
        return
    parlkit.export(agent, "policy.onnx")
    if run.settings.algorithm == "hdqn":
        subgoals = exported("policy.meta.onnx", {"obs": observations, "mask": ~agent.subgoals.holding(observations)})
        actions = exported("policy.controller.onnx", {"obs.state": observations, "obs.subgoal": subgoals})
    else:
        actions = exported(f"policy{tag}.onnx", {"obs": observations})
    np.testing.assert_allclose(actions, expected, atol=1e-5)
