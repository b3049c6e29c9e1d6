"""Data sets that Minari itself wrote."""

import json
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple

import parlkit
from parlkit import datasets
from parlkit.datasets import lazy

from support.envs import Quiz

minari = pytest.importorskip("minari")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
either_format = pytest.mark.parametrize("format", ["hdf5", "arrow"])
PLACE, PLACES, ACTIONS = Box(-9, 9, (1,)), np.arange(4, dtype=np.float32)[:, None], np.array([0, 1, 2])
LEGAL = np.int8([[1, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 0]])


@pytest.fixture
def written(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def write(format="hdf5", observed=PLACE, obs=PLACES, acted=None, actions=ACTIONS, infos=None):
        """Two like episodes of three steps, which a time limit cuts."""
        ends = {"rewards": [1.0, 2.0, 3.0], "terminations": [False] * 3, "truncations": [False, False, True]}
        episode = minari.data_collector.EpisodeBuffer(observations=obs, actions=actions, infos=infos or {}, **ends)
        spaces = {"observation_space": observed, "action_space": Discrete(3) if acted is None else acted}
        minari.create_dataset_from_buffers("set-v0", [episode] * 2, data_format=format, **spaces)
        return "set-v0"

    return write


@pytest.mark.parametrize("stamp", ["0.6.0", "0.9.1"])
def test_the_stamp_of_a_later_release_is_no_obstacle(written, stamp):
    about = Path(written(), "data/metadata.json")
    about.write_text(json.dumps(json.loads(about.read_text()) | {"minari_version": stamp}))
    assert datasets.load("set-v0").reward.tolist() == [1, 2, 3] * 2


@either_format
@pytest.mark.parametrize(
    ("space", "actions", "flat"),
    [
        (Dict(b=Discrete(3), a=Discrete(2)), {"b": ACTIONS, "a": ACTIONS % 2}, [[0, 0], [1, 1], [0, 2]]),
        (Tuple([PLACE, PLACE]), (PLACES[1:], -PLACES[1:]), [[1, -1], [2, -2], [3, -3]]),
        (Tuple([Discrete(3), Dict(x=PLACE)]), (ACTIONS, {"x": PLACES[1:]}), [[0, 1], [1, 2], [2, 3]]),
    ],
)
def test_nested_actions_are_read(written, format, space, actions, flat):
    data = datasets.load(written(format, acted=space, actions=actions))
    assert data.action.tolist() == flat * 2 and data.spaces.action == space and "Coverage" in str(data)


@pytest.mark.parametrize("with_env", [False, True])
def test_text_is_left_out_of_the_observation(written, with_env, monkeypatch):
    space = Dict(mission=Text(9), view=Dict(place=PLACE, sign=Text(9)))
    path = written(observed=space, obs={"mission": ["go"] * 4, "view": {"place": PLACES, "sign": ["x"] * 4}})
    obs = {"mission": "go", "view": {"place": PLACES[1], "sign": "x"}}
    env = {"env": lambda: Quiz(space, [obs], Discrete(3), [1]), "final_episodes": 1} if with_env else {}
    run = parlkit.train("bc", data=path, updates=60, lr=0.03, held_out=0, quiet=True, **env)
    assert parlkit.load(run.path).predict(obs) == 1
    monkeypatch.setattr(lazy, "fits", lambda count: False)
    np.testing.assert_array_equal(datasets.load(path).next_obs["view"]["place"][3:], PLACES[1:])


@either_format
@pytest.mark.parametrize("place", ["infos", "observation"])
def test_masks_are_found(written, format, place):
    if place == "infos":
        path = written(format, infos={"action_mask": LEGAL})
    else:
        path = written(format, Dict(x=PLACE, action_mask=MultiBinary(3)), {"x": PLACES, "action_mask": LEGAL})
    data = datasets.load(path)
    assert data.mask.tolist() == LEGAL[:3].tolist() * 2 and data.next_mask.tolist() == LEGAL[1:].tolist() * 2
    assert not data.doubts


def test_infos_without_the_resets_hold_the_next_observations_masks(written):
    data = datasets.load(written(infos={"action_mask": LEGAL[1:]}))
    assert data.next_mask.tolist() == LEGAL[1:].tolist() * 2 and data.mask[0].all() and not data.doubts


@either_format
def test_a_mask_for_each_choice_allows_their_combinations(written, format):
    actions, first = np.column_stack([0 * ACTIONS, ACTIONS]), np.int8([[1, 0]] * 4)
    path = written(format, acted=MultiDiscrete([2, 3]), actions=actions, infos={"action_mask": (first, LEGAL)})
    assert datasets.load(path).mask[:3].tolist() == np.hstack([LEGAL, 0 * LEGAL])[:3].tolist()
