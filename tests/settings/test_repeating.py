"""`--config RUN/config.json` gives the settings that the run had, whatever they were."""

import json
import random
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest

import parlkit
from parlkit import UsageError, recipes, storage
from parlkit.api import sweeps
from parlkit.errors import RunError
from parlkit.recipes.registry import BUILT_IN
from parlkit.settings.base import fields_of
from parlkit.settings.config_files import OF_THE_COMMAND
from parlkit.settings.fields import default_of, kind_of
from parlkit.training.saving.config import recorded_settings

from support.logs import log_play
from support.runs import TEAMS, assert_same_weights, short_run
from support.teams import pair

OF_THE_TASK = {"env", "preset", "data", "init_from", "eval_env", "actions", "encoding", *OF_THE_COMMAND}
ENVS = ["CartPole-v1", "MountainCar-v0", "FrozenLake-v1", "Pendulum-v1", "parlkit/BitFlip-v0", "parlkit/KeyDoor-v0"]


def candidates(cls, field):
    """Its default and the presets' values, which are the easiest to mistake for no choice; and some others."""
    values = [default_of(field), *(preset[field.name] for preset in cls.presets.values() if field.name in preset)]
    kind = kind_of(field)
    others = {bool: [True, False], int: [1, 2, 16], float: [0.0, 0.5]}.get(kind, [])
    return values + (list(get_args(kind)) if get_origin(kind) is Literal else others)


def write_config(settings):
    content = {"version": storage.VERSION, "algorithm": settings.algorithm, "settings": recorded_settings(settings)}
    Path("config.json").write_text(json.dumps(content))
    return "config.json"


@pytest.mark.parametrize("algorithm", BUILT_IN)
def test_random_settings_come_back_from_a_runs_config(algorithm):
    cls, rng = BUILT_IN[algorithm], random.Random(algorithm)
    fields = [field for name, field in fields_of(cls).items() if name not in OF_THE_TASK]
    tuned = [field for field in fields if any(field.name in preset for preset in cls.presets.values())]
    code = {"env": pair("CartPole-v1")} if algorithm in TEAMS else {}
    data = {"data": log_play("Pendulum-v1", steps=9)} if cls.unit == "updates" else None
    repeated = 0
    for _ in range(30):
        drawn = rng.sample(fields, 4) + rng.sample(tuned, min(2, len(tuned)))
        given = {field.name: rng.choice(candidates(cls, field)) for field in drawn}
        given |= {"preset": rng.choice(["auto", rng.choice(list(cls.presets))])}
        given |= {"recurrent": "gru"} if "recurrent" in fields_of(cls) and rng.random() < 0.3 else {}
        try:
            first = recipes.resolve(cls, given | (data or code or {"env": rng.choice(ENVS)}))
        except UsageError:
            continue
        again = recipes.resolve(cls, {"config": write_config(first), **code})
        assert recorded_settings(again) == recorded_settings(first), given
        repeated += 1
    assert repeated >= 8


def test_a_recurrent_run_repeats_to_the_same_weights_with_no_warning(capsys):
    first = short_run(recurrent="gru", sequence_length=4, steps=60, engine="eager")
    again = parlkit.train("dqn", config=first.path / "config.json", quiet=True)
    assert_same_weights(first.agent, again.agent)
    assert "no effect" not in capsys.readouterr().err


def test_a_default_that_was_chosen_over_a_fitted_value_stays():
    given = {"env": "PointMaze_UMaze-v3", "gamma": 0.96}  # the preset's own, which it would fit to the time limit
    config = write_config(recipes.resolve(recipes.DDPGSettings, given))
    assert recipes.resolve(recipes.DDPGSettings, {"config": config}).gamma == 0.96


@pytest.mark.parametrize(("then", "now"), [(None, "gru"), ("gru", None)])
def test_a_flag_brings_what_follows_from_it(then, now):
    config = write_config(recipes.resolve(recipes.DQNSettings, {"env": "CartPole-v1", "recurrent": then}))
    expected = recipes.resolve(recipes.DQNSettings, {"env": "CartPole-v1", "recurrent": now})
    assert recipes.resolve(recipes.DQNSettings, {"config": config, "recurrent": now}) == expected


def test_a_sweep_of_a_runs_config_keeps_its_settings(monkeypatch):
    first, planned = recipes.resolve(recipes.DQNSettings, {"env": "CartPole-v1", "recurrent": "gru"}), []
    monkeypatch.setattr(sweeps, "run_trials", lambda path, trials, *_, **__: planned.extend(trials) or [])
    with pytest.raises(RunError):
        parlkit.sweep("dqn", config=write_config(first))
    assert parlkit.cli.parse_settings(recipes.DQNSettings, planned[0].arguments[1:]) == first
