"""Exact expected returns in Gymnasium's toy-text envs, by dynamic programming."""

from collections.abc import Callable
from functools import cache
from typing import Any

import gymnasium
import numpy as np

Policy = Callable[..., int]
CARDS = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}  # the deck is infinite


def value(env_id: str, policy: Policy | None = None) -> float:
    """The undiscounted return of `policy`, or with none, of the best policy there is."""
    return _blackjack(policy) if env_id.startswith("Blackjack") else _from_table(env_id, policy)


def _from_table(env_id: str, policy: Policy | None) -> float:
    """Backward induction over the env's own transition table, for as many steps as its time limit."""
    wrapped = gymnasium.make(env_id)
    env: Any = wrapped.unwrapped
    states, actions = env.observation_space.n, env.action_space.n
    reward, onward = np.zeros((states, actions)), np.zeros((states, actions, states))
    for state, outcomes in env.P.items():
        for action, branches in outcomes.items():
            for chance, following, paid, terminated in branches:
                reward[state, action] += chance * paid
                onward[state, action, following] += chance * (not terminated)
    mask = getattr(env, "action_mask", lambda _: None)
    chosen = policy and [policy(state, mask(state)) for state in range(states)]
    values = np.zeros(states)
    for _ in range(wrapped.spec.max_episode_steps):
        q = reward + onward @ values
        values = q[np.arange(states), chosen] if chosen else q.max(axis=1)
    return float(env.initial_state_distrib @ values)


def _blackjack(policy: Policy | None) -> float:
    """Sutton and Barto's rules, as Blackjack-v1 has them: a natural wins unless the dealer has one too."""

    def total(low: int, ace: bool) -> int:
        return low + 10 if ace and low <= 11 else low

    @cache
    def against_dealer(own: int, low: int, ace: bool) -> float:
        if total(low, ace) >= 17:
            return 1.0 if low > 21 else float(np.sign(own - total(low, ace)))
        return sum(p * against_dealer(own, low + card, ace or card == 1) for card, p in CARDS.items())

    @cache
    def hand(low: int, ace: bool, showing: int, natural: bool = False) -> float:
        if low > 21:
            return -1.0
        own = total(low, ace)
        stick = (
            1 - CARDS.get(11 - showing, 0) * (showing in (1, 10))
            if natural
            else against_dealer(own, showing, showing == 1)
        )
        hit = sum(p * hand(low + card, ace or card == 1, showing) for card, p in CARDS.items())
        return (stick, hit)[policy((own, showing, int(own != low)))] if policy else max(stick, hit)

    return sum(
        p * q * r * hand(first + second, 1 in (first, second), showing, {first, second} == {1, 10})
        for first, p in CARDS.items()
        for second, q in CARDS.items()
        for showing, r in CARDS.items()
    )
