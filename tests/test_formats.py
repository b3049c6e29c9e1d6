"""Runs and data sets that releases saved still open, whole. Never rewrite them; formats/make.py adds a new version."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from formats.make import action_of

import parlkit
from parlkit import datasets, recipes, storage, training
from parlkit.agents import ContinuousAgent, QAgent
from parlkit.algorithms import DQN, SAC
from parlkit.models import ActorCritic, QModel
from parlkit.replay import ReplayMemory
from parlkit.training.logs.metrics import read_metrics

from support.runs import ROOT, assert_same_weights

FORMATS = ROOT / "tests" / "formats"
RUNS = sorted(config.parent for config in FORMATS.glob("v*/*/config.json"))
DATA = sorted(FORMATS.glob("v*/*.hdf5"))


@pytest.mark.parametrize("saved", [RUNS, DATA], ids=["runs", "data"])
def test_every_version_has_its_files(saved):
    assert {path.parent.name for path in saved} == {f"v{version}" for version in range(1, storage.VERSION + 1)}


@pytest.mark.parametrize("path", DATA, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_saved_data_set_gives_the_transitions_that_it_did(path):
    data, expected = datasets.load(path), json.loads(path.with_suffix(".json").read_text())
    assert (len(data), data.fingerprint) == (expected["transitions"], expected["fingerprint"])
    next_obs = data.spaces.observations.pack(next(data.steps()).next_obs)
    assert next_obs.sum(dtype=float) == pytest.approx(expected["next_obs_sum"])


@pytest.mark.parametrize("run", RUNS, ids=lambda run: f"{run.parent.name}-{run.name}")
def test_a_saved_run_acts_as_it_did_and_resumes_with_all_its_state(run):
    """expected.json and the .npz have what the release itself did, on Python 3.11 or 3.13."""
    expected, config = (json.loads((run / name).read_text()) for name in ("expected.json", "config.json"))
    agent = parlkit.load(run)
    space = agent.spaces.observation
    actions = [action_of(agent, obs) for obs in space.from_jsonable(expected["observations"])]
    np.testing.assert_allclose(actions, expected["actions"], atol=1e-4)

    if config["settings"]["env"] == "mpe2.simple_spread_v4:parallel_env":
        pytest.importorskip("mpe2.simple_spread_v4", reason="resuming needs simple_spread_v4, and so Python 3.11")
    shutil.copytree(run, "run")
    settings, rows = config["settings"], read_metrics(run / "metrics.csv")
    further = {unit: settings[unit] + 16 for unit in ("steps", "updates") if unit in settings}
    further["data"] = [run.parent / name for name in settings.get("data", ())]
    resumed = parlkit.train(config["algorithm"], logdir="run", resume=True, quiet=True, **further)
    assert resumed.agent.updates == expected["updates_16_steps_later"]
    weights = np.load(run / "weights_16_steps_later.npz")
    assert list(weights) == list(resumed.agent.get_weights())
    for name, weight in resumed.agent.get_weights().items():
        np.testing.assert_allclose(weight, weights[name], atol=1e-4)  # an update moves a weight by about 1e-3
        assert np.abs(weight).sum() == pytest.approx(expected["weight_sums_16_steps_later"][name], rel=1e-4)
    assert read_metrics(resumed.path / "metrics.csv")[: len(rows)] == rows


def test_the_shipped_pong_policy_is_small_and_wins():
    path = ROOT / "examples" / "qrdqn" / "pong.safetensors"
    assert path.stat().st_size < 2e6
    assert parlkit.evaluate(parlkit.load(path), "PongNoFrameskip-v4", 2).mean >= 15


def test_the_shipped_robot_lifts_its_block():
    pytest.importorskip("gymnasium_robotics")
    agent = parlkit.load(ROOT / "examples" / "her" / "pick.safetensors")
    assert parlkit.evaluate(agent, "FetchPickAndPlace-v4", 20).success_rate >= 0.8  # pushing gets about half


@pytest.mark.parametrize("saved", sorted(FORMATS.glob("v*/sweep")), ids=lambda saved: saved.parent.name)
def test_a_saved_sweep_keeps_its_finished_run_and_does_the_rest(saved, capsys):
    shutil.copytree(saved, "sweep")
    settings = {"steps": 64, "warmup": 16, "hidden": 4, "batch_size": 4, "mem_size": 40, "eval_every": 32}
    settings |= {"eval_episodes": 1, "final_episodes": 1, "env_kwargs": {"sutton_barto_reward": False}}
    plan = {"seeds": [0], "grid": {"n_step": [1, 2]}, "logdir": "sweep", "resume": True}
    standings = parlkit.sweep("dqn", "CartPole-v1", **plan, **settings)
    assert {each.folder.name: each.scores for each in standings} == {"trial-000": {0: 10}, "trial-001": {0: 10}}
    assert (
        Path("sweep/trial-000/seed-0/result.json").read_text() == (saved / "trial-000/seed-0/result.json").read_text()
    )
    assert ("began under the defaults of" in capsys.readouterr().err) == (saved.parent.name in ("v1", "v2"))


def test_a_first_release_run_keeps_its_defaults_under_settings_made_by_hand_and_under_config():
    saved = FORMATS / "v1" / "temperature"
    shutil.copytree(saved, "run")
    recorded = json.loads((saved / "config.json").read_text())["settings"]
    by_hand = recipes.SACSettings(**recorded | {"logdir": "run", "resume": True})
    repeated = recipes.resolve(recipes.SACSettings, {"config": saved / "config.json"})
    for each in by_hand, repeated:
        assert (each.normalize_values, each.warmup_hold, each.bins, each.policy_freq) == (False, 1, 0, 1)

    shutil.copytree(FORMATS / "v1" / "masks", "masks")
    assert recipes.DQNSettings().dueling and not recipes.DQNSettings(logdir="masks", resume=True).dueling


@pytest.mark.parametrize("bins", [0, 21])
@pytest.mark.parametrize("options", [{}, {"dueling": True}])
def test_a_script_that_builds_its_q_network_loads_whether_or_not_it_names_dueling(bins, options):
    short = {"steps": 20, "warmup": 10, "eval_every": 0, "final_episodes": 1, "quiet": True}
    settings = recipes.DQNSettings(env="CartPole-v1", bins=bins, **short)
    source, algorithm = settings.make_source(), DQN(QModel(4, 2, settings.hidden, bins=bins, **options))
    agent = QAgent(algorithm, source.spaces, memory=ReplayMemory(100))
    assert_same_weights(parlkit.load(training.train_online(agent, source, settings)), agent)


@pytest.mark.parametrize("options", [{}, {"actor_layer_norm": True}, {"bins": 51, "actor_layer_norm": True}])
def test_a_script_that_builds_its_actor_critic_without_naming_bins_still_loads(options):
    short = {"steps": 20, "warmup": 10, "eval_every": 0, "final_episodes": 1, "eval_max_steps": 3, "quiet": True}
    settings = recipes.SACSettings(**short)
    source, model = settings.make_source(), ActorCritic(3, 1, settings.hidden, twin=True, gaussian=True, **options)
    agent = ContinuousAgent(SAC(model), source.spaces, memory=ReplayMemory(100))
    assert_same_weights(parlkit.load(training.train_online(agent, source, settings)), agent)


def test_a_models_own_parameter_named_bins_keeps_its_default():
    class Own(QModel):
        def __init__(self, obs_dim, act_dim, bins=7):
            super().__init__(obs_dim, act_dim, (bins,))

    settings = recipes.DQNSettings(env="CartPole-v1", model=Own)
    assert settings.make_model(settings.make_source().spaces).head.weight.shape == [7, 2]


def test_a_run_on_a_log_that_is_now_read_better_goes_on_in_its_own_spaces(capsys):
    """Its release dropped this log's payouts, and took an action of -9999 for a bound."""
    shutil.copytree(FORMATS / "reread", ".", dirs_exist_ok=True)
    for updates, warns in (70, True), (76, False):
        run = parlkit.train("iql", logdir="run", resume=True, updates=updates, quiet=True)
        assert ("other transitions than when the run began" in capsys.readouterr().err) == warns
    assert run.steps == 76 and run.agent.spaces.action.low == -9999 and run.agent.memory.data.reward.max() == 16
