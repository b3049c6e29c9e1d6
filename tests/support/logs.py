"""Small logs of play, and the same three episodes in every layout."""

from pathlib import Path

import gymnasium
import h5py
import numpy as np
import pandas as pd

from parlkit import Spaces, Step
from parlkit.datasets.arrays.native import Writer


def log_play(env, path="log.hdf5", steps=600, expert=0.7, seed=0):
    """An env's `best()` action that share of the time, if it has one, and otherwise a random legal one."""
    env, rng = gymnasium.make(env) if isinstance(env, str) else env(), np.random.default_rng(seed)
    writer = Writer(Path(path), Spaces.of(env), {})
    env.action_space.seed(seed)
    obs, info = env.reset(seed=seed)
    for _ in range(steps):
        mask = info.get("action_mask")
        action = env.action_space.sample() if mask is None else env.action_space.sample(mask)
        action = env.best() if hasattr(env, "best") and rng.random() < expert else action
        next_obs, reward, terminated, truncated, info = env.step(action)
        writer.add(Step.single(obs, action, reward, next_obs, terminated, truncated, mask, info.get("action_mask")))
        obs, info = env.reset() if terminated or truncated else (next_obs, info)
    writer.close()
    return path


# A terminal after one step, an episode that a time limit of 3 cuts off, and one that is unfinished.
EPISODE, STEP = np.array([0, 1, 1, 1, 2, 2]), np.array([0, 0, 1, 2, 0, 1])
OBS = np.column_stack([EPISODE + 0.5, STEP - 0.25]).astype(np.float32)
NEXT_OBS = OBS + np.float32([0, 1])
ACTION, REWARD = np.array([2, 0, 1, 2, 1, 0]), np.array([1.5, -2, 3, 4, 5, 1234.5])
TERMINAL, TIMEOUT = EPISODE == 0, STEP == 2
DONE = TERMINAL | TIMEOUT


def table(**changes):
    columns = {"episode": EPISODE, "step": STEP, "obs_0": OBS[:, 0], "obs_1": OBS[:, 1], "action": ACTION}
    columns |= {"reward": REWARD, "next_obs_0": NEXT_OBS[:, 0], "next_obs_1": NEXT_OBS[:, 1]}
    columns |= {"terminated": TERMINAL, "truncated": TIMEOUT} | changes
    return pd.DataFrame({name: values for name, values in columns.items() if values is not None})


def hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file[name] = array
    return path


def npz(path, save=np.savez, **arrays):
    with open(path, "wb") as file:
        save(file, **arrays)
    return path


def assert_three_episodes(data, rows=range(6)):
    """`rows` are those that the layout can give."""
    rows = np.array(rows)
    for got, wanted in [(data.obs, OBS), (data.action, ACTION), (data.reward, REWARD), (data.terminal, TERMINAL)]:
        np.testing.assert_array_equal(got, wanted[rows], strict=got.dtype == wanted.dtype)
    np.testing.assert_array_equal(data.next_obs[1:], NEXT_OBS[rows[1:]])
    assert (len(data), data.dropped, len(data.returns)) == (len(rows), 6 - len(rows), 3)
