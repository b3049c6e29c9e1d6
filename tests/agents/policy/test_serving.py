"""A loaded policy in service, and Models that take indices or draw noise as they act."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import onnxruntime
import paddle
import pytest
from gymnasium.spaces import Discrete, MultiDiscrete, Tuple
from paddle import nn

import parlkit
from parlkit import UsageError
from parlkit.algorithms import DQN

from support.envs import Quiz
from support.runs import AUTO, COMPILES, StopAt, assert_same_weights, short_run


@pytest.mark.parametrize("mode", ["compiled", "eager"])
@pytest.mark.parametrize("algorithm", ["dqn", "sac", "hdqn"])
def test_threads_that_share_a_policy_get_the_actions_that_one_would(algorithm, mode):
    run = short_run(algorithm=algorithm, steps=60, lr=0.005, engine="eager", eval_every=0, eval_max_steps=2)
    episodes = np.random.default_rng(0).normal(0, 0.3, (4, 60, run.agent.spaces.obs_dim))

    def serve(agent, observations):
        agent.reset()
        return [agent.predict(obs) for obs in observations]

    expected = [serve(parlkit.load(run, engine=mode), observations) for observations in episodes[:1]]
    alone, shared = parlkit.load(run, engine=mode), parlkit.load(run, engine=mode)  # never called before
    expected += [serve(alone, observations) for observations in episodes[1:]]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            np.testing.assert_array_equal(list(pool.map(partial(serve, shared), episodes)), expected)
    finally:
        sys.setswitchinterval(interval)
    assert len(np.unique(expected)) > 1


@pytest.mark.parametrize("algorithm", ["dqn", "sac", "hdqn"])
def test_an_observation_that_is_not_a_number_gets_no_action(algorithm):
    agent = parlkit.load(short_run(algorithm=algorithm, steps=2, engine="eager", eval_max_steps=2), engine="eager")
    obs = np.zeros(agent.spaces.obs_dim)
    obs[2] = np.nan
    for act in (agent.predict, agent.sample):
        with pytest.raises(UsageError, match=r"obs\[2\] is nan"):
            act(obs)


def test_an_infinite_one_does_only_where_the_normaliser_clips_it():
    clipping, plain = (short_run(steps=2, engine="eager", normalize=mode).agent for mode in ("running", "none"))
    assert clipping.predict([0, np.inf, 0, 0]) == clipping.predict([0, 1e9, 0, 0])
    with pytest.raises(UsageError, match=r"obs\[1\] is inf"):
        plain.predict([0, np.inf, 0, 0])


@pytest.mark.parametrize(("device", "built_on"), [("auto", "gpu"), ("gpu", "gpu"), ("cpu", "cpu")])
@pytest.mark.parametrize("default", ["cpu", "gpu:0"])
def test_loading_builds_on_the_device_and_leaves_the_default_alone(default, device, built_on, monkeypatch):
    run, now, seen = short_run(steps=2, engine="eager"), [default], []

    class Noting(parlkit.models.QModel):
        def __init__(self, obs_dim, act_dim, hidden):
            super().__init__(obs_dim, act_dim, hidden, dueling=True)
            seen.append(now[-1].partition(":")[0])

    monkeypatch.setattr("parlkit.engine.tensors._usable", lambda name: "cpu" if name == "cpu" else "gpu")
    monkeypatch.setattr(paddle, "set_device", now.append)
    monkeypatch.setattr(paddle, "get_device", lambda: now[-1])
    parlkit.load(run, model=Noting, device=device, engine="eager")
    assert (seen, now[-1]) == ([built_on], default)


class Embeds(parlkit.Model):
    takes_indices = True

    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.table, self.head = nn.Embedding(obs_dim, 8), nn.Linear(8, act_dim)

    def forward(self, obs):
        rows = self.table(obs)
        return self.head((rows if obs.ndim == 1 else rows.sum(axis=1)).tanh())


@pytest.mark.parametrize(
    ("space", "questions", "indices"),
    [
        (Discrete(3, start=5), [5, 7], [0, 2]),
        (MultiDiscrete([2, 4]), list(np.array([[0, 3], [1, 1]])), [[0, 5], [1, 3]]),
        (Tuple([Discrete(2), Discrete(3, start=-1)]), [(0, 1), (1, -1)], [[0, 4], [1, 2]]),
    ],
)
def test_a_model_with_an_embedding_gets_indices_and_learns_and_exports(space, questions, indices):
    make = partial(Quiz, space, questions)
    run = short_run(make, model=Embeds, steps=400, lr=0.02, epsilon_end=0.5, eval_every=0, engine=AUTO)
    agent, batch = parlkit.load(run, model=Embeds), np.array(questions)
    assert [agent.predict(question) for question in questions] == list(make().answers)
    columns = tuple(batch.T.copy()) if isinstance(space, Tuple) else (batch,)
    packed = agent.spaces.observations.pack(columns if isinstance(space, Tuple) else batch)
    np.testing.assert_array_equal(agent.encoder(packed), np.array(indices), strict=True)
    if COMPILES:
        session = onnxruntime.InferenceSession(parlkit.export(agent, "policy.onnx")[0])
        feed = {each.name: column for each, column in zip(session.get_inputs(), columns, strict=True)}
        assert session.run(None, feed)[0].tolist() == list(make().answers)


def test_indices_work_offline_and_in_parls_calls():
    options = {"model": Embeds, "updates": 5, "held_out": 0.2, "estimate_updates": 16, "quantiles": None}
    assert np.isfinite(short_run("FrozenLake-v1", "cql-discrete", **options).result["estimate"]["value"])
    algorithm = DQN(Embeds(5, 2))
    assert algorithm.learn([1, 4], [0, 1], [1, 0], [2, 3], [0, 1]) > 0 and algorithm.predict([3]).shape == [1, 2]


def test_a_model_and_observations_that_do_not_go_together_are_explained():
    with pytest.raises(UsageError, match="all Discrete or MultiDiscrete"):
        short_run(model=Embeds)
    with pytest.raises(UsageError, match="set takes_indices = True"):
        short_run("FrozenLake-v1", model=type("Forgot", (Embeds,), {"takes_indices": False}))


class AlwaysNoisy(parlkit.Model):
    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.layer = nn.Linear(obs_dim, act_dim)

    def forward(self, obs):
        return self.layer(obs) + paddle.randn([obs.shape[0], 2])


@pytest.mark.parametrize("mode", ["compiled", "eager"])
def test_a_model_that_draws_as_it_acts_resumes_exactly_whatever_is_evaluated(mode):
    train = partial(
        short_run, model=AlwaysNoisy, steps=120, update_every=8, epsilon_start=0, epsilon_end=0, engine=mode
    )
    train(logdir="run", hooks=[StopAt(75)], eval_every=13)
    assert_same_weights(train(logdir="run", resume=True).agent, train().agent)
