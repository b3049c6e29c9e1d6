"""A bad reading sets no feature's scale, while rare events and real changes still do."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import parlkit
from parlkit.agents.policy.preprocessor import Preprocessor
from parlkit.envs.spaces.observations import ObservationLayout
from parlkit.settings import migrations


def new_encoder(mode="running"):
    return Preprocessor(ObservationLayout(Box(-np.inf, np.inf, (1,))), mode)


def observed(values, mode="running", envs=8, encoder=None):
    encoder = encoder or new_encoder(mode)
    for start in range(0, len(values), envs):
        encoder.observe(np.float32(values[start : start + envs])[:, None])
    encoder.flush()
    return encoder


def moments(encoder):
    return encoder.shift.item(), 1 / encoder.scale.item()


def normal(count=3_000, seed=0):
    return np.random.default_rng(seed).normal(size=count)


FEATURES = {
    "normal": normal(),
    "pascals": 101_325 + 10 * normal(),
    "tiny": 1e-8 * normal(),
    "skewed": np.exp(normal()),
    "a rare flag": np.arange(3_000) % 200 == 199,
}
FAULTS = {
    "one": {1_500: -9_999},
    "the very first": {0: 1e9},
    "an early one and another": {3: 1e9, 2_000: -9_999},
    "the last": {2_999: 3e38},
    "several envs at once": {row: 1e9 * (1 + row) for row in range(4)},
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("feature", FEATURES)
def test_the_statistics_are_those_of_the_other_values(feature, fault):
    values, rows = FEATURES[feature].astype(float), list(FAULTS[fault])
    others = np.delete(np.float32(values), rows).astype(float)
    values[rows] = list(FAULTS[fault].values())
    logged = new_encoder()
    logged.fit([np.float32(values)[:, None]])
    for encoder in observed(values), logged:
        assert moments(encoder) == pytest.approx((others.mean(), others.std()), rel=1e-5, abs=0)


@pytest.mark.parametrize("rows", [slice(50), slice(900, 1_000), slice(0, None, 20)], ids=["first", "burst", "5%"])
def test_a_sensor_may_fail_many_times(rows):
    values = 20 + normal()
    values[rows] = -9_999
    assert moments(observed(values)) == pytest.approx((20, 1), rel=0.03)


@pytest.mark.parametrize("row", [0, 1_500])
def test_robust_statistics_recover_too_though_batches_hold_the_outlier(row):
    values = normal()
    values[row] = 1e9
    encoder = observed(values[:1_000], "robust")
    encoder.follow(np.float32(values[:256])[:, None])
    observed(values[1_000:], encoder=encoder)
    encoder.follow(np.float32(values[row : row + 256])[:, None])
    shift, width = moments(encoder)
    assert abs(shift) < 0.1 and 0.35 < width < 0.55  # half the mean absolute deviation is 0.4


def at_rest():
    """A speed that is rounding noise, but for a few pushes that die away."""
    values = 1e-15 * normal()
    for start in range(100, 3_000, 700):
        values[start : start + 12] = 0.1 * 0.03 ** np.arange(12)
    return values


ORDINARY = FEATURES | {
    "one event": np.arange(3_000) == 1_000,
    "at rest": at_rest(),
    "a new level": np.r_[normal(), 1e4 + normal(60)],
    "a new range": np.r_[normal(), 1e4 * normal(60)],
    "a late start": np.r_[np.zeros(3_000), 1e4 * normal(20)],
}


@pytest.mark.parametrize("feature", ORDINARY)
def test_rare_events_and_real_changes_count_in_full(feature):
    values = np.float32(ORDINARY[feature]).astype(float)
    assert moments(observed(values)) == pytest.approx((values.mean(), values.std()), rel=1e-6, abs=0)


@pytest.mark.parametrize("stop", [16, 1_000])
def test_saved_statistics_go_on_exactly(stop):
    values = normal()
    values[[5, 2_000]] = 1e9
    first, second = observed(values[:stop]), new_encoder()
    second.set_state(first.get_state())
    assert moments(observed(values[stop:], encoder=first)) == moments(observed(values[stop:], encoder=second))


def test_statistics_that_were_saved_without_a_histogram_are_kept_and_defended():
    first, second, later = observed(normal()), new_encoder(), normal(100, seed=1)
    saved = {key: value for key, value in first.get_state().items() if key != "outliers"}
    second.set_state(migrations.state(saved, version=1))
    assert moments(second) == moments(first)
    expected = moments(observed(later, encoder=first))
    assert moments(observed(np.r_[later, 1e9], encoder=second)) == pytest.approx(expected, rel=1e-5)


class Sign(gymnasium.Env):
    """It pays for naming the sign of its observation. The first observation of all is 1e9."""

    observation_space, action_space = Box(-np.inf, np.inf, (1,)), Discrete(2)
    sign = None

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.sign = 1e9 if self.sign is None else self.np_random.normal()
        return np.float32([self.sign]), {}

    def step(self, action):
        return np.float32([0]), float(action == (self.sign > 0)), True, False, {}


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
def test_learning_is_unharmed_by_a_wild_observation(algorithm):
    own = {"dqn": {"steps": 800, "update_every": 1}, "ppo": {"steps": 1_600, "update_every": 256}}[algorithm]
    run = parlkit.train(algorithm, Sign, warmup=200, eval_every=0, final_episodes=100, **own)
    assert run.result["return_mean"] >= 0.9
