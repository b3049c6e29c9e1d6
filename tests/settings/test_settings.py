"""A setting that the user gives is obeyed, or a warning says that it has no effect."""

import json
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import gymnasium
import pytest
from paddle import nn

import parlkit
from parlkit import UsageError, cli, recipes, training
from parlkit.schedules import Cosine, Linear

from support.logs import log_play
from support.runs import StopAt, assert_same_weights, flags, run_cli, short_run


class Sized(parlkit.Model):
    def __init__(self, obs_dim, act_dim, width=3):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(obs_dim, width), nn.Linear(width, act_dim))

    def forward(self, obs):
        return self.layers(obs)


def warned(err):
    return set(re.findall(r"warning: --(\w+) has no effect", err))


def tiny(algorithm="dqn", env=None, **settings):
    length = {"updates": 3} if "-" in algorithm else {"steps": 56}
    return short_run(env, algorithm, **{"engine": "eager", "eval_max_steps": 5, **length, **settings})


VECTOR = partial(gymnasium.make_vec, "CartPole-v1", 2, "sync")
HERS = {"her_ratio": 1, "goal_threshold": 0.1, "moved_weight": 2, "moved_distance": 1}
NO_EFFECT = [  # the algorithm, settings that do have an effect, and those that then have none
    ("dqn", {}, {"life_loss": False, "frame_size": 42, "conv": "small"}),
    ("dqn", {}, HERS | {"priority_alpha": 1, "priority_beta": 1, "actor_batch": 4, "publish_every": 9}),
    ("dqn", {}, {"columns": {"obs": "x"}, "time_limit": 5, "threads": 2, "trust_config": True}),
    ("dqn", {"model": Sized}, {"hidden": (4,), "activation": "tanh", "dueling": True}),
    ("dqn", {"model_kwargs": {"hidden": [3]}}, {"hidden": (4,)}),
    ("dqn", {"huber": False, "hold_exponent": None, "eval_every": 0}, {"kappa": 2, "max_hold": 3, "eval_episodes": 2}),
    ("dqn", {"lr_schedule": "constant", "epsilon_schedule": "constant"}, {"lr_end": 0.1, "epsilon_end": 0.5}),
    ("dqn", {"lr": Linear(0.1, 0, 9)}, {"lr_schedule": "cosine", "lr_end": 0.1}),
    ("dqn", {}, {"weight_decay": 0.1, "momentum": 0.5}),
    ("sac", {"optimizer": "sgd", "momentum": 0.5}, {"weight_decay": 0.1, "adam_epsilon": 0.1}),
    ("dqn", {"normalize": "bounds"}, {"obs_clip": 1, "obs_raw_clip": 1, "obs_least_std": 1}),
    ("dqn", {"env": "FrozenLake-v1"}, {"normalize": "running"}),
    ("dqn", {"env": VECTOR}, {"num_envs": 3, "subprocesses": True}),
    ("munchausen", {"huber": True, "kappa": 2, "temperature": 1}, {"double_q": True}),
    ("hdqn", {"env": "parlkit/KeyDoor-v0"}, {"subgoal_bins": 3, "frame_stack": 8}),
    ("ddpg", {"noise_kind": "gaussian"}, {"ou_theta": 0.5}),
    ("td3", {"noise": 0}, {"noise_kind": "ou"}),
    ("sac", {"learn_alpha": False, "noise_kind": "ou"}, {"log_space": False, "target_entropy": 1}),
    ("td3", {"policy_noise": 0}, {"noise_clip": 1}),
    ("cql-discrete", {"kappa": 2}, {"actor_lr": 0.1, "alpha": 1, "sampled_actions": 2, "lagrange_thresh": 1}),
    ("cql-continuous", {"alpha": 1}, {"kappa": 2, "double_q": True, "dueling": True, "quantiles": 3, "sync_every": 2}),
    ("bc-discrete", {}, {"gamma": 0.5, "estimate_updates": 5}),
]


@pytest.mark.parametrize(("algorithm", "obeyed", "ignored"), NO_EFFECT)
def test_a_setting_with_no_effect_is_named_once_and_really_has_none(algorithm, obeyed, ignored, capsys):
    run = tiny(algorithm, **obeyed, **ignored)
    err = capsys.readouterr().err
    assert warned(err) == ignored.keys() and err.count("has no effect") == len(ignored)
    assert_same_weights(run.agent, tiny(algorithm, **obeyed).agent)


def test_the_warning_gives_the_cause_and_comes_once_training_is_under_way(capsys):
    class Peeks(parlkit.Hook):
        def on_step(self, run, step):
            if run.steps == 120:
                assert "--frame_size has no effect on an env that is not an Atari game." in capsys.readouterr().err

    short_run(frame_size=8, steps=130, hooks=[Peeks()])


def test_settings_that_a_script_builds_itself_are_checked_too(capsys):
    agent, source = tiny().agent, parlkit.envs.EnvSource("CartPole-v1")
    brief = {"steps": 60, "warmup": 0, "final_episodes": 1, "quiet": True}
    training.train_online(agent, source, training.OnlineSettings(engine="compiled", preset="reference", **brief))
    assert warned(capsys.readouterr().err) == {"engine", "preset"}
    copy = replace(recipes.resolve(recipes.DQNSettings, {"env": "CartPole-v1"} | brief), huber=False, kappa=2)
    copy.run_loop([], parlkit.distributed.experience)
    assert warned(capsys.readouterr().err) == {"kappa"}


def test_a_resume_names_its_changes_and_those_that_its_checkpoint_overrides(capsys):
    first = tiny("sac", logdir="first")
    tiny("sac", logdir="run", init_from="first")
    capsys.readouterr()
    tiny("sac", logdir="run", init_from="first", resume=True, steps=58)
    err = capsys.readouterr().err
    assert not warned(err) and "with a new --steps (it was 56, and is now 58)" in err
    tiny("sac", logdir="run", init_from=first.path / "last.safetensors", alpha=3, resume=True, steps=60)
    assert warned(capsys.readouterr().err) == {"init_from", "alpha"}


def test_flags_of_the_other_commands_with_no_effect_are_named(capsys):
    tiny(logdir="run")
    words = ["run/last.safetensors", "--checkpoint", "best", "--subgoals", "a:B", "--time_limit", 3]
    assert warned(run_cli(capsys, "eval", *words)[2]) == {"checkpoint", "subgoals", "time_limit"}
    data = log_play("CartPole-v1", steps=60)
    run_cli(capsys, "train", "bc", "--data", data, "--updates", 2, "--estimate_updates", 9, "--logdir", "bc")
    assert warned(run_cli(capsys, "eval", "bc", "--data", data, "--episodes", 3)[2]) == {"episodes"}


@pytest.mark.parametrize(("logdir", "hint"), [("rnu", "Is --logdir right?"), ("'run'", "Did you mean run, without")])
def test_a_resume_that_finds_nothing_says_so_and_names_its_env(logdir, hint, capsys):
    tiny(logdir="run")
    status, _, err = run_cli(capsys, "train", "dqn", "--resume", "--logdir", logdir, *flags(steps=51))
    assert status == 0 and f"warning: There is nothing to resume in {logdir}" in err
    assert f"starts there, on MountainCar-v0. {hint}" in err


def test_model_kwargs_reach_the_model_and_come_back_on_loading(capsys):
    words = ["--model", f"{__file__}:Sized", "--model_kwargs", "width=7", *flags(steps=51), "--logdir", "run"]
    assert run_cli(capsys, "train", "dqn", *words)[0] == 0
    assert parlkit.load("run", model=Sized).get_weights()["layers.0.weight"].shape == (2, 7)
    assert tiny(env="MountainCar-v0", model=Sized, init_from="run").settings.model_kwargs == {"width": 7}
    with pytest.raises(UsageError, match=r"Sized\(obs_dim, act_dim, depth=\.\.\.\).*--model_kwargs"):
        tiny(model=Sized, model_kwargs={"depth": 2})
    weights = tiny("hdqn", model=Sized, model_kwargs={"width": 5}).agent.get_weights()
    assert weights["controller.layers.0.bias"].shape == (5,) and weights["meta.torso.0.bias"].shape == (16,)


def test_a_schedule_is_a_learning_rate_and_resumes_by_itself():
    whole = short_run(lr=Cosine(0.01, 0.002, 200))
    assert whole.agent.alg.optimizer.get_lr() == Cosine(0.01, 0.002, 200)(whole.agent.updates)
    short_run(lr=Cosine(0.01, 0.002, 200), logdir="run", hooks=[StopAt(120)])
    assert_same_weights(parlkit.train("dqn", logdir="run", resume=True, quiet=True).agent, whole.agent)
    recorded = json.loads(Path("run/config.json").read_text())["settings"]["lr"]
    assert cli.parse_settings(recipes.DQNSettings, ["--lr", json.dumps(recorded)]).lr == Cosine(0.01, 0.002, 200)


def test_any_function_is_one_too_and_must_be_given_again_to_resume():
    def halving(updates):
        return 0.5 ** (updates + 1)

    algorithm = tiny("td3", lr=halving, logdir="run").agent.alg
    critic, actor = algorithm.critic_optimizer, algorithm.actor_optimizer
    assert (critic.updates, critic.get_lr(), actor.updates, actor.get_lr()) == (5, halving(5), 2, halving(4))
    assert parlkit.load("run").predict([0, 0, 0]).shape == (1,)
    with pytest.raises(UsageError, match="Give --lr again"):
        parlkit.train("td3", logdir="run", resume=True)
    algorithm = tiny("td3", lr=halving, actor_lr=Linear(1, 0, 4), logdir="run", resume=True).agent.alg
    assert algorithm.actor_optimizer.get_lr() == 0.5
    assert tiny("hdqn", meta_lr=lambda _: 0.125).agent.alg.meta.optimizer.get_lr() == 0.125
