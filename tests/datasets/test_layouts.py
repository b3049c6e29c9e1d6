"""Arrays in other libraries' layouts. Files are named for no format, because content decides."""

import pickle
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from parlkit import UsageError, datasets
from parlkit.datasets import lazy
from parlkit.replay import LoggedMemory

from support.envs import Quiz
from support.logs import (
    ACTION,
    DONE,
    EPISODE,
    NEXT_OBS,
    OBS,
    REWARD,
    STEP,
    TERMINAL,
    TIMEOUT,
    assert_three_episodes,
    hdf5,
    npz,
)
from support.runs import ROOT

D4RL = {"observations": OBS, "actions": ACTION, "rewards": REWARD, "terminals": TERMINAL}
DI_ENGINE = {"obs": OBS, "next_obs": NEXT_OBS, "action": ACTION[:, None], "reward": REWARD[:, None], "done": DONE}
PARL = {"obs": OBS, "next_obs": NEXT_OBS, "action": ACTION, "reward": REWARD, "terminal": DONE}
ALL, FOLLOWED = range(6), [0, 1, 2, 4]
LAYOUTS = {
    "D4RL": (D4RL | {"timeouts": TIMEOUT, "next_observations": NEXT_OBS}, ALL),
    "D4RL, no next": (D4RL | {"timeouts": TIMEOUT[:, None], "rewards": REWARD[:, None]}, FOLLOWED),
    "D4RL, no timeouts": (D4RL | {"terminals": TERMINAL.astype(np.float32)}, FOLLOWED),
    "DI-engine": (DI_ENGINE, ALL),
    "DI-engine, interleaved": ({name: array[[0, 1, 4, 2, 5, 3]] for name, array in DI_ENGINE.items()}, ALL),
    "d3rlpy 1": (D4RL | {"episode_terminals": DONE}, FOLLOWED),
    "PARL replay memory": ({k: np.concatenate([v, 0 * v]) for k, v in PARL.items()} | {"other": [6, 6]}, ALL),
    "Stable-Baselines": (
        {
            "obs": OBS,
            "actions": ACTION[:, None],
            "rewards": REWARD,
            "episode_starts": STEP == 0,
            "episode_returns": [1.5, 5],
        },
        FOLLOWED,
    ),
}


@pytest.mark.parametrize("save", [hdf5, npz])
@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_transitions(name, save):
    arrays, rows = LAYOUTS[name]
    data = datasets.load(save("data", **arrays), time_limit=3)
    assert_three_episodes(data, rows)
    np.testing.assert_array_equal(data.returns, [1.5, 5, np.nan])
    assert name.split(",")[0] in str(data) and "1 ended, 1 cut off, 1 incomplete" in str(data)


def test_a_file_that_d3rlpy_wrote():
    """d3rlpy 2.8.1 dumped these three episodes. It has no way to mark the third as unfinished."""
    assert_three_episodes(datasets.load(ROOT / "tests/datasets/written_by_d3rlpy.h5"), FOLLOWED)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_data_set_that_minari_wrote(nested, tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    space, buffers = Box(-9, 9, (2,)), []
    for rows in (np.flatnonzero(episode == EPISODE) for episode in range(3)):
        obs = np.concatenate([OBS[rows], NEXT_OBS[rows[-1:]]])
        steps = {"actions": ACTION, "rewards": REWARD, "terminations": TERMINAL, "truncations": TIMEOUT}
        steps = {name: list(array[rows]) for name, array in steps.items()}
        buffers.append(
            minari.data_collector.EpisodeBuffer(observations={"b": obs, "a": -obs} if nested else obs, **steps)
        )
    observed = Dict({"b": space, "a": space}) if nested else space
    minari.create_dataset_from_buffers("three-v0", buffers, observation_space=observed, action_space=Discrete(5))
    for path in ("three-v0", "three-v0/data/main_data.hdf5"):
        data = datasets.load(path)
        assert data.spaces.action == Discrete(5) and "2 of the 5 actions never appear in the data (3, 4)" in str(data)
        if nested:
            np.testing.assert_equal(data.next_obs, {"a": -NEXT_OBS, "b": NEXT_OBS})
        else:
            assert_three_episodes(data)
    about = Path("three-v0/data/metadata.json")
    about.write_text(about.read_text().replace("action_space", "lost"))
    with pytest.raises(UsageError, match="Minari would import and run the env"):
        datasets.load("three-v0")


def test_a_parl_ring_that_has_wrapped_is_put_in_order():
    arrays = {name: np.roll(array, 2, axis=0) for name, array in PARL.items()}
    data = datasets.load(npz("data", **arrays, other=[6, 2]), time_limit=0)
    np.testing.assert_array_equal(data.obs, OBS)
    np.testing.assert_array_equal(data.returns, [np.nan, 5, np.nan])


def test_n_step_windows_keep_their_rewards_and_lengths():
    obs = np.arange(5.0)[:, None]
    rewards = [[1, 2, 3], [2, 3, 4], [3, 4, 5], [4, 5, 0], [5, 0, 0]]
    arrays = {"obs": obs, "next_obs": np.minimum(obs + 3, 5), "action": [0, 1, 0, 1, 0], "done": np.zeros(5, bool)}
    batch = LoggedMemory(datasets.load(hdf5("data", **arrays, reward=rewards))).get(np.arange(5), 0.5)
    assert batch.reward.tolist() == [2.75, 4.5, 6.25, 6.5, 5]
    assert batch.discount.tolist() == [0.125, 0.125, 0.125, 0.25, 0.5]


@pytest.mark.parametrize("save", [hdf5, npz, lambda path, **arrays: npz(path, np.savez_compressed, **arrays)])
def test_frames_too_large_for_ram_are_read_in_pieces_and_scaled_to_the_envs(save, monkeypatch):
    pixels = (np.arange(1_001) % 256).astype(np.uint8)[:, None, None, None] * np.ones((2, 40, 40), np.uint8)
    floats, rest = pixels / np.float32(255), {"action": np.arange(1_000) % 2, "reward": np.ones(1_000)}
    path = save("data", obs=floats[:-1], next_obs=floats[1:], done=np.zeros(1_000), **rest)
    monkeypatch.setattr(lazy, "fits", lambda count: count < 100_000)
    monkeypatch.setattr(lazy, "_PIECE_BYTES", 200_000)
    datasets.load(npz("warm", **D4RL))  # so that no import is counted
    tracemalloc.start()
    data = datasets.load(path, lambda: Quiz(Box(0, 255, (2, 40, 40), np.uint8), pixels[:2]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < floats.nbytes / 4
    np.testing.assert_array_equal(data.next_obs[[700, 3, 3]], pixels[[701, 4, 4]], strict=True)
    assert data.obs[-1, 0, 0, 0] == 999 % 256 and data.obs[5:5].shape == (0, 2, 40, 40)


def test_several_files_are_one_data_set():
    data = datasets.load(
        [npz("a", **LAYOUTS["D4RL"][0]), hdf5("b", **D4RL | {"actions": ACTION + 2, "timeouts": TIMEOUT})]
    )
    assert (len(data), data.dropped, len(data.returns), data.spaces.action) == (10, 2, 6, Discrete(5))
    assert data.origins == ({}, {})


@pytest.mark.parametrize(
    ("changes", "options", "fault"),
    [
        (
            {"actions": ACTION + 1},
            {"num_actions": 3},
            r"actions, row 0, column 0 .*: 3 is not an action in Discrete\(3\)",
        ),
        ({"actions": ACTION / 2}, {"actions": "discrete"}, r"row 2, column 0 .*: 0.5 is not an action"),
        ({"actions": ACTION * 1.0}, {"action_bounds": (-1, 1)}, "row 0, column 0 .*: 2 is not an action"),
        (
            {"observations": np.where(OBS == 1.75, np.nan, OBS)},
            {},
            "observations, row 3, column 1 .*nan is not a finite",
        ),
        ({"rewards": REWARD * 1e40}, {}, "rewards, row 0.* is not a finite float32"),
        ({"rewards": REWARD[:5]}, {}, r"differ in length \(observations 6, actions 6, rewards 5"),
        ({"terminals": ACTION}, {}, "terminals, row 0.*neither 0 nor 1"),
        ({"actions": np.array([print] * 6)}, {}, "Python objects, which are never opened"),
        ({}, {"env": "CartPole-v1"}, r"observations of shape \(2,\), which don't fit"),
        ({}, {"env": "MountainCar-v0", "num_actions": 3}, "--env declares the actions"),
    ],
)
def test_a_fault_is_named_with_its_place(changes, options, fault):
    with pytest.raises(UsageError, match=fault):
        datasets.load(npz("data", **D4RL | changes), **options)


def test_what_is_not_data_is_refused_unopened():
    whole = Path(hdf5("whole", **D4RL)).read_bytes(), Path(npz("zip", **D4RL)).read_bytes()
    contents = {
        "pickle.*HDF5": pickle.dumps([1]),
        "is empty": b"",
        "Can't read": whole[0][:900],
        "damaged": whole[1][:-40],
    }
    for fault, content in contents.items():
        Path("data").write_bytes(content)
        with pytest.raises(UsageError, match=fault):
            datasets.load("data")
    with pytest.raises(UsageError, match="links are not followed"):
        datasets.load(hdf5("data", **D4RL | {"rewards": h5py.ExternalLink("whole", "rewards")}))


def test_what_is_not_declared_is_assumed_and_said():
    path = npz("data", **D4RL | {"actions": 10.0 * ACTION + 20})
    assert datasets.load(path, actions="continuous").spaces.action == Box(20, 40, (1,))
    assert "Actions are assumed discrete" in str(datasets.load(path))
    starts = np.isin(np.arange(70), [0, 30, 40])
    path = npz("data", obs=np.arange(70), actions=np.zeros(70), rewards=np.ones(70), episode_starts=starts)
    data = datasets.load(path)
    assert np.flatnonzero(data.terminal).tolist() == [38] and "a time limit of 30 steps cut 2" in str(data)
    assert datasets.load(path, time_limit=0).terminal.sum() == 3
