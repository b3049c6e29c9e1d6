"""A log's action masks are obeyed, wherever it keeps them."""

import h5py
import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

import parlkit
from parlkit import UsageError, datasets

from support.envs import Quiz
from support.logs import hdf5, npz

# Two episodes of four steps. An action is illegal just after it was taken, and the last of the four never appears.
ACTION, OBS = np.array([0, 1, 2, 0, 2, 1, 0, 1]), np.arange(8.0)
LAST = np.arange(8) % 4 == 3
AFTER = np.arange(4) != ACTION[:, None]
BEFORE = np.roll(AFTER, 1, axis=0) | np.roll(LAST, 1)[:, None]
STEPS = {"obs": OBS, "action": ACTION, "reward": np.ones(8), "terminated": LAST}


def assert_masks(data):
    np.testing.assert_array_equal(data.mask, BEFORE, strict=True)
    np.testing.assert_array_equal(data.next_mask[~LAST], AFTER[~LAST], strict=True)
    assert data.spaces.action == Discrete(4) and not data.doubts


def table(**columns):
    own = {name: column.tolist() for name, column in (STEPS | columns).items() if column is not None}
    pd.DataFrame(own).to_csv("log.csv", index=False)
    return "log.csv"


@pytest.mark.parametrize("save", [npz, hdf5])
@pytest.mark.parametrize("name", ["action_masks", "action_mask", "masks", "avail_actions", "infos/action_mask"])
def test_an_array_of_masks_is_found(name, save):
    assert_masks(datasets.load(save("data", **STEPS, **{name: BEFORE.astype(np.int8)})))


@pytest.mark.parametrize("name", ["action_mask", "Legal actions mask", "info.action_mask"])
def test_a_column_of_masks_is_found(name):
    assert_masks(datasets.load(table(**{name: BEFORE})))
    assert_masks(datasets.load(table(**{f"{name}_{action}": BEFORE[:, action] for action in range(4)})))


def test_the_info_that_a_step_returned_holds_the_next_observations_mask():
    assert_masks(datasets.load(table(**{"info.action_mask": AFTER})))
    assert_masks(datasets.load(hdf5("data", **STEPS, **{"infos/action_mask": AFTER})))


def test_a_key_of_the_observation_is_the_mask_and_stays_in_it():
    arrays = {name: array for name, array in STEPS.items() if name != "obs"}
    arrays |= {"obs/x": OBS, "obs/action_mask": BEFORE, "next_obs/x": OBS + 1, "next_obs/action_mask": AFTER}
    data = datasets.load(hdf5("data", **arrays))
    assert_masks(data)
    np.testing.assert_array_equal(data.obs["action_mask"], data.mask)
    np.testing.assert_array_equal(data.next_mask, AFTER)

    path = table(obs=None, **{"obs.x": OBS, "obs.action_mask": BEFORE})
    space = Dict(action_mask=MultiBinary(4), x=Box(0, 9))
    assert_masks(datasets.load(path, lambda: Quiz(space, [space.sample()], Discrete(4), [0])))
    assert_masks(data := datasets.load(path))
    assert data.obs.shape == (8, 5)


def test_the_masks_of_several_choices_may_lie_in_one_row():
    space = Box(0, 9)
    arrays = STEPS | {"action": np.column_stack([0 * ACTION, ACTION]), "action_mask": np.hstack([[[1, 0]] * 8, BEFORE])}
    data = datasets.load(npz("data", **arrays), lambda: Quiz(space, [space.sample()], MultiDiscrete([2, 4]), [0]))
    np.testing.assert_array_equal(data.mask, np.hstack([BEFORE, 0 * BEFORE]))


def test_what_is_no_mask_is_left_alone():
    assert datasets.load(npz("data", **STEPS, masks=1.0 - LAST)).mask is None
    continuous = datasets.load(npz("data", **STEPS | {"action": ACTION / 3}, masks=BEFORE))
    assert continuous.mask is None and not continuous.doubts
    misfit = datasets.load(table(**{"info.action_mask": BEFORE}), num_actions=5)
    assert misfit.mask is None and "so they are not used" in misfit.doubts[0]


def test_infos_that_link_to_another_file_are_not_followed():
    hdf5("other", **{"infos/action_mask": BEFORE})
    assert datasets.load(hdf5("data", **STEPS, infos=h5py.ExternalLink("other", "infos"))).mask is None


def test_a_logger_that_ignored_its_masks_is_learned_from_but_a_wrong_mask_column_is_refused():
    never_0 = np.tile(np.arange(4) > 0, (8, 1))
    data = datasets.load(table(**{"info.action_mask": never_0}))
    assert data.mask[np.arange(8), ACTION].all() and not data.next_mask[~LAST, 0].any()
    assert "3 logged actions are forbidden" in data.doubts[0]
    with pytest.raises(UsageError, match="row 2, column 'action': the row's mask forbids"):
        datasets.load(table(action_mask=never_0))


@pytest.mark.parametrize("algorithm", ["iql", "cql"])
def test_a_policy_keeps_to_masks_of_which_a_terminals_is_empty(algorithm):
    arrays = {name: array for name, array in STEPS.items() if name != "obs"}
    arrays |= {"obs/action_mask": BEFORE, "next_obs/action_mask": AFTER & ~LAST[:, None]}
    run = parlkit.train(algorithm, data=hdf5("data", **arrays), updates=20, held_out=0, quiet=True)
    agent = parlkit.load(run.path)
    for legal in np.eye(4, dtype=bool):
        assert agent.predict({"action_mask": legal.astype(np.float32)}, legal) == legal.argmax()
