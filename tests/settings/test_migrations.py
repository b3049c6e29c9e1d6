"""What the saved runs of tests/formats don't show of the migrations."""

import copy

import numpy as np
import pytest

from parlkit.settings import migrations


@pytest.mark.parametrize(
    ("env", "shape", "stack", "expected"),
    [
        ("CartPole-v1", [4], 4, (1, False)),
        ("ALE/Pong-v5", [4, 84, 84], 4, (4, True)),
        ("Pong-v4", [2, 84, 84], 2, (2, None)),
        ("<factory>", [4, 84, 84], 4, (None, None)),
    ],
)
def test_version_1_stacks_frames_and_clips_rewards_on_atari_alone(env, shape, stack, expected):
    values = {"env": env, "frame_stack": stack, "frame_size": 84, "clip_rewards": True}
    saved = {"version": 1, "settings": values, "spaces": {"observation": {"shape": shape}}}
    before, now = copy.deepcopy(saved), migrations.record(saved)["settings"]
    assert (now["frame_stack"], now["clip_rewards"]) == expected and saved == before
    assert migrations.record(saved | {"version": 2})["settings"] == values


def test_a_sweeps_trials_lose_the_flags_that_their_own_recipes_no_longer_take():
    flags = ["--action_names", "left", "right", "--hidden", "4", "4", "--updates_per_round=2"]
    plan = {"version": 2, "trials": [["ppo", *flags], ["dqn", *flags]]}
    omitted = {"ppo": ("action_names", "updates_per_round")}
    assert migrations.trials(plan, omitted) == [["ppo", "--hidden", "4", "4"], ["dqn", *flags]]


def test_a_row_that_a_team_held_back_gets_its_next_mask():
    row = {"env": np.array([1]), "idle": np.array([2]), "mask": np.array([[True, False]]), "log_prob": np.zeros(1)}
    (held,) = migrations.state({"agent": {"absences": [[row]]}}, 2)["agent"]["absences"][0]
    assert held["next_mask"].tolist() == [[True, True]] and held["idle"] == 2 and "next_mask" not in row


@pytest.mark.parametrize(("hold_exponent", "search"), [(None, False), (2.0, True)])
def test_an_older_run_searches_only_if_it_also_repeated_its_random_actions(hold_exponent, search):
    saved = {"version": 2, "settings": {"epsilon_start": 1.0, "search": True, "hold_exponent": hold_exponent}}
    assert migrations.record(saved)["settings"]["search"] is search


@pytest.mark.parametrize(("hold_exponent", "search"), [(None, False), (2.0, True)])
def test_an_older_runs_exploration_is_among_its_former_defaults(hold_exponent, search):
    saved = {"version": 2, "settings": {"epsilon_start": 1.0, "search": True, "hold_exponent": hold_exponent}}
    former = migrations.former_defaults(migrations.record(saved), ["hold_exponent", "search"])
    assert former == {"hold_exponent": hold_exponent, "search": search}
