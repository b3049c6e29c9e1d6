"""Several agents in PettingZoo envs. The contract suite has what they share with single agents."""

import re
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box

import parlkit
from parlkit import UsageError, recipes
from parlkit.envs import EnvSource
from parlkit.training.logs.metrics import read_metrics
from parlkit.tree import batch_of_one

from support.envs import Corridor, Counter, Quiz
from support.runs import AUTO, TEAMS, StopAt, assert_same_weights, needs_compiler, run_cli, small
from support.teams import Copies, Differ, Relay, TwoStepGame, pair

SPREAD = "mpe2.simple_spread_v4:parallel_env"
needs_spread = pytest.mark.skipif(not find_spec("mpe2.simple_spread_v4"), reason="simple_spread_v4 needs Python 3.11")
OWN_MODEL = """
from paddle import nn
from parlkit import Model

class Mine(Model):
    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(obs_dim, 7), nn.Dropout(0.1), nn.Tanh(), nn.Linear(7, act_dim))

    def forward(self, obs):
        return self.layers(obs)

    def policy(self, obs):
        return self.layers(obs)
"""


def train(algorithm, env, **settings):
    return parlkit.train(algorithm, env, **small(algorithm) | {"eval_every": 0} | settings)


@pytest.mark.parametrize(("mixer", "best"), [("qmix", 8), ("vdn", 7)])
def test_qmix_solves_the_two_step_game_and_vdn_does_not(mixer, best):
    fully_random = {"epsilon_schedule": "constant", "steps": 3_000, "mem_size": 3_000, "n_step": 1, "batch_size": 64}
    run = train("qmix", TwoStepGame, mixer=mixer, lr=5e-3, update_every=2, sync_every=50, **fully_random)
    assert run.result["return_mean"] == best and run.result["engine"] == AUTO


@needs_spread
def test_a_run_on_another_parallel_env_is_not_taken_for_one_on_the_default():
    Path("mine.py").write_text("from mpe2.simple_spread_v4 import parallel_env\n")
    run = train("mappo", "mine.py:parallel_env", steps=64)
    with pytest.raises(UsageError, match=r"your own env, mine\.py:parallel_env"):
        parlkit.collect(run, "out.hdf5", 10)
    with pytest.raises(UsageError, match="Give --env again"):
        parlkit.train("mappo", logdir=run.path, resume=True)


@pytest.mark.parametrize(
    ("infos", "success"),
    [
        (({"success": True}, {"is_success": 1}), True),
        (({"success": False}, {"is_success": 1}), False),
        (({}, {}), None),
    ],
)
def test_a_team_succeeds_when_all_its_agents_that_report_do(infos, success):
    class Reporting(Differ):
        def step(self, actions):
            return *super().step(actions)[:4], dict(zip(self.possible_agents, infos, strict=True))

    with EnvSource(Reporting).open(seed=0) as envs:
        envs.reset()
        envs.send({name: np.zeros(1, int) for name in Reporting.possible_agents})
        assert [episode.success for episode in envs.receive()[1]] == [success]


@pytest.mark.parametrize("share_weights", [True, False])
def test_like_agents_share_weights_unless_told_not_to_and_can_still_act_differently(share_weights):
    run = train("mappo", Differ, steps=2_000, lr=0.02, share_weights=share_weights)
    assert run.result["return_mean"] == 1 and len(run.agent.agents) == (1 if share_weights else 2)


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [("mappo", {"steps": 6_000, "num_envs": 8, "update_every": 128}), ("maddpg", {"steps": 4_000, "update_every": 2})],
)
def test_unlike_agents_learn_to_signal_and_are_served_by_their_own_names(algorithm, settings, capsys):
    own = {"epsilon_steps": 2_000, "mem_size": 1_000, "tau": 0.1, "batch_size": 64} if algorithm == "maddpg" else {}
    run = train(algorithm, Relay, lr=0.01, hidden=(32,), eval_every=1_000, video="gif", **settings, **own)
    assert "one policy for 10; one policy for 7. The env has a global state" in capsys.readouterr().err
    agent, env, total = parlkit.load(run), Relay(), 0
    for seed in range(10):
        obs = env.reset(seed)[0]
        while env.agents:
            obs, rewards, *_ = env.step(agent.predict(obs))
        total += rewards[10]
    assert total / 10 > -0.15  # with no signal, the best is -0.5
    last = read_metrics(run.path / "metrics.csv")[-1]
    assert last["eval/return"] == pytest.approx(last["eval/return/7"] + last["eval/return/10"], abs=1e-5)
    assert "train/return/7" in last and set(run.result["return_by_agent"]) == {"7", "10"}
    assert (run.path / "best-episode.gif").exists()


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [(name, {}) for name in TEAMS] + [("mappo", {"recurrent": "gru"}), ("qmix", {"recurrent": "gru"})],
)
@needs_spread
def test_no_agent_acts_on_anothers_observation_or_on_the_state(algorithm, settings):
    run = train(algorithm, SPREAD, steps=100, **settings)
    assert run.result["engine"] == AUTO
    agent, space, rng = run.agent, run.agent.spaces.observation, np.random.default_rng(0)
    agent.set_weights({name: rng.normal(0, 0.5, weight.shape) for name, weight in agent.get_weights().items()})
    space.seed(0)
    own, history = [space.sample()["agents"]["agent_1"] for _ in range(30)], []
    for _ in range(2):
        agent.reset()
        steps = [space.sample() | {"alive": np.ones(3, np.int8), "masks": np.ones(15, np.int8)} for _ in own]
        for step, obs in zip(steps, own, strict=True):
            step["agents"]["agent_1"] = obs
        history.append([agent.act(batch_of_one(step)) for step in steps])
    mine, others = ([[step[name].item() for step in steps] for steps in history] for name in ("agent_1", "agent_2"))
    assert mine[0] == mine[1] and len(set(mine[0])) > 1 and others[0] != others[1]


@pytest.mark.parametrize("central_critic", [True, False])
@needs_spread
def test_mappos_critic_sees_the_state_and_independent_ppos_does_not(central_critic):
    weights = train("mappo", SPREAD, steps=40, central_critic=central_critic).agent.get_weights()
    inputs = {weight.shape[0] for name, weight in weights.items() if name.endswith("torso.0.weight")}
    assert inputs == ({18 + 3, 18 + 3 + 54 + 3} if central_critic else {18 + 3})


@needs_compiler
@pytest.mark.parametrize("algorithm", ["mappo", "qmix"])
def test_recurrent_teams_of_unlike_agents_resume_exactly_and_export_with_a_state(algorithm):
    env = partial(Copies, walker_0=Corridor, walker_1=Corridor, pole="CartPole-v1")
    options = {"recurrent": "gru", "recurrent_size": 8, "sequence_length": 2, "last_action": True, "steps": 160}
    whole = train(algorithm, env, **options)
    train(algorithm, env, logdir="run", hooks=[StopAt(110)], **options)
    assert_same_weights(parlkit.train(algorithm, env, logdir="run", resume=True, quiet=True).agent, whole.agent)
    files = parlkit.export(whole.path, "policy.onnx")
    assert [path.name for path in files] == [f"policy.{name}.onnx" for name in ("pole", "walker_0", "walker_1")]
    assert [each.name for each in onnxruntime.InferenceSession(files[1]).get_inputs()] == ["obs", "mask", "state"]


def test_an_agent_that_leaves_gives_no_more_steps_and_only_its_termination_is_terminal():
    env = partial(Copies, short=partial(Counter, 2), long=partial(Counter, 5))
    with EnvSource(env, options=parlkit.envs.SpaceOptions(factored=True)).open(seed=0) as envs:
        envs.reset()
        steps = []
        for _ in range(5):
            envs.send({"long": np.array([0]), "short": np.array([0])})
            step, episodes = envs.receive()
            steps.append(step)
    assert [step.info[0]["acted"].tolist() for step in steps] == [[True, True]] * 2 + [[True, False]] * 3
    assert [bool(step.terminated[0] or step.truncated[0]) for step in steps] == [False] * 4 + [True]
    assert episodes[0].total_reward == sum(episodes[0].by_agent.values())

    run = train("mappo", env, steps=30, num_envs=1)
    assert [len(agent.memory) for agent in run.agent.agents] == [30, 12]


@pytest.mark.parametrize("algorithm", TEAMS)
def test_agents_with_cameras_train_and_export_for_paddle(algorithm):
    camera = Box(0, 255, (8, 8, 3), np.uint8)
    quiz = partial(Quiz, camera, [camera.sample(), camera.sample()])
    run = train(algorithm, partial(Copies, a_0=quiz, a_1=quiz), steps=70)
    assert "Conv2D" in {type(layer).__name__ for layer in run.agent.alg.model.sublayers()}
    assert len(parlkit.export(run.path, "policy", "paddle")) == 6


@pytest.mark.parametrize(
    ("words", "fault"),
    [
        ("mappo --env mpe2.simple_spread_v4:env", "turn-based (AEC)"),
        (f"ppo --env {SPREAD}", "Use mappo, maddpg or qmix"),
        ("qmix --env CartPole-v1", "is for several agents, and the env has one"),
        (f"qmix --env {SPREAD} --env_kwargs continuous_actions=true", "qmix needs discrete actions"),
        ("mappo --actors 2", "takes no --actors"),
        ("qmix --search", "takes no --search"),
    ],
)
@needs_spread
def test_what_a_team_cannot_do_is_refused_with_the_reason(words, fault, capsys):
    status, _, err = run_cli(capsys, "train", *words.split())
    assert status and fault in err and not Path("runs").exists()


@needs_spread
def test_a_saved_team_is_evaluated_on_an_env_that_the_user_built_and_takes_only_dicts():
    agent = parlkit.load(train("maddpg", SPREAD, env_kwargs={"continuous_actions": True}, steps=70))
    env = import_module("mpe2.simple_spread_v4").parallel_env(continuous_actions=True)
    evaluation = parlkit.evaluate(agent, env, 2)
    assert evaluation.mean == pytest.approx(sum(evaluation.by_agent.values()))
    with pytest.raises(UsageError, match=r"dict of observations.* agent_0, agent_1, agent_2"):
        agent.predict(np.zeros(18))


@pytest.mark.parametrize("recipe", [recipes.MAPPOSettings, recipes.MADDPGSettings, recipes.QMIXSettings])
@needs_spread
def test_no_setting_follows_the_length_of_an_episode(recipe):
    short, long = (vars(recipes.resolve(recipe, {"env_kwargs": {"max_cycles": steps}})) for steps in (25, 5_000))
    assert {name for name in short if name[0] != "_" and short[name] != long[name]} == {"env_kwargs"}
    assert short["gamma"] > recipes.resolve(recipe, {"preset": "dense"}).gamma


@pytest.mark.parametrize("algorithm", TEAMS)
@needs_spread
def test_a_users_model_is_each_groups_policy_with_envs_in_subprocesses(algorithm):
    Path("mine.py").write_text(OWN_MODEL)
    run = train(algorithm, SPREAD, model="mine.py:Mine", steps=100, num_envs=2, subprocesses=True)
    assert run.result["engine"] == AUTO and run.agent.updates > 0
    loaded = parlkit.load(run, model="mine.py:Mine")
    assert (18 + 3, 7) in [weight.shape for weight in loaded.get_weights().values()]
    assert_same_weights(loaded, run.agent)


@needs_spread
@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [("qmix", {"env_kwargs": {"N": 10}}), ("qmix", {"mixer": "vdn"}), ("maddpg", {}), ("mappo", {})],
)
def test_a_teams_models_declare_the_last_layers_of_their_values(algorithm, settings, monkeypatch):
    monkeypatch.delattr("parlkit.algorithms.base.output_layers._searched")
    (popart,) = {each.alg.popart for each in train(algorithm, SPREAD, steps=70, **settings).agent.policies().values()}
    assert popart.enabled and popart.scale != 1


def test_qmix_resumes_exactly_with_held_actions():
    options = {"hold_exponent": 1.2, "epsilon_schedule": "constant", "steps": 90}
    env = pair(partial(Counter, 40))
    whole = train("qmix", env, **options)
    train("qmix", env, logdir="run", hooks=[StopAt(65)], **options)
    assert_same_weights(parlkit.train("qmix", env, logdir="run", resume=True, quiet=True).agent, whole.agent)


def test_the_advice_on_a_rollout_that_does_not_fit_counts_the_teams_steps(monkeypatch):
    monkeypatch.setattr("parlkit.ram.memory_limit", lambda: 10**7)
    monkeypatch.setattr("psutil.Process.memory_info", lambda _: SimpleNamespace(rss=0))
    env = partial(Copies, **{f"{kind}_{index}": Counter for kind in "ab" for index in range(10)})
    with pytest.raises(UsageError, match="rollout of 5,000 ") as refusal:
        train("mappo", env, update_every=5_000)
    advised = int(re.search(r"--update_every (\d+)", str(refusal.value))[1])
    assert 8e6 < train("mappo", env, update_every=advised, steps=4).agent.memory.nbytes < 9e6
