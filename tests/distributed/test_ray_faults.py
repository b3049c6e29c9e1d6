"""Faults of a cluster that one machine can't stage, on a mock of Ray."""

import pickle
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from ray import exceptions

from parlkit.compat import remote
from parlkit.distributed import actors, cluster
from parlkit.sweeps.remote_runs import RemoteRun
from parlkit.training import OnlineSettings


def ray_with(*nodes):
    ray = mock.MagicMock(exceptions=exceptions)
    ray.nodes.return_value = [{"Alive": True, "Resources": node} for node in nodes]
    ray.nodes.return_value += [{"Alive": False, "Resources": {"CPU": 64, "GPU": 8, "memory": 2**40}}]
    return ray


@pytest.mark.parametrize(("cpus", "count", "share"), [((2, 2), 5, 0.6666), ((2, 2), 4, 1), ((0, 1, 3), 6, 0.6)])
def test_every_actor_fits_on_some_node_and_sharing_cpus_is_warned_of(cpus, count, share, capsys):
    ray = ray_with(*({"CPU": own} for own in cpus))
    actors.Actors(ray, mock.Mock(), mock.Mock(), OnlineSettings(actors=count))
    assert ray.remote.call_args.kwargs["num_cpus"] == pytest.approx(share, abs=1e-4)
    assert sum(own // ray.remote.call_args.kwargs["num_cpus"] for own in cpus) >= count
    assert (f"has 4 CPUs for {count} actors" in capsys.readouterr().err) == (share < 1)


def test_an_actor_that_never_starts_is_named_though_the_others_send_steps(monkeypatch, capsys):
    monkeypatch.setattr(actors, "_PATIENCE", -1.0)
    monkeypatch.setattr(actors, "pack_for_rollouts", lambda *_: b"")
    ray, working, waiting = ray_with({"CPU": 2}), mock.Mock(), mock.Mock()
    ray.remote()().remote.side_effect = [working, waiting]
    ray.wait.return_value = [working.rollout.remote()], []
    ray.get.return_value = None, pickle.dumps(SimpleNamespace(steps=[], longest_episode=0))
    agent = mock.Mock(steps=0, get_policy=dict, explorations=list, on_policy=False)
    team = actors.Actors(ray, agent, mock.Mock(), OnlineSettings(actors=2))
    assert team.ready() and team.ready()
    err = capsys.readouterr().err
    assert err.count("has not started") == 1 and "Actor 1 has not started" in err


@pytest.mark.parametrize(
    ("error", "attempts", "status"),
    [(exceptions.OutOfMemoryError("The node is low on memory."), 2, 0), (exceptions.RayTaskError("f", "", None), 1, 1)],
)
def test_a_trial_whose_worker_runs_out_of_memory_is_tried_again(error, attempts, status, monkeypatch):
    attempt = mock.Mock(side_effect=[error, 0])
    monkeypatch.setattr(RemoteRun, "_attempt", attempt)
    run = RemoteRun(ray := ray_with({"CPU": 1}), 1, Path("run"), ["dqn"])
    run.wait()
    assert (attempt.call_count, run.returncode, ray.kill.call_count) == (attempts, status, 1)


def test_a_remote_class_that_no_node_has_room_for_is_warned_of(monkeypatch, capsys):
    monkeypatch.setattr(cluster, "import_ray", lambda: ray_with({"GPU": 1, "memory": 2**30}, {"memory": 2**33}))
    monkeypatch.setitem(sys.modules, "gym", mock.Mock(__version__="0.26.2"))
    remote.remote_class(dict, wait=False, n_gpu=1)()
    assert not capsys.readouterr().err
    remote.remote_class(dict, wait=False, n_gpu=1, max_memory=2048)()
    assert "n_gpu=1 and max_memory=2048, which no node" in capsys.readouterr().err


def test_actors_take_turns_though_one_is_slower_and_one_that_stalls_is_passed_over(monkeypatch):
    monkeypatch.setattr(actors, "pack_for_rollouts", lambda *_: b"")
    ray, handles, taken, waits = ray_with({"CPU": 2}), [mock.Mock(), mock.Mock()], [], {"left": 0, "each": 3}
    fast, slow = (handle.rollout.remote() for handle in handles)

    def wait(batches, **_):
        waits["left"] -= slow in batches
        return [batch for batch in batches if batch is fast or waits["left"] < 0], []

    def get(references):
        taken.append(references[1])
        waits["left"] = waits["each"] if references[1] is slow else waits["left"]
        return None, pickle.dumps(SimpleNamespace(steps=[], longest_episode=0))

    ray.remote()().remote.side_effect, ray.wait, ray.get = handles, wait, get
    agent = mock.Mock(steps=0, get_policy=dict, explorations=list, on_policy=False)
    team = actors.Actors(ray, agent, mock.Mock(), OnlineSettings(actors=2))
    while len(taken) < 12:
        waits["each"] = 3 if len(taken) < 6 else 10**9
        team.ready()
    assert taken == [fast, slow] * 4 + [fast] * 4
