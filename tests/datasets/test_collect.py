"""`parlkit collect`, and the file that it writes."""

import signal
import time
from functools import partial
from pathlib import Path

import gymnasium
import h5py
import numpy as np
import pytest

import parlkit
from parlkit import UsageError, datasets
from parlkit.datasets.arrays import native
from parlkit.envs import AtariOptions, EnvSource
from parlkit.envs.stepper import COLLECTION
from parlkit.errors import EnvFailure, Interrupted
from parlkit.training import signals
from parlkit.tree import map_tree

from support.envs import Counter, Faulty
from support.runs import AUTO, ROOT, run_cli, short_run, start_python, wait_for


def replayed(source, data):
    """The observations that the env gives for the data's actions."""
    with source.unshaped().open(seed=0, family=COLLECTION) as envs:
        envs.reset()
        steps = [(envs.send(action[None]), envs.receive()[0])[1] for action in data.action]
    return {
        name: map_tree(lambda *rows: np.concatenate(rows), *(getattr(s, name) for s in steps))
        for name in ("obs", "next_obs", "reward")
    }


@pytest.mark.parametrize("env", ["support.envs:Corridor-v0", "Blackjack-v1", "parlkit/BitFlip-v0", "Pendulum-v1"])
def test_what_is_collected_is_what_the_env_gave(env, capsys):
    algorithm, how = ("sac", "--noise") if env == "Pendulum-v1" else ("dqn", "--epsilon")
    run = short_run(env, algorithm, steps=60)
    words = ["collect", run.path, "--env", env, "--out", "a/b.hdf5", "--transitions", 1_050, how, 0.3]
    assert run_cli(capsys, *words)[1].startswith("Wrote 1,050 transitions to a/b.hdf5: return")
    data = datasets.load("a/b.hdf5")
    assert data.spaces == run.agent.spaces and f"algorithm {algorithm}" in run_cli(capsys, "inspect", "a/b.hdf5")[1]
    for name, wanted in replayed(EnvSource(env), data).items():
        map_tree(lambda got, real: np.testing.assert_allclose(got, real, rtol=1e-6), getattr(data, name), wanted)
    greedy = run.agent.act(data.obs, False, data.mask)
    if algorithm == "sac":
        assert np.std(data.action - greedy) == pytest.approx(0.3 * 2, rel=0.15)
    else:
        assert 0.1 < np.mean(data.action != greedy) < 0.35
    with h5py.File("a/b.hdf5") as file:
        assert all(file[name].shape == (1_050,) for name in ("rewards", "terminals", "timeouts"))
    assert "exists already" in run_cli(capsys, *words)[2]
    assert "Give --out log.hdf5" in run_cli(capsys, *words, "--out", "log.CSV")[2] and not Path("log.CSV").exists()


def test_atari_frames_are_stored_once_and_train_cql(capsys, monkeypatch):
    monkeypatch.setattr(native, "_BLOCK", 70)
    short, policy = {"max_num_frames_per_episode": 500}, ROOT / "examples/qrdqn/pong.safetensors"
    words = ["--out", "pong", "--transitions", 300, "--epsilon", 0.2, "--env_kwargs", "max_num_frames_per_episode=500"]
    assert run_cli(capsys, "collect", policy, *words)[0] == 0
    with h5py.File("pong") as file:
        assert (file["observations"].shape, file["observations"].dtype) == ((300, 1, 42, 42), np.uint8)
        assert "next_observations" not in file
    data = datasets.load("pong", "PongNoFrameskip-v4")
    assert len(data.returns) == 3
    for name, wanted in replayed(EnvSource("PongNoFrameskip-v4", short, AtariOptions(42)), data).items():
        np.testing.assert_array_equal(getattr(data, name), wanted)
    run = parlkit.train("cql", data="pong", updates=3, estimate_updates=8, quiet=True)
    assert (run.settings.preset, run.result["engine"]) == ("image-discrete", AUTO)


def test_a_stopped_collection_keeps_its_rows():
    process = start_python("-m", "parlkit", "collect", short_run().path, "--out", "log", "--transitions", 10**9)
    wait_for(lambda: Path("log").exists() and Path("log").stat().st_size > 60_000, process)
    process.send_signal(signal.SIGTERM)
    err = process.communicate()[1]
    assert process.returncode == 143 and f"Wrote {len(datasets.load('log')):,} transitions" in err


def test_a_full_disk_gives_a_message_and_a_whole_file(capsys):
    resource, run = pytest.importorskip("resource"), short_run(steps=5)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def collect(out, room):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            return run_cli(capsys, "collect", run.path, "--out", out, "--transitions", 3_000, "--epsilon", 1)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert collect("whole", limits[0])[0] == 0
    status, _, err = collect("cut", Path("whole").stat().st_size - 1)
    assert status == 1 and "File too large. It is whole, with its first 2,000 transitions" in err
    np.testing.assert_array_equal(datasets.load("cut").obs, datasets.load("whole").obs[:2_000])
    status, _, err = collect("none", 100)
    assert status == 1 and "No file was left" in err and not Path("none").exists()


def test_a_collection_whose_env_fails_or_hangs_keeps_its_rows(monkeypatch):
    class Hangs(Counter):
        def step(self, action):
            if self.episode == 2:
                signal.raise_signal(signal.SIGTERM)
                time.sleep(60)
            return super().step(action)

    monkeypatch.setattr(signals, "GRACE", 0.0)
    agent = short_run(Counter, steps=5).agent
    with pytest.raises(EnvFailure, match=r"on fire.* Wrote 36 transitions to failed"):
        parlkit.collect(agent, "failed", 100, env=partial(Faulty, "raise"))
    with pytest.raises(Interrupted, match="Wrote 6 transitions to hung"):
        parlkit.collect(agent, "hung", 100, env=Hangs)
    assert (len(datasets.load("failed")), len(datasets.load("hung"))) == (36, 6)


def test_rows_past_the_last_whole_block_are_ignored_and_a_newer_version_is_refused(capsys):
    run_cli(capsys, "collect", short_run().path, "--out", "log", "--transitions", 50)
    with h5py.File("log", "a") as file:
        file["actions"].resize(60, axis=0)
    assert len(datasets.load("log")) == 50
    with h5py.File("log", "a") as file:
        file.attrs["parlkit_version"] = 99
    with pytest.raises(UsageError, match="Upgrade parlkit"):
        datasets.load("log")


class Halved(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return observation / 2


def test_rows_from_under_a_wrapper_are_refused_for_the_bare_env():
    wrappers = [Halved]
    run = short_run("CartPole-v1", "dqn", steps=20, wrappers=wrappers)
    path = parlkit.collect(run.path, "log.hdf5", 20, wrappers=wrappers, quiet=True)
    with pytest.raises(UsageError, match=r"collected under Halved.*a function that applies those wrappers"):
        datasets.load(path, "CartPole-v1")
    assert len(datasets.load(path, lambda: Halved(gymnasium.make("CartPole-v1")))) == len(datasets.load(path)) == 20
