"""No assumption about a log's ends drops a reward that is unlike the others."""

from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Discrete

import parlkit
from parlkit import UsageError, datasets

from support.logs import hdf5, npz
from support.runs import run_cli


def batches(episodes=60, length=30):
    """Action 1 costs 0.1, and the last step pays 1 for each that was taken. Arrays are (episodes, length, ...)."""
    rng = np.random.default_rng(0)
    action = (rng.random((episodes, length)) < rng.uniform(0.1, 0.9, (episodes, 1))).astype(int)
    time, taken = np.indices(action.shape)[1], action.cumsum(axis=1)
    reward = -0.1 * action + taken * (time == length - 1)
    return np.stack([time, taken - action], -1), action, reward, np.stack([time + 1, taken], -1)


def steps(reward, **columns):
    """A table of episodes of one length, with the rewards (episodes, length). A column may be "last"."""
    episode, time = np.indices(reward.shape).reshape(2, -1)
    own = {name: time == time.max() if isinstance(value, str) else value for name, value in columns.items()}
    return pd.DataFrame({"episode": episode, "obs": time, "action": time % 2, "reward": reward.ravel()} | own)


def load(frame, **options):
    frame.to_csv("log.csv", index=False)
    return datasets.load("log.csv", **options)


class Shift(gymnasium.Env):
    """It truncates itself, so that no spec shows its time limit."""

    observation_space, action_space = Box(0, 100, (1,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        return np.float32([self.time]), 1.0, False, self.time == 24, {}


def test_iql_learns_to_earn_a_payout_at_the_end():
    obs, action, reward, _ = batches(100, 20)
    frame = steps(reward, terminal="last", action=action.ravel(), obs=obs.reshape(-1, 2).tolist())
    frame.to_csv("log.csv", index=False)
    agent = parlkit.load(parlkit.train("iql", data="log.csv", updates=1_500, held_out=0, quiet=True).path)
    taken = 0
    for time in range(20):
        taken += agent.predict(np.float32([time, taken]))
    assert taken >= 18


@pytest.mark.parametrize("limit", [None, 30])
@pytest.mark.parametrize("flag", ["terminal", "done", "truncated", "never terminated", None])
def test_a_tables_payouts_are_kept_however_its_ends_are_marked(flag, limit):
    reward = batches()[2]
    data = load(
        steps(reward, **{"never terminated": {"terminated": 0}, None: {}}.get(flag, {flag: "last"})), time_limit=limit
    )
    np.testing.assert_allclose(data.reward, reward.ravel(), rtol=1e-6)
    assert data.terminal.sum() == 60 and np.isfinite(data.returns).all()
    assert bool(data.doubts) == (limit is not None or flag == "truncated")


@pytest.mark.parametrize("layout", ["D4RL", "d3rlpy 1", "d3rlpy 2", "Stable-Baselines", "PARL", "imitation"])
def test_every_layout_ends_an_episode_at_its_payout(layout):
    obs, action, reward, next_obs = batches()
    flat = {"observations": obs.reshape(-1, 2), "actions": action.ravel(), "rewards": reward.ravel()}
    last = flat["observations"][:, 0] == 29
    apart = {"observations": obs, "actions": action, "rewards": reward, "terminated": np.zeros(60, bool)}
    arrays = {
        "D4RL": flat | {"terminals": 0 * last, "timeouts": last},
        "d3rlpy 1": flat | {"terminals": 0 * last, "episode_terminals": last, "version": 1},
        "d3rlpy 2": {f"{name}_{i}": own[i] for name, own in apart.items() for i in range(60)} | {"num_episodes": 60},
        "Stable-Baselines": flat | {"episode_starts": np.roll(last, 1)},
        "PARL": dict(zip(["obs", "action", "reward"], flat.values(), strict=True))
        | {"next_obs": next_obs.reshape(-1, 2), "terminal": last, "other": [1_800, 0]},
        "imitation": {"obs": np.hstack([obs, next_obs[:, -1:]]).reshape(-1, 2), "indices": np.arange(30, 1_800, 30)}
        | {"acts": action.ravel(), "rews": reward.ravel()},
    }[layout]
    data = datasets.load(npz("data", **arrays))
    assert layout in data.sources[0] and len(data) == 1_800 and data.terminal.sum() == 60
    assert data.reward.sum() == pytest.approx(reward.sum(), rel=1e-5)


def test_a_cut_that_is_marked_or_declared_stands_where_no_reward_is_lost():
    frame = steps(batches()[2], done="last")
    frame["next_obs"] = frame["obs"] + 1
    assert load(frame).terminal.sum() == 60
    assert not load(frame, time_limit=30).terminal.any()
    assert not load(frame.rename(columns={"done": "truncated"})).terminal.any()


RNG, TIME = np.random.default_rng(0), np.arange(30) + np.zeros((200, 1))
NOISE, LAST = RNG.normal(size=TIME.shape), TIME == 29
PAYING = {
    "seldom": LAST * (np.arange(200)[:, None] % 50 == 0),
    "a win or a loss": LAST * RNG.choice([-1, 0, 1], TIME.shape),
    "within the range of the others": NOISE + 2.5 * LAST,
    "at half time too": 0.1 * NOISE + 5 * (TIME % 15 == 14),
    "beside an outlier": np.where(NOISE.max() == NOISE, -9999, NOISE + 20 * LAST),
    "in two episodes": (NOISE + 20 * LAST)[:2],
}
STEADY = {
    "constant": 1 + 0 * TIME,
    "noisy": NOISE,
    "rising": TIME,
    "compounding": 1.1**TIME,
    "settling": -(0.8**TIME) * NOISE**2,
    "wandering": NOISE.cumsum(axis=1),
    "sparse": 1.0 * (NOISE > 2),
    "a goal that is held": 1.0 * (RNG.integers(60, size=(200, 1)) < TIME),
}


@pytest.mark.parametrize("name", [*PAYING, *STEADY])
def test_a_payout_is_told_from_a_time_limit(name):
    data = load(steps((PAYING | STEADY)[name], done="last"))
    assert data.terminal.sum() == (len(data.returns) if name in PAYING else 0) and not data.doubts


def test_a_goal_that_is_reached_as_time_runs_out_ends_only_its_own_episode():
    reached = np.tile(np.arange(10, 60), 12)  # at this step, if there is time
    frame = steps(1.0 * (np.arange(1, 31) == reached[:, None]))
    data = load(frame[frame["obs"] < reached[frame["episode"]]])
    assert data.terminal.sum() == data.reward.sum() == (reached <= 30).sum()


def test_an_unusual_reward_before_a_missing_row_is_named():
    frame = steps(NOISE[:3], terminated="last", step=TIME[:3].ravel())
    frame.loc[4, "reward"] = 500
    assert "The first is 500, in row 6" in load(frame.drop(5)).doubts[0]
    assert not load(frame.drop(9)).doubts


def test_rewards_are_not_taken_as_late_if_an_episodes_first_would_be_lost():
    ends = np.arange(6) % 3 == 2
    arrays = {"observations": np.arange(6.0), "actions": np.arange(6) % 2, "rewards": [-50, 1, 2, -50, 4, 5]}
    data = datasets.load(hdf5("old", **arrays, terminals=ends, episode_terminals=ends, discrete_action=True))
    assert data.reward.tolist() == arrays["rewards"] and "late_rewards=true" in data.doubts[0]


def test_rows_after_a_run_of_terminals_are_kept_if_they_pay_otherwise():
    terminals, rewards = np.isin(np.arange(300), [10, 11, 12, 13]), 7.0 * (np.arange(300) == 50)
    arrays = {"observations": np.arange(300.0), "actions": np.arange(300) % 2, "rewards": rewards}
    data = datasets.load(hdf5("data", **arrays, terminals=terminals, timeouts=np.arange(300) % 100 == 99))
    assert data.reward.sum() == 7 and "sticky_terminals=true" in data.doubts[0]


def test_a_log_above_a_fuller_header_is_not_taken_for_a_title():
    Path("log").write_text("obs,action,reward\n1,0,9\n2,1,9\nobs,action,reward,done\n3,0,1,0\n4,1,1,1\n")
    with pytest.raises(UsageError, match="row 4: there are more cells"):
        datasets.load("log")


@pytest.mark.parametrize("registered", [False, True])
def test_an_env_that_truncates_itself_leads_to_a_request_for_the_time_limit(registered, capsys, monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Shift-v0", gymnasium.envs.registration.EnvSpec("Shift-v0", Shift))
    steps(np.ones((5, 24)), done="last").to_csv("log.csv", index=False)
    command = "inspect", "log.csv", "--env", "Shift-v0" if registered else f"{__file__}:Shift"
    report = run_cli(capsys, *command)[1]
    assert "give --time_limit 24" in report and "--env" not in report
    report = run_cli(capsys, *command, "--time_limit", "24")[1]
    assert "0 ended, 5 cut off" in report and "Warning:      log.csv" not in report
