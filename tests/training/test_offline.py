"""Training from logged data, as a user runs it, and going on online."""

import json
import shutil
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Discrete

import parlkit
from parlkit import UsageError, datasets
from parlkit.training.logs.metrics import read_metrics

from support.envs import Quiz
from support.logs import log_play
from support.models import Net
from support.runs import COMPILES, ROOT, StopAt, assert_same_weights, run_cli, run_python, short_run

BRIEF = {"updates": 40, "hidden": (8,), "estimate_updates": 16, "eval_every": 20, "final_episodes": 1, "quiet": True}


def test_with_no_env_it_trains_estimates_and_exports(capsys):
    log_play("CartPole-v1")
    words = ["--data", "log.hdf5", "--updates", 250, "--estimate_updates", 200, "--logdir", "run"]
    status, out, err = run_cli(capsys, "train", "cql", *words)
    assert status == 0 and "By fitted Q evaluation" in out and "Trained for 250 updates" in out
    assert "updates/s" in err and "The estimate rests on only 3 episodes" in err
    result = json.loads(Path("run/result.json").read_text())
    assert (result["updates"], result["return_mean"], result["estimate"]["episodes"]) == (250, None, 3)
    assert "train/gap" in read_metrics(Path("run/metrics.csv"))[-1]
    assert run_cli(capsys, "export", "run", "--out", "policy", "--format", "onnx" if COMPILES else "paddle")[0] == 0
    assert "Give --env, or --data" in run_cli(capsys, "eval", "run")[2]
    assert "CartPole-v1: return" in run_cli(capsys, "eval", "run", "--env", "CartPole-v1", "--episodes", 1)[1]
    assert "3 episodes)" in run_cli(capsys, "eval", "run", "--data", "log.hdf5")[1]


def test_an_engineers_log_gives_actions_in_its_own_units(capsys):
    level = np.arange(300) % 3
    pd.DataFrame({"Level": level, "Valve": 20.0 + 10 * level, "reward": 1, "done": 1}).to_csv("plant.csv", index=False)
    words = ["--columns", "obs=Level", "action=Valve", "--actions", "continuous", "--updates", 1500, "--held_out", 0]
    assert run_cli(capsys, "train", "bc", "--data", "plant.csv", *words, "--logdir", "run")[0] == 0
    agent = parlkit.load("run")
    assert [agent.predict([value]).item() for value in (0, 1, 2)] == pytest.approx([20, 30, 40], abs=1)


def test_actions_that_start_below_zero_or_never_appear_keep_their_places(capsys):
    rows = {"obs": np.arange(90) % 3, "action": np.tile([-1, 1, 2], 30), "reward": 1, "terminated": 1}
    pd.DataFrame(rows).to_csv("log.csv")
    env = partial(Quiz, Discrete(3), [0, 1, 2], Discrete(5, start=-1), [-1, 1, 2])
    run = parlkit.train("cql", env, data="log.csv", **BRIEF | {"updates": 300, "lr": 0.02, "final_episodes": 9})
    assert run.agent.q_values(np.arange(3)).shape == (3, 5) and run.result["return_mean"] == 1
    assert "2 of the 5 actions never appear in the data (0, 3)" in capsys.readouterr().err


def test_a_resume_refuses_other_data_but_not_a_moved_file():
    parlkit.train("cql", data=log_play("CartPole-v1"), logdir="run", hooks=[StopAt(10)], **BRIEF)
    with pytest.raises(UsageError, match="The data has changed"):
        parlkit.train("cql", data=log_play("CartPole-v1", "other", seed=1), logdir="run", resume=True)
    assert parlkit.train("cql", data=Path("log.hdf5").rename("moved"), logdir="run", resume=True).steps == 40


def test_a_users_model_with_plain_q_values_stands_on_dqn():
    run = parlkit.train("cql", "CartPole-v1", data=log_play("CartPole-v1"), model=Net, **BRIEF)
    assert parlkit.load(run.path, model=Net).q_values(np.zeros((5, 4))).shape == (5, 2)


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_the_example_script_gives_the_commands_weights(env, capsys):
    words = "--updates 30 --held_out 0 --gamma 0.9 --tau 0.5 --min_q_weight 2 --clip_norm 0.1 --kappa 0.3 --seed 5"
    words += " --lagrange_thresh 1 --cloning_updates 10 --alpha 0.5 --backup_entropy --no_log_space --no_double_q"
    words = ["--data", log_play(env), *words.split(), "--logdir"]
    run_python(ROOT / "examples/cql/train.py", *words, "script")
    assert run_cli(capsys, "train", "cql", *words, "command")[0] == 0
    assert_same_weights("script", "command")


@pytest.mark.parametrize(
    ("env", "offline", "online"),
    [
        ("CartPole-v1", "cql", "qrdqn"),
        ("CartPole-v1", "bc", "dqn"),
        ("Pendulum-v1", "cql", "sac"),
        ("Pendulum-v1", "bc", "td3"),
    ],
)
def test_an_online_run_starts_from_offline_weights_with_the_data_in_its_memory(env, offline, online):
    first = parlkit.train(offline, env, data=log_play(env), logdir="first", **BRIEF)
    observations = first.agent.memory.data.obs

    class Checks(StopAt):
        def on_start(self, run):
            assert len(run.agent.memory) == 600 + run.steps
            if not run.steps:
                np.testing.assert_allclose(run.agent.act(observations), first.agent.act(observations), atol=0.05)

    options = {"steps": 80, "warmup": 10, "eval_every": 0, "final_episodes": 1, "quiet": True}
    options |= {"init_from": "first", "data": "log.hdf5"}
    whole = parlkit.train(online, **options)
    parlkit.train(online, logdir="parts", hooks=[Checks(30)], **options)
    Path("log.hdf5").unlink()
    assert_same_weights(parlkit.train(online, logdir="parts", resume=True, hooks=[Checks(80)]).agent, whole.agent)


def test_a_start_that_does_not_fit_is_refused_before_any_folder_is_made():
    parlkit.train("cql", data=log_play("CartPole-v1"), logdir="first", **BRIEF)
    for settings, fault in [
        ({"init_from": "first", "hidden": (8,)}, "qrdqn goes on from a run with quantiles"),
        ({"init_from": "first", "env": "Acrobot-v1"}, "Start from a run with the same actions"),
        ({"init_from": "first", "env": "Blackjack-v1"}, "Use the env that it was trained on"),
        ({"data": "log.hdf5"}, "Raise --mem_size from 200"),
    ]:
        with pytest.raises(UsageError, match=fault):
            short_run(logdir="second", **settings)
    assert not Path("second").exists()


def test_the_data_is_read_once(monkeypatch):
    reads, load = [], datasets.load
    monkeypatch.setattr(datasets, "load", lambda *args, **kwargs: reads.append(args) or load(*args, **kwargs))
    assert short_run(algorithm="bc-discrete", updates=2).settings.preset == "discrete" and len(reads) == 1


def test_iqls_values_stay_within_what_the_rewards_allow():
    def highest(**settings):
        run = short_run("CartPole-v1", "iql-discrete", gamma=0.5, expectile=0.999, lr=0.05, tau=1.0, **settings)
        return max(row.get("train/q", 0) for row in read_metrics(run.path / "metrics.csv"))

    assert highest() < 2.01 < highest(bound_targets=False)  # 1 for ever is worth 1 / (1 - 0.5)


@pytest.mark.parametrize("algorithm", ["iql-discrete", "iql-continuous", "td3bc-continuous"])
def test_iql_and_td3bc_learn_the_same_in_any_units_and_go_on_online(algorithm):
    env = "CartPole-v1" if "discrete" in algorithm else "Pendulum-v1"
    run = short_run(env, algorithm, eval_every=0)
    with h5py.File(shutil.copy("log.hdf5", "other.hdf5"), "r+") as file:
        file["rewards"][:] = file["rewards"][:] * 1024
    assert_same_weights(short_run(env, algorithm, data="other.hdf5", eval_every=0).agent, run.agent)

    online = short_run(env, "dqn" if "discrete" in algorithm else "sac", init_from=run.path, steps=40, eval_every=0)
    obs = run.agent.memory.data.obs[:50]
    np.testing.assert_allclose(online.agent.act(obs), run.agent.act(obs), atol=0.05)
