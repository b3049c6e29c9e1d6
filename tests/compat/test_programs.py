"""Whole programs in PARL's idiom. benchmarks/parl_programs.py runs them for long enough to learn."""

import runpy
import sys
from pathlib import Path

import numpy as np
import paddle
import pytest

from parlkit import UsageError, compat

from support import ROOT, assert_compiled, run_python

PROGRAMS = ROOT / "examples/parl"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name, *words):
        monkeypatch.syspath_prepend(PROGRAMS)
        monkeypatch.setattr(sys, "argv", [name, *map(str, words)])
        with assert_compiled() as functions:
            names = runpy.run_path(str(PROGRAMS / name), run_name="__main__")
        assert functions
        out = capsys.readouterr().out
        return float(out.split("Return ")[-1]), names

    return run


def test_the_command_runs_a_program_with_its_arguments_and_its_neighbours():
    Path("code").mkdir()
    Path("code/neighbour.py").write_text("import gym, parl\n")
    Path("code/main.py").write_text("import sys, neighbour\nprint(__name__, sys.argv, neighbour.gym.__version__)\n")
    out, _ = run_python("-m", "parlkit.compat", "--gym", "0.26", "code/main.py", "--gym", "x", "--help")
    assert out == "__main__ ['code/main.py', '--gym', 'x', '--help'] 0.26.0\n"
    assert "There is no file absent.py" in run_python("-m", "parlkit.compat", "absent.py", status=2)[1]


def test_the_policy_gradient_learns(run):
    assert run("policy_gradient.py", "--steps=4000")[0] > 60  # chance gets 22


def test_dqn_runs_and_leaves_its_curves_and_weights(run):
    run("dqn.py", "--steps=260")
    assert sorted(path.name[:9] for path in Path("train_log/dqn").iterdir()) == ["log.log", "model.ckp", "vdlrecord"]


def test_atari_dqn_runs_and_is_scored_on_a_whole_game(run):
    score, names = run("atari_dqn.py", "--steps=40")
    assert names["agent"].updates == 2
    assert score % 5 == 0  # the game's own points, and not their signs


@pytest.mark.parametrize("algorithms", [["DDPG"], ["TD3"], ["SAC", "CQL"]])
def test_the_pendulum_programs_run(run, algorithms, monkeypatch):
    monkeypatch.syspath_prepend(PROGRAMS)
    monkeypatch.setattr("dqn.evaluate.__defaults__", (1,))
    for name in algorithms:
        score, names = run("pendulum.py", f"--algorithm={name}", "--steps=20")
        assert -2_000 < score < 0
        assert names["algorithm"].critic_optimizer.updates == (20 if name == "CQL" else 10)


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("from parl.algorithms import PPO", ImportError, "parlkit.compat has no parl.algorithms.PPO"),
        ("import parl; parl.algorithms.A2C", AttributeError, "parlkit.compat has no parl.algorithms.A2C"),
        ("import parl.env.vector_env", ImportError, "parlkit.compat has no parl.env.vector_env"),
        ("from gym.wrappers import Monitor", ImportError, "parlkit.compat has no gym.wrappers.Monitor"),
        ("import paddle.fluid as fluid", ImportError, "PARL 1"),
    ],
)
def test_a_name_that_we_lack_says_so(code, error, message):
    with pytest.raises(error, match=message):
        exec(code)


def test_an_unknown_gym_is_refused():
    with pytest.raises(UsageError, match=r"0\.21 or 0\.26"):
        compat.install("0.9")


def test_old_ways_to_read_a_number_work():
    loss, one = paddle.full([], 2.5), paddle.full([1], 3.5)
    assert (loss.numpy()[0], float(loss.numpy()), float(one), int(one)) == (2.5, 2.5, 3.5, 3)
    assert f"{loss.numpy():.2f} {loss.numpy()}" == "2.50 2.5"
    assert "2.5" in str(loss)
    assert type(loss.numpy() * 2) is np.float32
    assert np.zeros(1, np.float).dtype == np.float64
