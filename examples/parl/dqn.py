"""DQN on CartPole, as a PARL user would write it.

python -m parlkit.compat examples/parl/dqn.py
"""

import argparse

import gym
import numpy as np
import paddle
import paddle.nn.functional as F
import parl
from paddle import nn
from parl.algorithms import DQN
from parl.env import CompatWrapper
from parl.utils import ReplayMemory, logger, summary
from parl.utils.scheduler import LinearDecayScheduler


class QNet(parl.Model):
    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.fc1, self.fc2, self.fc3 = nn.Linear(obs_dim, 128), nn.Linear(128, 128), nn.Linear(128, act_dim)

    def forward(self, obs):
        return self.fc3(F.relu(self.fc2(F.relu(self.fc1(obs)))))


class GreedyAgent(parl.Agent):
    """atari_dqn.py uses it too."""

    def __init__(self, algorithm, act_dim, steps):
        super().__init__(algorithm)
        assert isinstance(act_dim, int)
        self.act_dim, self.updates = act_dim, 0
        self.epsilon = LinearDecayScheduler(0.95, max(1, steps // 4))

    def sample(self, obs):
        explore = np.random.random() < 0.05 + self.epsilon.step()
        return np.random.randint(self.act_dim) if explore else self.predict(obs)

    def predict(self, obs):
        return int(self.alg.predict(paddle.to_tensor(obs[None], dtype="float32")).argmax())

    def learn(self, obs, act, reward, next_obs, terminal):
        if self.updates % 100 == 0:
            self.alg.sync_target()
        self.updates += 1
        act = paddle.to_tensor(np.expand_dims(act, -1), dtype="int32")
        reward, terminal = (paddle.to_tensor(np.expand_dims(x, -1), dtype="float32") for x in (reward, terminal))
        obs, next_obs = (paddle.to_tensor(x, dtype="float32") for x in (obs, next_obs))
        return float(self.alg.learn(obs, act, reward, next_obs, terminal))


def evaluate(agent, env, episodes=20):
    total = 0.0
    for _ in range(episodes):
        obs, done = env.reset(), False
        while not done:
            obs, reward, done, _ = env.step(agent.predict(obs))
            total += reward
    return total / episodes


def arguments(steps):
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=steps)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    np.random.seed(args.seed)
    paddle.seed(args.seed)
    return args


def main():
    args = arguments(steps=15_000)
    env = CompatWrapper(gym.make("CartPole-v0"))
    env.seed(args.seed)
    obs_dim, act_dim = env.observation_space.shape[0], env.action_space.n
    agent = GreedyAgent(DQN(QNet(obs_dim, act_dim), gamma=0.99, lr=1e-3), act_dim, args.steps)
    memory, rates = ReplayMemory(50_000, obs_dim, 0), LinearDecayScheduler(1e-3, args.steps)

    obs = env.reset()
    for step in range(args.steps):
        action = agent.sample(obs)
        next_obs, reward, done, info = env.step(action)
        memory.append(obs, action, reward, next_obs, done and not info.get("TimeLimit.truncated"))
        obs = env.reset() if done else next_obs
        agent.alg.optimizer.set_lr(rates.step())
        if len(memory) > 200 and step % 2 == 0:
            summary.add_scalar("loss", agent.learn(*memory.sample_batch(64)), step)

    agent.save(f"{logger.get_dir()}/model.ckpt")
    env.seed(args.seed + 1_000)
    logger.info(f"Return {evaluate(agent, env):.1f}")


if __name__ == "__main__":
    main()
