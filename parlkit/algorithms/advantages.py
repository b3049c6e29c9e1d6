"""Advantages and value targets along trajectories, as pure functions of (N,) arrays.

`successor[t]` is the later row that follows t in its episode, or -1. Below, `t+1` stands for that row.
"""

import numpy as np

from parlkit.data import Rollout


def next_values(rollout: Rollout, value: np.ndarray, last_value: np.ndarray) -> np.ndarray:
    """The (N,) value of the state that each step led to. After a terminal it is 0.

    Args:
        rollout: The steps.
        value: (N,) the values of its `obs`.
        last_value: (M,) the values of its `last_obs`.
    """
    following = np.where(rollout.successor < 0, 0, value[rollout.successor])
    following[(rollout.successor < 0) & (rollout.discount > 0)] = last_value
    return following


def discounted_sums(terms: np.ndarray, factors: np.ndarray, successor: np.ndarray) -> np.ndarray:
    """`S_t = terms_t + factors_t * S_(t+1)`. Each pass doubles the number of steps that every sum covers.

    Args:
        terms: (N,) the terms.
        factors: (N,) the discount on the sum that follows each.
        successor: (N,) as in a `Rollout`.
    """
    sums, factors, after = np.append(terms, 0.0), np.append(factors, 0.0), np.append(successor, -1)  # for -1 to find
    while after.max() >= 0:
        sums, factors, after = sums + factors * sums[after], factors * factors[after], after[after]
    return sums[:-1]


def gae(
    reward: np.ndarray,
    discount: np.ndarray,
    value: np.ndarray,
    next_value: np.ndarray,
    successor: np.ndarray,
    lam: float,
) -> np.ndarray:
    """The generalised advantage estimate (Schulman et al., 2016). The value's target is this plus `value`.

        delta_t = reward_t + discount_t * next_value_t - value_t
        A_t = delta_t + discount_t * lambda * A_(t+1)

    Args:
        reward, discount, successor: (N,) as in a `Rollout`.
        value, next_value: (N,) the values of the states before and after each step.
        lam: Lambda, from 0 for one-step TD errors to 1 for whole returns.
    """
    return discounted_sums(reward + discount * next_value - value, discount * lam, successor)


def vtrace(
    reward: np.ndarray,
    discount: np.ndarray,
    value: np.ndarray,
    next_value: np.ndarray,
    successor: np.ndarray,
    ratio: np.ndarray,
    rho_bar: float = 1.0,
    pg_rho_bar: float = 1.0,
) -> tuple[np.ndarray, np.ndarray]:
    """V-trace's value targets v and its advantages (Espeholt et al., 2018), for `ratio = pi(a|s) / mu(a|s)`.

        v_t = value_t + min(rho_bar, ratio_t) * delta_t + discount_t * min(1, ratio_t) * (v_(t+1) - value_(t+1))
        A_t = min(pg_rho_bar, ratio_t) * (reward_t + discount_t * v_(t+1) - value_t)

    Args:
        reward, discount, successor, value, next_value: As for `gae`.
        ratio: (N,) the importance ratios.
        rho_bar, pg_rho_bar: The bounds on those, in the targets and in the advantages.
    """
    delta = reward + discount * next_value - value
    excess = discounted_sums(np.minimum(rho_bar, ratio) * delta, discount * np.minimum(1, ratio), successor)
    return value + excess, np.minimum(pg_rho_bar, ratio) * (delta + discount * np.append(excess, 0)[successor])
