"""PPO on CartPole or Pendulum, as a PARL user would write it.

python -m parlkit.compat examples/parl/ppo.py --env Pendulum-v1
"""

import argparse

import gym
import numpy as np
import paddle
import parl
from dqn import evaluate
from paddle import nn
from parl.env.mujoco_wrappers import get_ob_rms, wrap_rms
from parl.env.vector_env import VectorEnv
from parl.utils import logger
from parl.utils.scheduler import LinearDecayScheduler

assert parl.__version__ >= "2.2.0", "Please upgrade PARL."
ENVS, LENGTH, EPOCHS, MINIBATCH, GAMMA, LAMBDA = 8, 128, 10, 256, 0.95, 0.95


def mlp(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs))


class PolicyAndValue(parl.Model):
    """a2c.py and impala.py use it too."""

    def __init__(self, obs_dim, act_dim, continuous=False):
        super().__init__()
        self.actor, self.critic, self.continuous = mlp(obs_dim, act_dim), mlp(obs_dim, 1), continuous
        if continuous:
            self.log_std = self.create_parameter([1, act_dim], default_initializer=nn.initializer.Constant(0))

    def policy(self, obs):
        return (self.actor(obs), self.log_std.exp()) if self.continuous else self.actor(obs)

    def value(self, obs):
        return self.critic(obs).squeeze(1)

    def policy_and_value(self, obs):
        return self.policy(obs), self.value(obs)


class GreedyAgent(parl.Agent):
    def predict(self, obs):
        return self.alg.predict(paddle.to_tensor(obs[None], dtype="float32")).numpy()[0]


class PPOAgent(GreedyAgent):
    def sample(self, obs):
        value, action, log_prob, _ = self.alg.sample(paddle.to_tensor(obs, dtype="float32"))
        return value.numpy(), action.numpy()[0], log_prob.numpy()[0]

    def value(self, obs):
        return self.alg.value(paddle.to_tensor(obs, dtype="float32")).numpy()

    def learn(self, columns, lr):
        columns = [column.reshape(ENVS * LENGTH, *column.shape[2:]).astype("float32") for column in columns]
        for _ in range(EPOCHS):
            for rows in np.random.permutation(ENVS * LENGTH).reshape(-1, MINIBATCH):
                self.alg.learn(*(paddle.to_tensor(column[rows]) for column in columns), lr)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--env", default="CartPole-v0")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    np.random.seed(args.seed)
    paddle.seed(args.seed)

    envs = VectorEnv([wrap_rms(gym.make(args.env), gamma=GAMMA) for _ in range(ENVS)])
    for index, env in enumerate(envs.envs):
        env.seed(args.seed * ENVS + index)
        env.set_ob_rms(get_ob_rms(envs.envs[0]))  # one policy needs one normaliser
    continuous = isinstance(env.action_space, gym.spaces.Box)
    act_dim = env.action_space.shape[0] if continuous else env.action_space.n
    model = PolicyAndValue(env.observation_space.shape[0], act_dim, continuous)
    agent = PPOAgent(parl.algorithms.PPO(model, clip_param=0.2, entropy_coef=0.0, continuous_action=continuous))

    updates = (args.steps or (200_000 if continuous else 30_000)) // (ENVS * LENGTH)
    rates, obs = LinearDecayScheduler(2e-3, updates + 1), np.array(envs.reset())
    for _ in range(updates):
        rows = []
        for _ in range(LENGTH):
            value, action, log_prob = agent.sample(obs)
            next_obs, reward, done, infos = envs.step(action)
            at_limit = np.array(["bad_transition" in info for info in infos])
            rows.append((obs, action, value, log_prob, reward + GAMMA * value * at_limit, done))
            obs = np.array(next_obs)
        seen, actions, values, log_probs, rewards, dones = map(np.array, zip(*rows, strict=True))
        advantages, following, running = np.zeros_like(values), agent.value(obs), 0
        for t in reversed(range(LENGTH)):
            running = rewards[t] - values[t] + GAMMA * ~dones[t] * (following + LAMBDA * running)
            advantages[t], following = running, values[t]
        agent.learn([seen, actions, values, values + advantages, log_probs, advantages], rates.step())

    test = wrap_rms(gym.make(args.env), None, test=True, ob_rms=get_ob_rms(env))
    test.seed(args.seed + 1_000)
    logger.info(f"Return {evaluate(agent, test):.1f}")


if __name__ == "__main__":
    main()
