"""The scenes of test_ray.py, which run in a namespace of their own. Each is a function, named as the argument."""

import json
import os
import runpy
import signal
import sys
import time
from pathlib import Path

import gymnasium
import psutil
import pytest

import parlkit
from parlkit import cli, compat
from parlkit.distributed import cluster
from parlkit.errors import EnvFailure

from support.runs import MUNCHAUSEN, ROOT, assert_same_weights, flags, short_run


class Signing(gymnasium.Wrapper):
    """Pays its process's id, so that the learner can tell who played."""

    def step(self, action):
        if Path(os.environ["SCENE"], "fail").exists():
            raise ValueError("the pole broke")
        obs, _, *rest = self.env.step(action)
        return obs, float(os.getpid()), *rest


def signing():
    return Signing(gymnasium.make("CartPole-v1"))


class Killing(parlkit.Hook):
    """Kills one actor, and makes the env fail once its successor has been heard from."""

    def __init__(self):
        self.players = {}

    def on_step(self, run, step):
        player = int(step.reward.item())
        if player not in self.players and len(self.players) == 1:
            os.kill(player, signal.SIGKILL)
        self.players[player] = run.steps
        assert abs(run.agent.updates - max(0, run.steps - 50) // 2) <= 1
        if len(self.players) == 3:
            Path("fail").touch()
        time.sleep(0.01)


def actors():
    os.environ["SCENE"] = os.getcwd()
    killing = Killing()
    with pytest.raises(EnvFailure, match=r"the pole broke\. Saved at step"):
        short_run(signing, actors=2, actor_batch=8, steps=10**6, eval_every=0, logdir="run", hooks=[killing])
    Path("fail").unlink()
    steps = max(killing.players.values())
    run = short_run(signing, actors=0, steps=steps + 20, eval_every=0, logdir="run", resume=True)
    assert run.agent.memory.added == steps + 20


def own_recipe_and_example():
    cluster.connect(None, 2)
    run = short_run(algorithm="munchausen", actors=1, steps=120)
    assert run.agent.updates > 30 and parlkit.load(run, algorithm=MUNCHAUSEN)
    sys.argv = ["train.py", *flags(actors=1, steps=120), "--logdir", "example"]
    runpy.run_path(str(ROOT / "examples/dqn/train.py"), run_name="__main__")
    assert json.loads(Path("example/result.json").read_text())["updates"] > 30
    on_policy()
    cluster.import_ray().shutdown()


def on_policy():
    """A2C's one gradient step shows the probability ratios: they are all 1 only if every actor had the new policy."""

    class Watching(parlkit.Hook):
        envs, divergences = set(), []

        def on_step(self, run, step):
            self.envs.update(step.env.tolist())

        def on_update(self, run, stats):
            self.divergences.append(stats.approx_kl)

    for memory in {"frame_stack": 2}, {"recurrent": "gru", "sequence_length": 5, "last_action": True}:
        short_run("CartPole-v1", "a2c", actors=2, update_every=30, lr=0.05, hooks=[Watching()], **memory)
    assert Watching.envs == {0, 1, 2, 3} and len(Watching.divergences) == 16 and max(Watching.divergences) < 1e-6


def sweep_and_parl():
    words = ["sweep", "dqn", "--env=CartPole-v1", "--model=net.py:Net", *flags(steps=60, engine="eager"), "--seeds=0"]
    Path("net.py").write_text("from parlkit.models import QModel as Net\n")
    cluster.connect(None, 2)
    listening = {each.laddr.ip for each in psutil.net_connections() if each.status == psutil.CONN_LISTEN}
    assert listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}, listening
    cli.main([*words, "--logdir=far", "--cluster=local"])
    near = short_run(steps=60, engine="eager", model="net.py:Net").agent
    assert_same_weights(parlkit.load("far/trial-000/seed-0", model="net.py:Net"), near)

    compat.install()
    import gym
    import parl

    parl.connect("localhost:6006")

    @parl.remote_class(wait=False)
    class Worker:
        def __init__(self, name):
            super(Worker, self).__init__()  # noqa: UP008
            self.env, self.count = gym.make(name), 0

        def start(self, more):
            self.count += more
            return self.env.reset(), os.getpid()

    worker = Worker("CartPole-v0")
    worker.count = 5
    obs, process = worker.start(more=2).get()
    assert (obs.shape, obs.flags.writeable, worker.count) == ((4,), True, 7)
    assert process != os.getpid()
    with pytest.raises(TypeError, match="more"):
        worker.start().get()
    with pytest.raises(parlkit.UsageError, match="n_gpu=1, which the private Ray can't give"):
        parl.remote_class(dict, n_gpu=1)()
    cluster.import_ray().shutdown()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    others = [each for each in psutil.process_iter() if each.pid not in (1, os.getpid())]
    left = [each for each in psutil.wait_procs(others, 15)[1] if each.status() != psutil.STATUS_ZOMBIE]
    assert not left, [each.cmdline() for each in left]
