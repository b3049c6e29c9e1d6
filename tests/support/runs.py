"""Short runs, the command line, and comparisons."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import paddle
import pytest

import parlkit
from parlkit import cli
from parlkit.engine import Function, GradientStep, session
from parlkit.engine.onednn import stages
from parlkit.engine.tracing.trace import SUPPORTED_PADDLE

from support.logs import log_play
from support.teams import pair

ROOT = Path(__file__).parents[2]
COMPILES = paddle.__version__.startswith(SUPPORTED_PADDLE)
needs_compiler = pytest.mark.skipif(not COMPILES, reason=f"the compiled engine needs Paddle {SUPPORTED_PADDLE}x")
FUSES = COMPILES and sys.platform == "linux" and platform.machine() == "x86_64"
needs_onednn = pytest.mark.skipif(not FUSES, reason="oneDNN comes with Paddle 3.3 for x86-64 Linux")
AUTO = "compiled" if COMPILES else "eager"  # what the default engine comes to
_SMALL = {"hidden": (16,), "batch_size": 16, "eval_every": 100, "eval_episodes": 1, "final_episodes": 2}
_SMALL |= {"log_every": 50, "quiet": True}

# An offline algorithm is named with its actions' kind.
Q_LEARNERS = ("dqn", "qrdqn", "hdqn", "qmix", "munchausen", "cql-discrete", "iql-discrete", "bc-discrete")
ON_POLICY, TEAMS = ("ppo", "a2c", "mappo"), ("mappo", "maddpg", "qmix")
_OUTSIDE = tempfile.TemporaryDirectory()
MUNCHAUSEN = f"{shutil.copy(ROOT / 'examples/own_algorithm/munchausen.py', _OUTSIDE.name)}:Munchausen"


def recipe_of(algorithm):
    """The name that commands take. The example of a user's recipe is a copy, outside the checkout."""
    return MUNCHAUSEN if algorithm == "munchausen" else algorithm.partition("-")[0]


def fuse_everything(monkeypatch):
    """Gives oneDNN whatever it can do, however small. Returns a list that gains each staged graph that is made."""
    for least in "fusion._LEAST_NUMBERS", "fusion._LEAST_COLUMNS", "library._LEAST_IN_PASSES":
        monkeypatch.setattr(f"parlkit.engine.onednn.{least}", 1)
    monkeypatch.setattr(stages, "_LEAST_MULTIPLICATIONS", 0)
    made = []
    monkeypatch.setattr(session, "Staged", lambda *arguments: made.append(stages.Staged(*arguments)) or made[-1])
    return made


def small(algorithm):
    if algorithm in ON_POLICY:
        shared = {name: value for name, value in _SMALL.items() if name != "batch_size"}
        own = {"epochs": 2, "batch_size": 16} if algorithm.endswith("ppo") else {}
        return shared | own | {"steps": 300, "warmup": 1, "update_every": 32, "num_envs": 2}
    length = {"updates": 300} if "-" in algorithm else {"steps": 300, "warmup": 50, "mem_size": 200}
    length |= {"num_envs": 1, "update_every": 2} if algorithm in TEAMS else {}
    length |= {"bins": 0} if algorithm == "ddpg" else {}  # so that scalar critics are tried too, beside TD3's and SAC's
    return (
        _SMALL | length | ({"sync_every": 7} if algorithm in Q_LEARNERS and algorithm[:2] not in ("bc", "iq") else {})
    )


def for_its_kind(algorithm, env):
    """A team gets two copies of the env."""
    env = env or ("CartPole-v1" if algorithm in Q_LEARNERS else "Pendulum-v1")
    return pair(env) if algorithm in TEAMS else env


def short_run(env=None, algorithm="dqn", **settings):
    """An offline algorithm learns from a log of that env."""
    env = env or ("CartPole-v1" if algorithm in Q_LEARNERS else "Pendulum-v1")
    if "-" in algorithm:
        log, expert = Path("log.hdf5"), 0.97 if algorithm.startswith("bc") else 0.3
        settings = {"data": log if log.exists() else log_play(env, expert=expert)} | settings
    return parlkit.train(recipe_of(algorithm), for_its_kind(algorithm, env), **small(algorithm) | settings)


def flags(algorithm="dqn", **settings):
    """The small settings, and these, as command-line words."""
    words = []
    for name, value in (small(algorithm) | settings).items():
        words += [f"--{name}", *map(str, value if isinstance(value, tuple) else [value])]
    return words


def run_cli(capsys, *words):
    """The command's exit status, output and error output, from within this process."""
    capsys.readouterr()
    try:
        cli.main(list(map(str, words)))
        status = 0
    except SystemExit as stop:
        status = stop.code
    return status, *capsys.readouterr()


def start_python(*words, under=(), **options):
    """A new process that can import both parlkit and this package."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT / "tests"), os.environ.get("PYTHONPATH", "")])}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*under, sys.executable, *map(str, words)], env=environment, **pipes | options)


def run_python(*words, status=0, under=()):
    process = start_python(*words, under=under)
    try:
        out, err = process.communicate(timeout=280)
    finally:
        process.kill()
    assert process.returncode == status, err
    return out, err


def wait_for(condition, process, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)


def remarks(error_output):
    """Its lines, without the one that a Paddle with no compiler always gets."""
    return [line for line in error_output.splitlines() if COMPILES or "the compiler reads Paddle" not in line]


@contextmanager
def assert_compiled():
    """Every function and gradient step that is made and used in the block must be on its compiled path at the end.

    It yields the list of them.
    """
    made = []

    def recording(original):
        return lambda self, *args, **kwargs: made.append(self) or original(self, *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        for cls in (Function, GradientStep):
            patch.setattr(cls, "__init__", recording(cls.__init__))
        yield made
    eager = [each for each in made if each.compiled is False]
    assert not eager or not COMPILES, f"{len(eager)} of {len(made)} functions ran eagerly"


def assert_same_weights(first, second):
    """Bit for bit. Each side is an agent, a model or a run's folder."""
    first, second = (parlkit.load(x) if isinstance(x, str | Path) else x for x in (first, second))
    np.testing.assert_equal(dict(first.get_weights()), dict(second.get_weights()))


class StopAt(parlkit.Hook):
    def __init__(self, step):
        self.step = step

    def on_step(self, run, step):
        if run.steps >= self.step:
            run.stop()

    def on_update(self, run, stats):
        if run.settings.unit == "updates":
            self.on_step(run, None)
