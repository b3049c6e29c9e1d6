import json

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple

from parlkit import Spaces, UsageError
from parlkit.tree import batch_of_one

NESTED = Dict(
    {
        "z": Tuple([Discrete(3, start=-1), MultiBinary(2)]),
        "a": Dict(
            {"cell": MultiDiscrete([2, 4], start=[1, 0]), "speed": Box(np.array([-np.inf, 0]), 9.5, dtype=float)}
        ),
    }
)


def actions(space):
    return Spaces(Discrete(2), space).actions


@pytest.mark.parametrize(
    "space", [NESTED, Box(0, 255, (5, 6, 3), np.uint8), Box(-1, np.inf, ()), Box(-3, 7, (2,), np.int64)]
)
def test_a_space_survives_strict_json(space):
    original = Spaces(space, MultiDiscrete([2, 3]))
    assert Spaces.from_json(json.loads(json.dumps(original.to_json(), allow_nan=False))) == original


def test_a_nested_observation_packs_numbers_first_whatever_its_key_order():
    obs = {"z": (-1, [1, 0]), "a": {"speed": [0.5, 2], "cell": [2, 3]}}
    reordered = Dict([("a", NESTED["a"]), ("z", NESTED["z"])]), Dict([("z", NESTED["z"]), ("a", NESTED["a"])])
    for space in reordered:
        spaces = Spaces(space, Discrete(2))
        assert spaces.observations.pack(batch_of_one(obs)).tolist() == [[0.5, 2, 1, 0, 1, 3, 0]]
        assert spaces.obs_dim == 4 + 2 + 4 + 3


@pytest.mark.parametrize(
    ("space", "obs", "fault"),
    [
        (Box(0, 1, (3,)), np.zeros(4), r"obs has shape \(4,\), but its space declares \(3,\)"),
        (Box(0, 1, (3,)), np.zeros((2, 3)), r"shape \(2, 3\)"),
        (Box(0, 255, (8, 9, 3), np.uint8), np.zeros((3, 8, 9)), "its space declares"),
        (Discrete(3, start=1), 0, r"outside Discrete\(3, start=1\)"),
        (Dict({"x": Discrete(2)}), {"y": 0}, r"no array obs\.x"),
    ],
)
def test_an_observation_unlike_its_space_is_named(space, obs, fault):
    with pytest.raises(UsageError, match=fault):
        Spaces(space, Discrete(2)).observations.pack(batch_of_one(obs))


def test_multidiscrete_actions_are_numbered_and_masked_by_dimension():
    layout = actions(MultiDiscrete([2, 3], start=[5, -1]))
    table = layout.to_env(np.arange(6))
    assert table.tolist() == [[5, -1], [5, 0], [5, 1], [6, -1], [6, 0], [6, 1]]
    assert layout.from_env(table).tolist() == list(range(6))
    assert layout.mask((np.array([0, 1]), np.array([1, 0, 1]))).tolist() == [0, 0, 0, 1, 0, 1]
    with pytest.raises(UsageError, match="has 4 entries"):
        layout.mask(np.ones(4))


def test_each_box_dimension_maps_by_its_own_bounds():
    space = Box(np.float32([0.1, -2, 3]), np.float32([15, -1, 3]))
    layout, unit = actions(space), np.array([[-1, -1], [0, 0], [1, 1]], np.float32)
    np.testing.assert_allclose(layout.to_env(unit), [[0.1, -2, 3], [7.55, -1.5, 3], [15, -1, 3]], rtol=1e-6)
    np.testing.assert_allclose(layout.from_env(layout.to_env(unit)), unit, atol=1e-6)
    assert all(space.contains(action) for action in layout.to_env(5 * unit))


@pytest.mark.parametrize(
    ("space", "fault"),
    [
        (Box(-np.inf, np.inf, (2,)), "infinite bounds.*Declare finite"),
        (MultiDiscrete([100] * 12), "limit is 10,000"),
        (Text(3), "can't act in.*Wrap"),
    ],
)
def test_an_unusable_action_space_is_refused(space, fault):
    with pytest.raises(UsageError, match=fault):
        actions(space)


@pytest.mark.parametrize(("space", "fault"), [(Text(5), "can't observe"), (Discrete(10**9), "limit is 100,000")])
def test_an_unusable_observation_space_is_refused(space, fault):
    with pytest.raises(UsageError, match=fault):
        Spaces(space, Discrete(2)).obs_dim  # noqa: B018
