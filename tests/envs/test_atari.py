import numpy as np
import pytest

import parlkit
from parlkit.envs import AtariOptions, EnvSource


def play_one_game(env, **options):
    rng, steps = np.random.default_rng(0), []
    with EnvSource(env, atari=AtariOptions(42, **options)).open(seed=0) as envs:
        envs.reset()
        while True:
            envs.send(rng.integers(envs.spaces.act_dim, size=1))
            step, episodes = envs.receive()
            steps.append(step)
            if episodes:
                return steps, episodes[0]


@pytest.mark.parametrize("env", ["PongNoFrameskip-v4", "ALE/Pong-v5"])
def test_both_kinds_of_id_skip_four_frames_once_and_stack_them(env):
    steps, game = play_one_game(env)
    assert 750 < game.length < 1300 and game.total_reward <= -18  # random play loses in about 3,600 frames
    assert steps[9].obs.shape == (1, 4, 42, 42) and steps[9].obs.dtype == np.uint8
    np.testing.assert_array_equal(steps[50].obs[0, 1:], steps[50].next_obs[0, :-1])
    assert not np.array_equal(steps[50].obs, steps[50].next_obs)


def test_learning_sees_lost_lives_and_clipped_rewards_but_the_score_is_the_whole_games():
    steps, game = play_one_game("SpaceInvadersNoFrameskip-v4")
    raw, same_game = play_one_game("SpaceInvadersNoFrameskip-v4", life_loss=False, clip_rewards=False)
    assert game == same_game and game.total_reward == sum(step.reward[0] for step in raw) > 50
    assert {step.reward[0] for step in steps} == {0, 1}
    assert sum(step.terminated[0] for step in steps) >= 3 and sum(step.terminated[0] for step in raw) == 1


def test_the_picture_is_of_the_game_being_played():
    with EnvSource("ALE/Breakout-v5", {"img_height": 210, "img_width": 160}).open(seed=0, render=True) as envs:
        envs.reset()
        for action in np.random.default_rng(0).integers(4, size=(90, 1)):
            envs.send(action)
            envs.receive()
        picture = envs.render()
        assert picture.shape == (210, 160, 3)
        np.testing.assert_array_equal(picture.any(axis=2), envs.obs[0, -1] > 0)


def test_an_evaluation_has_rare_random_actions_that_follow_from_its_seed():
    def actions(seed):
        taken = []
        options = {"seed": seed, "max_steps": 3_000, "watch": lambda step: taken.append(int(step.action[0]))}
        parlkit.evaluate(lambda obs: 0, "BreakoutNoFrameskip-v4", 1, **options)
        return np.flatnonzero(taken).tolist()

    first = actions(0)
    assert 1 <= len(first) <= 10 and first == actions(0) != actions(1)
