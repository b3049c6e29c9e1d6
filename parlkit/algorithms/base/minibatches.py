"""Cuts a rollout into batches. All have one size, since each size has a graph of its own.

A batch's rows are (T, N): N sequences of T steps for a recurrent Model, and single steps for any other. The rollout's
episodes are laid end to end before they are cut, so no sequence is padded.
"""

from collections.abc import Iterator

import numpy as np

from parlkit.data import History, Rollout


def shuffled(rollout: Rollout, size: int, rng: np.random.Generator) -> np.ndarray:
    """The rows of one epoch's minibatches, cut at new places each time. A remainder sits it out."""
    count, length = len(rollout.obs), min(rollout.sequence_length, size)
    order = np.roll(_end_to_end(rollout), rng.integers(count)) if length > 1 else np.arange(count)
    sequences, each = order[: count - count % length].reshape(-1, length), size // length
    mixed = sequences[rng.permutation(len(sequences))]
    sequences = sequences if each == len(sequences) else mixed[: len(mixed) - len(mixed) % each]
    return sequences.reshape(-1, each, length).transpose(0, 2, 1)


def in_order(rollout: Rollout, size: int) -> np.ndarray:
    """The rows of batches that cover the rollout. The last is filled up with steps of the first."""
    length = min(rollout.sequence_length, size)
    order, each = _end_to_end(rollout) if length > 1 else np.arange(len(rollout.obs)), size // length
    return np.resize(order, (-(-len(order) // (each * length)), each, length)).transpose(0, 2, 1)


def observations(rollout: Rollout, rows: np.ndarray) -> np.ndarray | History:
    """What the Model gets for these rows."""
    obs = rollout.obs[rows.ravel()]
    if rollout.state is None:
        return obs
    continues = np.zeros((*rows.shape, 1), np.float32)
    continues[1:, :, 0] = rollout.successor[rows[:-1]] == rows[1:]
    return History(obs, rollout.state[rows.ravel()], continues)


def last_steps(rollout: Rollout, size: int) -> Iterator[tuple[np.ndarray, np.ndarray | History]]:
    """Batches that cover `last_obs`: their rows, and what the Model gets."""
    count, state = len(rollout.last_obs), rollout.last_state
    for rows in np.resize(np.arange(count), (-(-count // size), size)):
        yield rows, rollout.last_obs[rows] if state is None else History(rollout.last_obs[rows], state[rows])


def first_steps(rollout: Rollout) -> np.ndarray | History:
    """What the Model gets for `obs`, each from its stored state."""
    return rollout.obs if rollout.state is None else History(rollout.obs, rollout.state[: len(rollout.obs)])


def _end_to_end(rollout: Rollout) -> np.ndarray:
    """The rows, with each episode's steps together and in order."""
    episode = list(range(len(rollout.successor)))
    for row, after in enumerate(rollout.successor.tolist()):
        if after >= 0:
            episode[after] = episode[row]
    return np.argsort(episode, kind="stable")
