"""A recipe shows only the flags that it obeys, and refuses the others with a reason."""

import importlib
import re
from functools import partial

import gymnasium
import pytest

import parlkit
from parlkit import UsageError, recipes
from parlkit.recipes.registry import BUILT_IN
from parlkit.settings.base import fields_of, note, without_effect

from support.games import Scripted
from support.runs import ROOT, TEAMS, run_cli
from support.sets import Largest

NOT_IN_ONE_RUN = {"config", "trust_config", "preset"}  # they are used up when the settings are resolved
NOT_IN_ONE_RUN |= {"ray_address", "actor_batch", "publish_every"}  # they need Ray
BRIEF = {"steps": 2, "updates": 1, "warmup": 1, "num_envs": 1, "hidden": (2,), "batch_size": 4, "mem_size": 200}
BRIEF |= {"eval_episodes": 1, "final_episodes": 1, "eval_max_steps": 1, "quiet": True, "estimate_updates": 1}
BRIEF |= {"learn_alpha": True}
SWITCHES = {"prioritized": True, "huber": True, "hold_exponent": 2, "noise": 0.1, "noise_kind": "ou", "epsilon": 0.1}
SWITCHES |= {"optimizer": "adamw", "central_critic": False, "held_out": 0.3}
CASES = [  # the observations, and settings on which others depend
    ("vector", SWITCHES),
    ("image", {"optimizer": "sgd", "recurrent": "gru", "sequence_length": 2, "wrappers": [gymnasium.Wrapper]}),
    ("goals", {"her": "future", "moved_weight": 2, "balance": 0.5}),
]


class Forgiving(Largest):
    def step(self, action):
        return super().step(0 * action)


class Dials(Scripted):
    def action_space(self, agent):
        return gymnasium.spaces.Box(0, 1, (1,))


@pytest.fixture
def fuzzer(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("fuzzing.combinations")


def obeyed(algorithm, **settings):
    """The settings of which a run with these would not say that they have no effect."""
    fields = fields_of(BUILT_IN[algorithm])
    run = parlkit.train(algorithm, **{name: value for name, value in (BRIEF | settings).items() if name in fields})
    note(run.settings, given=set(fields))
    return fields.keys() - without_effect(run).keys()


@pytest.mark.parametrize("algorithm", BUILT_IN)
def test_every_flag_has_an_effect_on_some_task(algorithm, fuzzer, tmp_path):
    cls, found = BUILT_IN[algorithm], set()
    fields, actions = fields_of(cls), fuzzer._ACTIONS_OF[algorithm]
    kinds = [kind for kind in ("choice", "dials") if kind in actions]
    for index, (observation, settings) in enumerate(CASES):
        task = {"observation": observation, "action": kinds[index % len(kinds)], "mask": None}
        env = partial(fuzzer.Crowd if algorithm in TEAMS else fuzzer.Task, **task)
        settings = settings | {"env": env, "engine": "eager", "logdir": observation}
        if "data" in fields and (cls.unit == "updates" or index == 0):
            (folder := tmp_path / f"log-{index}").mkdir()
            settings["data"] = fuzzer._log(fuzzer.Task(**task), folder)
        if algorithm == "hdqn":
            settings["subgoals"] = None if index == 0 else parlkit.envs.Subgoals(["even", "odd"], fuzzer._reached)
        found |= obeyed(algorithm, **settings)
        if index == 0:
            found |= obeyed(algorithm, **settings | {"logdir": None, "init_from": observation, "engine": "auto"})
    if "frame_size" in fields:
        subgoals = parlkit.envs.Subgoals(["even", "odd"], fuzzer._reached)
        found |= obeyed(algorithm, env="ALE/Pong-v5", frame_size=8, conv="board", engine="eager", subgoals=subgoals)
    if "max_edges" in fields:
        graph = partial(Forgiving, "graph", continuous="choice" not in kinds)
        own = {"env": graph, "engine": "eager", "subgoals": parlkit.envs.Subgoals(2, lambda obs, index: True)}
        if cls.unit == "updates":
            own["data"] = parlkit.collect(lambda obs: 0, "graphs.hdf5", 30, env=graph)
        found |= obeyed(algorithm, **own)
    if "opponent" in fields and algorithm not in TEAMS:
        found |= obeyed(algorithm, env=Scripted if "choice" in kinds else Dials, engine="eager", eval_max_steps=9)
    if "actors" in fields:
        assert cls(actors=1, ray_address="127.0.0.1:6379").actors == 1
    idle = sorted(fields.keys() - found - NOT_IN_ONE_RUN)
    assert not idle


@pytest.mark.parametrize("algorithm", [name for name, cls in BUILT_IN.items() if cls.omits])
def test_an_omitted_flag_is_not_shown_and_is_refused_with_the_reason(algorithm, capsys):
    cls, shown = BUILT_IN[algorithm], run_cli(capsys, "train", algorithm, "--help_all")[1]
    assert not cls.omits.keys() & set(re.findall(r"^  --(\w+)", shown, re.MULTILINE))
    name, reason = next(iter(cls.omits.items()))
    status, _, err = run_cli(capsys, "train", algorithm, f"--{name}", 2)
    assert status == 2 and f"{algorithm} takes no --{name}. {reason}" in err
    for build in (partial(parlkit.train, algorithm), cls):
        with pytest.raises(UsageError, match=f"takes no --{name}"):
            build(**{name: 2})


def test_a_subclass_omits_a_setting_or_takes_one_back():
    class Minibatches(recipes.A2CSettings):
        batch_size = 32
        omits = {"gae_lambda": "It uses whole returns."}  # noqa: RUF012

    class Child(Minibatches):
        pass

    assert (Child().batch_size, Child(batch_size=8).batch_size, Child().gae_lambda) == (32, 8, 0.9)
    for name in ("gae_lambda", "updates_per_round"):
        with pytest.raises(UsageError, match=f"takes no --{name}"):
            recipes.resolve(Child, {name: 1})


def test_help_leaves_the_rare_flags_to_help_all(capsys):
    brief, whole = (
        set(re.findall(r"^  --(\w+)", run_cli(capsys, "train", "dqn", flag)[1], re.MULTILINE)) - {"help_all"}
        for flag in ("--help", "--help_all")
    )
    assert len(brief) < 70 and "her" in brief and whole == fields_of(recipes.DQNSettings).keys()
    assert "  --columns" in run_cli(capsys, "train", "iql", "--help")[1]  # it is no detail for logged data
