"""A sweep on logged data, with no env."""

import json
from pathlib import Path

import pytest

import parlkit
from parlkit import UsageError
from parlkit.offline.selection import Judged, choose, rivals_of
from parlkit.sweeps import Standing
from parlkit.sweeps.line_up import line_up

from support.envs import Dial
from support.logs import log_play
from support.runs import run_cli


def trial(algorithm, value, fit_error=0.5, margin=1.0, supported=True):
    """The logged return is 10."""
    return Judged(Standing(algorithm, {}, Path(), {0: value}, [], algorithm), 10.0, fit_error, margin, supported)


@pytest.mark.parametrize(
    ("trials", "chosen"),
    [
        ([trial("iql", 15), trial("cql", 14), trial("bc", 10)], "iql"),
        ([trial("iql", 15, supported=False), trial("cql", 14), trial("bc", 10)], "cql"),
        ([trial("iql", 15, margin=6), trial("cql", 14), trial("bc", 10)], "cql"),
        ([trial("iql", 14.5), trial("bc", 14)], "bc"),
        ([trial("iql", 10.9), trial("bc", 10)], None),
    ],
)
def test_a_recommended_policy_is_clearly_above_the_log_and_above_cloning(trials, chosen):
    found = choose(trials)
    assert (found and found.standing.algorithm) == chosen


def test_estimates_within_their_margins_or_a_tenth_are_not_separated():
    trials = [trial("cql", 100), trial("iql", 91), trial("td3bc", 85, margin=16), trial("bc", 85)]
    assert rivals_of(trials[0], trials) == trials[1:3]


def test_it_adds_cloning_and_recommends_the_policy_that_is_truly_better(capsys):
    log_play(Dial, expert=0.3, steps=1_000)
    words = "--data log.hdf5 --updates 500 --hidden 32 --lr 0.01 --estimate_updates 800 --held_out 0.3 --seeds 0"
    status, out, err = run_cli(capsys, "sweep", "iql,td3bc", *words.split(), "--grid", "beta=0,3", "--logdir", "sweep")
    assert status == 0 and "warning" not in err, err
    labels = [line.split(",")[-1] for line in Path("sweep/ranking.csv").read_text().splitlines()[1:]]
    assert sorted(labels) == ["bc", "iql beta=0.0", "iql beta=3.0", "td3bc"] and "supported" in out
    report = json.loads(Path("sweep/recommendation.json").read_text())
    assert report["beats_the_log"] and "Recommended: " in out and "sweep/recommended.safetensors" in out
    clone = Path("sweep/trial-003/seed-0")
    best, cloned = (parlkit.evaluate(parlkit.load(x), Dial, 20).mean for x in ("sweep/recommended.safetensors", clone))
    assert json.loads((clone / "config.json").read_text())["algorithm"] == "bc" and best > cloned
    assert report["separated"] != ("can't separate" in out)

    status, out, err = run_cli(capsys, "eval", "sweep", "--env", "support.envs:Dial", "--episodes", "5")
    true = {run: parlkit.evaluate(parlkit.load(Path("sweep", run)), Dial, 5).mean for run in report["candidates"]}
    assert status == 0 and len(true) >= 3 and "env steps" in out, err
    settled = json.loads(Path("sweep/recommendation.json").read_text())
    assert settled["returns"] == true and true[settled["run"]] == max(true.values())
    assert parlkit.evaluate(parlkit.load("sweep/recommended.safetensors"), Dial, 5).mean == max(true.values())
    run_cli(capsys, "sweep", "iql,td3bc", *words.split(), "--grid", "beta=0,3", "--logdir", "sweep", "--resume")
    assert json.loads(Path("sweep/recommendation.json").read_text()) == settled


@pytest.mark.parametrize(
    ("settings", "fault"),
    [({"held_out": 0}, "--held_out and --estimate_updates above 0"), ({"grid": {"held_out": [0.1, 0.2]}}, "varies")],
)
def test_trials_that_could_not_be_compared_are_refused_before_any_is_run(settings, fault):
    with pytest.raises(UsageError, match=fault):
        parlkit.sweep("offline", data=log_play(Dial), **settings)
    assert not Path("runs").exists()


def test_algorithms_are_named_singly_in_a_list_or_as_offline():
    assert list(line_up("offline")) == ["cql", "iql", "td3bc", "bc"] and list(line_up("dqn,ppo")) == ["dqn", "ppo"]
    with pytest.raises(UsageError, match="Sweep each kind on its own"):
        line_up(["dqn", "iql"])
