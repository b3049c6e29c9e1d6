from functools import partial

import imageio.v2 as imageio
import numpy as np
import pytest
from gymnasium.spaces import Discrete, MultiBinary, MultiDiscrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import parlkit
from parlkit import Spaces, UsageError
from parlkit.agents import QAgent
from parlkit.algorithms import DQN
from parlkit.envs import EnvSource
from parlkit.models import QModel

from support.envs import Corridor, Counter, Quiz
from support.runs import run_cli, short_run


def untrained(spaces):
    return QAgent(DQN(QModel(spaces.obs_dim, spaces.act_dim)), spaces)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_parallel_envs_of_length_2_and_20_average_11(mode):
    envs = SyncVectorEnv([partial(Counter, 2), partial(Counter, 20)], autoreset_mode=mode)
    evaluation = parlkit.evaluate(untrained(Spaces.of(envs)), envs, episodes=10)
    assert (evaluation.mean, evaluation.std, len(evaluation.returns)) == (11, 9, 10)


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_an_env_that_never_ends_is_cut_off_with_a_warning(mode, capsys):
    endless = partial(Counter, -1)
    env = SyncVectorEnv([endless] * 2, autoreset_mode=mode) if mode else endless
    evaluation = parlkit.evaluate(untrained(Spaces.of(endless())), env, episodes=3, max_steps=50)
    assert evaluation.returns == [50] * 3
    assert "3 of 3 evaluation episodes had not ended at the cap of 50 steps" in capsys.readouterr().err


def test_evaluation_never_reuses_a_training_seed():
    seeds = []

    class Spy(Counter):
        def reset(self, *, seed=None, options=None):
            seeds.append((id(self), seed))
            kept.append(self)
            return super().reset(seed=seed)

    kept = []
    short_run(Spy, eval_episodes=5, final_episodes=20)
    *_, training, periodic, final = (
        {s for env, s in seeds if env == own} for own in dict.fromkeys(e for e, _ in seeds)
    )
    assert len(training) > 100 and len(final) > 20
    assert not training & periodic and not training & final and not periodic & final


def test_atari_is_scored_on_whole_games_unclipped():
    source = EnvSource("SpaceInvadersNoFrameskip-v4", atari=parlkit.envs.AtariOptions(frame_size=24))
    agent = untrained(source.spaces)
    agent.set_weights({name: 0 * w for name, w in agent.get_weights().items()} | {"head.bias": np.eye(6)[1]})  # fire
    (game,) = parlkit.evaluate(agent, "SpaceInvadersNoFrameskip-v4", episodes=1).episodes
    assert game.total_reward > 200 and game.total_reward % 5 == 0 and game.length > 600


def test_the_wrong_env_is_refused():
    with pytest.raises(UsageError, match="env that it was trained on"):
        parlkit.evaluate(untrained(Spaces.of(Counter())), "CartPole-v1")


@pytest.mark.parametrize("name", ["clips/a b.gif", "-odd.mp4"])
def test_a_video_shows_the_episode(name, capsys, tmp_path):
    env = "support.envs:Corridor-v0"
    run = short_run(env, steps=600, lr=0.02, gamma=0.7)
    status, out, _ = run_cli(capsys, "eval", run.path, "--env", env, "--episodes", 1, f"--video={name}")
    assert status == 0 and "success 1.00" in out
    with imageio.get_reader(tmp_path / name) as frames:
        positions = [np.asarray(frame)[5, :, 0].argmax() // 10 for frame in frames]
    assert len(positions) >= 2 and positions == sorted(set(positions))


def test_an_env_that_draws_nothing_says_so():
    with pytest.raises(UsageError, match="rgb_array"):
        parlkit.evaluate(untrained(Spaces.of(Counter())), Counter, video="clip.gif")
    with pytest.raises(UsageError, match=r"\.mp4 or a \.gif"):
        parlkit.evaluate(untrained(Spaces.of(Corridor())), Corridor, video="clip.avi")


@pytest.mark.parametrize(
    "space", [MultiBinary(3), MultiDiscrete([2, 3], np.int32), Discrete(3, dtype=np.int32)], ids=str
)
def test_a_loaded_agent_is_at_home_in_its_own_env(space):
    make = partial(Quiz, Discrete(1), [0], space, [space.sample()])
    agent = parlkit.load(short_run(make, steps=60).path)
    assert len(parlkit.evaluate(agent, make, 2).episodes) == 2 and agent.act(np.zeros(1)).dtype == space.dtype


@pytest.mark.parametrize(("sign", "told"), [(-1, True), (1, False)])
def test_a_run_that_ends_below_its_best_says_so_and_how_to_load_the_best(sign, told, capsys):
    class Drifting(Counter):
        def step(self, action):
            obs, _, *rest = super().step(action)
            return obs, sign * clock.steps, *rest

    class Clock(parlkit.Hook):
        steps = 0

        def on_step(self, run, step):
            self.steps = run.steps

    short_run(partial(Drifting, 1), hooks=[clock := Clock()], logdir="run", quiet=False)
    out = "".join(capsys.readouterr())
    assert ("return, -300, is below the best one's, -100" in out, "parlkit.load('run', 'best')" in out) == (told, told)
