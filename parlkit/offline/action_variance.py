"""Measures how varied a log's actions are, which says how far a policy may stray from their mean."""

import numpy as np
import paddle

from parlkit.agents.policy.inputs import make_preprocessor
from parlkit.algorithms import BC
from parlkit.data import Batch
from parlkit.datasets import Dataset
from parlkit.engine.tensors import random_state_kept
from parlkit.models import Actor
from parlkit.replay import LoggedMemory
from parlkit.schedules import Linear

_HIDDEN, _LR, _UPDATES, _BATCH, _SAMPLE = (64, 64), 5e-3, 4_000, 256, 20_000


def action_variance(data: Dataset) -> float:
    """The variance of continuous actions in [-1, 1], given the observation: a small clone's mean squared error.

    It is the same for every training seed.
    """
    spaces, memory, rng = data.spaces, LoggedMemory(data), np.random.default_rng(0)
    features = make_preprocessor(spaces, "running", False)
    features.fit(spaces.observations.pack(step.obs) for step in data.steps(memory.rows[:: 1 + len(data) // _SAMPLE]))

    def draw() -> Batch:
        batch = memory.sample(_BATCH, 1.0, rng)
        return batch._replace(obs=features(batch.obs))

    with random_state_kept():
        paddle.seed(0)
        clone = BC(Actor(spaces.obs_dim, spaces.act_dim, _HIDDEN), Linear(_LR, 0, _UPDATES))
    for _ in range(_UPDATES):
        clone.update(draw())
    batches = (draw() for _ in range(_SAMPLE // _BATCH))
    return float(np.mean([(batch.action - clone.act(batch.obs)) ** 2 for batch in batches]))
