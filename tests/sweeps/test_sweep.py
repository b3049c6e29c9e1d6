import csv
import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from parlkit.api import sweeps
from parlkit.sweeps import processes
from parlkit.training.saving.folder import RunFolder

from support.runs import ROOT, assert_same_weights, flags, run_cli, short_run, start_python, wait_for

SWEEP = ["sweep", "dqn", "--logdir", "sweep", "--workers", 2]


def results():
    return {
        str(path.parent.relative_to("sweep")): path.stat().st_mtime_ns for path in Path("sweep").rglob("result.json")
    }


def test_a_sweep_ranks_trials_goes_past_a_failure_and_resumes(capsys, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=os.pathsep)
    grid = 'env_kwargs={"length": 3},{"colour": 1},{"length": 7}'
    words = [*SWEEP, "--env", "support.envs:Counter-v0", "--grid", grid, *flags(steps=60, warmup=100)]
    status, out, err = run_cli(capsys, *words, "--seeds", 0)
    assert status == 0 and "trial-001/seed-0 failed with status 2" in err and "colour" in err
    assert err.count("seed-0: The run ends before its warm-up") == 1  # although two runs warned of it
    assert [line.split()[1] for line in out.splitlines()[1:4]] == ["trial-002", "trial-000", "trial-001"]
    before = results()

    assert "Add --resume" in run_cli(capsys, *words)[2]
    assert "sweep's own flags" in run_cli(capsys, *words, "--resume", "--gamma", 0.5)[2]
    assert run_cli(capsys, *words, "--seeds", 0, 1, "--resume")[0] == 0
    assert len(results()) == 4 and results().items() > before.items()
    with open("sweep/ranking.csv") as file:
        best, _, failed = csv.DictReader(file)
    assert [best[name] for name in ("iqm", "low95", "high95", "seeds")] == ["7", "7", "7", "2"]
    assert (failed["iqm"], failed["failed"]) == ("", "2") and Path("sweep/curves.png").exists()


def test_a_stopped_sweep_saves_its_runs_and_ends_as_single_runs_would(capsys):
    settings = {"steps": 4000, "hidden": (8, 4), "eval_every": 2000}
    words = [*SWEEP, "--env", "CartPole-v1", "--seeds", 3, *flags(**settings)]
    process = start_python("-m", "parlkit", *words)
    wait_for(Path("sweep/trial-000/seed-3/metrics.csv").exists, process)
    process.terminate()
    process.communicate(timeout=60)
    assert process.returncode == 128 + signal.SIGTERM and list(Path("sweep").rglob("step-*")) and not results()
    assert run_cli(capsys, *words, "--resume")[0] == 0
    assert_same_weights("sweep/trial-000/seed-3", short_run(seed=3, **settings).agent)
    assert json.loads(Path("sweep/sweep.json").read_text())["seeds"] == [3]


def test_the_runs_of_a_killed_sweep_save_and_end_and_its_resume_waits_for_them(capsys, monkeypatch):
    run = RunFolder(Path("sweep/trial-000/seed-0"))
    words = [*SWEEP, "--env", "CartPole-v1", "--seeds", 0, *flags(steps=10**7, eval_every=0)]
    process = start_python("-m", "parlkit", *words)
    wait_for(run.metrics.exists, process)
    (orphan,) = psutil.Process(process.pid).children()
    found = []

    def instead_of_training(jobs, *_):
        found.append((list(jobs), run.is_claimed(), len(run.checkpoints())))

    try:
        orphan.suspend()  # so that it is still there when the sweep is resumed
        process.kill()
        process.communicate()
        monkeypatch.setattr("parlkit.sweeps.sweep.inform", lambda _: orphan.resume())
        monkeypatch.setattr("parlkit.sweeps.sweep._run_all", instead_of_training)
        run_cli(capsys, *words, "--resume")
    finally:
        with suppress(psutil.NoSuchProcess):
            orphan.kill()
    assert found == [([run.path], False, 1)]
    assert "Stopped by SIGTERM. Saved at step" in (run.path / "output.txt").read_text()


def test_on_windows_a_run_is_stopped_through_a_file_so_that_it_saves(monkeypatch):
    run = RunFolder(Path("run"))
    process = processes.start_training(run.path, ["dqn", "--env=CartPole-v1", *flags(steps=10**7, eval_every=0)])
    try:
        assert processes.in_use(run.path)  # before it has the lock
        wait_for(run.metrics.exists, process)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", "win32")
            patch.setattr(process, "send_signal", None)
            process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM and run.checkpoints() and not processes.in_use(run.path)
    finally:
        process.kill()


def planned(capsys, monkeypatch, *words):
    plans = []
    monkeypatch.setattr(sweeps, "run_trials", lambda path, trials, *_, **__: plans.append(trials) or [])
    run_cli(capsys, *SWEEP, *words)
    return [trial.label for trial in plans[0]]


def test_grids_multiply_and_random_draws_repeat_within_their_ranges(capsys, monkeypatch):
    grid = planned(capsys, monkeypatch, "--grid", "hidden=8 8,4", "--grid", "double-q=true,false")
    assert grid == [f"hidden={h} double_q={d}" for h in ("8 8", "4") for d in ("true", "false")]
    search = ["--random", "lr=log:1e-5:1e-1", "n_step=1:3", "clip_norm=none,10", "--trials"]
    draws = planned(capsys, monkeypatch, *search, 60)
    assert planned(capsys, monkeypatch, *search, 5) == draws[:5]
    rates, steps, clips = zip(*([word.split("=")[1] for word in label.split()] for label in draws), strict=True)
    assert 20 < sum(float(rate) < 1e-3 for rate in rates) < 40 and all(1e-5 <= float(rate) <= 0.1 for rate in rates)
    assert (set(steps), set(clips)) == ({"1", "2", "3"}, {"none", "10.0"})


@pytest.mark.parametrize(
    ("words", "fault"),
    [
        (["--grid", "speed=1,2"], "speed is not a setting"),
        (["--grid", "gamma=0.9,7"], "--gamma must be"),
        (["--random", "lr=0.1:0.01"], "must rise"),
        (["--random", "lr=0.01:0.1", "--trials", 10**9], "at most 10,000"),
        (["--env", "Nowhere-v0"], "no env"),
    ],
)
def test_a_mistake_shows_before_any_run(words, fault, capsys):
    status, _, err = run_cli(capsys, *SWEEP, *words)
    assert status == 2 and fault in err and not Path("sweep").exists()


@pytest.mark.parametrize("names", [["my.py:Wide", "dqn"], ["dqn", "a,b/my.py:Wide"], ["a,b/my.py:Wide", "ppo", "dqn"]])
def test_a_recipe_from_a_file_is_swept_beside_others(names, monkeypatch, capsys):
    Path("a,b").mkdir()
    for path in ("my.py", "a,b/my.py"):
        Path(path).write_text("from parlkit.recipes import DQNSettings\nclass Wide(DQNSettings):\n    hidden = (9,)\n")
    planned = []
    monkeypatch.setattr("parlkit.api.sweeps.run_trials", lambda path, trials, *_, **__: planned.extend(trials) or [])
    run_cli(capsys, "sweep", ",".join(names), "--env", "CartPole-v1")
    assert [trial.arguments[0] for trial in planned] == names
    assert [trial.label for trial in planned] == [name.rpartition(":")[2] for name in names]
