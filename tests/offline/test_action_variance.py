"""How varied a log's actions are, and the room that IQL and TD3+BC get for it."""

import json
from dataclasses import dataclass

import numpy as np
import pytest

import parlkit
from parlkit import datasets, recipes
from parlkit.offline import action_variance
from parlkit.recipes.presets import tasks


def write_log(noise, rows):
    """A valve from 20 to 40 follows the first of five readings, with uniform noise of that half-width in [-1, 1]."""
    rng = np.random.default_rng(0)
    obs = rng.uniform(-1, 1, (rows, 5))
    action = (1 - noise) * np.cos(np.pi * obs[:, :1]) + rng.uniform(-noise, noise, (rows, 1))
    ends = {"terminals": np.ones(rows, bool), "timeouts": np.zeros(rows, bool)}
    np.savez("log.npz", observations=500 + 100 * obs, actions=30 + 10 * action, rewards=action[:, 0], **ends)
    return "log.npz"


@pytest.mark.parametrize("noise", [0.0, 0.75])
def test_it_is_the_variance_that_the_observation_leaves(noise):
    data = datasets.load(write_log(noise, 100_000), action_bounds=(20, 40))
    assert action_variance.action_variance(data) == pytest.approx(noise**2 / 3, abs=0.02)


@pytest.fixture
def variance(monkeypatch):
    monkeypatch.setattr(tasks, "_LARGE_FROM", 100)
    return lambda value: monkeypatch.setattr(action_variance, "action_variance", lambda data: value)


@pytest.mark.parametrize(
    ("value", "beta", "max_weight", "q_weight"), [(0.001, 1, 3, 0.25), (0.1, 2, 9, 0.5), (0.9, 5, 100, 1.25)]
)
def test_varied_actions_give_the_policy_more_room(variance, value, beta, max_weight, q_weight):
    variance(value)
    iql, td3bc = (
        recipes.resolve(cls, {"data": write_log(0.5, 200)}) for cls in (recipes.IQLSettings, recipes.TD3BCSettings)
    )
    assert (iql.beta, iql.max_weight, td3bc.q_weight) == (beta, max_weight, q_weight)


def test_the_users_own_values_stand(variance):
    @dataclass(frozen=True, kw_only=True)
    class Bolder(recipes.TD3BCSettings):
        q_weight: float = 0.4

    variance(0.2)
    data = {"data": write_log(0.5, 200)}
    iql = recipes.resolve(recipes.IQLSettings, data | {"beta": 1.0})
    assert (iql.beta, iql.max_weight) == (1, 3)
    assert recipes.resolve(Bolder, data).q_weight == 0.4
    assert recipes.resolve(recipes.TD3BCSettings, data | {"preset": "large-continuous"}).q_weight == 0.25
    assert recipes.resolve(recipes.TD3BCSettings, data | {"preset": "reference"}).q_weight == 2.5


def test_a_run_shows_its_choice_and_keeps_it_on_a_resume(variance, capsys):
    given = {"data": write_log(0.5, 200), "hidden": (8,), "estimate_updates": 0, "logdir": "run", "quiet": True}
    variance(0.1)
    parlkit.train("td3bc", updates=4, **given)
    assert "To fit the data and your flags, this run sets --q_weight 0.5\n" in capsys.readouterr().err
    variance(0.2)
    assert parlkit.train("td3bc", updates=8, resume=True, **given).settings.q_weight == 0.5


def test_a_run_from_before_max_weight_keeps_its_bound_of_100(variance):
    variance(0.01)
    given = {"data": write_log(0.5, 200), "hidden": (8,), "estimate_updates": 0, "engine": "eager", "quiet": True}
    path = parlkit.train("iql", updates=2, logdir="run", **given).path / "config.json"
    config = json.loads(path.read_text())
    assert config["settings"].pop("max_weight") == 3
    path.write_text(json.dumps(config))
    assert recipes.resolve(recipes.IQLSettings, {"config": path}).max_weight == 100
    again = given | {"updates": 4, "logdir": "run", "resume": True}
    assert parlkit.train("iql", **again).agent.alg.max_weight == 100
