"""`parl.utils`' functions of arrays."""

from collections.abc import Sequence

import numpy as np

from parlkit.algorithms.advantages import discounted_sums, gae


def calc_discount_sum_rewards(rewards: Sequence[float], gamma: float) -> np.ndarray:
    """The discounted return from each step of one trajectory."""
    return discounted_sums(np.asarray(rewards, float), np.full(len(rewards), gamma), _successors(len(rewards)))


def calc_gae(
    rewards: Sequence[float], values: Sequence[float], next_value: float | np.ndarray, gamma: float, lam: float
) -> np.ndarray:
    """The advantages along one trajectory. `next_value` follows its last step."""
    reward, value = (np.asarray(each, float).reshape(len(rewards)) for each in (rewards, values))
    following = np.append(value[1:], np.asarray(next_value).item())
    return gae(reward, np.full(len(reward), gamma), value, following, _successors(len(reward)), lam)


def np_softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - np.max(logits, axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def np_cross_entropy(probs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`labels` are indices if their last axis is 1, and else probabilities."""
    if labels.shape[-1] == 1:
        return -np.log(np.take_along_axis(probs, labels.astype(np.intp), axis=-1))
    return -(labels * np.log(probs)).sum(axis=-1, keepdims=True)


def _successors(count: int) -> np.ndarray:
    return np.append(np.arange(1, count), -1)[:count]
