"""REINFORCE on CartPole, as a PARL user would write it.

python -m parlkit.compat examples/parl/policy_gradient.py
"""

import argparse

import gym
import numpy as np
import paddle
import parl
from paddle import nn
from parl.utils import logger


class Policy(parl.Model):
    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.hidden, self.out = nn.Linear(obs_dim, 32), nn.Linear(32, act_dim)

    def forward(self, obs):
        return nn.functional.softmax(self.out(paddle.tanh(self.hidden(obs))), axis=-1)


class PoleAgent(parl.Agent):
    def chances(self, obs):
        return self.alg.predict(paddle.to_tensor(obs, dtype="float32"))

    def sample(self, obs):
        chances = self.chances(obs).numpy()
        return np.random.choice(len(chances), 1, p=chances)[0]

    def predict(self, obs):
        return self.chances(obs).argmax().numpy()[0]

    def learn(self, obs, actions, returns):
        actions = paddle.to_tensor(np.expand_dims(actions, -1), dtype="int32")
        returns = paddle.to_tensor(np.expand_dims(returns, -1), dtype="float32")
        return self.alg.learn(paddle.to_tensor(np.array(obs), dtype="float32"), actions, returns).numpy()[0]


def play(env, choose):
    seen, actions, rewards = [env.reset()], [], []
    done = False
    while not done:
        actions.append(choose(seen[-1]))
        obs, reward, done, _ = env.step(actions[-1])
        seen.append(obs)
        rewards.append(reward)
    return seen[:-1], actions, np.array(rewards, np.float)


parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=40_000)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

env = gym.make("CartPole-v0")
env.seed(args.seed)
np.random.seed(args.seed)
paddle.seed(args.seed)
agent = PoleAgent(parl.algorithms.PolicyGradient(Policy(env.observation_space.shape[0], env.action_space.n), lr=5e-3))

steps = 0
while steps < args.steps:
    obs, actions, rewards = play(env, agent.sample)
    returns = rewards[::-1].cumsum()[::-1]
    agent.learn(obs, actions, (returns - returns.mean()) / (returns.std() + 1e-6))
    steps += len(rewards)

env.seed(args.seed + 1_000)
logger.info(f"Return {np.mean([play(env, agent.predict)[2].sum() for _ in range(20)]):.1f}")
