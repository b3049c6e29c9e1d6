"""Real Ray. benchmarks/cluster.py has what needs two nodes."""

from pathlib import Path

import pytest

from parlkit import UsageError
from parlkit.distributed import cluster
from parlkit.sweeps.remote_runs import inputs

from support.isolation import run_isolated

SCENES = Path(__file__).with_name("on_ray.py")


def test_actors_keep_the_update_ratio_outlive_a_kill_and_save_when_the_env_fails():
    assert "was lost at step" in run_isolated(SCENES, "actors")[1]


def test_a_users_recipe_an_examples_own_loop_and_an_on_policy_agent_have_actors():
    assert run_isolated(SCENES, "own_recipe_and_example")[1].count("Starting 1 actors") == 2


def test_a_private_ray_listens_on_loopback_and_runs_a_sweep_and_parls_remote_classes():
    run_isolated(SCENES, "sweep_and_parl")


def test_an_address_where_nothing_listens_is_refused():
    words = ["-m", "parlkit", "sweep", "dqn", "--cluster", "127.0.0.1:6379"]
    assert "Can't reach Ray at 127.0.0.1:6379: Connection refused" in run_isolated(*words, status=2)[1]


@pytest.mark.parametrize("address", ["6379", "host:port", "ray://host:1"])
def test_what_is_no_address_is_refused(address):
    with pytest.raises(UsageError, match="is not a Ray address"):
        cluster.refusal(address)


def test_a_trial_takes_the_files_that_it_names_and_for_code_all_python():
    for name in ("log.csv", "other.csv", "mine/envs.py", "venv/pyvenv.cfg", "venv/big.py", ".git/hook.py"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    assert inputs(["cql", "--data", "log.csv", "--env=CartPole-v1"]) == [Path("log.csv")]
    assert inputs(["dqn", '--env_kwargs={"a":1}']) == []
    assert inputs(["mine/envs.py:Recipe"]) == [Path("mine/envs.py")]
    assert inputs(["dqn", "--env=mine.envs:Tank-v0"]) == [Path("mine/envs.py")]
