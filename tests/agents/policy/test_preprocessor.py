import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple

from parlkit.agents.policy.preprocessor import Normalization, Preprocessor
from parlkit.envs.spaces.observations import ObservationLayout


def encoder_for(space, mode="auto"):
    encoder = Preprocessor(ObservationLayout(space), mode)
    return encoder, lambda raw: encoder(encoder.layout.pack(raw))


def test_bounds_map_to_plus_and_minus_two_and_unbounded_numbers_stay():
    largest = np.finfo(np.float32).max
    _, encode = encoder_for(Box(np.float32([-1.2, 0, -largest]), np.float32([0.6, np.inf, largest])), "bounds")
    np.testing.assert_allclose(encode(np.array([[-1.2, 7, 8], [0.6, 7, 8]])), [[-2, 7, 8], [2, 7, 8]], rtol=1e-6)


def test_running_statistics_whiten_any_scale_and_survive_a_constant():
    encoder, encode = encoder_for(Box(-np.inf, np.inf, (4,)))
    rows = (np.random.default_rng(0).normal(size=(2000, 4)) * [1e-6, 1e5, 0, 0] + [0, 3e6, 0.1, 0]).astype(np.float32)
    for row in rows:
        encoder.observe(row[None])
    features = encode(rows)
    np.testing.assert_allclose([features.mean(0), features.std(0)], [[0, 0, 0, 0], [1, 1, 0, 0]], atol=0.03)
    assert encode(np.full((1, 4), 1e30)).tolist() == [[10, 10, 0, 0]]


def test_categories_are_one_hot_and_bits_stay_bits():
    encoder, encode = encoder_for(Tuple([Discrete(3, start=-1), MultiBinary(2), Discrete(2)]))
    raw = np.array([-1, 1]), np.array([[1, 0], [1, 1]]), np.array([1, 0])
    encoder.observe(encoder.layout.pack(raw))
    assert encode(raw).tolist() == [[1, 0, 1, 0, 0, 0, 1], [1, 1, 0, 0, 1, 1, 0]]


@pytest.mark.parametrize(("dtype", "top"), [(np.uint8, 255), (np.float32, 1), (np.float64, 255)])
@pytest.mark.parametrize(
    ("shape", "pixel", "seen_shape", "seen_at"),
    [
        ((40, 60, 3), (5, 50, 2), (3, 40, 60), (2, 5, 50)),
        ((3, 40, 60), (2, 5, 50), (3, 40, 60), (2, 5, 50)),
        ((84, 84), (5, 50), (1, 84, 84), (0, 5, 50)),
        ((7, 7, 3), (1, 6, 2), (3, 7, 7), (2, 1, 6)),
        ((7, 7, 20), (1, 6, 12), (20, 7, 7), (12, 1, 6)),
        ((4, 30, 20, 3), (1, 25, 6, 2), (12, 30, 20), (5, 25, 6)),
    ],
)
def test_a_marked_pixel_lands_in_its_place_scaled_once(shape, pixel, seen_shape, seen_at, dtype, top):
    image, expected = np.zeros(shape, dtype), np.zeros(seen_shape)
    image[pixel], expected[seen_at] = top, 1
    np.testing.assert_allclose(encoder_for(Box(0, top, shape, dtype))[1](image[None])[0], expected, rtol=1e-6)


def test_a_running_image_loses_its_background_which_then_stays_fixed():
    encoder, encode = encoder_for(Box(0, 255, (1, 2, 2), np.uint8), "running")
    background = np.array([[[[10, 20], [30, 40]]]], np.uint8)
    encoder.observe(background.repeat(8000, axis=0))
    for _ in range(200):
        encoder.observe(background + 100)
    np.testing.assert_allclose(encode(background + np.uint8([51, 0])), [[[[3.2, 0], [3.2, 0]]]], rtol=1e-6)


def test_raw_numbers_are_clipped_then_scaled_by_at_least_the_floor_then_clipped_again():
    encoder, encode = encoder_for(Box(-np.inf, np.inf, (2,)), Normalization(clip=5, raw_clip=200, least_std=0.01))
    encoder.observe(np.float32([[-1e9, 0], [1e9, 0]]))
    np.testing.assert_allclose(encode(np.array([[100, 0.02], [1e6, 1]])), [[0.5, 2], [1, 5]], rtol=1e-6)


@pytest.mark.parametrize(("factor", "shift"), [(1024, 0), (1e-9, 0), (1e-3, 5), (1e6, -3e7)])
def test_the_input_is_the_same_in_any_units_even_where_a_constant_first_moves(factor, shift):
    rows = np.c_[np.random.default_rng(0).normal(size=200), np.r_[np.full(150, 2.0), np.full(50, 3.0)]]
    inputs = []
    for raw in rows, rows * factor + shift:
        encoder, encode = encoder_for(Box(-np.inf, np.inf, (2,)))
        inputs.append([encoder.observe(row) or encode(row) for row in raw.astype(np.float32)[:, None]][64:])
    np.testing.assert_allclose(*inputs, atol=0.01)


@pytest.mark.parametrize("unit", [1, 1e-4, 1e5])
def test_robust_statistics_are_the_median_and_the_mean_absolute_deviation(unit):
    encoder, encode = encoder_for(Box(-np.inf, np.inf, (2,)), "robust")
    rows = np.float32([[0, 3], [1, 3], [2, 3], [3, 3], [18, 3]]) * unit  # the median is 2, and the deviation 20 / 5
    encoder.observe(rows)
    expected = np.arcsinh([[-1, 0], [-0.5, 0], [0, 0], [0.5, 0], [8, 0]])
    np.testing.assert_allclose(encode(rows), expected, atol=1e-5)


def test_a_feature_that_is_mostly_one_value_is_not_blown_up():
    rows = np.random.default_rng(0).normal(size=(5_000, 2)).astype(np.float32)
    rows[:, 1] = np.where(np.arange(5_000) % 50 == 49, np.sign(rows[:, 1]), 0)  # a contact in 2% of the steps
    largest = {}
    for mode in "running", "sparse":
        encoder, encode = encoder_for(Box(-np.inf, np.inf, (2,)), mode)
        encoder.fit([rows])
        assert encode(rows)[:, 0].std() == pytest.approx(1, abs=0.01)
        largest[mode] = np.abs(encode(rows)[:, 1]).max()
    assert largest == pytest.approx({"running": 50**0.5, "sparse": 2**0.5}, rel=0.05)


def test_robust_statistics_follow_batches_once_there_are_any_and_running_ones_never():
    (robust, _), (running, _), (restored, _) = (encoder_for(Box(-9, 9), x) for x in ("robust", "running", "robust"))
    for encoder in robust, running:
        encoder.observe(np.float32([[-1], [1]]))
        encoder.follow(np.float32([[3], [4], [4], [4], [4], [9]]))
    restored.set_state(robust.get_state())
    restored.observe(np.full((99, 1), -9, np.float32))
    restored.flush()
    assert (restored.shift, running.shift) == (4 * 6 / 8, 0)


def goal_space(goal):
    return Dict(achieved_goal=goal, desired_goal=goal, gear=Discrete(2), speed=Box(0, 10))


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("none", [[3, 4, 5], [-1, 2, 7]]),
        ("bounds", [[1.5, 2, 0], [-0.5, 0, 0.8]]),
        ("running", [[1, 1, -1], [-1, -1, 1]]),
    ],
)
def test_the_goals_offset_takes_the_achieved_goals_place_and_is_normalised_as_itself(mode, expected):
    encoder, encode = encoder_for(goal_space(Box(0, 4)), Normalization(mode, goal_offset=True))
    raw = {"achieved_goal": [[1], [3]], "desired_goal": [[4], [2]], "gear": [0, 1], "speed": [[5], [7]]}
    encoder.fit([packed := encoder.layout.pack(raw)])
    np.testing.assert_allclose(encode(raw), np.hstack([expected, np.eye(2)]), rtol=1e-6)
    assert packed[:, 0].tolist() == [1, 3]

    plain, encode = encoder_for(goal_space(Box(0, 4)), mode)
    plain.set_state(encoder.get_state())  # a policy's weights need the input that they were trained on
    np.testing.assert_allclose(encode(raw)[:, :3], expected, rtol=1e-6)


def test_goals_that_are_not_vectors_have_no_offset():
    _, encode = encoder_for(goal_space(MultiBinary(1)), Normalization("none", goal_offset=True))
    assert encode({"achieved_goal": [[1]], "desired_goal": [[0]], "gear": [0], "speed": [[5]]})[0, 0] == 1
