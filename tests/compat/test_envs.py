"""The old gym, and `parl.env`."""

import sys

import gymnasium
import numpy as np
import paddle
import pytest

from parlkit import UsageError, compat
from parlkit.compat.env import old_gym, registry
from parlkit.compat.env.atari import _averaging, wrap_deepmind
from parlkit.compat.env.wrappers import ActionMappingWrapper, CompatWrapper, is_gym_version_ge


class Echo(old_gym.Env):
    action_space = observation_space = gymnasium.spaces.Box(np.float32([0, -10]), np.float32([1, 30]))

    def __init__(self, first=0):
        self.first = first

    def reset(self):
        return self.first

    def step(self, action):
        return action, 1.0, False, {}


def length(env, action=0):
    env.reset()
    return next(count for count in range(1, 999) if env.step(action)[2])


@pytest.mark.parametrize("version", compat.GYM_VERSIONS)
def test_compat_wrapper_seeds_once_and_counts_each_episode_from_0(version):
    compat.install(version)
    assert is_gym_version_ge("0.26.0") == (version == "0.26")
    env = CompatWrapper(sys.modules["gym"].make("MountainCar-v0"))
    assert type(env.action_space.n) is int
    assert isinstance(env.action_space, sys.modules["gym"].spaces.Discrete)
    starts = []
    for _ in range(2):
        env.seed(3)
        starts.append([env.reset()[0], env.reset()[0]])
    assert starts[0] == starts[1]
    assert starts[0][0] != starts[0][1]
    env.step(0)
    assert length(env) == env._max_episode_steps == 200
    env._max_episode_steps = 300
    assert length(env) == 300


def test_unwrapped_has_the_old_calls_no_time_limit_and_the_envs_own_state():
    env = registry.make("MountainCar-v0").unwrapped
    env.reset()
    assert not any(env.step(paddle.to_tensor([1]))[2] for _ in range(250))
    env.state = (0.49, 0.07)
    assert env.step(np.array([2]))[2]
    assert env.render(mode="rgb_array").shape == (400, 600, 3)


def test_a_time_limit_is_told_from_an_end():
    registry.register(id="Echo-v0", entry_point=Echo, max_episode_steps=1, kwargs={"first": 7})
    env = registry.make("Echo-v0")
    assert (env.reset(), env.step(0)[2:]) == (7, (True, {"TimeLimit.truncated": True}))


@pytest.mark.parametrize(
    ("old", "new"),
    [("Pendulum-v0", "Pendulum-v1"), ("HalfCheetah-v2", "HalfCheetah-v4"), ("CartPole-v0", "CartPole-v0")],
)
def test_a_dropped_version_gives_way_to_the_next_with_a_notice(old, new, capsys):
    assert registry.spec(old).id == new
    assert ("is gone" in capsys.readouterr().err) == (old != new)


def test_an_unknown_env_is_named():
    with pytest.raises(UsageError, match="Did you mean CartPole"):
        registry.make("CartPol-v0")


def test_each_dimension_of_an_action_gets_its_own_bounds():
    env = ActionMappingWrapper(CompatWrapper(Echo()))
    assert env.step(np.array([0.0, 0.5]))[0].tolist() == [0.5, 20]
    with pytest.raises(UsageError, match="2 numbers from -1 to 1"):
        env.step(np.array([0.0, 2.0]))


def test_the_wrapper_classes_change_their_own_part():
    class Doubled(old_gym.ObservationWrapper):
        observation = staticmethod(lambda obs: 2 * obs)

    class Negated(old_gym.RewardWrapper):
        reward = staticmethod(lambda reward: -reward)

    env = Negated(Doubled(Echo(first=4)))
    assert (env.reset(), env.step(5)[:2], env.first) == (8, (10, -1), 4)


def test_shrinking_averages_areas():
    assert (_averaging(3, 2) @ [3, 6, 9]).tolist() == pytest.approx([(3 + 6 / 2) / 1.5, (6 / 2 + 9) / 1.5])


def test_atari_lives_are_episodes_and_the_test_scores_whole_games():
    game = registry.make("BreakoutNoFrameskip-v4")
    for options, shape in [({}, (42, 42, 4)), ({"obs_format": "NCHW"}, (4, 42, 42)), ({"framestack": False}, (42, 42))]:
        env = wrap_deepmind(game, 42, **options)
        assert env.reset().shape == env.step(0)[0].shape == env.observation_space.shape == shape
    env, lives = wrap_deepmind(game, 42, test=True, test_episodes=1), 0
    env.seed(0)
    env.reset()
    while not env.get_real_done():
        if env.step(3)[2]:
            lives += 1
            env.reset()
    assert (lives, len(env.get_eval_rewards())) == (5, 1)
