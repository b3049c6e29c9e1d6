"""Whole programs in PARL's idiom. benchmarks/parl_programs.py runs them for long enough to learn."""

import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import paddle
import pytest

from parlkit import UsageError, compat

from support.runs import ROOT, assert_compiled, run_python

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


@pytest.fixture
def workers_in_this_process(monkeypatch):
    """tests/distributed has the real ones."""

    def remote_class(cls=None, wait=True):
        def with_futures(cls):
            for name in {"sample", "returns"} & vars(cls).keys():
                method = getattr(cls, name)
                setattr(cls, name, lambda *arguments, method=method: mock.Mock(get=lambda: method(*arguments)))
            return cls

        return cls or with_futures

    monkeypatch.setattr("parl.connect", lambda address: None)
    monkeypatch.setattr("parl.remote_class", remote_class)


def test_the_command_runs_a_program_with_its_arguments_and_its_neighbours():
    Path("code").mkdir()
    Path("code/neighbour.py").write_text("import gym, parl\n")
    Path("code/main.py").write_text("import sys, neighbour\nprint(__name__, sys.argv, neighbour.gym.__version__)\n")
    out, _ = run_python("-m", "parlkit.compat", "--gym", "0.26", "code/main.py", "--gym", "x", "--help")
    assert out == "__main__ ['code/main.py', '--gym', 'x', '--help'] 0.26.0\n"
    assert "There is no file absent.py" in run_python("-m", "parlkit.compat", "absent.py", status=2)[1]


def test_a_programs_own_files_get_past_their_checks_of_versions_and_take_float_of_an_array():
    Path("code/envs").mkdir(parents=True)
    Path("code/envs/pole.py").write_text("import gym\nassert gym.__version__ == '0.18.0'\nforce = lambda a: float(a)\n")
    lines = ["import numpy as np, paddle", "from envs.pole import force", "assert paddle.__version__ == '2.3.1', 'old'"]
    lines += ["print(force(np.array([0.5])), int(np.array([[3]])), int('11', 2))", "assert 1 == 2, 'its own check'"]
    Path("code/main.py").write_text("\n".join(lines))
    out, err = run_python("-m", "parlkit.compat", "code/main.py", status=1)
    assert out == "0.5 3 3\n" and err.count("Skipping the check of a version") == 2
    assert 'main.py", line 5' in err and "AssertionError: its own check" in err


@pytest.mark.parametrize(("name", "steps"), [("ppo", 5_200), ("a2c", 12_000), ("impala", 10_000)])
def test_the_on_policy_programs_learn(run, name, steps, workers_in_this_process):
    assert run(f"{name}.py", f"--steps={steps}")[0] > 60


def test_maddpg_learns_to_reach_a_landmark_and_runs_on_continuous_actions(run):
    assert run("maddpg.py", "--env=simple", "--episodes=200")[0] > -15  # random moves get about -40
    assert np.isfinite(run("maddpg.py", "--episodes=22", "--continuous_actions")[0])


def test_ppo_runs_on_continuous_actions(run, monkeypatch):
    monkeypatch.syspath_prepend(PROGRAMS)
    monkeypatch.setattr("dqn.evaluate.__defaults__", (1,))
    assert -2_000 < run("ppo.py", "--env=Pendulum-v1", "--steps=1024")[0] < 0


def test_the_policy_gradient_learns(run):
    assert run("policy_gradient.py", "--steps=4000")[0] > 60  # chance gets 22


def test_dqn_runs_and_leaves_its_curves_and_weights(run):
    run("dqn.py", "--steps=260")
    assert sorted(path.name[:9] for path in Path("train_log/dqn").iterdir()) == ["log.log", "model.ckp", "vdlrecord"]


def test_atari_dqn_runs_and_is_scored_on_a_whole_game(run):
    score, names = run("atari_dqn.py", "--steps=40")
    assert names["agent"].updates == 2
    assert score % 5 == 0  # the game's own points, and not their signs


@pytest.mark.parametrize("algorithms", [["DDPG"], ["TD3"], ["OAC"], ["SAC", "CQL"]])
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
        ("from parl.algorithms import COMA", ImportError, "parlkit.compat has no parl.algorithms.COMA"),
        ("import parl; parl.algorithms.COMA", AttributeError, "parlkit.compat has no parl.algorithms.COMA"),
        ("import parl.env.multiagent_simple_env", ImportError, "parlkit.compat has no parl.env.multiagent_simple_env"),
        ("from gym.wrappers import Monitor", ImportError, "parlkit.compat has no gym.wrappers.Monitor"),
        ("import paddle.fluid as fluid", ImportError, "PARL 1"),
        ("from paddle import fluid", ImportError, "PARL 1"),
        ("from parl import layers", ImportError, "uses parl.layers, so it is for PARL 1"),
        ("import parl; parl.layers.fc", AttributeError, "PARL 1"),
        ("from parl.core.fluid import layers", ImportError, "PARL 1"),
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


def test_the_shape_none_makes_a_scalar_as_in_old_numpy():
    made = [np.zeros(None), np.ones(shape=None, dtype=int), np.full(None, 2.5), np.empty(None)]
    assert [each.shape for each in made] == [()] * 4
    assert made[:3] == [0, 1, 2.5] and made[1].dtype == int
    assert np.zeros(0).shape == (0,) and np.ones((2, 3), order="F").flags.f_contiguous


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_learner_thread_is_fed_tensors_by_paddles_old_loader():
    def batches():
        for number in range(7):
            yield [np.full((2, 3), number, "float32"), np.array([number, 0]), np.array([True, False])]

    def learn():
        loader = paddle.io.DataLoader.from_generator(capacity=5)
        loader.set_batch_generator(batches)
        return [[column.numpy() for column in batch] for batch in loader()]

    with ThreadPoolExecutor(1) as thread:
        loaded = thread.submit(learn).result()
    np.testing.assert_equal(loaded, list(batches()))
    assert [column.dtype.name for column in loaded[0]] == ["float32", "int64", "bool"]
