"""A2C on CartPole with remote actors, as a PARL user would write it. It needs the `ray` extra.

python -m parlkit.compat examples/parl/a2c.py
"""

import gym
import numpy as np
import paddle
import parl
from dqn import arguments, evaluate
from parl.env.atari_wrappers import MonitorEnv, get_wrapper_by_cls
from parl.env.vector_env import VectorEnv
from parl.utils import logger, machine_info
from parl.utils.rl_utils import calc_gae
from parl.utils.scheduler import LinearDecayScheduler
from parl.utils.time_stat import TimeStat
from parl.utils.window_stat import WindowStat
from ppo import GreedyAgent, PolicyAndValue

ACTORS, ENVS, LENGTH, GAMMA = 2, 4, 20, 0.98


def poles(seed):
    envs = [MonitorEnv(gym.make("CartPole-v0")) for _ in range(ENVS)]
    for index, env in enumerate(envs):
        env.seed(seed * ENVS + index)
    return VectorEnv(envs)


def draw(chances, rng):
    return (chances.numpy().cumsum(axis=1)[:, :-1] < rng.random((len(chances), 1))).sum(axis=1)


def score(agent, seed):
    env = gym.make("CartPole-v0")
    env.seed(seed + 1_000)
    logger.info(f"Return {evaluate(agent, env):.1f}")


@parl.remote_class(wait=False)
class Actor:
    def __init__(self, seed):
        self.envs, self.rng = poles(seed), np.random.default_rng(seed)
        self.obs = np.array(self.envs.reset())
        self.agent = GreedyAgent(parl.algorithms.A2C(PolicyAndValue(4, 2), vf_loss_coeff=0.5))

    def sample(self, weights):
        self.agent.set_weights(weights)
        rows = []
        for _ in range(LENGTH):
            chances, value = self.agent.alg.prob_and_value(paddle.to_tensor(self.obs, dtype="float32"))
            action = draw(chances, self.rng)
            next_obs, reward, done, _ = self.envs.step(action)
            rows.append((self.obs, action, value.numpy(), np.multiply(reward, 0.1), done))
            self.obs = np.array(next_obs)
        obs, actions, values, rewards, dones = (np.stack(column, axis=1) for column in zip(*rows, strict=True))
        last, advantages = self.agent.alg.value(paddle.to_tensor(self.obs, dtype="float32")).numpy(), []
        for env in range(ENVS):
            for steps in np.split(np.arange(LENGTH), np.flatnonzero(dones[env, :-1]) + 1):
                following = 0 if dones[env, steps[-1]] else last[env]
                advantages.extend(calc_gae(rewards[env, steps], values[env, steps], following, GAMMA, 1.0))
        return obs.reshape(-1, 4), actions.ravel(), np.array(advantages), values.ravel() + advantages

    def returns(self):
        monitors = [get_wrapper_by_cls(env, MonitorEnv) for env in self.envs.envs]
        return [total for monitor in monitors for total, _ in monitor.next_episode_results()]


def main():
    args = arguments(steps=60_000)
    logger.info(f"Learning on {'a GPU' if machine_info.is_gpu_available() else 'the CPU'}")
    parl.connect("localhost:8110")
    actors = [Actor(args.seed * ACTORS + index) for index in range(ACTORS)]
    agent = GreedyAgent(parl.algorithms.A2C(PolicyAndValue(4, 2), vf_loss_coeff=0.5))
    rates, returns, seconds = LinearDecayScheduler(3e-3, args.steps), WindowStat(20), TimeStat(100)
    for _ in range(args.steps // (ACTORS * ENVS * LENGTH)):
        futures = [actor.sample(agent.get_weights()) for actor in actors]
        batch = [np.concatenate(column) for column in zip(*(future.get() for future in futures), strict=True)]
        with seconds:
            agent.alg.learn(*map(paddle.to_tensor, batch), rates.step(len(batch[0])), -0.01)
    for actor in actors:
        for total in actor.returns().get():
            returns.add(total)
    logger.info(f"The last training episodes averaged {returns.mean:.1f}, and an update {seconds.mean:.4f} s")
    score(agent, args.seed)


if __name__ == "__main__":
    main()
