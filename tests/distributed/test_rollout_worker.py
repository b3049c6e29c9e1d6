"""What travels to an actor and back. None of this needs Ray."""

import pickle
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from parlkit import UsageError, __version__, recipes
from parlkit.agents import ActionNoise, EpsilonGreedy
from parlkit.distributed.rollout_worker import RolloutWorker, pack_for_rollouts
from parlkit.distributed.serialization import pack
from parlkit.envs import EnvSource
from parlkit.training.experience import own_envs

from support.runs import assert_same_weights, short_run

MINE = """
import gymnasium, paddle, parlkit
from gymnasium.envs.classic_control import CartPoleEnv

class Pole(CartPoleEnv):
    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, 7.0, *rest

class Net(parlkit.Model):
    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.layer = paddle.nn.Linear(obs_dim, act_dim)

    def forward(self, obs):
        return self.layer(obs)

gymnasium.register("Pole-v0", "mine_alone:Pole", max_episode_steps=50)
"""


def worker_of(agent, env, index=0, seed=0, size=1):
    worker, packed = RolloutWorker(), pack_for_rollouts(agent, EnvSource(env), np.random.SeedSequence(seed))
    worker.start(__version__, packed, index, 1.0, {"size": size, "seed": 0})
    return worker


def played(worker, count, policy=None):
    return pickle.loads(worker.rollout(count, 0, policy and pickle.dumps(policy))).steps


def untrained(algorithm="dqn", env=None, **settings):
    return short_run(env, algorithm, steps=2, engine="eager", eval_every=0, final_episodes=1, **settings).agent


def test_a_users_model_and_env_travel_without_their_file():
    Path("mine_alone.py").write_text(MINE)
    agent = untrained(env="mine_alone:Pole-v0", model="mine_alone:Net")
    packed = pack_for_rollouts(agent, EnvSource("mine_alone:Pole-v0"), np.random.SeedSequence(0))
    Path("mine_alone.py").unlink()
    del sys.modules["mine_alone"]
    worker = RolloutWorker()
    worker.start(__version__, packed, 0, 1.0, {"size": 1, "seed": 0})
    assert [step.reward.item() for step, _ in played(worker, 3)] == [7, 7, 7]
    assert_same_weights(worker._agent, agent)


def test_threads_that_pack_at_once_both_send_the_users_code(monkeypatch):
    Path("mine_shared.py").write_text("class Mine: pass")
    monkeypatch.syspath_prepend(".")
    mine, inside = __import__("mine_shared").Mine, [threading.Event(), threading.Event()]

    def first(_):
        inside[0].set()
        inside[1].wait(0.02)

    def second(_):
        inside[1].set()
        other.join()

    other = threading.Thread(target=pack, args=[mine, first])
    other.start()
    inside[0].wait()
    packed = pack(mine, second)
    Path("mine_shared.py").unlink()
    del sys.modules["mine_shared"]
    assert pickle.loads(packed).__name__ == "Mine"


def test_workers_have_their_own_noise_and_env_numbers_and_take_new_weights():
    agent = untrained("sac")
    first, second = (worker_of(agent, "Pendulum-v1", index, seed=index, size=2) for index in range(2))
    [(own, _)], [(other, _)] = played(first, 2), played(second, 2)
    assert (own.env.tolist(), other.env.tolist()) == ([0, 1], [2, 3])
    assert (own.action != other.action).all()
    agent.set_weights({name: array + 1 for name, array in agent.get_weights().items()})
    played(first, 1, agent.get_policy())
    assert_same_weights(first._agent, agent)


def test_an_hdqn_learner_stores_the_options_that_its_worker_ran():
    env = "parlkit/StochasticChain-v0"
    learner = untrained("hdqn", env, option_steps=3)
    learner.abandon_episodes()
    worker, before = worker_of(learner, env), len(learner._tally._recent)
    for step, _ in played(worker, 60):
        learner.observe(step)
    assert learner._tally.get_state() == worker._agent._tally.get_state()
    assert len(learner.meta.memory) == len(learner._tally._recent) > before + 20


def test_an_actors_scale_changes_its_exploration():
    greedy, noise = EpsilonGreedy(0.04), ActionNoise(0.1)
    plain = noise.perturb(np.zeros((1, 2)), np.random.default_rng(0))
    greedy.scale = noise.scale = 2
    assert greedy.epsilon == pytest.approx(0.2)
    np.testing.assert_allclose(noise.perturb(np.zeros((1, 2)), np.random.default_rng(0)), 2 * plain)


def test_what_cannot_travel_or_run_is_explained():
    with pytest.raises(UsageError, match="can't be sent"):
        pack(threading.Lock())
    with pytest.raises(UsageError, match="Install the same on all"):
        RolloutWorker().start("0.0", b"", 0, 1.0, {})
    with pytest.raises(UsageError, match="Add --actors"):
        recipes.DQNSettings(ray_address="127.0.0.1:6379")
    with pytest.raises(UsageError, match=r"experience=parlkit\.distributed\.experience"):
        recipes.DQNSettings(env="CartPole-v1", actors=2).run_loop([], own_envs)
