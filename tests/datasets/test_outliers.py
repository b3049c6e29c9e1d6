"""A report shows each column's outliers, and no bound or scale follows one."""

import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Discrete

from parlkit import datasets
from parlkit.datasets import outliers
from parlkit.replay import LoggedMemory

from support.logs import hdf5
from support.runs import run_cli

RNG, ROWS = np.random.default_rng(0), 3_000
SWING = np.resize([1.0, 2.0, 3.0], ROWS)


def spoilt(values, value=-9999, rows=1_234):
    values = values.astype(float)
    values[rows] = value
    return values


def log(**changes):
    columns = {"obs_0": SWING, "obs_1": 10 * SWING, "action": SWING / 4, "reward": SWING}
    pd.DataFrame(columns | {"terminated": np.arange(ROWS) % 100 == 99} | changes).to_csv("log.csv", index=False)
    return "log.csv"


def test_inspect_shows_each_columns_range_and_its_outliers(capsys):
    path = log(level=spoilt(SWING), reward=spoilt(SWING, 1e9))
    report = run_cli(capsys, "inspect", path, "--columns", "obs=obs_1,level")[1]
    assert "obs_1: mean 20, from 10 to 30\n" in report
    assert "level: mean -1.3337, from -9999 to 3; 1 outlier (-9999), and the rest from 1 to 3\n" in report
    assert "1 outlier (1e+09), and the rest from 1 to 3\nObservations" in report


def test_a_wide_observation_lists_its_outliers_wherever_they_are():
    wide, picture = np.tile(SWING[:50, None], 300), np.full((50, 16, 16, 3), 7, np.uint8)
    wide[-1, 250] = -9999  # only a next observation holds it
    arrays = {"obs/wide": wide, "obs/camera": picture, "actions": np.arange(50) % 2, "rewards": np.ones(50)}
    report = str(datasets.load(hdf5("data", **arrays)))
    assert "obs.camera: mean 7, from 7 to 7\n" in report and "and 200 more, which have no outliers" in report
    assert [line.split(":")[0].strip() for line in report.splitlines() if "-9999" in line] == ["obs.wide[250]"]


@pytest.mark.parametrize(
    ("values", "count"),
    [
        (spoilt(RNG.normal(1_000, 100, ROWS)), 1),
        (spoilt(spoilt(SWING, rows=slice(60)), 65_535), 61),
        (spoilt(0 * SWING), 1),
        (RNG.lognormal(0, 1.5, ROWS), 0),
        (np.arange(ROWS) == 5, 0),
        (np.arange(ROWS, dtype=np.uint8), 0),
    ],
)
def test_long_tails_and_rare_flags_are_no_outliers(values, count):
    assert outliers.among(values).sum() == count


def test_one_bad_action_sets_no_bound_and_no_kind():
    data = datasets.load(log(action=spoilt(SWING / 4)))
    assert (data.spaces.action.low[0], data.spaces.action.high[0], len(data)) == (0.25, 0.75, ROWS)
    assert "The first is -9999, in row 1236, column 'action'" in data.doubts[0]
    assert datasets.load("log.csv", action_bounds=(-1e4, 1)).action.min() == -9999
    assert datasets.load(log(action=spoilt(SWING - 1))).spaces.action == Discrete(3)


def test_an_action_that_is_seldom_used_is_kept():
    data = datasets.load(log(action=spoilt(0 * SWING, 5_000.5)))
    assert data.action.max() == 5_000.5 and not data.doubts
    data = datasets.load(log(action=spoilt(SWING / 4, np.arange(500, 510), slice(10))))
    assert data.action.max() == 509 and not data.doubts


def test_the_rewards_scale_follows_payouts_but_not_a_glitch():
    def scale(reward):
        return LoggedMemory(datasets.load(log(reward=reward)), reward_scale=None).reward_scale

    assert scale(spoilt(SWING)) == pytest.approx(scale(SWING), rel=1e-3)
    assert scale(spoilt(SWING, 1_000, slice(99, None, 100))) == pytest.approx(0.01, rel=1e-3)
