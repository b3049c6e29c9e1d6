import numpy as np
import pytest

from parlkit.agents import ActionNoise, EpsilonGreedy
from parlkit.schedules import Linear


def test_epsilon_is_the_share_of_uniform_legal_actions():
    exploration, rng = EpsilonGreedy(0.3), np.random.default_rng(0)
    mask = np.tile([True, False, True], (10, 1))
    drawn = [exploration.choose(10, 3, mask, rng) for _ in range(2000)]
    choices = np.array([[random.get(env, -1) for env in range(10)] for random in drawn])
    assert [(choices == c).mean() for c in (-1, 0, 1, 2)] == pytest.approx([0.7, 0.15, 0, 0.15], abs=0.01)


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
    assert exploration.choose(3, 2, np.array([[1, 1], [1, 0], [1, 1]], bool), rng) == {2: 1}


def perturbed(exploration, steps=20_000, action=0.0):
    rng = np.random.default_rng(0)
    return np.array([exploration.perturb(np.full((1, 2), action), rng)[0] for _ in range(steps)])


@pytest.mark.parametrize("theta", [1.0, 0.2])
def test_noise_is_centred_with_deviation_sigma_and_forgets_theta_a_step(theta):
    first, second = perturbed(ActionNoise(0.1, theta=theta), action=0.3).T
    assert (first.mean(), first.std()) == pytest.approx((0.3, 0.1), abs=0.005)
    assert np.corrcoef(first[1:], first[:-1])[0, 1] == pytest.approx(1 - theta, abs=0.03)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.05


def test_correlated_noise_starts_each_episode_anew_and_stays_in_bounds():
    exploration = ActionNoise(5.0, theta=1e-4)
    assert np.abs(perturbed(exploration)).max() == 1
    exploration.end_episode(0)
    assert np.abs(perturbed(exploration, 1)).max() < 0.2


def test_the_first_actions_and_then_a_share_epsilon_are_uniform():
    actions = perturbed(ActionNoise(0.0, epsilon=0.3, uniform_steps=1000), action=0.9)[:, 0]
    uniform = actions != 0.9
    assert uniform[:1000].all() and uniform[1000:].mean() == pytest.approx(0.3, abs=0.015)
    assert (actions[uniform].mean(), actions[uniform].std()) == pytest.approx((0, 3**-0.5), abs=0.02)


@pytest.mark.parametrize(("options", "longest"), [({}, 5), ({"hold_exponent": 1.2, "max_hold": 3}, 3)])
def test_the_warm_up_alone_holds_its_actions_unless_there_is_an_exponent_for_all(options, longest):
    actions = perturbed(ActionNoise(epsilon=1.0, uniform_steps=1000, uniform_hold=5, **options), 2000)[:, 0]
    first, later = (np.diff(np.flatnonzero(np.diff(part))).max() for part in (actions[:1000], actions[1005:]))
    assert (first, later) == (longest, longest if options else 1)
