"""Policies with memory, from the flag to the export."""

import copy
import pickle
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from paddle import nn

import parlkit
from parlkit import History, Model, UsageError, __version__, datasets
from parlkit.algorithms import DQN
from parlkit.distributed.rollout_worker import RolloutWorker, pack_for_rollouts
from parlkit.envs import EnvSource
from parlkit.models import QModel, Recurrent
from parlkit.tree import batch_of_one

from support.envs import Clinic, Reach, Recall
from support.logs import log_play
from support.runs import (
    ON_POLICY,
    Q_LEARNERS,
    ROOT,
    StopAt,
    assert_compiled,
    needs_compiler,
    recipe_of,
    run_python,
    short_run,
)

ALL = ["dqn", "qrdqn", "munchausen", "ddpg", "td3", "sac", "ppo", "a2c"]


def recall_for(algorithm):
    return partial(Recall, continuous=algorithm not in (*Q_LEARNERS, *ON_POLICY))


def train(algorithm="dqn", env=None, **settings):
    own = {"recurrent": "gru", "recurrent_size": 8, "sequence_length": 4, "steps": 70, "eval_every": 0}
    own |= {"engine": "eager"} | ({} if algorithm in ON_POLICY else {"burn_in": 1})
    return short_run(env or recall_for(algorithm), algorithm, **own | settings)


class Remembering(Model):
    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.memory = Recurrent(nn.LSTMCell(16 + act_dim, 16), nn.Linear(obs_dim, 16), last_action=act_dim)
        self.head = nn.Linear(16, act_dim)

    def forward(self, obs):
        return self.head(self.memory(obs))


@needs_compiler
@pytest.mark.parametrize("algorithm", ALL)
def test_it_learns_what_only_memory_can_and_runs_compiled(algorithm):
    """A policy with no memory gets 0.5."""
    own = (
        {"steps": 3_000, "num_envs": 8}
        if algorithm in ON_POLICY
        else {"steps": 1_200, "warmup": 400, "mem_size": 1_500}
    )
    own |= (
        {"tau": 0.1, "actor_lr": 1e-3, "warmup": 600, "update_every": 2} if algorithm in ("ddpg", "td3", "sac") else {}
    )
    own |= {"update_every": 1} if algorithm == "td3" else {}  # its actor takes every second update
    wider = {"recurrent_size": 32, "hidden": (32, 32), "sequence_length": 6}
    wider |= {"update_every": 96, "sequence_length": 8} if algorithm in ON_POLICY else {"batch_size": 96}
    with assert_compiled():
        run = train(algorithm, engine="compiled", lr=0.01, gamma=0.8, final_episodes=1, **wider | own)
        agent = parlkit.load(run.path, algorithm=recipe_of(algorithm))
        assert parlkit.evaluate(agent, recall_for(algorithm), 20).mean > 0.9


@needs_compiler
def test_a_users_model_learns_and_is_loaded():
    own = {"steps": 1_200, "warmup": 400, "mem_size": 1_500, "lr": 0.01, "recurrent": "own", "sequence_length": 4}
    with assert_compiled():
        run = parlkit.train("dqn", Recall, model=Remembering, batch_size=32, update_every=2, quiet=True, **own)
    assert parlkit.evaluate(parlkit.load(run.path, model=Remembering), Recall, 20).mean == 1


@needs_compiler
@pytest.mark.parametrize(("algorithm", "cell"), [("dqn", "lstm"), ("sac", "gru"), ("ppo", "lstm")])
def test_both_engines_give_the_same_weights(algorithm, cell):
    eager, compiled = (
        train(algorithm, recurrent=cell, last_action=True, lr=1e-4, engine=engine).agent.get_weights()
        for engine in ("eager", "compiled")
    )
    for name, weight in eager.items():
        np.testing.assert_allclose(compiled[name], weight, atol=1e-5)


@pytest.mark.parametrize("algorithm", ["dqn", "sac", "ppo"])
def test_evaluating_changes_no_training_state_and_a_resume_in_mid_episode_is_exact(algorithm):
    options = {"num_envs": 3, "last_action": True, "steps": 99}
    options |= {} if algorithm == "ppo" else {"prioritized": True, "mem_size": 60}
    whole = train(algorithm, **options)
    stopped = train(algorithm, logdir="parts", hooks=[StopAt(66)], eval_every=10, **options)
    assert stopped.agent.get_state()["recurrent"].any()
    parts = parlkit.train(algorithm, recall_for(algorithm), logdir="parts", resume=True, quiet=True)
    np.testing.assert_equal(parts.agent.get_state(), whole.agent.get_state())


@pytest.mark.parametrize("algorithm", ["dqn", "qrdqn", "sac"])
def test_padding_changes_no_loss(algorithm):
    """Past an env's newest step, a sequence repeats that step."""
    agent = train(algorithm, steps=60, n_step=2).agent
    memory = agent.memory
    batch = memory.get(np.array([len(memory) - 3, 5]), 0.9)
    obs = agent.policy.encoded(batch.obs)
    batch = batch._replace(obs=obs, next_obs=replace(obs, rows=batch.next_obs.rows))
    padding = np.zeros((obs.length, 2), bool)
    padding[1 + 3 :, 0] = True

    def stats_with(rows):
        changed = np.where(rows.reshape(-1, 1), np.float32(7), obs.obs)
        inputs = {name: replace(getattr(batch, name), obs=changed) for name in ("obs", "next_obs")}
        return tuple(copy.deepcopy(agent.alg).update(batch._replace(**inputs)))

    np.testing.assert_equal(stats_with(padding), plain := stats_with(padding & False))
    assert stats_with(np.roll(padding, -2, axis=0))[0] != plain[0]


def test_the_loss_is_the_flat_one_with_a_target_network_that_has_a_state_of_its_own():
    model = QModel(1, 2, (4,), recurrent="gru", recurrent_size=3)
    algorithm = DQN(model, double_q=True, engine="eager")
    algorithm.target_model.set_weights({name: 1 - array for name, array in model.get_weights().items()})
    history = History(np.float32([[1], [-2], [3]]), np.zeros((3, 3), np.float32), np.ones((3, 1, 1), np.float32))
    q, target_q = (algorithm.engine.function(network)(history) for network in (model, algorithm.target_model))
    errors = np.float32([1, 2]) + 0.5 * target_q[[1, 2], q[1:].argmax(axis=1)] - q[[0, 1], [1, 0]]
    batch = parlkit.Batch(history[:2], np.array([1, 0]), np.float32([1, 2]), np.float32([0.5, 0.5]), history[1:])
    stats = algorithm.update(batch)
    np.testing.assert_allclose(stats.td_error, errors, atol=1e-6)
    assert stats.loss == pytest.approx(np.square(errors).mean())


class FirstRatios(parlkit.Hook):
    def __init__(self):
        self.kl = []

    def on_update(self, run, stats):
        self.kl.append(stats.approx_kl)


@pytest.mark.parametrize("mode", list(gymnasium.vector.AutoresetMode))
@pytest.mark.parametrize("env", [Recall, Clinic])
def test_before_the_first_step_of_an_update_every_ratio_is_1(env, mode):
    vector = partial(gymnasium.vector.SyncVectorEnv, [env] * 3, autoreset_mode=mode)
    options = {"epochs": 1, "batch_size": 32, "lr": 0.1, "steps": 200, "last_action": True, "num_envs": 3}
    train("ppo", vector, hooks=[hook := FirstRatios()], **options)
    assert len(hook.kl) >= 4
    assert max(hook.kl) < 1e-7


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
def test_the_learner_stores_the_states_in_which_its_actor_acted(algorithm):
    learner, worker = train(algorithm, steps=2, last_action=True).agent, RolloutWorker()
    packed = pack_for_rollouts(learner, EnvSource(Recall), np.random.SeedSequence(0))
    worker.start(__version__, packed, 1, 1.0, {"size": 2, "seed": 0})
    learner.set_weights({name: 0 * array for name, array in learner.get_weights().items()})
    for step, _ in pickle.loads(worker.rollout(4, 0, None)).steps:
        learner.observe(step)
    stored = learner.memory.get_state()["arrays"]["next_state" if algorithm == "ppo" else "state"][-2:]
    assert stored[:, :8].all()
    np.testing.assert_array_equal(stored, worker._agent.get_state()["recurrent"])


def episodes_of(agent, count=3, steps=4):
    """Random observations: for each step, a list with one for each episode."""
    space = agent.spaces.observation
    space.seed(0)
    return [[space.sample() for _ in range(count)] for _ in range(steps)]


def test_predict_act_and_a_caller_that_owns_the_state_agree():
    agent = train("sac", "Pendulum-v1", last_action=True, lr=0.05).agent
    observations, state, expected = np.array(episodes_of(agent)), None, []
    for obs in observations:
        action, state = agent.step(obs, state)
        expected.append(action)
    expected = np.array(expected)
    assert (expected[-1] != agent.step(observations[-1])[0]).all()
    agent.reset()
    np.testing.assert_array_equal([agent.act(obs) for obs in observations], expected)
    for episode in range(3):
        agent.reset()
        actions = []
        for obs in observations[:, episode]:
            actions.append(agent.predict(obs))
            other = threading.Thread(target=agent.predict, args=[-obs])
            other.start()
            other.join()
        np.testing.assert_allclose(actions, expected[:, episode], atol=1e-5)
    with pytest.raises(UsageError, match=r"give \(3, 17\)"):
        agent.step(observations[0], state[:1])


def test_sample_carries_the_state_in_a_loop_that_observes_nothing():
    agent = parlkit.load(train("ddpg", "Pendulum-v1", noise=0.0, epsilon=0.0, warmup=0, steps=8).path)
    observations = np.array(episodes_of(agent))[:, 0]
    np.testing.assert_allclose([agent.sample(x) for x in observations], [agent.predict(x) for x in observations])


class Pictures(Recall):
    observation_space = spaces.Dict(picture=spaces.Box(0, 255, (8, 8, 3), np.uint8), signal=spaces.Discrete(2))

    def show(self, sign):
        obs, info = super().show(sign)
        return {"picture": np.full((8, 8, 3), 100 + 100 * sign, np.uint8), "signal": obs["signal"]}, info


@needs_compiler
@pytest.mark.parametrize(
    ("algorithm", "env", "cell"), [("qrdqn", Pictures, "lstm"), ("sac", "Pendulum-v1", "gru"), ("ppo", Clinic, "gru")]
)
def test_an_export_takes_the_state_and_returns_the_next(algorithm, env, cell):
    agent = train(algorithm, env, recurrent=cell, last_action=True).agent
    assert all(path.exists() for path in parlkit.export(agent, "policy", "paddle"))
    parlkit.export(agent, "policy.onnx")
    session, state = onnxruntime.InferenceSession("policy.onnx"), None
    feed = {"state": np.zeros((1, session.get_inputs()[-1].shape[1]), np.float32)}
    feed |= {"mask": np.ones((1, 3), bool)} if agent.masked else {}
    for (obs,) in episodes_of(agent, 1):
        state = agent.step(batch_of_one(obs), state, feed.get("mask"))[1]
        feed |= {leaf.name: leaf.read(batch_of_one(obs)) for leaf in agent.spaces.observations.leaves}
        (feed["state"],) = session.run(["next_state"], feed)
        for columns in slice(8), slice(-agent.spaces.act_dim, None):  # a critic's part is left out
            np.testing.assert_allclose(feed["state"][:, columns], state[:, columns], atol=1e-4)


@needs_compiler
def test_the_example_serves_an_export_without_parlkit():
    agent = train("ppo", "CartPole-v1").agent
    parlkit.export(agent, "policy.onnx")
    out, _ = run_python(ROOT / "examples/recurrent/serve.py", "policy.onnx", "CartPole-v1")
    env, length, ended = gymnasium.make("CartPole-v1"), 0, False
    obs, _ = env.reset(seed=0)
    agent.reset()
    while not ended:
        (obs, _, ended, *_), length = env.step(agent.predict(obs)), length + 1
    assert out.splitlines()[0] == f"Episode 1: return {length}"
    assert "import parlkit" not in (ROOT / "examples/recurrent/serve.py").read_text()


def test_a_collected_random_action_is_the_next_steps_last_action():
    agent = train("sac", "Pendulum-v1", last_action=True).agent
    choose, carries = agent.policy.choose, []
    agent.policy.choose = lambda obs, carry, *rest: carries.append(carry[0, -1]) or choose(obs, carry, *rest)
    parlkit.collect(agent, "data.hdf5", transitions=5, epsilon=1, env="Pendulum-v1", quiet=True)
    taken = next(datasets.load("data.hdf5").steps()).action[:-1, 0]
    assert carries == pytest.approx([0, *taken / 2])


def test_logged_episodes_get_their_states_and_a_run_starts_from_anothers_weights():
    first = train("dqn", "CartPole-v1", recurrent="lstm")
    log = log_play("CartPole-v1")
    size = 2 * len(datasets.load(log))
    agent = short_run("CartPole-v1", init_from=first.path, data=log, mem_size=size, steps=2, engine="eager").agent
    arrays = agent.memory.get_state()["arrays"]
    assert not arrays["continues"][1:200].all()
    for row in range(200):
        assert arrays["state"][row].any() == arrays["continues"][row] == (row > 0 and arrays["acted"][row - 1])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"frame_stack": 2}, "Leave out --frame_stack"),
        ({"recurrent": "own"}, "add --model"),
        ({"model": Remembering, "recurrent": None}, "Use --recurrent own"),
        ({"model": "support.models:Net"}, "has no Recurrent layer"),
        ({"algorithm": "sac", "env": Reach}, "--her off"),
        ({"algorithm": "hdqn", "env": "parlkit/KeyDoor-v0"}, "h-DQN has no recurrent"),
        ({"algorithm": "ppo", "sequence_length": 5}, "multiple of 5"),
        ({"sequence_length": 17}, "Raise --batch_size"),
    ],
)
def test_what_cannot_work_is_refused_before_a_run_begins(settings, message):
    with pytest.raises(UsageError, match=message):
        train(logdir="run", **settings)
    assert not Path("run").exists()
