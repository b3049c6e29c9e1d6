"""A run is never lost."""

import errno
import json
import os
import random
import shutil
import signal
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from visualdl import LogReader

import parlkit
from parlkit import UsageError, storage
from parlkit.errors import DamagedFileError, EnvFailure, RunError
from parlkit.training.logs.metrics import read_metrics
from parlkit.training.saving.folder import RunFolder

from support.envs import Faulty, Unseeded
from support.models import WithBatchNorm, WithDropout
from support.runs import (
    AUTO,
    StopAt,
    assert_same_weights,
    flags,
    remarks,
    run_python,
    short_run,
    start_python,
    wait_for,
)

RUN = RunFolder(Path("run"))
TRAIN = ["-m", "parlkit", "train", "dqn"]


def curve(folder, tag):
    return [(point.id, point.value) for point in LogReader(file_path=str(folder.visualdl)).get_data("scalar", tag)]


def logged_step():
    try:
        return read_metrics(RUN.metrics)[-1]["step"]
    except (OSError, IndexError):
        return 0


def test_kills_at_random_moments_change_nothing():
    settings = {"steps": 5_000, "mem_size": 1_000, "checkpoint_every": 100, "log_every": 25, "eval_every": 450}
    rng, saved = random.Random(0), []
    for kill in range(8):
        process = start_python(*TRAIN, "--env", "CartPole-v1", "--logdir", "run", "--resume", *flags(**settings))
        target = 350 * kill + rng.randrange(350)
        # The first falls as the folder is being made, and others as a resume is putting it in order.
        wait_for(lambda: logged_step() >= target if kill else RUN.path.exists(), process)  # noqa: B023
        time.sleep(rng.uniform(0, 0.03))
        process.kill()
        process.communicate()
        assert process.returncode == -signal.SIGKILL
        saved.append(RUN.checkpoints()[:1])
    broken, whole = short_run(logdir="run", resume=True, **settings), short_run(logdir="whole", **settings)
    assert len({path for paths in saved for path in paths}) >= 6
    np.testing.assert_equal(broken.agent.get_state(), whole.agent.get_state())
    assert_same_weights(parlkit.load("run", "best"), parlkit.load("whole", "best"))
    assert curve(RUN, "eval/return") == curve(RunFolder(whole.path), "eval/return")
    assert [row["step"] for row in read_metrics(RUN.metrics)] == list(range(25, 5_001, 25))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_exits_and_a_second_writer_is_refused(number):
    settings = {"steps": 10**7, "lr_schedule": "constant", "epsilon_steps": 500, "num_envs": 2}
    words = [*TRAIN, "--env", "CartPole-v1", "--logdir", "run", *flags(**settings, subprocesses=True)]
    process = start_python(*words, start_new_session=True)
    try:
        wait_for(lambda: logged_step() >= 200, process)
        with pytest.raises(UsageError, match="Another process is writing to run"):
            short_run(logdir="run", resume=True, **settings)
        os.killpg(process.pid, number)  # a terminal signals the workers too
        _, err = process.communicate(timeout=60)
    finally:
        process.kill()
    assert process.returncode == 128 + number
    assert len(remarks(err)) == 1 and "--resume --logdir run" in err
    settings["steps"] = RUN.load_checkpoint()["agent"]["steps"] + 100
    assert_same_weights(short_run(logdir="run", resume=True, **settings).agent, short_run(**settings).agent)


def test_a_finished_run_is_extended_with_one_unbroken_log():
    short_run(logdir="run", steps=100, log_every=1, epsilon_steps=None)
    with RUN.visualdl.open("ab") as log, RUN.metrics.open("a") as table:  # as a kill would leave them
        log.write(RUN.visualdl.read_bytes()[-300:-5])
        table.write(RUN.metrics.read_text().splitlines()[-1].replace("100,", "101,", 1) + "\n102,0.")
    run = parlkit.train("dqn", logdir="run", resume=True, steps=200, quiet=True)
    epsilon = curve(RUN, "train/epsilon")
    assert [step for step, _ in epsilon] == [row["step"] for row in read_metrics(RUN.metrics)] == list(range(1, 201))
    assert [value for _, value in epsilon] == sorted((value for _, value in epsilon), reverse=True)
    assert len(list(RUN.path.glob("vdlrecords*"))) == 1
    assert (run.result["steps"], run.result["updates"]) == (200, 74)  # no second warm-up
    assert not np.array_equal(*(storage.load(path)["policy"]["weights"]["head.bias"] for path in RUN.checkpoints()))


@pytest.mark.parametrize(
    ("algorithm", "length", "less"),
    [
        ("dqn", {"steps": 60}, {"steps": 55}),
        ("dqn", {"steps": 60}, {"max_episodes": 1}),
        ("bc-discrete", {"updates": 9}, {"updates": 8}),
    ],
)
def test_a_resume_that_asks_for_less_than_is_done_changes_no_file(algorithm, length, less):
    def files():
        return {path: path.read_bytes() for path in RUN.path.rglob("[!.]*") if path.is_file()}

    settings = {"algorithm": algorithm, "logdir": "run", "engine": "eager", "eval_max_steps": 5, **length}
    first, before = short_run(**settings), files()
    assert short_run(**settings | less, resume=True, lr=0.5).result == first.result and files() == before
    RUN.result.unlink()  # as if it had been killed
    before = files()
    with pytest.raises(UsageError, match="To finish it there, give --"):
        short_run(**settings | less, resume=True)
    assert files() == before


def test_resuming_a_finished_run_leaves_it_as_it_is():
    first = short_run(logdir="run")
    rows = RUN.metrics.read_text()
    again = parlkit.train("dqn", logdir="run", resume=True, quiet=True)
    assert_same_weights(first.agent, again.agent)
    assert RUN.metrics.read_text() == rows and again.result["return_mean"] == first.result["return_mean"]


@pytest.mark.parametrize("kind", [WithDropout, WithBatchNorm])
def test_a_model_with_its_own_randomness_or_statistics_resumes_exactly(kind):
    whole = short_run(model=kind)
    short_run(model=kind, logdir="run", hooks=[StopAt(170)])
    assert_same_weights(short_run(model=kind, logdir="run", resume=True).agent, whole.agent)
    assert whole.result["engine"] == AUTO


DAMAGE = {
    "cut off": lambda content: content[: len(content) // 2],
    "does not match its checksum": lambda content: content[:-99] + bytes([content[-99] ^ 1]) + content[-98:],
    "from a newer parlkit": lambda content: content.replace(
        b'"parlkit_version":"%d"' % storage.VERSION, b'"parlkit_version":"9"'
    ),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_bad_checkpoint_is_named_and_the_one_before_it_loads(message, capsys):
    whole = short_run(logdir="run", checkpoint_every=100)
    newest = RUN.checkpoints()[0]
    for path in (newest, RUN.policy("last")):
        path.write_bytes(DAMAGE[message](path.read_bytes()))
    assert parlkit.load("run").predict(np.zeros(4)) in (0, 1)
    assert message in capsys.readouterr().err
    resumed = short_run(logdir="run", checkpoint_every=100, resume=True)
    err = capsys.readouterr().err
    assert message in err and newest.name in err and "from step 200" in err
    assert_same_weights(resumed.agent, whole.agent)
    assert len(list(newest.parent.glob("*.unreadable-*"))) == 1  # set aside, not destroyed


def test_with_no_whole_checkpoint_nothing_is_overwritten():
    short_run(logdir="run", checkpoint_every=100)
    for path in RUN.checkpoints():
        path.write_bytes(b"")
    before = {path: path.read_bytes() for path in RUN.path.rglob("[!.]*") if path.is_file()}
    with pytest.raises(DamagedFileError):
        short_run(logdir="run", resume=True)
    assert before == {path: path.read_bytes() for path in before}


def test_a_full_disk_leaves_the_checkpoint_before(monkeypatch):
    def fill_up(arrays, path, header):
        Path(path).write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    class FillsTheDisk(parlkit.Hook):
        def on_step(self, run, step):
            if run.steps == 150:
                patch.setattr(storage, "save_file", fill_up)

    settings = {"checkpoint_every": 100, "eval_every": 0}
    with monkeypatch.context() as patch, pytest.raises(RunError, match=r"No space left.*Earlier files are untouched"):
        short_run(logdir="run", hooks=[FillsTheDisk()], **settings)
    assert [path.name for path in Path("run/checkpoints").iterdir()] == ["step-000000000100.safetensors"]
    assert_same_weights(short_run(logdir="run", resume=True, **settings).agent, short_run(**settings).agent)


@pytest.mark.parametrize("value", [np.nan, 1e40, -np.inf])
@pytest.mark.parametrize(("fault", "field"), [("obs", r"next_obs\[1\]"), ("reward", "reward")])
def test_a_number_that_is_not_finite_is_named_and_the_steps_before_it_are_saved(fault, field, value):
    with pytest.raises(UsageError, match=f"{field} is .* at step 37"):
        short_run(partial(Faulty, fault, value=value), logdir="run", warmup=5, checkpoint_every=10)
    assert RUN.load_checkpoint()["agent"]["steps"] == 36
    assert all(np.isfinite(weight).all() for weight in parlkit.load("run").get_weights().values())


def test_an_env_that_raises_ends_the_run_with_its_error_and_a_checkpoint():
    with pytest.raises(EnvFailure, match="step 37: OSError: the simulator is on fire"):
        short_run(partial(Faulty, "raise"), logdir="run")
    assert RUN.load_checkpoint()["agent"]["steps"] == 36


@pytest.mark.parametrize(("fault", "message"), [("die", "died with exit code 7"), ("raise", "simulator is on fire")])
def test_a_worker_that_dies_ends_the_run_with_its_error_and_a_checkpoint(fault, message):
    words = ["--env", "support.envs:Faulty-v0", "--env_kwargs", f"fault={fault}", "--num_envs", 2, "--subprocesses"]
    _, err = run_python(*TRAIN, *words, "--logdir", "run", *flags(), status=1)
    assert message in err.splitlines()[-1]
    assert RUN.load_checkpoint()["agent"]["steps"] == 72


def test_an_env_that_ignores_its_seed_still_resumes(capsys):
    short_run(Unseeded, logdir="run", hooks=[StopAt(100)])
    assert short_run(Unseeded, logdir="run", resume=True).steps == 300
    assert "episode starts anew" in capsys.readouterr().err


@pytest.mark.parametrize(
    "change",
    [{"hidden": (8,)}, {"n_step": 2}, {"seed": 1}, {"env": "Acrobot-v1"}, {"num_envs": 2}, {"update_every": 4}],
)
def test_a_change_that_cant_be_honoured_is_refused_by_name(change):
    short_run(logdir="run", steps=20)
    with pytest.raises(UsageError, match=f"can't change --{next(iter(change))} "):
        short_run(logdir="run", resume=True, **change)


def test_other_changes_are_honoured_and_recorded():
    short_run(logdir="run", steps=100)
    run = short_run(logdir="run", resume=True, lr=0.05, lr_schedule="constant", gamma=0.5, batch_size=3)
    assert (run.agent.alg.optimizer.get_lr(), run.agent.alg.gamma, len(run.agent.update().td_error)) == (0.05, 0.5, 3)
    assert json.loads(RUN.config.read_text())["settings"]["gamma"] == 0.5


def test_a_run_is_never_overwritten():
    first, second = short_run(steps=10), short_run(steps=10)
    assert first.path != second.path
    with pytest.raises(UsageError, match=r"already holds a run.*--resume"):
        short_run(logdir=first.path)
    with pytest.raises(UsageError, match="is a dqn run"):
        short_run(algorithm="qrdqn", logdir=first.path, resume=True)


def test_a_run_that_lost_its_checkpoints_is_not_started_again():
    whole = short_run(logdir="run")
    shutil.rmtree("run/checkpoints")
    with pytest.raises(UsageError, match="has lost its checkpoints"):
        short_run(logdir="run", resume=True)
    assert_same_weights("run", whole.agent)
    assert RUN.result.exists()


def test_a_save_clears_what_a_kill_left_and_nothing_else():
    Path("run/checkpoints/.ipynb_checkpoints").mkdir(parents=True)
    for name in (".gitignore", ".step-000000000007.safetensors.partial", ".tmpAb3xYz"):
        Path("run/checkpoints", name).touch()
    short_run(logdir="run", steps=10)
    assert sorted(path.name for path in Path("run/checkpoints").glob(".*")) == [".gitignore", ".ipynb_checkpoints"]
