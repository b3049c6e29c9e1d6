"""A run that starts from another's weights is on the same task, and says what it chose."""

import shlex
from dataclasses import dataclass

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box

import parlkit
from parlkit import UsageError, cli, recipes
from parlkit.models import ActorCritic

from support.runs import StopAt, assert_same_weights, short_run

TINY = {"steps": 2, "warmup": 1, "engine": "eager", "eval_max_steps": 3, "final_episodes": 1}


class Doubled(gymnasium.ActionWrapper):
    def action(self, action):
        return 2 * action


def on_the_moon(g=1.6):
    return gymnasium.make("Pendulum-v1", g=g)


def started(recipe=recipes.DDPGSettings, **given):
    return recipes.resolve(recipe, {"init_from": "first", **given})


def test_the_task_and_its_return_are_inherited_on_the_same_env_alone():
    task = {"env_kwargs": {"g": 1.6}, "eval_env_kwargs": {"g": 3.7}, "gamma": 0.9, "clip_rewards": True}
    short_run("Pendulum-v1", "ddpg", logdir="first", **task, **TINY)
    for settings in (started(), started(env="Pendulum-v1"), started(recipes.PPOSettings)):
        assert task.items() <= vars(settings).items() and settings.make_source().attribute("g") == 1.6
    assert started(env_kwargs={"max_episode_steps": 9}).env_kwargs == {"g": 1.6, "max_episode_steps": 9}
    assert started(env_kwargs={}).env_kwargs == {}
    other = started(env="MountainCarContinuous-v0")
    assert (other.env_kwargs, other.eval_env_kwargs, other.gamma, other.hidden) == ({}, {}, 0.99, (16,))


@pytest.mark.parametrize("bins", [0, 21])
def test_a_run_starts_with_the_critics_of_the_earlier_one(bins):
    first = short_run("Pendulum-v1", "td3", logdir="first", bins=bins, steps=120, eval_max_steps=3).agent
    second = parlkit.train("td3", init_from="first", eval_every=0, **TINY | {"warmup": 9}).agent
    assert second.alg.model.bins == bins
    assert_same_weights(first, second)


def test_code_is_asked_for_again():
    code = {"env": on_the_moon, "wrappers": [Doubled], "model": ActorCritic, "eval_env": on_the_moon}
    short_run(algorithm="ddpg", logdir="first", env_kwargs={"g": 2}, **code, **TINY)
    for name in code:
        with pytest.raises(UsageError, match=f"uses your own {name}, .* Give --{name}"):
            started(**{key: value for key, value in code.items() if key != name})
    assert started(**code).env_kwargs == started(**code | {"env": f"{__file__}:on_the_moon"}).env_kwargs == {"g": 2}
    assert started(**code | {"wrappers": []}).wrappers == ()


def test_an_offline_run_hands_on_its_env_and_how_its_log_is_read():
    short_run("Pendulum-v1", "bc-continuous", logdir="first", updates=1, env_kwargs={"g": 1.6}, time_limit=200)
    assert (started().env_kwargs, started().time_limit, started(data="log.hdf5").time_limit) == ({"g": 1.6}, None, 200)
    assert started(recipes.PPOSettings, preset="game").gamma == 1  # cloning has no discount of its own


def shown_flags(text):
    lines = [line for line in text.replace("\nparlkit:   ", " ").splitlines() if " sets --" in line]
    return [word for line in lines for word in shlex.split(line.partition(" sets ")[2])]


@dataclass(frozen=True, kw_only=True)
class Tuned(recipes.DQNSettings):
    presets = recipes.DQNSettings.presets | {"MountainCar-v0": {"bonus": 2.0, "hidden": (8, 4)}}
    bonus: float = recipes.setting(0.0, "an exploration bonus")

    @classmethod
    def with_preset(cls, given):
        return super().with_preset({"sync_every": 7, **given})


@pytest.mark.parametrize(
    ("recipe", "env", "some"),
    [
        (recipes.DQNSettings, "MountainCar-v0", "--update_every 16"),
        (recipes.DQNSettings, "parlkit/BitFlip-v0", "--her future"),
        (Tuned, "MountainCar-v0", "--bonus 2 --hidden 8 4 --sync_every 7"),
    ],
)
def test_a_run_prints_the_flags_that_would_give_its_settings_with_no_preset(recipe, env, some, capsys):
    own = {"batch_size": 3, "eval_max_steps": 2, "final_episodes": 1, "engine": "eager"}
    run = parlkit.train(recipe, env, hooks=[StopAt(1)], logdir="run", **own)
    words = shown_flags(capsys.readouterr().err)
    assert some in " ".join(words) and "--batch_size" not in words
    again = cli.parse_settings(recipe, ["--env", env, "--preset", "default", *words])
    differing = {name for name, value in vars(again).items() if value != vars(run.settings)[name]}
    assert differing - {"her"} == {"preset", "logdir", *own}  # her is shown as what `auto` came to
    parlkit.train(recipe, logdir="run", resume=True, hooks=[StopAt(1)])
    assert not shown_flags(capsys.readouterr().err)


def camera(side):
    space, env = Box(0, 255, (side, side, 3), np.uint8), gymnasium.make("CartPole-v1")
    return gymnasium.wrappers.TransformObservation(env, lambda obs: np.zeros(space.shape, np.uint8), space)


@pytest.mark.parametrize(
    ("side", "own", "shown"),
    [
        (8, {}, {"--conv": "board", "--normalize": "bounds"}),
        (24, {"normalize": "running"}, {"--conv": "small"}),
        (24, {"conv": "board"}, {"--normalize": "bounds"}),
    ],
)
def test_a_run_prints_what_auto_came_to_for_an_image(side, own, shown, capsys):
    brief = {"eval_max_steps": 2, "final_episodes": 1, "engine": "eager", "preset": "default", "mem_size": 1_000}
    parlkit.train("dqn", lambda: camera(side), hooks=[StopAt(1)], **brief, **own)
    words = shown_flags(capsys.readouterr().err)
    assert {flag: words[words.index(flag) + 1] for flag in ("--conv", "--normalize") if flag in words} == shown


def test_a_run_that_has_an_output_for_a_locked_action_keeps_it(monkeypatch):
    def locked():
        return gymnasium.wrappers.TransformAction(
            on_the_moon(), lambda action: action[:1], Box(np.float32([-2, 1]), np.float32([2, 1]))
        )

    with monkeypatch.context() as patch:  # as parlkit 0.1 read it
        patch.setattr(recipes.Recipe, "_as_its_weights_need", lambda self, asked: asked._replace(locked_outputs=True))
        short_run(locked, "ddpg", logdir="first", **TINY)
    starts = [{"logdir": "first", "resume": True}, {"init_from": "first"}, {}]
    assert [short_run(locked, "ddpg", **TINY | start).agent.spaces.act_dim for start in starts] == [2, 2, 1]
