import json
import re
import runpy
import sys
from pathlib import Path

import pytest

import parlkit
from parlkit.cli import parse_settings
from parlkit.recipes import DQNSettings

from support.logs import log_play
from support.runs import AUTO, COMPILES, ROOT, assert_same_weights, flags, remarks, run_cli, run_python, short_run

WHY_NOT = "it has a Python branch" if COMPILES else "the compiler reads Paddle"


@pytest.mark.parametrize("algorithm", ["dqn", "qrdqn"])
def test_an_example_script_is_quiet_and_gives_the_commands_weights(algorithm, capsys):
    changed = {"gamma": 0.9, "tau": 0.5, "kappa": 0.3, "clip_norm": 0.1, "clip_value": 0.05, "adam_epsilon": 1e-4}
    changed |= {"double_q": True, "prioritized": True, "seed": 5} | ({"huber": True} if algorithm == "dqn" else {})
    out, err = run_python(ROOT / f"examples/{algorithm}/train.py", *flags(**changed, quiet=False), "--logdir", "my run")
    assert run_cli(capsys, "train", algorithm, *flags(**changed), "--logdir", "command")[0] == 0
    assert_same_weights("my run", "command")
    (line,) = out.splitlines()
    assert line.startswith("Final return -200") and "visualdl --logdir 'my run' --host 127.0.0.1 --disable-tele" in line
    noise = [line for line in err.replace("\r", "\n").splitlines() if line.strip() and "%|" not in line]
    assert all(line.strip().startswith("parlkit: ") for line in noise), noise
    assert all(word in err for word in ("return=", "epsilon=", "steps/s"))


@pytest.mark.parametrize(("script", "env"), [("ddpg", "Pendulum-v1"), ("her", "FetchReach-v4")])
def test_a_ddpg_script_gives_the_commands_weights(script, env, capsys):
    changed = {"gamma": 0.9, "tau": 0.5, "sync_every": 3, "clip_norm": 0.1, "clip_value": 0.05, "adam_epsilon": 1e-4}
    changed |= {"actor_lr": 0.01, "target_clip": (-2, 0), "action_penalty": 2, "prioritized": True, "n_step": 2}
    changed |= {"her_ratio": 2, "moved_weight": 3, "moved_distance": 0.2, "obs_clip": 2, "seed": 5}
    run_python(ROOT / f"examples/{script}/train.py", *flags("ddpg", **changed), "--logdir", "script")
    assert run_cli(capsys, "train", "ddpg", "--env", env, *flags("ddpg", **changed), "--logdir", "command")[0] == 0
    assert_same_weights("script", "command")


def test_the_ppo_script_gives_the_commands_weights(capsys, monkeypatch):
    changed = {"gamma": 0.9, "gae_lambda": 0.5, "clip_ratio": 0.01, "target_kl": 1e-4, "entropy_coef": 0.1, "seed": 5}
    words = flags("ppo", **changed, env="Pendulum-v1", log_std=0.3, shared_torso=True)
    monkeypatch.setattr(sys, "argv", ["train.py", *words, "--logdir", "script"])
    runpy.run_path(str(ROOT / "examples/ppo/train.py"), run_name="__main__")
    assert run_cli(capsys, "train", "ppo", *words, "--logdir", "command")[0] == 0
    assert_same_weights("script", "command")


def test_the_qmix_script_gives_the_commands_weights(capsys, monkeypatch):
    pytest.importorskip("mpe2.simple_spread_v4", reason="the default env needs Python 3.11")
    words = flags("qmix", steps=120, gamma=0.9, mixer_width=4, double_q=False, prioritized=True, seed=5)
    monkeypatch.setattr(sys, "argv", ["train.py", *words, "--logdir", "script"])
    runpy.run_path(str(ROOT / "examples/qmix/train.py"), run_name="__main__")
    assert run_cli(capsys, "train", "qmix", *words, "--logdir", "command")[0] == 0
    assert_same_weights("script", "command")


def test_the_hdqn_script_gives_the_commands_weights_and_its_function_can_be_named(capsys):
    script = ROOT / "examples/hdqn/train.py"
    words = flags("hdqn", option_steps=7, meta_lr=0.01, controller_gamma=0.5, tau=0.5, discount_steps=False, seed=5)
    run_python(script, *words, "--logdir", "script")
    assert run_cli(capsys, "train", "hdqn", *words, "--logdir", "command")[0] == 0
    assert_same_weights("script", "command")
    hills = ["--env", "MountainCar-v0", "--subgoals", f"{script}:HILLS"]
    assert "5 subgoals: far left" in run_cli(capsys, "train", "hdqn", *words, *hills, "--logdir", "hills")[2]
    assert "--subgoals" in run_cli(capsys, "eval", "hills")[2]
    assert run_cli(capsys, "eval", "hills", "--episodes", 1, *hills)[0] == 0
    assert run_cli(capsys, "collect", "hills", "--out", "play", "--transitions", 30, *hills)[0] == 0
    assert "Evaluate it in an env" in run_cli(capsys, "eval", "hills", "--data", "play", *hills)[2]
    assert run_cli(capsys, "export", "command", "--format", "paddle", "--out", "policy")[1].count("Wrote") == 2


@pytest.mark.parametrize("example", ["dqn", "qrdqn", "ddpg", "her", "hdqn", "ppo", "cql"])
def test_an_examples_own_loop_resumes_exactly(example, monkeypatch):
    def run(logdir, *words):
        monkeypatch.setattr(sys, "argv", ["train.py", *map(str, words), "--logdir", logdir])
        runpy.run_path(str(ROOT / "examples" / example / "train.py"), run_name="__main__")

    unit, own = "steps", {"lr_schedule": "constant", "engine": "eager", "eval_max_steps": 5}
    own |= {"epsilon_steps": 50} if "dqn" in example else {}
    if example == "cql":
        unit, own["data"], own["estimate_updates"] = "updates", log_play("CartPole-v1", steps=99), 0
    algorithm = {"her": "ddpg", "cql": "cql-discrete"}.get(example, example)
    run("whole", *flags(algorithm, **own, **{unit: 90}))
    run("parts", *flags(algorithm, **own, **{unit: 71}))
    run("parts", "--resume", f"--{unit}", 90)
    assert_same_weights("whole", "parts")


def test_the_custom_model_example_learns_in_its_own_loop():
    out, err = run_python(ROOT / "examples/custom_model/train.py")
    assert float(out.splitlines()[-1].split()[3]) > 195 and not remarks(err)


def test_help_imports_nothing_heavy():
    check = "import sys, atexit; atexit.register(lambda: print({'paddle', 'gymnasium', 'numpy'} & set(sys.modules)));"
    out, _ = run_python("-c", f"{check} import parlkit.cli; parlkit.cli.main(['train', 'dqn', '--help'])")
    assert "--mem_size N" in out and out.endswith("set()\n")


def test_flags_go_over_the_preset_in_either_spelling():
    words = "--batch-size 7 --mem_size=1e4 --no-double_q --dueling --hold_exponent none --hidden 3 4 --stop_value -1e2"
    settings = parse_settings(DQNSettings, [*words.split(), "--env_kwargs", "goal_velocity=0.01"])
    assert (settings.preset, settings.normalize) == ("MountainCar-v0", "bounds")
    assert (settings.batch_size, settings.mem_size, settings.double_q, settings.dueling) == (7, 10_000, False, True)
    assert (settings.hold_exponent, settings.hidden, settings.stop_value) == (None, (3, 4), -100)
    assert settings.env_kwargs == {"goal_velocity": 0.01}


@pytest.mark.parametrize(
    ("words", "fault"),
    [
        ("train dqn --env MountainKar-v0", "Did you mean MountainCar-v0?"),
        ("train dqn --env no_such_module:Env-v0", "Can't import 'no_such_module'"),
        ("train dqn --env Pendulum-v1", "needs discrete actions"),
        ("train sac --env CartPole-v1", "needs continuous actions"),
        ("train ddpg --target_clip 0 -50", "a lower and a higher number"),
        ("train td3 --model support.models:Net", "Add policy and value"),
        ("train dqn --env support.envs:Counter-v0 --video gif", "render_mode"),
        ("train dqn --env support.envs:Uninstalled-v0", "can't be built"),
        ("train dqn --gamma 1.5", "--gamma must be at least 0 and at most 1"),
        ("train dqn --lr nan", "--lr must be a finite number"),
        ("train dqn --batch_size 0", "--batch_size must be at least 1"),
        ("train dqn --steps 1.5", "whole number"),
        ("train dqn --mem_size 10", "more than the memory holds"),
        ("train dqn --mem_size 1e12", "Use --mem_size"),
        ("train dqn --hidden 64 -1", "--hidden must be"),
        ("train dqn --gama 0.9", "did you mean --gamma?"),
        ("train dqn --engine turbo", "one of auto, compiled, eager"),
        ("train dqn --preset best", "There is no preset 'best'"),
        ("train dqn --resume", "Add --logdir"),
        ("train dqn --device gpu", "--device cpu"),
        ("train dqn --env_kwargs colour=red", "Check --env_kwargs"),
        ("train dqn --env FrozenLake-v1 --env_kwargs map_name=5x5", "Check --env_kwargs"),
        ("train dqn --env_kwargs [1]", "name=value"),
        ("train dqn --model support.models", "module:Class"),
        ("train dqn --model support.models:Missing", "has no Missing"),
        ("train dqn --model support.models:TooWide", "must return one tensor of shape (batch, 3)"),
        ("train dqn --model support.models:Table", "Table(obs_dim, act_dim)"),
        ("train dqn --model support.models:Branching --engine compiled", f"compiled: {WHY_NOT}"),
        ("train trpo", "There is no algorithm 'trpo'"),
        ("eval nowhere", "There is no run at nowhere"),
        ("eval .", "has no last.safetensors"),
        ("plot . --out a.png", "There is no run"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2_before_any_work(words, fault, capsys):
    status, out, err = run_cli(capsys, *words.split())
    assert (status, out, len(remarks(err))) == (2, "", 1) and fault in err
    assert not Path("runs").exists()


def test_a_missing_extra_is_named_with_its_command(capsys, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("gymnasium.envs.box2d")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "Box2D", None)
    assert 'pip install ".[box2d]"' in run_cli(capsys, "train", "dqn", "--env", "LunarLander-v3")[2]


def test_eval_prints_the_score_of_the_loaded_policy_in_the_runs_env(capsys):
    run = short_run(env_kwargs={"sutton_barto_reward": True})
    assert run_cli(capsys, "eval", run.path, "--episodes", 3)[:2] == (
        0,
        "CartPole-v1: return -1 +/- 0 over 3 episodes.\n",
    )
    expected = parlkit.evaluate(parlkit.load(run.path), "CartPole-v1", 4, seed=9)
    words = ["--episodes", 4, "--seed", 9, "--env_kwargs", "sutton_barto_reward=false"]
    assert str(expected) in run_cli(capsys, "eval", run.path, *words)[1]


def test_code_that_a_run_names_is_never_imported_unasked(capsys, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    Path("mine.py").write_text("from support.models import Net\nfrom support import envs\n")
    own = ["--model", "mine:Net", "--env", "mine:Counter-v0"]
    assert run_cli(capsys, "train", "dqn", *own, *flags(), "--logdir", "run")[0] == 0
    del sys.modules["mine"]
    for words, remedy in [
        (["eval", "run"], "name it with --model"),
        (["eval", "run", "--model", "support.models:Net"], "Name it with --env"),
        (["train", "dqn", "--resume", "--logdir", "run"], "Give --env again"),
    ]:
        status, _, err = run_cli(capsys, *words)
        assert status == 2 and remedy in err and "mine" not in sys.modules
    assert run_cli(capsys, "eval", "run", *own)[0] == 0
    assert json.loads(Path("run/result.json").read_text())["engine"] == AUTO


def test_a_models_file_may_import_its_neighbours(capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("nets").mkdir()
    Path("nets/neighbour.py").write_text("from support.models import Net\n")
    Path("nets/net.py").write_text("from neighbour import Net\n")
    assert run_cli(capsys, "train", "dqn", "--model", "nets/net.py:Net", *flags(steps=60))[0] == 0


@pytest.mark.parametrize(("algorithm", "first"), [("sac", ["env", "steps"]), ("cql", ["data", "env", "updates"])])
def test_help_opens_with_the_flags_that_a_newcomer_needs(algorithm, first, capsys):
    usage, _, rest = run_cli(capsys, "train", algorithm, "--help")[1].partition("Start here:")
    shown = re.findall(r"^  --(\w+)", rest.partition("\n\n")[0], re.MULTILINE)
    assert "--lr" not in usage and shown[: len(first)] == first and len(shown) == len(first) + 10
