"""A policy that learned under wrappers is served under them, or refused."""

from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import onnx
import pytest
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

import parlkit
from parlkit import UsageError

from support.envs import Dial
from support.logs import log_play
from support.runs import needs_compiler, run_cli, short_run


class Mirror(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return -observation


class Cents(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 100 * reward


class Backwards(gymnasium.ActionWrapper):
    def action(self, action):
        return 1 - action


def pole():
    return gymnasium.make("CartPole-v1")


def normalized():
    return wrappers.NormalizeObservation(pole())


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (normalized, {}),
        (pole, {"wrappers": [wrappers.NormalizeObservation]}),
        (pole, {"eval_env": normalized}),
        (lambda: wrappers.vector.NormalizeObservation(SyncVectorEnv([pole] * 2)), {}),
        (lambda: SyncVectorEnv([normalized] * 2), {}),
        (lambda: AsyncVectorEnv([normalized]), {}),
        (lambda: wrappers.NormalizeReward(pole()), {}),
    ],
)
def test_running_statistics_that_would_not_be_saved_are_refused_at_the_start(env, settings):
    with pytest.raises(UsageError, match=r"running statistics.*Leave that wrapper out"):
        short_run(env, logdir="run", **settings)
    assert not Path("run").exists()


def test_frozen_statistics_are_part_of_the_env_and_scaled_rewards_may_be_learned_from():
    def frozen():
        env = normalized()
        env.update_running_mean = False
        return env

    assert short_run(frozen, steps=60, wrappers=[wrappers.NormalizeReward]).result["return_mean"] >= 8


def test_an_agent_is_evaluated_and_collected_from_under_its_wrappers():
    run = short_run(Dial, "sac", wrappers=[Mirror], steps=120, lr=0.01)
    wrapped = parlkit.evaluate(run.agent, lambda: Mirror(Dial()), 4).returns
    assert wrapped != parlkit.evaluate(run.agent, lambda: Dial(), 4).returns
    assert parlkit.evaluate(run.agent, Dial, 4).returns == wrapped
    assert parlkit.evaluate(parlkit.load(run, wrappers=[Mirror]), Dial, 4).returns == wrapped
    with pytest.raises(UsageError, match=r"your own wrappers, .*Mirror.*wrappers="):
        parlkit.evaluate(parlkit.load(run), Dial)
    with pytest.raises(UsageError, match=r"your own wrappers"):
        parlkit.collect(parlkit.load(run), "log.hdf5", 10, env=Dial)


@needs_compiler
def test_an_export_asks_for_the_wrappers_and_says_whose_values_it_takes(capsys):
    Path("own.py").write_text("from gymnasium.wrappers import FlattenObservation as Flat\n")
    run = short_run(wrappers=["own.py:Flat"], steps=60)
    status, _, err = run_cli(capsys, "export", run.path, "--out", "p.onnx")
    assert status == 2 and "--wrappers" in err and not Path("p.onnx").exists()
    with pytest.raises(UsageError, match="your own wrappers"):
        parlkit.export(parlkit.load(run), "p.onnx")
    _, out, _ = run_cli(capsys, "export", run.path, "--out", "p.onnx", "--wrappers", "own.py:Flat")
    assert "the wrapped env's action" in out and "observations that own.py:Flat gives" in out
    about = {"takes": "the wrapped env's observation", "gives": "the wrapped env's action", "wrappers": "own.py:Flat"}
    assert {each.key: each.value for each in onnx.load("p.onnx").metadata_props}.items() >= about.items()
    parlkit.export(run, "p", "paddle", wrappers=["own.py:Flat"])
    assert "wrappers: own.py:Flat" in Path("p.txt").read_text()


@pytest.mark.parametrize(("wrapper", "what"), [(Cents, "rewards"), (Mirror, "observations"), (Backwards, "actions")])
def test_logged_rows_never_share_a_memory_with_rows_of_another_scale(wrapper, what):
    data = log_play("CartPole-v1")
    with pytest.raises(UsageError, match=f"change the env's {what}.*two scales"):
        short_run(data=data, wrappers=[wrapper], mem_size=10_000)


def test_logged_rows_go_with_wrappers_that_change_nothing_or_that_they_were_collected_under():
    short = partial(wrappers.TimeLimit, max_episode_steps=20)
    assert short_run(data=log_play("CartPole-v1"), wrappers=[short], mem_size=10_000, steps=60).steps == 60
    first = short_run(wrappers=[Mirror], steps=60)
    mirrored = parlkit.collect(first, "mirrored.hdf5", 30, wrappers=[Mirror])
    run = short_run(data=mirrored, wrappers=[Mirror], steps=60)
    assert len(run.agent.memory) == 90 and np.isfinite(run.result["return_mean"])


def test_weights_are_not_stretched_to_wider_actions():
    first = short_run(
        lambda: wrappers.RescaleAction(gymnasium.make("Pendulum-v1"), -1, 1), "td3", steps=5, eval_every=0
    )
    with pytest.raises(UsageError, match=r"would give other actions.*Train it with this --env"):
        short_run("Pendulum-v1", "td3", init_from=first.path)


def test_a_wrapper_that_only_reorders_keys_changes_nothing():
    space = gymnasium.spaces.Dict(dict.fromkeys(["cart", "pole"], gymnasium.spaces.Box(-np.inf, np.inf, (2,))))
    transform = gymnasium.wrappers.TransformObservation

    def env():
        return transform(gymnasium.make("CartPole-v1"), lambda obs: {"cart": obs[:2], "pole": obs[2:]}, space)

    def reordered(env):
        return transform(env, lambda obs: dict(reversed(obs.items())), space)

    data = parlkit.collect(short_run(env), "log.hdf5", 50, env=env, quiet=True)
    assert short_run(env, data=data, wrappers=[reordered], mem_size=10_000).agent.updates
