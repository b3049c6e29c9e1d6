"""An option of `load` is obeyed, or a warning says that it has no effect."""

import numpy as np
import pytest

from parlkit import datasets
from parlkit.envs import EnvSource

from support.logs import npz, table

STEPS = {"observations": np.arange(24.0).reshape(6, 4), "actions": np.arange(6) % 2, "rewards": np.ones(6)}
THIRD, NEVER = np.arange(6) == 2, np.zeros(6, bool)


@pytest.fixture
def warnings_of(capsys):
    def load(*arguments, **options):
        datasets.load(*arguments, **options)
        return [line.removeprefix("parlkit: warning: ") for line in capsys.readouterr().err.splitlines()]

    return load


def test_columns_need_a_table_among_the_files(warnings_of):
    arrays = npz("arrays", **STEPS | {"observations": np.zeros((6, 2))}, terminals=THIRD)
    table().to_csv("table", index=False)
    assert warnings_of(arrays, columns={"reward": "reward"}) == [
        "--columns has no effect: no file is a table, or has arrays of those names."
    ]
    assert not warnings_of([arrays, "table"], columns={"reward": "reward"})
    assert not warnings_of(arrays, columns={})


def test_env_kwargs_need_an_env_to_build(warnings_of):
    path, kwargs = npz("data", **STEPS, terminals=THIRD), {"sutton_barto_reward": True}
    assert warnings_of(path, env_kwargs=kwargs) == ["--env_kwargs has no effect: there is no --env to build."]
    assert warnings_of(path, EnvSource("CartPole-v1"), env_kwargs=kwargs) == [
        "--env_kwargs has no effect: an EnvSource has its own kwargs."
    ]
    assert not warnings_of(path, "CartPole-v1", env_kwargs=kwargs)
    assert not warnings_of(path, EnvSource("CartPole-v1", kwargs), env_kwargs=kwargs)


@pytest.mark.parametrize(
    ("arrays", "limit", "cause"),
    [
        ({"done": THIRD}, 3, None),
        ({"terminals": NEVER}, 3, None),
        ({"timeouts": THIRD}, 3, "already marks"),
        ({"terminals": NEVER, "timeouts": THIRD}, 3, None),  # it makes the unmarked second episode a whole one
        ({"terminals": NEVER, "timeouts": THIRD}, 4, "already marks"),
        ({"terminals": NEVER, "timeouts": THIRD}, 0, "already marks"),
    ],
)
def test_a_time_limit_changes_the_data_set_or_warns(warnings_of, arrays, limit, cause):
    path = npz("data", **STEPS, **arrays)
    found = warnings_of(path, time_limit=limit)
    limited, plain = datasets.load(path, time_limit=limit), datasets.load(path)
    assert (str(limited) == str(plain)) == bool(cause)
    assert [line.startswith("--time_limit has no effect") and cause in line for line in found] == [True] * bool(cause)


def test_windows_take_no_time_limit(warnings_of):
    obs = STEPS["observations"]
    path = npz("data", obs=obs, next_obs=obs + 1, action=STEPS["actions"], reward=np.ones((6, 3)), done=THIRD)
    assert warnings_of(path, time_limit=3) == ["--time_limit has no effect: n-step windows have no episodes to cut."]


def test_an_envs_own_time_limit_never_warns(warnings_of):
    assert not warnings_of(npz("data", **STEPS, timeouts=THIRD), "CartPole-v1")
