import numpy as np
import pytest

from parlkit.agents import EpsilonGreedy
from parlkit.agents.exploration import GREEDY
from parlkit.schedules import Linear


def test_epsilon_is_the_share_of_uniform_legal_actions():
    exploration, rng = EpsilonGreedy(0.3), np.random.default_rng(0)
    mask = np.tile([True, False, True], (10, 1))
    choices = np.array([exploration.choose(10, 3, mask, rng) for _ in range(2000)])
    assert [(choices == c).mean() for c in (GREEDY, 0, 1, 2)] == pytest.approx([0.7, 0.15, 0, 0.15], abs=0.01)


def test_the_schedule_counts_the_steps_of_all_envs():
    exploration = EpsilonGreedy(Linear(1, 0, 100))
    for _ in range(5):
        exploration.choose(4, 2, None, np.random.default_rng(0))
    assert exploration.epsilon == pytest.approx(0.8)


def test_holds_follow_a_capped_zipf_law():
    exploration, rng = EpsilonGreedy(1.0, hold_exponent=2.0, max_hold=3), np.random.default_rng(0)
    actions = [exploration.choose(1, 10**9, None, rng)[0] for _ in range(20_000)]
    lengths = np.diff(np.flatnonzero(np.diff(actions)))
    once = 6 / np.pi**2  # 1 / zeta(2)
    assert [(lengths == n).mean() for n in (1, 2, 3)] == pytest.approx([once, once / 4, 1 - 1.25 * once], abs=0.02)


def test_a_hold_ends_with_its_episode_or_its_legality():
    exploration, rng = EpsilonGreedy(0.0), np.random.default_rng(0)
    exploration.set_state({"steps": 0, "held": [[0, 1, 9], [1, 1, 9], [2, 1, 9]]})
    exploration.end_episode(0)
    assert exploration.choose(3, 2, np.array([[1, 1], [1, 0], [1, 1]], bool), rng) == [GREEDY, GREEDY, 1]
