"""Whatever stops a run leaves a checkpoint of its last good state, and a true message."""

import os
import signal
import sys
import time
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import parlkit
from parlkit import UsageError, recipes, storage, training
from parlkit.envs import Envs, EnvSource
from parlkit.errors import EnvFailure, Interrupted, RunError
from parlkit.training import signals
from parlkit.training.saving import folder
from parlkit.training.saving.folder import RunFolder

from support.runs import assert_same_weights, run_python, short_run, small

RUN = RunFolder(Path("run"))
SHORT = {"steps": 90, "warmup": 20, "n_step": 3, "eval_every": 0, "final_episodes": 1, "engine": "eager"}
SHORT |= {"update_every": 10, "preset": "default"}
HINT = "To go on, add: --resume --logdir run"


class Trouble(gymnasium.Wrapper):
    """CartPole, whose step number `at` returns what `trouble` makes of its result."""

    def __init__(self, trouble=None, at=65):
        super().__init__(gymnasium.make("CartPole-v1"))
        self.trouble, self.left = trouble, at

    def step(self, action):
        result, self.left = self.env.step(action), self.left - 1
        return self.trouble(*result) or result if self.trouble and not self.left else result


class At(parlkit.Hook):
    def __init__(self, step, action):
        self.step, self.action = step, action

    def on_step(self, run, step):
        if run.steps == self.step:
            self.action(run)


def train(trouble=None, **settings):
    return short_run(partial(Trouble, trouble), **{"logdir": "run"} | SHORT | settings)


def saved_steps():
    return [storage.load(path)["agent"]["steps"] for path in RUN.checkpoints()]


def throw(error):
    raise error


def press(*numbers):
    for number in numbers:
        signal.raise_signal(number)


def before_next(owner, method, action):
    """The owner's next call of this method starts with `action`."""
    original = getattr(type(owner), method)

    def once(self, *arguments):
        delattr(self, method)
        action()
        return original(self, *arguments)

    setattr(owner, method, once.__get__(owner))


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return train(logdir=tmp_path_factory.mktemp("unbroken")).agent


@pytest.mark.parametrize(
    ("trouble", "kind"),
    [
        (lambda obs, *rest: (obs * np.nan, *rest), UsageError),
        (lambda obs, reward, *rest: (obs, None, *rest), UsageError),
        (lambda obs, *rest: (obs[:3], *rest), ValueError),
        (lambda *_: sys.exit(0), EnvFailure),
    ],
    ids=["nan", "no reward", "wrong shape", "exit"],
)
def test_a_bad_step_saves_those_before_it_and_the_resume_says_that_it_is_inexact(trouble, kind, capsys):
    with pytest.raises(kind) as caught:
        train(trouble)
    told = f"{caught.value} {capsys.readouterr().err}"
    assert "Saved at step 64, in mid-step" in told and HINT in told and saved_steps() == [64]
    steps = []
    run = train(resume=True, hooks=[At(65, lambda run: steps.append((run.envs.lengths[0], run.envs.get_state())))])
    assert "saved in mid-step, so its episodes start anew" in capsys.readouterr().err
    assert (steps[0][0], steps[0][1]["steps"], run.steps, run.agent.updates) == (1, 65, 90, 6)
    assert run.agent.memory.get(np.array([63]), 0.9).length == [1]  # no n-step window spans the gap


def test_a_gradient_that_is_not_finite_saves_the_weights_before_it():
    def poison(run):
        run.agent.memory.get_state()["arrays"]["rewards"][:] = np.nan
        weights.update(run.agent.get_weights())

    weights = {}
    with pytest.raises(RunError, match=r"gradient .* is not finite.*Saved at step 70"):
        train(hooks=[At(65, poison)])
    np.testing.assert_equal(dict(parlkit.load("run").get_weights()), weights)


@pytest.mark.parametrize("settings", [{"checkpoint_every": 30}, {"checkpoint_every": 30, "eval_every": 22}])
def test_weights_that_are_not_finite_replace_no_checkpoint_and_no_policy(settings):
    def poison(run):
        run.agent.set_weights({name: array * np.nan for name, array in run.agent.get_weights().items()})

    with pytest.raises(RunError, match=r"not finite.*was not saved.* The last checkpoint is of step 60\. To go on"):
        train(hooks=[At(65, poison)], **settings)
    assert saved_steps() == [60, 30]
    for path in RUN.path.glob("*.safetensors"):
        assert all(np.isfinite(array).all() for array in storage.load(path)["policy"]["weights"].values())


def test_a_stop_in_mid_step_keeps_the_exact_checkpoint_of_that_step(unbroken):
    with pytest.raises(EnvFailure, match=r"Saved at step 64\. To go on"):
        train(lambda *_: 1 / 0, checkpoint_every=32)
    assert_same_weights(train(resume=True).agent, unbroken)


@pytest.mark.parametrize("error", [KeyError("mine"), SystemExit(3)])
def test_a_hooks_exception_goes_on_as_it_is_and_the_resume_is_exact(error, unbroken, capsys):
    with pytest.raises(type(error)) as caught:
        train(hooks=[At(65, lambda _: throw(error))])
    assert caught.value is error and len(error.args) == 1 and HINT not in str(error)
    assert f"stopped by {type(error).__name__}. Saved at step 65. {HINT}" in capsys.readouterr().err
    assert_same_weights(train(resume=True).agent, unbroken)
    assert "mid-step" not in capsys.readouterr().err


def test_an_exception_in_a_users_own_loop_saves(capsys):
    settings = recipes.resolve(recipes.DQNSettings, small("dqn") | SHORT | {"logdir": "run", "env": "CartPole-v1"})
    source = settings.make_source()
    agent = settings.new_agent(source)
    with pytest.raises(ZeroDivisionError), training.start(agent, source, settings) as run:
        while run.going():
            run.envs.send(agent.act(run.envs.obs, True))
            step, episodes = run.envs.receive()
            agent.observe(step)
            run.record_step(step, episodes)
            run.log("inverse", 1 / (7 - run.steps))
    assert saved_steps() == [7] and "Saved at step 7, in mid-step" in capsys.readouterr().err


TWICE, THRICE = (partial(press, *[signal.SIGINT] * count) for count in (2, 3))


@pytest.mark.parametrize(
    ("paced", "place", "action", "told"),
    [
        (True, "loop", TWICE, "Saved at step 30, in mid-step"),
        (True, "env", TWICE, "Saved at step 30, in mid-step"),
        (True, "update", TWICE, r"Saved at step 31\. "),
        (True, "observe", TWICE, r"Saved at step 31\. "),
        (True, "observe", THRICE, "half changed"),
        (False, "env", TWICE, "Saved at step 30, in mid-step"),
        (False, "update", TWICE, r"Saved at step 31\. "),
        (False, "update", THRICE, "half changed"),
    ],
)
def test_in_a_users_own_loop_a_second_ctrl_c_waits_for_the_agent_alone(paced, place, action, told, monkeypatch):
    monkeypatch.setattr(signals, "_wake_main_thread", lambda: None)  # the watcher would race the rest of the step

    def reach(here):
        if (here, agent.steps) == (place, 30):
            action()

    env = partial(Trouble, lambda *_: reach("env"), at=31)
    settings = recipes.resolve(recipes.DQNSettings, small("dqn") | SHORT | {"logdir": "run", "env": "CartPole-v1"})
    source = EnvSource(env)
    agent = settings.new_agent(source)
    with pytest.raises(Interrupted, match=told), training.start(agent, source, settings) as run:
        while run.going():
            reach("loop")
            run.envs.send(agent.act(run.envs.obs, True))
            due = run.updates_due() if paced else agent.steps == 30
            reach("update")
            agent.update_many(due)  # a loop need not record them
            step, episodes = run.envs.receive()
            reach("observe")
            agent.observe(step)
            run.record_step(step, episodes)


def test_an_offline_run_is_saved_too(capsys):
    class Fails(parlkit.Hook):
        def on_update(self, run, stats):
            assert run.steps < 5

    with pytest.raises(AssertionError):
        short_run(algorithm="bc-discrete", logdir="run", hooks=[Fails()], engine="eager")
    assert f"Saved at step 5. {HINT}" in capsys.readouterr().err and len(RUN.checkpoints()) == 1


def test_envs_whose_state_cant_be_read_are_left_out(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(OverflowError):
        patch.setattr(Envs, "get_state", lambda _: throw(OverflowError()))
        train(checkpoint_every=40)
    assert saved_steps() == [40] and train(resume=True).steps == 90


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM])
def test_a_signal_between_steps_resumes_exactly(number, unbroken):
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    try:
        with pytest.raises(Interrupted, match=rf"Stopped by {number.name}\. Saved at step 65\. To go on"):
            train(lambda *_: press(number, number))
        assert signal.getsignal(signal.SIGHUP) == signal.SIG_DFL and signal.set_wakeup_fd(-1) == -1
    finally:
        signal.signal(signal.SIGHUP, before)
    assert_same_weights(train(resume=True).agent, unbroken)


@pytest.mark.parametrize("handler", [signal.SIG_IGN, lambda *_: None], ids=["nohup", "own handler"])
def test_a_hangup_that_would_not_end_the_process_is_left_alone(handler):
    before = signal.signal(signal.SIGHUP, handler)
    try:
        assert train(lambda *_: press(signal.SIGHUP)).finished
    finally:
        signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize("numbers", [[signal.SIGTERM], [signal.SIGINT, signal.SIGINT]])
def test_sigterm_or_a_second_ctrl_c_breaks_into_an_env_that_hangs(numbers, monkeypatch):
    monkeypatch.setattr(signals, "GRACE", 0.0)
    with pytest.raises(Interrupted, match="Saved at step 64, in mid-step") as caught:
        train(lambda *_: press(*numbers) or time.sleep(60))
    assert caught.value.signal_number == numbers[0] and saved_steps() == [64]


def test_a_second_ctrl_c_waits_for_the_agent(unbroken):
    twice = partial(press, signal.SIGINT, signal.SIGINT)
    with pytest.raises(Interrupted, match=r"Saved at step 66\. To go on"):
        train(hooks=[At(65, lambda run: before_next(run.agent, "observe", twice))])
    assert_same_weights(train(resume=True).agent, unbroken)


def test_a_second_ctrl_c_waits_for_the_checkpoint(monkeypatch):
    write = storage.save_file
    monkeypatch.setattr(storage, "save_file", lambda *each: (RUN.checkpoints() or press(signal.SIGINT), write(*each)))
    with pytest.raises(Interrupted, match=r"Saved at step 65\. To go on"):
        train(lambda *_: press(signal.SIGINT))
    assert saved_steps() == [65]


@pytest.mark.parametrize(
    ("part", "method", "action", "kind"),
    [
        (lambda agent: agent, "update", partial(press, *[signal.SIGINT] * 3), Interrupted),
        (lambda agent: agent.memory, "add", partial(throw, RunError("No RAM.")), RunError),
    ],
)
def test_an_agent_that_may_be_half_changed_is_not_saved(part, method, action, kind):
    with pytest.raises(kind, match=r"not saved: the agent was half changed\. The last checkpoint is of step 60"):
        train(hooks=[At(65, lambda run: before_next(part(run.agent), method, action))], checkpoint_every=30)
    assert saved_steps() == [60, 30]


def test_a_signal_whose_checkpoint_cant_be_written_is_an_error(monkeypatch):
    monkeypatch.setattr(storage, "save_file", lambda *_: throw(OSError("No space left")))
    with pytest.raises(RunError, match=r"SIGTERM\. Step 65 was not saved: .*No space left.*no earlier checkpoint"):
        train(lambda *_: press(signal.SIGTERM))


STUCK = """
import ctypes, os, signal, threading
import parlkit
from parlkit.training import signals
from support.envs import Counter

class Stuck(Counter):
    def step(self, action):
        if (self.episode, self.time) == (2, 1):
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGTERM)).start()
            libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(128)
            libc.pthread_mutex_lock(mutex), libc.pthread_mutex_lock(mutex)
        return super().step(action)

signals.GRACE, signals._TO_GIVE_WAY = 0.0, 0.3
parlkit.train("dqn", Stuck, logdir="run", engine="eager", quiet=True)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it deadlocks in glibc")
def test_sigterm_saves_and_ends_a_run_whose_env_is_stuck_in_native_code():
    _, err = run_python("-c", STUCK, status=128 + signal.SIGTERM)
    assert "Stopped by SIGTERM. Saved at step 7, in mid-step" in err and saved_steps() == [7]


@pytest.mark.parametrize("logdir", ["run", None])
def test_an_env_that_changes_the_current_folder_changes_nothing(logdir):
    home, away = Path.cwd(), Path("away").absolute()
    away.mkdir()

    def wanderer():
        os.chdir(away)
        return Trouble(lambda *_: os.chdir(away.parent.parent))

    run = short_run(wanderer, **SHORT | {"logdir": logdir, "preset": "auto", "checkpoint_every": 40})
    assert run.path.parent == (home if logdir else home / "runs") and not list(away.iterdir())
    assert_same_weights(parlkit.load(run), run.agent)


@pytest.mark.parametrize(
    ("platform", "path", "word"),
    [
        ("win32", r"C:\runs\dqn-1", r"C:\runs\dqn-1"),
        ("win32", r"my runs\a&b", r'"my runs\a&b"'),
        ("linux", "my runs/a", "'my runs/a'"),
    ],
)
def test_a_hint_quotes_its_path_as_the_platforms_shell_does(platform, path, word, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        assert folder.quoted(Path(path)) == word
