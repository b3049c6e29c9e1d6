"""Limits, their prices, and the budget of env steps."""

import json
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest

import parlkit
from parlkit import UsageError
from parlkit.limits import Limit, excess
from parlkit.training.logs.metrics import read_metrics

from support.envs import Throttle
from support.runs import ON_POLICY, StopAt, assert_same_weights, flags, run_cli, short_run

CONTINUOUS, DISCRETE = ["ddpg", "td3", "sac", "ppo"], ["dqn", "qrdqn", "munchausen", "a2c"]
LIMIT = {"hot": 0.1}


def throttle_for(algorithm, scale=1):
    return partial(Throttle, 0 if algorithm in CONTINUOUS else 5, scale)


def alone(run, env=Throttle):
    return parlkit.evaluate(run, env, 30, seed=7, info=["hot"])


class Actions(parlkit.Hook):
    def __init__(self):
        self.taken = []

    def on_step(self, run, step):
        self.taken.append(step.action.copy())


def test_the_excess_is_the_largest_share_by_which_a_limit_is_passed():
    assert excess({Limit("a", 2): 3, Limit("b", 10): 12}) == 0.5
    assert excess({Limit("a", -2): -1}) == 0.5 and excess({Limit("a", 0): 0.25}) == 0.25
    assert excess({Limit("a", 2): 2}) == excess({}) == 0


@pytest.mark.parametrize("algorithm", CONTINUOUS + DISCRETE)
def test_a_limit_is_kept_where_the_reward_alone_would_break_it(algorithm):
    own = (
        {"steps": 6_000, "num_envs": 8} if algorithm in ON_POLICY else {"steps": 1_000, "warmup": 300, "mem_size": 999}
    )
    env = throttle_for(algorithm)
    run = short_run(env, algorithm, limit=LIMIT, gamma=0.2, lr=0.01, eval_every=0, **own)
    found = alone(run, env)
    assert found.mean_of("hot") <= 0.1 and found.mean > 3, found  # full throttle gets 10, and is always hot
    assert run.result["within_limits"]


@pytest.mark.parametrize("algorithm", [*CONTINUOUS, *DISCRETE])
def test_scaling_a_cost_and_its_limit_changes_no_action(algorithm):
    brief = {"steps": 400, "lr": 0.01, "eval_every": 0}

    def actions(scale, level=0.1):
        limit = {"limit": {"hot": level * scale}, "episode_limit": {"hot": 20 * level * scale}}
        short_run(throttle_for(algorithm, scale), algorithm, hooks=[hook := Actions()], **limit | brief)
        return np.concatenate(hook.taken)

    np.testing.assert_array_equal(usual := actions(1), actions(1_024))
    assert not np.array_equal(usual, actions(1, level=5))


@pytest.mark.parametrize("algorithm", ["td3", "dqn", "ppo"])
def test_a_resume_is_exact_with_the_price(algorithm):
    env, settings = throttle_for(algorithm), {"limit": LIMIT, "steps": 448, "eval_every": 0}
    whole = short_run(env, algorithm, logdir="whole", **settings)
    short_run(env, algorithm, logdir="parts", hooks=[StopAt(256)], **settings)
    resumed = parlkit.train(algorithm, env, logdir="parts", resume=True, quiet=True)
    assert_same_weights(whole.agent, resumed.agent)
    prices = [read_metrics(run.path / "metrics.csv")[-1]["train/price/hot per step"] for run in (whole, resumed)]
    assert prices[0] == prices[1] > 0


def test_both_levels_of_hdqn_pay_the_price():
    class Costly(gymnasium.Wrapper):
        def step(self, action):
            *outcome, info = self.env.step(action)
            return *outcome, info | {"right": action}

    def weights(level):
        run = short_run("parlkit/StochasticChain-v0", "hdqn", wrappers=[Costly], limit={"right": level}, eval_every=0)
        return run.agent.get_weights()

    tight, loose = weights(0.1), weights(2)
    assert {name.partition(".")[0] for name in tight if not np.array_equal(tight[name], loose[name])} == {
        name.partition(".")[0] for name in tight
    }


class Scripted(parlkit.Hook):
    """Sets the throttle's position that each periodic evaluation will see."""

    def __init__(self, *positions):
        self.positions = positions

    def on_step(self, run, step):
        weights = {name: 0 * array for name, array in run.agent.get_weights().items()}
        position = self.positions[(run.steps - 1) // 100]
        run.agent.set_weights(weights | {"actor.head.bias": np.float32([np.arctanh(2 * position - 1)])})


def scripted(*positions, **settings):
    return short_run(Throttle, "ddpg", hooks=[Scripted(*positions)], warmup=1_000, **settings)


def test_the_policy_that_is_kept_is_the_best_within_the_limit():
    run = scripted(0.3, 0.5, 0.9, episode_limit={"hot": 1}, stop_value=8)
    assert run.steps == 300, "a return that breaks the limit must not end the run"
    assert alone(parlkit.load(run)).mean == pytest.approx(5) == run.result["return_mean"]
    assert alone(parlkit.load(run, "last")).mean == pytest.approx(9)
    assert run.result["limits"] == [{"key": "hot", "level": 1, "per_episode": True, "value": 0}]
    rows = read_metrics(run.path / "metrics.csv")
    assert [row["eval/limit/hot per episode"] for row in rows if "eval/return" in row] == [0, 0, 10]
    assert str(run).startswith("Within the limits")


def test_a_policy_whose_training_steps_broke_the_limit_ranks_lower_though_its_evaluation_kept_it():
    run = short_run(Throttle, "ddpg", hooks=[Scripted(0.2, 0.54)], warmup=1, noise=0.3, steps=200, limit=LIMIT, lr=1e-9)
    rows = read_metrics(run.path / "metrics.csv")
    assert [row["eval/limit/hot per step"] for row in rows if "eval/return" in row] == [0, 0]
    assert alone(parlkit.load(run)).mean == pytest.approx(2, abs=0.01)


def test_a_run_that_found_no_policy_within_its_limits_says_so_first():
    run = scripted(0.9, 0.65, 0.8, limit=LIMIT)
    assert str(run).startswith("No policy was found that keeps the limits") and run.result["within_limits"] is False
    assert alone(parlkit.load(run)).mean == pytest.approx(6.5)


def test_a_sweep_ranks_a_trial_that_breaks_its_limit_last(capsys):
    words = flags("dqn", env="support.envs:Throttle", env_kwargs="steps=5", limit="position=0.6", gamma=0.2, lr=0.01)
    words += ["--seeds", "0", "--grid", 'limit={"position":0.6},{"position":-1}', "--logdir", "sweep"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
        status, _, err = run_cli(capsys, "sweep", "dqn", *words)
    assert status == 0, err
    for trial, (value, score) in {"trial-000": (0.5, 5), "trial-001": (1.0, 10)}.items():
        path = Path("sweep", trial, "seed-0/result.json")
        result = json.loads(path.read_text())
        result["limits"][0]["value"], result["return_mean"] = value, score
        path.write_text(json.dumps(result))
    assert run_cli(capsys, "sweep", "dqn", *words, "--resume")[0] == 0
    ranking = pd.read_csv("sweep/ranking.csv")
    assert ranking[["iqm", "limits"]].to_numpy().tolist() == [[5, "kept"], [10, "broken"]]


def test_safety_gymnasiums_third_value_is_the_cost():
    class Safety(Throttle):
        def step(self, action):
            obs, reward, *ends, info = super().step(action)
            return obs, reward, info["hot"], *ends, {}

    assert parlkit.evaluate(lambda obs: 1, Safety, 2, info="cost").mean_of("cost", per_episode=True) == 10


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"limit": {"cold": 1}}, "info has no 'cold'. It has hot, position"),
        ({"limit": {"hot": "1%"}}, "KEY=NUMBER"),
        ({"budget": 300}, "leaves nothing of --budget"),
    ],
)
def test_a_mistake_is_explained(settings, fault):
    with pytest.raises(UsageError, match=fault):
        short_run(Throttle, "td3", **settings)


@pytest.mark.parametrize("settings", [{}, {"budget": 437}, {"budget": 437, "num_envs": 3}, {"budget": 60, "warmup": 9}])
def test_every_env_step_is_counted_and_the_budget_caps_them(settings):
    Throttle.taken = 0
    run = parlkit.train("td3", Throttle, hidden=(8,), quiet=True, **(settings or {"steps": 300, "eval_every": 100}))
    assert run.result["env_steps"] == Throttle.taken > run.steps and f"{Throttle.taken:,} env steps in all" in str(run)
    assert not settings or 0.9 * settings["budget"] <= Throttle.taken <= settings["budget"]


def test_the_budget_spans_a_resume():
    class Interrupting(parlkit.Hook):
        def on_step(self, run, step):
            if run.steps == 200:
                raise KeyboardInterrupt

    settings = {"hidden": (8,), "quiet": True, "budget": 400, "checkpoint_every": 100, "logdir": "run"}
    with pytest.raises(BaseException, match=r"^$|Stopped|Interrupted"):
        parlkit.train("td3", Throttle, hooks=[Interrupting()], **settings)
    resumed = parlkit.train("td3", Throttle, logdir="run", resume=True, quiet=True)
    whole = parlkit.train("td3", Throttle, **settings | {"logdir": "whole"})
    assert resumed.result["env_steps"] == whole.result["env_steps"] <= 400


def throttle_log(path="log.csv"):
    """Random positions, of which some 40% are hot."""
    rng = np.random.default_rng(0)
    threshold, position = rng.uniform(0.55, 0.7, 1_000), rng.random(1_000)
    columns = {"episode": np.arange(1_000) // 10, "obs": threshold, "action": position, "reward": position}
    pd.DataFrame(columns | {"Hot": position > threshold, "truncated": np.arange(1_000) % 10 == 9}).to_csv(
        path, index=False
    )
    return path


@pytest.mark.parametrize("limit", [{}, LIMIT])
def test_a_column_of_a_log_is_limited_too_and_its_mean_is_estimated(limit):
    settings = {"updates": 600, "hidden": (32,), "lr": 0.01, "gamma": 0.2, "estimate_updates": 600, "quiet": True}
    run = parlkit.train("iql", data=throttle_log(), limit=limit, action_bounds=(0, 1), **settings)
    hot = alone(run).mean_of("hot")
    assert hot <= 0.1 if limit else hot > 0.8
    if limit:
        assert run.result["limits"][0]["value"] == pytest.approx(hot, abs=0.1) and ", by estimate" in str(run)


def test_a_log_without_the_limits_column_is_refused():
    with pytest.raises(UsageError, match="has no column 'cold'"):
        parlkit.train("iql", data=throttle_log(), limit={"cold": 1})
