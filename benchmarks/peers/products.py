"""The matrix products that a case can't do without, each as the (m, k, n) of (m, k) times (k, n)."""

from itertools import pairwise
from math import prod

import gymnasium

from peers import cases

Shape = tuple[int, int, int]
Network = list[Shape]  # for each layer: its rows for one sample, its inputs and its outputs
_NATURE: Network = [(20 * 20, 4 * 8 * 8, 32), (9 * 9, 32 * 4 * 4, 64), (7 * 7, 64 * 3 * 3, 64)]


def dense(*widths: int) -> Network:
    return [(1, inputs, outputs) for inputs, outputs in pairwise(widths)]


def forward(network: Network, batch: int) -> list[Shape]:
    return [(rows * batch, inputs, outputs) for rows, inputs, outputs in network]


def backward(network: Network, batch: int) -> list[Shape]:
    """The gradient of each layer's input."""
    return [(rows * batch, outputs, inputs) for rows, inputs, outputs in network]


def trained(network: Network, batch: int) -> list[Shape]:
    weights = [(inputs, rows * batch, outputs) for rows, inputs, outputs in network]
    return forward(network, batch) + backward(network[1:], batch) + weights


def of_case(case: cases.Case, env: gymnasium.Env) -> tuple[list[Shape], list[Shape]]:
    """Those of one update, and those of choosing one action."""
    features, size = gymnasium.spaces.flatdim(env.observation_space), case.batch
    if isinstance(env.action_space, gymnasium.spaces.Discrete):
        outputs = int(env.action_space.n) * (cases.QUANTILES if case.algorithm == "qrdqn" else 1)
        stem, width = (_NATURE, 7 * 7 * 64) if case.env == cases.PONG else ([], features)
        q = stem + dense(width, *case.hidden, outputs)
        return trained(q, size) + forward(q, size) * (2 if case.offline else 1), forward(q, 1)  # CQL is double Q
    actions, twins = prod(env.action_space.shape), 1 if case.algorithm == "ddpg" else 2
    actor, critic = dense(features, *case.hidden, actions * twins), dense(features + actions, *case.hidden, 1)
    target = forward(actor, size) + forward(critic, size) * twins
    improving = trained(actor, size) + (forward(critic, size) + backward(critic, size)) * twins
    scored = size * (1 + 3 * cases.SAMPLED_ACTIONS * case.offline)
    return target + trained(critic, scored) * twins + improving, forward(actor, 1)
