import copy
from functools import partial

import gymnasium
import numpy as np
import onnxruntime
import paddle
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from paddle import nn

import parlkit
from parlkit import Spaces, Step, UsageError, datasets
from parlkit.agents import OnPolicyAgent
from parlkit.algorithms import PPO
from parlkit.envs import SpaceOptions
from parlkit.models import PolicyValue
from parlkit.replay import RolloutBuffer
from parlkit.training.logs.metrics import read_metrics

from support.envs import Clinic, Counter, Dial
from support.runs import AUTO, COMPILES, StopAt, assert_same_weights, needs_compiler, remarks, short_run

MIXED = Dict(
    pick=Discrete(3, start=-1), dose=Box(10, 500, (2,)), count=Box(0, 100, (), int), more=Tuple([MultiBinary(2)])
)
ACTIONS = {
    "discrete": (Discrete(4, start=2), None),
    "masked": (Discrete(3), np.int8([0, 1, 1])),
    "multi": (MultiDiscrete([3, 3, 2], start=[1, 0, 5]), ([0, 1, 1], [1, 0, 0], [1, 1])),
    "vast": (MultiDiscrete([[10] * 4] * 2), None),
    "bits": (MultiBinary(20), None),
    "box": (Box(np.float32([0, -300]), np.float32([1e-3, 50])), None),
    "whole": (Box(np.array([0, -40]), np.array([3, 40]), dtype=int), None),
    "tuple": (Tuple([Discrete(2), Discrete(2)]), (None, [0, 1])),
    "mixed": (MIXED, {"pick": [1, 0, 1]}),
}


class Plant(gymnasium.Env):
    """Observations far from 0 that drift, so that the normaliser keeps moving. It takes any actions, and any mask."""

    observation_space = Box(-np.inf, np.inf, (3,))

    def __init__(self, kind):
        self.action_space, self.mask = ACTIONS[kind]
        self.kind = kind

    def observe(self):
        obs = np.float32(self.np_random.normal([1e5, 0, self.time], [50, 1e-3, 1]))
        return obs, {} if self.mask is None else {"action_mask": self.mask}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe()

    def step(self, action):
        assert self.action_space.contains(action), action
        legal = {
            "masked": lambda: action != 0,
            "multi": lambda: action[0] != 1 and action[1] == 0,
            "tuple": lambda: action[1] == 1,
            "mixed": lambda: action["pick"] != 0,
        }
        assert legal.get(self.kind, lambda: True)(), action
        self.time += 1
        obs, info = self.observe()
        return obs, 1e3 * self.np_random.normal(), False, self.time == 25, info


def ratios_at_each_start(monkeypatch):
    """From the very tensors that the loss gets in each update's first gradient step, over a whole rollout."""
    found, update = [], PPO.update

    def watched(self, rollout):
        def policy_loss(log_prob, old_log_prob, advantage):
            found.append((log_prob - old_log_prob).exp().numpy())
            return advantage.mean()

        twin, zeros = copy.copy(self), np.zeros(len(rollout.obs), np.float32)
        twin.policy_loss, columns = (
            policy_loss,
            (rollout.obs, rollout.mask, rollout.action, rollout.log_prob, zeros, zeros),
        )
        twin._loss_as_acted(*(each if each is None else paddle.to_tensor(each) for each in columns))
        return update(self, rollout)

    monkeypatch.setattr(PPO, "update", watched)
    return found


@pytest.mark.parametrize("kind", ACTIONS)
def test_every_kind_of_action_has_ratios_of_1_and_is_loaded_exported_and_collected(kind, monkeypatch):
    ratios, env = ratios_at_each_start(monkeypatch), partial(Plant, kind)
    run = short_run(env, "ppo", steps=200, lr=0.03, log_std=0.5, eval_every=0, normalize="running")
    assert len(ratios) == 5 and run.result["engine"] == AUTO
    np.testing.assert_allclose(ratios, 1, atol=1e-4)
    assert max(row.get("train/approx_kl", 0) for row in read_metrics(run.path / "metrics.csv")) > 1e-3

    agent, (obs, info) = parlkit.load(run), env().reset(seed=0)
    np.testing.assert_equal(*(each.predict(obs, info.get("action_mask")) for each in (agent, run.agent)))
    parlkit.export(agent, "policy", "onnx" if COMPILES else "paddle")  # it compares them itself
    parlkit.collect(run, "data.hdf5", transitions=30, env=env, epsilon=0.5, quiet=True)
    data = datasets.load("data.hdf5")
    assert len(data) == 30 and data.spaces.discrete == (kind not in ("vast", "bits", "box", "mixed"))


def test_a_mixed_action_is_learned_to_near_its_optimum_and_served_by_name():
    run = parlkit.train("ppo", Clinic, steps=30_000, eval_every=0, final_episodes=40, quiet=True)
    assert run.result["return_mean"] > 14.7  # of 15, where random prescriptions get about 5
    parlkit.export(run, "paddle/policy", "paddle")
    if COMPILES:
        parlkit.export(run, "policy.onnx")
        session = onnxruntime.InferenceSession("policy.onnx")
        patient = {"obs.illness": np.array([2]), "obs.kg": np.float32([[75]]), "obs.severity": np.array([1])}
        days, drug, mg = session.run(["action.days", "action.drug", "action.mg"], patient)
        assert (days.tolist(), drug.tolist(), mg.item()) == ([[7]], [1], pytest.approx(300, abs=20))


@pytest.mark.parametrize("ending", ["terminated", "truncated"])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_gae_is_right_in_every_autoreset_mode(mode, ending, monkeypatch):
    """The value is the time within the episode, and the rewards are 1."""

    class Clock(PolicyValue):
        def __init__(self, obs_dim, act_dim):
            super().__init__(obs_dim, act_dim)

        def value(self, obs):
            return obs[:, 1]

    seen, update = [], PPO.update
    monkeypatch.setattr(
        PPO, "update", lambda self, x: seen.append((copy.deepcopy(x), self.advantages(x)[1])) or update(self, x)
    )
    envs = partial(SyncVectorEnv, [partial(Counter, length, ending) for length in (2, 3)], autoreset_mode=mode)
    plain = {"normalize": "none", "normalize_values": False, "warmup": 0, "eval_every": 0}
    short_run(envs, "ppo", model=Clock, steps=40, gamma=0.5, gae_lambda=1, **plain)
    rollout, advantage = seen[0]
    # The returns of the first episode of each env: r + r / 2 + ..., and at a time limit the last value too.
    returns = [1.5, 1.75, 1, 1.5, 1] if ending == "terminated" else [2, 2.125, 2, 2.25, 2.5]
    assert (advantage + rollout.obs[:, 1])[[0, 1, 2, 3, rollout.successor[3]]].tolist() == returns
    assert len(rollout.obs) == 32 and rollout.obs[:, 1].max() == 2  # no row starts from a last observation


def by_hand(space, options=SpaceOptions(), **more):  # noqa: B008
    spaces = Spaces(Box(-1, 1, (2,)), space).with_options(options)
    model = PolicyValue(spaces.obs_dim, spaces.act_dim, (4,), continuous=spaces.act_dim - sum(spaces.choices))
    return OnPolicyAgent(PPO(model, **more), spaces, memory=RolloutBuffer(4), warmup=0, seed=0)


def test_in_a_loop_of_ones_own_it_learns_only_from_what_its_present_policy_drew():
    agent, obs = by_hand(Box(0, 5, (1,))), np.zeros(2, np.float32)
    for _ in range(4):
        agent.observe(Step.single(obs, agent.sample(obs), 1.0, obs, False, False))
    early = agent.sample(obs)
    assert agent.memory.room == 0 and agent.update().approx_kl >= 0
    agent.observe(Step.single(obs, early, 1.0, obs, False, False))
    assert (agent.steps, len(agent.memory)) == (5, 0)
    with pytest.raises(UsageError, match="only from the actions that it has just drawn"):
        agent.observe(Step.single(obs, agent.sample(obs) / 2, 1.0, obs, False, False))


def test_several_choices_must_be_named_and_each_needs_a_mask():
    with pytest.raises(UsageError, match=r"choices=spaces\.choices"):
        by_hand(MultiDiscrete([2, 2]), SpaceOptions(factored=True))
    agent = by_hand(MultiDiscrete([2, 2]), SpaceOptions(factored=True), choices=(2, 2))
    assert agent.predict(np.zeros(2), ([0, 1], [1, 0])).tolist() == [1, 0]
    for mask, fault in ([0, 1, 1], "a tuple of one mask for each"), (([0, 0], [1, 1]), "no value of some choice"):
        with pytest.raises(UsageError, match=fault):
            agent.predict(np.zeros(2), mask)


class Theirs(parlkit.Model):
    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.reader = nn.LSTM(1, 8)
        self.body = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1D(8), nn.Dropout(0.5))
        self.head, self.worth = nn.Linear(8, 2 * act_dim), nn.Linear(8, 1)

    def features(self, obs):
        return self.body(self.reader(obs.unsqueeze(2))[0][:, -1])

    def policy(self, obs):
        return self.head(self.features(obs)).chunk(2, axis=1)

    def value(self, obs):
        return self.worth(self.features(obs))[:, 0]


def test_a_last_layer_that_the_policy_shares_is_never_rescaled(capsys):
    class OneLayer(parlkit.Model):
        def __init__(self, obs_dim, act_dim):
            super().__init__()
            self.layer = nn.Linear(obs_dim, 1 + act_dim)

        def policy(self, obs):
            return self.layer(obs)[:, 1:]

        def value(self, obs):
            return self.layer(obs)[:, :1]

    assert not short_run("CartPole-v1", "a2c", model=OneLayer, steps=100).agent.alg.popart.active
    assert "don't come from a linear layer of their own" in capsys.readouterr().err


@pytest.mark.parametrize("engine", ["compiled", "eager"])
def test_a_users_model_with_dropout_has_ratios_of_1_and_is_told_why(engine, monkeypatch, capsys):
    ratios = ratios_at_each_start(monkeypatch)
    run = short_run(partial(Plant, "box"), "ppo", model=Theirs, steps=100, eval_every=0, engine=engine)
    np.testing.assert_allclose(ratios, 1, atol=1e-4)
    assert len(ratios) == 2 and run.agent.alg.popart.scale > 100
    assert "BatchNorm1D and Dropout will not act as in training" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("env", "settings", "fault"),
    [
        ("CartPole-v1", {"model": Theirs}, r"must return the logits, of shape \(batch, 2\)"),
        ("CartPole-v1", {"model": parlkit.models.QModel}, "Add policy and value to QModel"),
        ("CartPole-v1", {"batch_size": 64}, "more than a rollout"),
        ("CartPole-v1", {"num_envs": 64}, "none for some of the envs"),
        ("CartPole-v1", {"data": ["log.csv"]}, "Clone the data"),
    ],
)
def test_a_mistake_names_its_remedy(env, settings, fault):
    with pytest.raises(UsageError, match=fault):
        short_run(env, "ppo", **settings)


@pytest.mark.parametrize("algorithm", ["dqn", "sac"])
def test_other_algorithms_refuse_mixed_actions_and_name_ppo(algorithm):
    with pytest.raises(UsageError, match="Use ppo or a2c"):
        short_run(Clinic, algorithm)


@pytest.mark.parametrize(("kind", "env"), [("discrete", "CartPole-v1"), ("continuous", Dial)])
def test_it_starts_as_the_clone_that_it_is_given(kind, env):
    clone = short_run(env, f"bc-{kind}", logdir="clone")
    run = parlkit.train("ppo", env, init_from="clone", steps=8, eval_every=0, final_episodes=1, quiet=True)
    obs = np.random.default_rng(0).normal(0, 0.3, (50, clone.agent.spaces.obs_dim)).astype(np.float32)
    np.testing.assert_allclose(run.agent.act(obs), clone.agent.act(obs), atol=1e-5)
    assert np.ptp(run.agent.act(obs)) > 0


def test_its_curves_are_there_and_a_setting_for_continuous_actions_is_said_to_have_no_effect(capsys):
    run = short_run("CartPole-v1", "ppo", log_std=0, steps=100)
    curves = {f"train/{name}" for name in ("approx_kl", "clip_fraction", "entropy", "explained_variance", "value_loss")}
    assert curves <= read_metrics(run.path / "metrics.csv")[-1].keys()
    assert [line.split()[2] for line in remarks(capsys.readouterr().err)] == ["--log_std"]


def test_until_a_reward_differs_it_seeks_new_states():
    """Uniform actions take about 20,000 steps to reach Acrobot's goal once."""
    run = parlkit.train("ppo", "Acrobot-v1", steps=12_000, eval_every=0, final_episodes=1, quiet=True)
    assert max(row.get("train/return", -500) for row in read_metrics(run.path / "metrics.csv")) > -200


def test_a_single_env_needs_no_other_flag():
    assert parlkit.train("a2c", Dial, single_env=True, steps=300, warmup=1, final_episodes=1, quiet=True).agent.updates


@needs_compiler
def test_it_trains_on_atari_and_resumes_exactly():
    settings = {"steps": 200, "num_envs": 2, "update_every": 32, "batch_size": 16, "epochs": 1, "warmup": 1}
    settings |= {"eval_every": 0, "final_episodes": 1, "eval_max_steps": 5, "quiet": True}
    whole = parlkit.train("ppo", "ALE/Breakout-v5", **settings)
    parlkit.train("ppo", "ALE/Breakout-v5", logdir="run", hooks=[StopAt(110)], **settings)
    assert_same_weights(parlkit.train("ppo", logdir="run", resume=True, quiet=True).agent, whole.agent)
    assert (whole.agent.updates, whole.result["engine"], whole.settings.shared_torso) == (5, "compiled", True)
