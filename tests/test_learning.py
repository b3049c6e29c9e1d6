"""Envs are learned as they are declared."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import parlkit
from parlkit.training.logs.metrics import read_metrics

from support.envs import Counter, OneState, Quiz
from support.runs import AUTO, short_run


def marked_images(shape, dtype):
    """Dark, but for a patch in the first corner or in the last."""
    top, images = 255 if dtype == np.uint8 else 1, np.zeros((2, *shape), dtype)
    images[(0, *[slice(3)] * len(shape))] = images[(1, *[slice(-3, None)] * len(shape))] = top
    return Box(0, top, shape, dtype), list(images)


QUIZZES = {
    "discrete, from -1": (Discrete(3, start=5), [5, 6, 7], Discrete(3, start=-1), [-1, 1, -1]),
    "tuple": (Tuple([Discrete(2), Discrete(3)]), [(0, 2), (1, 2), (1, 0)]),
    "bits": (MultiBinary(3), [np.int8([1, 0, 1]), np.int8([1, 1, 1])]),
    "multidiscrete": (MultiDiscrete([2, 4]), list(np.array([[0, 3], [1, 3]])), MultiDiscrete([2, 3]), [[1, 2], [0, 1]]),
    "nested": (
        Dict({"b": Dict({"x": Box(0, 1, (2,))}), "a": Tuple([Discrete(2)])}),
        [{"a": (0,), "b": {"x": np.float32([0, 1])}}, {"b": {"x": np.float32([1, 1])}, "a": (0,)}],
    ),
    "badly scaled": (Box(-np.inf, np.inf, (2,), np.float64), list(np.array([[4e6, 1e-7], [4e6, 2e-7]]))),
    "(40, 60, 3) uint8": marked_images((40, 60, 3), np.uint8),
    "(3, 40, 60) float": marked_images((3, 40, 60), np.float32),
    "(84, 84) uint8": marked_images((84, 84), np.uint8),
    "(7, 7, 3) float": marked_images((7, 7, 3), np.float32),
}


@pytest.mark.parametrize("name", QUIZZES)
def test_a_quiz_in_any_space_is_answered(name):
    make = partial(Quiz, *QUIZZES[name])
    run = short_run(make, steps=500, lr=5e-3, update_every=2, epsilon_end=0.5, eval_every=0, engine=AUTO)
    agent, quiz = parlkit.load(run.path), make()
    np.testing.assert_array_equal([agent.predict(question) for question in quiz.questions], quiz.answers)


class Bandit(OneState):
    action_space = Discrete(1)

    def step(self, action):
        return self.observe(), 10.0 * self.np_random.integers(2), True, False, {}


@pytest.mark.parametrize(("batch_size", "kappa"), [(8, 0.0), (32, 0.0), (32, 0.02)])
def test_the_quantiles_of_a_reward_of_0_or_10_are_recovered(batch_size, kappa):
    options = {"quantiles": 8, "batch_size": batch_size, "kappa": kappa, "mem_size": 4000, "eval_every": 0}
    run = short_run(Bandit, "qrdqn", steps=4000, update_every=1, lr=0.02, **options)
    quantiles = parlkit.load(run.path).histograms(np.zeros((1, 2)))["return_distribution"]
    np.testing.assert_allclose(quantiles, [0] * 4 + [10] * 4, atol=0.3)


def test_cartpole_with_wild_scales_learns_on_the_defaults():
    def wild():
        scale, space = np.array([1e4, 1e-3, 1e-5, 1e6]), Box(-np.inf, np.inf, (4,), np.float64)
        return gymnasium.wrappers.TransformObservation(
            gymnasium.make("CartPole-v1"), lambda obs: (obs + 3) * scale, space
        )

    run = parlkit.train("dqn", wild, steps=15_000, eval_every=0, final_episodes=10, quiet=True)
    assert run.settings.preset == "default" and run.result["return_mean"] > 150  # random play gets 22


@pytest.mark.parametrize("search", [True, False])
def test_until_a_reward_differs_q_learning_searches_and_then_its_epsilon_is_the_schedules(search):
    class Late(Counter):
        steps = 0

        def step(self, action):
            self.steps += 1
            obs, _, *rest = super().step(action)
            return obs, float(self.steps > 200), *rest

    run = short_run(Late, search=search, epsilon_start=0.1, epsilon_schedule="constant", eval_every=0)
    epsilons = [row["train/epsilon"] for row in read_metrics(run.path / "metrics.csv")]
    assert epsilons == [0.1, *[1 if search else 0.1] * 3, 0.1, 0.1]


@pytest.mark.parametrize("search", [True, False])
def test_until_a_reward_differs_an_actor_critic_repeats_random_actions(search):
    taken = []

    class Late(OneState):
        action_space = Box(-1, 1, (2,))

        def step(self, action):
            taken.append(action)
            return self.observe(), float(len(taken) > 150), False, len(taken) % 50 == 0, {}

    short_run(Late, "sac", search=search, eval_every=0)
    repeats = (np.diff(taken, axis=0) == 0).all(axis=1)
    assert not repeats[:49].any() and not repeats[220:299].any()
    assert repeats[60:150].mean() > 0.5 if search else not repeats[:299].any()
