import json
import sys
from pathlib import Path

import pytest

import parlkit
from parlkit import UsageError, cli, storage
from parlkit.recipes import DDPGSettings, DQNSettings
from parlkit.schedules import Constant, Linear
from parlkit.settings.config_files import OF_THE_COMMAND, with_config

from support.runs import assert_same_weights, run_cli, short_run

FLAGS = "--env CartPole-v1 --lr 1e-2 --hidden 8 4 --her off --clip_norm none --no_dueling --env_kwargs a=1 --steps 1e4"
FILES = {
    "a.toml": 'algorithm = "dqn"\nenv = "CartPole-v1"\nlr = 1e-2\nhidden = [8, 4]\nher = "off"\nclip-norm = "none"\n'
    "dueling = false\nsteps = 1e4\n[env_kwargs]\na = 1\n",
    "a.yaml": "env: CartPole-v1\nlr: 1e-2\nhidden: [8, 4]\nher: off\nclip_norm: null\ndueling: no\nsteps: 1e4\n"
    "env_kwargs: {a: 1}\n",
    "a.YML": "\ufeff# mine\r\nenv: CartPole-v1\r\n\r\nlr: 0.01\r\nhidden:\r\n  - 8\r\n  - 4\r\nher: 'off'\r\n"
    "clip_norm: None\r\ndueling: False\r\nsteps: 10_000\r\nenv_kwargs: a=1\r\n",
}


def parsed(*words):
    return cli.parse_settings(DQNSettings, list(words))


@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_what_the_flags_would_and_flags_override_it(name):
    Path(name).write_bytes(FILES[name].encode())
    assert parsed("--config", name) == parsed(*FLAGS.split())
    assert parsed("--config", name, "--lr", "0.5") == parsed(*FLAGS.split(), "--lr", "0.5")


def test_a_file_may_hold_a_schedule():
    Path("a.toml").write_text('lr = { schedule = "linear", start = 0.1, end = 0, steps = 50 }')
    assert parsed("--config", "a.toml").lr == Linear(0.1, 0, 50)


@pytest.mark.parametrize("algorithm", ["dqn", "ddpg", "cql-discrete"])
def test_a_runs_config_repeats_it_with_no_warning(algorithm, capsys):
    first = short_run(algorithm=algorithm, lr=0.01, engine="eager", **{"updates" if "-" in algorithm else "steps": 60})
    capsys.readouterr()
    again = parlkit.train(first.settings.algorithm, config=first.path / "config.json", quiet=True)
    assert_same_weights(first.agent, again.agent)
    assert (again.path / "config.json").read_text() == (first.path / "config.json").read_text()
    assert "no effect" not in capsys.readouterr().err


def test_an_edit_of_a_runs_config_is_obeyed_or_named(capsys):
    config = json.loads((short_run(steps=51).path / "config.json").read_text())
    config["settings"] |= {"gamma": 0.5, "frame_size": 8}
    Path("config.json").write_text(json.dumps(config))
    assert parlkit.train("dqn", config="config.json", quiet=True).agent.alg.gamma == 0.5
    assert "--frame_size has no effect" in capsys.readouterr().err


@pytest.mark.parametrize("line", ['model = "spy.py:QModel"', 'env = "spy:CartPole-v1"'])
def test_code_that_a_file_names_is_imported_only_when_that_is_allowed(line, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("spy.py").write_text("from parlkit.models import QModel\nopen('imported', 'w').close()\n")
    Path("a.toml").write_text(line)
    with pytest.raises(UsageError, match="again, or add --trust_config"):
        parlkit.train("dqn", config="a.toml")
    assert not Path("imported").exists()
    parlkit.train("dqn", config="a.toml", trust_config=True, steps=2, final_episodes=1, quiet=True)
    assert Path("imported").exists()


@pytest.mark.parametrize(
    ("name", "text", "fault"),
    [
        ("a.toml", "gama = 0.5", "has no setting 'gama'. Did you mean gamma?"),
        ("a.toml", "LR = 0.5", "Did you mean lr?"),
        ("a.toml", "[dqn]\nlr = 0.5", "has no setting 'dqn'"),
        ("a.toml", "gamma = 7", "In a.toml, --gamma must be at least 0 and at most 1"),
        ("a.toml", "lr = 0,5", "line 1"),
        ("a.toml", 'algorithm = "sac"', "is for sac, not dqn"),
        ("a.toml", "trust_config = true", "can't set config or trust_config"),
        ("a.toml", 'lr = { schedule = "wavy" }', "A schedule is written as"),
        ("a.yaml", "lr: 0.1\nlr: 0.2", 'found duplicate key "lr"'),
        ("a.json", '{"lr": 0.1, "lr": 0.2}', "gives lr twice"),
        ("a.yaml", "batch-size: 8\nbatch_size: 9", "gives batch_size twice"),
        ("a.yaml", "env_kwargs: {a: 1, a: 2}", 'found duplicate key "a"'),
        ("a.yaml", "env_kwargs: {costs: {1: 5}}", "would turn a key of"),
        ("a.yaml", "- lr", "must hold settings by name"),
        ("a.yaml", "lr: !!python/object/apply:os.getcwd []", "Can't read a.yaml"),
        ("a.ini", "lr = 0.1", "takes a .toml"),
        ("a.toml", "#" * 1_000_001, "over 1,000,000 bytes"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_gets_one_line_with_its_cause(name, text, fault, capsys):
    Path(name).write_text(text)
    status, _, err = run_cli(capsys, "train", "dqn", "--config", name)
    assert (status, err.count("\n")) == (2, 1) and fault in err


def recorded(settings, name="config.json"):
    values = {key: value for key, value in vars(settings).items() if key not in OF_THE_COMMAND}
    Path(name).write_text(json.dumps({"version": storage.VERSION, "algorithm": settings.algorithm, "settings": values}))


def test_what_a_run_derived_follows_the_flags_and_no_preset_is_added_to_a_run_that_had_none():
    recorded(DQNSettings(env="MountainCar-v0", steps=100))
    again = parsed("--config", "config.json", "--steps", "100000")
    assert (again.lr, again.batch_size, again.epsilon_steps) == (1e-3, 64, 15_000)
    recorded(cli.parse_settings(DDPGSettings, ["--preset", "reference"]))
    assert cli.parse_settings(DDPGSettings, ["--config", "config.json", "--gamma", "0.99"]).target_clip == (-100, 0)


def test_on_a_resume_a_runs_config_overrides_even_with_a_default():
    config = json.loads((short_run(steps=2, gamma=0.5, logdir="run").path / "config.json").read_text())
    config["settings"]["gamma"] = 0.99
    Path("config.json").write_text(json.dumps(config))
    assert parsed("--config", "config.json", "--resume", "--logdir", "run").gamma == 0.99


def test_a_constant_schedule_stays_constant_and_yaml_reads_exponents_anywhere():
    short_run(steps=2, lr=Constant(0.25), logdir="run")
    assert parsed("--resume", "--logdir", "run").make_lr()(10**6) == 0.25
    Path("a.yaml").write_text(
        "env_kwargs: {goal_velocity: 1e-3}\nlr: {schedule: linear, start: 1e-3, end: 0, steps: 9}"
    )
    settings = parsed("--config", "a.yaml")
    assert (settings.env_kwargs, settings.lr) == ({"goal_velocity": 0.001}, Linear(0.001, 0, 9))


def test_yaml_is_read_as_version_1_2():
    kwargs = "{country: NO, mode: off, open: 9:30, day: 2024-01-31, sign: =, n: 010, y: true, a-b: 1, a_b: 2}"
    Path("a.yaml").write_text(f"seed: 010\naction_names: [off, on]\nhuber: yes\nenv_kwargs: {kwargs}")
    values, _ = with_config(DQNSettings, {"config": "a.yaml"})
    texts = {"country": "NO", "mode": "off", "open": "9:30", "day": "2024-01-31", "sign": "="}
    assert values.pop("env_kwargs") == texts | {"n": 10, "y": True, "a-b": 1, "a_b": 2}
    assert values == {"seed": 10, "action_names": ("off", "on"), "huber": True}


@pytest.mark.parametrize(
    ("word", "value"),
    [
        *((text, text) for text in ["NO", "off", "9:30", "2024-01-31", "Nan", "#fff", "[x] y", "{name}", ""]),
        *[("010", 10), ("+5", 5), ("1e-3", 0.001), ("inf", float("inf")), ('"010"', "010"), ("False", False)],
        ("[NO,SE,010,True]", ["NO", "SE", 10, True]),
    ],
)
def test_a_flags_value_is_read_as_yaml_would_read_it(word, value):
    found = parsed("--model_kwargs", f"a={word}").model_kwargs["a"]
    assert (found, type(found)) == (value, type(value))


def test_a_repeated_flag_adds_to_its_names():
    words = "--model_kwargs a=1 --model_kwargs b=2 --log_info a --log_info b --hidden 1 --hidden 2"
    settings = parsed(*words.split())
    assert (settings.model_kwargs, settings.log_info, settings.hidden) == ({"a": 1, "b": 2}, ("a", "b"), (2,))
